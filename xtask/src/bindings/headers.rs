//! Reads an include folder into an [`Api`].

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bindgen::{Abi, EnumVariation, Formatter};
use cuda_driver_image::text::decode;

use super::model::Api;
use super::{defines, retired, translate};

/// All that `cuda.h` needs of the C library. With no system header in play, the result is the
/// same on every host.
const PRELUDE: &str = "
    typedef __SIZE_TYPE__ size_t;
    typedef __INT32_TYPE__ int32_t;
    typedef __INT64_TYPE__ int64_t;
    typedef __UINT8_TYPE__ uint8_t;
    typedef __UINT16_TYPE__ uint16_t;
    typedef __UINT32_TYPE__ uint32_t;
    typedef __UINT64_TYPE__ uint64_t;
";

/// The driver exports these two, but their header ships with the profiler.
const PROFILER: &str = "CUresult cuProfilerStart(void); CUresult cuProfilerStop(void);";

pub fn read(include: &Path) -> Result<Api> {
    let header = text(include, "cuda.h")?;
    let mut api = parse(&header, &[])?;

    let mut internal = parse(&header, &["-D__CUDA_API_VERSION_INTERNAL"])?.functions;
    for &name in retired::FUNCTIONS {
        if api.functions.iter().all(|f| f.name != name) {
            let index = internal.iter().position(|f| f.name == name);
            let index = index.with_context(|| {
                format!("this cuda.h lacks `{name}`; use one that is no older than the bindings")
            })?;
            api.functions.push(internal.swap_remove(index));
        }
    }
    api.functions.sort_by(|a, b| a.name.cmp(&b.name));

    let typedefs = text(include, "cudaTypedefs.h")? + &text(include, "cudaProfilerTypedefs.h")?;
    let versions = versions(&typedefs);
    for function in &mut api.functions {
        function.since = since(&versions, &function.name)
            .with_context(|| format!("cudaTypedefs.h has no version for `{}`", function.name))?;
    }

    api.constants = defines::constants(&header, &api.enums)?;
    retired::restore(&mut api)?;
    Ok(api)
}

fn text(include: &Path, name: &str) -> Result<String> {
    let path = include.join(name);
    let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&decode(&bytes)).into_owned())
}

fn parse(header: &str, flags: &[&str]) -> Result<Api> {
    let lines = header.lines();
    let body: Vec<_> = lines.filter(|line| !line.starts_with("#include")).collect();
    let source = [PRELUDE, &body.join("\n"), PROFILER].join("\n");
    let rust = bindgen::builder()
        .header_contents("cuda.h", &source)
        .detect_include_paths(false)
        .clang_args(["--target=x86_64-unknown-linux-gnu", "-std=c11", "-nostdinc"])
        .clang_args(flags)
        .allowlist_function("cu.*")
        .allowlist_type("(CU|cu).*")
        .default_enum_style(EnumVariation::NewType {
            is_bitfield: false,
            is_global: false,
        })
        .override_abi(Abi::System, ".*")
        .generate_comments(false)
        .formatter(Formatter::None)
        .generate()
        .context("clang cannot parse cuda.h")?;
    let api = translate::api(&syn::parse_file(&rust.to_string())?)?;
    ensure!(
        api.functions.iter().any(|f| f.name == "cuInit"),
        "this cuda.h does not declare `cuInit`, so it is not the driver API's header"
    );
    Ok(api)
}

/// The versions at which each function changed, from names like `PFN_cuCtxCreate_v3020`.
fn versions(typedefs: &str) -> HashMap<&str, BTreeSet<u32>> {
    let mut versions = HashMap::<_, BTreeSet<_>>::new();
    for rest in typedefs.split("*PFN_").skip(1) {
        if let Some((name, _)) = rest.split_once(')')
            && let Some((base, version)) = split_variant(name)
        {
            versions.entry(base).or_default().insert(version);
        }
    }
    versions
}

/// The `n`th variant of a function came with its `n`th version.
fn since(versions: &HashMap<&str, BTreeSet<u32>>, symbol: &str) -> Option<u32> {
    let (base, variant) = split_variant(symbol).unwrap_or((symbol, 1));
    let earlier = variant.checked_sub(1)? as usize;
    versions.get(base)?.iter().nth(earlier).copied()
}

fn split_variant(name: &str) -> Option<(&str, u32)> {
    let (base, number) = name.rsplit_once("_v")?;
    Some((base, number.parse().ok()?))
}
