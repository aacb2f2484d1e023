//! What a header from 12.0 on once made current and the newest no longer does.
//!
//! The bindings only grow, so when a new header drops something it is added here.

use anyhow::{Context, Result};

use super::model::{Alias, Api};

/// Variants that a later one has replaced. Drivers still export them, and `cuda.h` still declares
/// them for the driver's own build.
pub const FUNCTIONS: &[&str] = &[
    "cuCtxCreate_v2",
    "cuCtxCreate_v3",
    "cuDeviceGetUuid",
    "cuEventElapsedTime",
    "cuGraphAddDependencies",
    "cuGraphAddNode",
    "cuGraphGetEdges",
    "cuGraphNodeGetDependencies",
    "cuGraphNodeGetDependentNodes",
    "cuGraphRemoveDependencies",
    "cuMemAdvise",
    "cuMemPrefetchAsync",
    "cuMemcpy3DBatchAsync",
    "cuMemcpyBatchAsync",
    "cuStreamGetCaptureInfo_v2",
    "cuStreamUpdateCaptureDependencies",
];

/// Enum, name and value.
const VALUES: &[(&str, &str, i64)] = &[
    ("CUjit_target", "CU_TARGET_COMPUTE_101", 101),
    ("CUjit_target", "CU_TARGET_COMPUTE_101A", 0x10000 + 101),
    ("CUjit_target", "CU_TARGET_COMPUTE_101F", 0x20000 + 101),
];

/// Old and new names of types.
const RENAMED: &[(&str, &str)] = &[
    (
        "CUDA_BATCH_MEM_OP_NODE_PARAMS_st",
        "CUDA_BATCH_MEM_OP_NODE_PARAMS",
    ),
    (
        "CUDA_MEM_ALLOC_NODE_PARAMS_st",
        "CUDA_MEM_ALLOC_NODE_PARAMS",
    ),
    (
        "CUdevSmResourceSplit_flags",
        "CUdevSmResourceSplitByCount_flags",
    ),
];

/// Structs with a field that a later header moved into an anonymous union of the same size, and
/// that field. It stays where it was.
const UNWRAPPED: &[(&str, &str)] = &[("CUmemLocation_st", "id")];

/// Puts the retired values, type names and fields back.
pub fn restore(api: &mut Api) -> Result<()> {
    for &(owner, name, value) in VALUES {
        let owner = api.enums.iter_mut().find(|e| e.name == owner);
        let owner = owner.with_context(|| format!("the enum of `{name}` is gone"))?;
        if owner.values.iter().all(|(other, _)| other != name) {
            owner.values.push((name.into(), value));
        }
    }
    api.aliases.extend(RENAMED.iter().map(|&(old, new)| Alias {
        name: old.into(),
        target: new.into(),
    }));
    for &(record, field) in UNWRAPPED {
        unwrap_field(api, record, field);
    }
    Ok(())
}

fn unwrap_field(api: &mut Api, record: &str, field: &str) -> Option<()> {
    let wrapper = format!("{record}__bindgen_ty_1");
    let members = &api.records.iter().find(|r| r.name == wrapper)?.fields;
    let ty = members.iter().find(|f| f.name == field)?.ty.clone();
    api.records.retain(|r| !r.name.starts_with(&wrapper));
    let fields = &mut api.records.iter_mut().find(|r| r.name == record)?.fields;
    let slot = fields.iter_mut().find(|f| f.ty == wrapper)?;
    (slot.name, slot.ty) = (field.into(), ty);
    Some(())
}
