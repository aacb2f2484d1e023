//! Devices and their attributes.

use std::ffi::c_char;

use crate::error::{Doing, Error, ErrorKind, Result};
use crate::runtime::driver::{Driver, Version};
use crate::runtime::process;
use crate::runtime::table::call;
use crate::sys::{self, CUdevice, CUdevice_attribute};

/// One GPU.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// for device in cuda_driver::Device::all()? {
///     println!("{}: sm {}", device.name()?, device.compute_capability()?);
/// }
/// # Ok::<(), cuda_driver::Error>(())
/// ```
#[doc(alias = "CUdevice")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    ordinal: usize,
    raw: CUdevice,
}

impl Device {
    /// How many devices the driver sees.
    ///
    /// # Errors
    /// As [`Driver::get`].
    #[doc(alias = "cuDeviceGetCount")]
    pub fn count() -> Result<usize> {
        Driver::get()?;
        let mut count = 0;
        // SAFETY: `count` is writable.
        unsafe { call!(cuDeviceGetCount(&mut count)) }.doing("count the devices")?;
        Ok(count.unsigned_abs() as usize)
    }

    /// The device with this number, counted from zero.
    ///
    /// # Errors
    /// If there is no driver, or no such device.
    #[doc(alias = "cuDeviceGet")]
    pub fn get(ordinal: usize) -> Result<Self> {
        let count = Self::count()?;
        let mut raw = 0;
        match i32::try_from(ordinal) {
            // SAFETY: `raw` is writable.
            Ok(number) if ordinal < count => unsafe { call!(cuDeviceGet(&mut raw, number)) },
            _ => Err(Error::new(
                ErrorKind::NotFound,
                format!(
                    "the driver `{}` sees {count} device(s), numbered from 0",
                    Driver::get()?.source()
                ),
            )),
        }
        .doing(format_args!("open device {ordinal}"))?;
        Ok(Self { ordinal, raw })
    }

    /// Every device, in order.
    ///
    /// # Errors
    /// As [`Driver::get`].
    pub fn all() -> Result<Vec<Self>> {
        (0..Self::count()?).map(Self::get).collect()
    }

    pub(crate) fn from_raw(raw: CUdevice) -> Result<Self> {
        let found = Self::all()?.into_iter().find(|device| device.raw == raw);
        found.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("no device has the handle {raw}"),
            )
        })
    }

    /// The device's number.
    #[must_use]
    pub fn ordinal(self) -> usize {
        self.ordinal
    }

    /// The driver's handle.
    #[must_use]
    pub fn as_raw(self) -> CUdevice {
        self.raw
    }

    /// The product name.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuDeviceGetName")]
    pub fn name(self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the driver writes at most the given number of bytes.
        self.ask("name", || unsafe {
            call!(cuDeviceGetName(
                name.as_mut_ptr().cast::<c_char>(),
                256,
                self.raw
            ))
        })?;
        let text = name.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    /// The identifier that stays the same across processes and reboots.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuDeviceGetUuid")]
    pub fn uuid(self) -> Result<[u8; 16]> {
        let mut uuid = sys::CUuuid::default();
        // SAFETY: `uuid` is writable.
        self.ask("UUID", || unsafe {
            call!(cuDeviceGetUuid_v2(&mut uuid, self.raw))
        })?;
        Ok(bytemuck::cast(uuid.bytes))
    }

    /// The size of the device's memory in bytes.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuDeviceTotalMem")]
    pub fn total_memory(self) -> Result<usize> {
        let mut bytes = 0;
        // SAFETY: `bytes` is writable.
        self.ask("memory size", || unsafe {
            call!(cuDeviceTotalMem_v2(&mut bytes, self.raw))
        })?;
        Ok(bytes)
    }

    /// The compute capability: 9.0 for `sm_90`.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn compute_capability(self) -> Result<Version> {
        let major =
            self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor =
            self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(Version {
            major: major.unsigned_abs(),
            minor: minor.unsigned_abs(),
        })
    }

    /// The number of streaming multiprocessors.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn multiprocessor_count(self) -> Result<usize> {
        Ok(self
            .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
            .unsigned_abs() as usize)
    }

    /// Any attribute that the driver knows.
    ///
    /// # Errors
    /// If the driver is too old to know this one.
    #[doc(alias = "cuDeviceGetAttribute")]
    pub fn attribute(self, attribute: CUdevice_attribute) -> Result<i32> {
        let mut value = 0;
        // SAFETY: `value` is writable, and the driver refuses an attribute that it does not know.
        let read = || unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, self.raw)) };
        self.ask(format_args!("attribute {attribute:?}"), read)?;
        Ok(value)
    }

    /// Whether kernels on this device can be given access to `peer`'s memory.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuDeviceCanAccessPeer")]
    pub fn can_access_peer(self, peer: Self) -> Result<bool> {
        let mut can = 0;
        if self != peer {
            // SAFETY: `can` is writable.
            self.ask("peers", || unsafe {
                call!(cuDeviceCanAccessPeer(&mut can, self.raw, peer.raw))
            })?;
        }
        Ok(can != 0)
    }

    fn ask(self, what: impl std::fmt::Display, read: impl FnOnce() -> Result<()>) -> Result<()> {
        process::check()
            .and_then(|()| read())
            .doing(format_args!("read the {what} of device {}", self.ordinal))
    }
}
