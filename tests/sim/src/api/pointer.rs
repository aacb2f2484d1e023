//! Asking what a pointer points to.

use std::ffi::{c_uint, c_void};

use cuda_sys::{
    CUDA_POINTER_ATTRIBUTE_ACCESS_FLAGS as Rights, CUdeviceptr, CUmemorytype,
    CUpointer_attribute as Attribute,
};

use super::mapping::reservation;
use super::{Out, array};
use crate::call::Call;
use crate::memory::{Kind, Region};
use crate::table::{Handle, Status, valid};

/// The ordinal that the driver gives for memory that it does not know.
const NO_DEVICE: u32 = -2_i32 as u32;

fn allocation(call: &Call, address: u64) -> Option<&Region> {
    let region = call.memory.region(address)?;
    (address - region.start < region.held?).then_some(region)
}

/// Writes one attribute, or its null value if `address` is in no allocation.
///
/// # Safety
///
/// `value` must have room for the attribute's type.
unsafe fn answer(
    call: &mut Call,
    value: &Out<c_void>,
    attribute: Attribute,
    address: u64,
) -> Status {
    let region = allocation(call, address);
    // SAFETY: used for the attributes that are pointers, handles, sizes or ids.
    let wide = |get: &dyn Fn(&Region) -> u64| unsafe { value.set_as(region.map_or(0, get)) };
    // SAFETY: used for the attributes that are C integers or enums.
    let narrow = |null, get: fn(&Region) -> u32| unsafe { value.set_as(region.map_or(null, get)) };
    let range = |region: &Region| {
        reservation(call, address).unwrap_or((region.start, region.held.unwrap_or(0)))
    };
    match attribute {
        Attribute::CU_POINTER_ATTRIBUTE_CONTEXT => {
            wide(&|region| region.context.map_or(0, Handle::bits))
        }
        Attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER => wide(&|_| address),
        Attribute::CU_POINTER_ATTRIBUTE_HOST_POINTER => {
            wide(&|region| if region.is_host() { address } else { 0 })
        }
        Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => wide(&|region| range(region).0),
        Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE => wide(&|region| range(region).1),
        Attribute::CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR => wide(&|region| region.start),
        Attribute::CU_POINTER_ATTRIBUTE_MAPPING_SIZE => wide(&|region| region.capacity),
        Attribute::CU_POINTER_ATTRIBUTE_ACCESS_FLAGS => {
            let device = call.live_context(call.top_context())?.device;
            let allows = |write| region.is_some_and(|region| region.allows(1 << device, write));
            let rights = match (allows(false), allows(true)) {
                (_, true) => Rights::CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE,
                (true, _) => Rights::CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ,
                _ => Rights::CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE,
            };
            // SAFETY: the attribute is a C enum.
            unsafe { value.set_as(rights.0) }
        }
        Attribute::CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => wide(&|region| match region.kind {
            Kind::Pool(pool) => pool.bits(),
            _ => 0,
        }),
        Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE => narrow(0, |region| {
            if region.is_host() {
                CUmemorytype::CU_MEMORYTYPE_HOST.0
            } else {
                CUmemorytype::CU_MEMORYTYPE_DEVICE.0
            }
        }),
        Attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => {
            narrow(NO_DEVICE, |region| region.device as u32)
        }
        Attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED => narrow(0, |_| 0),
        _ => Err(call.unsupported(format_args!("{attribute:?}"))),
    }
}

calls!(
    fn cuPointerGetAttribute(
        call: &mut Call,
        value: Out<c_void>,
        attribute: Attribute,
        address: CUdeviceptr,
    ) -> Status {
        valid(allocation(call, address).is_some())?;
        // SAFETY: the caller gives room for the attribute that it asks for.
        unsafe { answer(call, &value, attribute, address) }
    }

    fn cuPointerGetAttributes(
        call: &mut Call,
        count: c_uint,
        attributes: *const Attribute,
        values: *const Out<c_void>,
        address: CUdeviceptr,
    ) -> Status {
        // SAFETY: both arrays have `count` entries, and each value has room for its attribute.
        unsafe {
            let mut pairs = array(attributes, count as usize)?
                .iter()
                .zip(array(values, count as usize)?);
            pairs.try_for_each(|(&attribute, value)| answer(call, value, attribute, address))
        }
    }
);
