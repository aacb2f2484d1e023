//! The second form of [`CUmemLocation`], which C overlays on its `id`.

use std::ffi::c_int;

use crate::{CUmemLocation, CUmemLocationType};

impl CUmemLocation {
    /// One locality domain of a device, as C sets it through the member `localized`.
    #[must_use]
    pub const fn localized(device: u8, domain: u8) -> Self {
        Self {
            type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN,
            id: c_int::from_ne_bytes([device, domain, 0, 0]),
        }
    }
}
