//! Encoding tensor maps.

use std::ffi::c_void;

use cuda_sys::{
    CUresult, CUtensorMapDataType as DataType, CUtensorMapFloatOOBfill as Fill,
    CUtensorMapInterleave as Interleave, CUtensorMapL2promotion as Promotion,
    CUtensorMapSwizzle as Swizzle,
};

use super::{Out, array, given};
use crate::call::Call;
use crate::ptx::tensor_map::{Dimension, MAX_RANK, TensorMap};
use crate::table::{Status, require, valid};

/// The bytes of an element, and whether it is a float. An H100 has none of the packed types.
fn element(ty: DataType) -> Option<(u8, bool)> {
    Some(match ty.name()?.strip_prefix("CU_TENSOR_MAP_DATA_TYPE_")? {
        "UINT8" => (1, false),
        "UINT16" => (2, false),
        "UINT32" | "INT32" => (4, false),
        "UINT64" | "INT64" => (8, false),
        "FLOAT16" | "BFLOAT16" => (2, true),
        "FLOAT32" | "FLOAT32_FTZ" | "TFLOAT32" | "TFLOAT32_FTZ" => (4, true),
        "FLOAT64" => (8, true),
        _ => return None,
    })
}

/// The bytes within which 16-byte chunks change places. An H100 has no other patterns.
fn swizzle_span(swizzle: Swizzle) -> Option<u8> {
    [0, 32, 64, 128].get(swizzle.0 as usize).copied()
}

fn check_address(address: u64, align: u8) -> Status {
    valid(address != 0 && address.is_multiple_of(align.into()))
}

/// Begins a call that writes the map at `target`.
fn begin(call: &Call, target: &Out<[u8; 128]>) -> Status {
    call.current()?;
    require(
        call.config.has_hopper_features(),
        CUresult::CUDA_ERROR_NOT_SUPPORTED,
    )?;
    valid(!target.is_null() && target.0.addr().is_multiple_of(64))
}

calls!(
    fn cuTensorMapEncodeTiled(
        call: &mut Call,
        target: Out<[u8; 128]>,
        ty: DataType,
        rank: u32,
        address: *mut c_void,
        sizes: *const u64,
        strides: *const u64,
        tile: *const u32,
        steps: *const u32,
        interleave: Interleave,
        swizzle: Swizzle,
        promotion: Promotion,
        fill: Fill,
    ) -> Status {
        begin(call, &target)?;
        let ((element, is_float), span) = given(element(ty).zip(swizzle_span(swizzle)))?;
        valid(interleave.name().is_some() && promotion.name().is_some() && fill.name().is_some())?;
        let fills_nan = fill != Fill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
        valid(is_float || !fills_nan)?;
        let (rank, interleaved) = (
            rank as usize,
            interleave != Interleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
        );
        valid((if interleaved { 3 } else { 1 }..=MAX_RANK).contains(&rank))?;
        let is_wide = interleave == Interleave::CU_TENSOR_MAP_INTERLEAVE_32B;
        valid(!is_wide || span == 32)?;
        let (address, align) = (address.addr() as u64, if is_wide { 32 } else { 16 });
        check_address(address, align)?;

        // A map of one dimension has no strides, but still needs the pointer.
        valid(!strides.is_null())?;
        // SAFETY: the caller passes a value for each dimension, and a stride for all but the first.
        let (sizes, strides, tile, steps) = unsafe {
            (
                array(sizes, rank)?,
                array(strides, rank - 1)?,
                array(tile, rank)?,
                array(steps, rank)?,
            )
        };
        valid(sizes.iter().all(|size| (1..=1 << 32).contains(size)))?;
        valid(
            strides
                .iter()
                .all(|&it| it < 1 << 40 && it.is_multiple_of(align.into())),
        )?;
        valid(tile.iter().all(|side| (1..=256).contains(side)))?;
        valid(steps.iter().all(|step| (1..=8).contains(step)))?;
        let row = tile[0] * u32::from(element);
        valid(interleaved || row.is_multiple_of(16) && (span == 0 || row <= span.into()))?;

        let dimensions: Vec<_> = (0..rank)
            .map(|axis| Dimension {
                size: sizes[axis],
                stride: if axis == 0 {
                    element.into()
                } else {
                    strides[axis - 1]
                },
                tile: tile[axis],
                step: if axis == 0 && !interleaved {
                    1
                } else {
                    steps[axis]
                },
            })
            .collect();
        let rounds = matches!(
            ty,
            DataType::CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                | DataType::CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ
        );
        let is_plain = !interleaved && !rounds;
        target.set(
            TensorMap {
                address,
                align,
                span,
                fills_nan,
                is_plain,
                dimensions,
            }
            .encode(),
        )
    }

    fn cuTensorMapReplaceAddress(
        call: &mut Call,
        target: Out<[u8; 128]>,
        address: *mut c_void,
    ) -> Status {
        begin(call, &target)?;
        // SAFETY: it is not null, so it points to a map.
        let map = given(TensorMap::decode(unsafe { &*target.0 }))?;
        let address = address.addr() as u64;
        check_address(address, map.align)?;
        target.set(TensorMap { address, ..map }.encode())
    }
);
