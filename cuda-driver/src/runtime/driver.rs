//! Loading and starting the process's one driver.

use std::ffi::{CStr, c_void};
use std::fmt;

use super::table::{LOADED, check};
use super::{background, check_mode, process, unloading};
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::sys::{self, CUresult};

/// The oldest driver that has every function that this crate relies on.
const OLDEST: Version = Version {
    major: 12,
    minor: 0,
};

/// The CUDA driver. It is loaded on first use and never unloaded. From then on a plug-in that contains this crate
/// stays mapped too, so its host may unload it at any time.
///
/// Most programs never name it, and start at [`Context::primary`](crate::Context::primary).
///
/// # Unloading a plug-in
///
/// Our threads, callbacks and deleters outlive any unload. So the first use of the driver has the loader keep the
/// library mapped until the process ends, and the next load finds it there. This also holds if its file has been
/// replaced or deleted.
///
/// | Case | What happens |
/// |---|---|
/// | The plug-in has statics | They keep their values, and its constructors do not run again. A `Context` in one stays open with its cached memory, and the next load reuses it. Without one, all memory and the context are given back. |
/// | It cleans up in a destructor | That runs at exit, not at the unload. Export a function for the host to call. |
/// | The host reloads a changed file | Under the same name it gets the old code. Load each version under a new name, such as a copy with a number. Each old version keeps its mapping and its sleeping threads, and whatever its statics hold. |
/// | Two plug-ins each contain this crate | Each has its own threads and memory pool, and is unloaded by itself. They share the primary context. |
/// | The host resets the device or destroys a context that it lent | Call `Driver::flush` first, as with no unload. |
/// | The crate is in a program, or the system is musl | Nothing is ever unloaded, so nothing is done. |
///
/// A plug-in must not use the driver for the first time in its destructor. One that links this crate as a separate
/// Rust `dylib` is not kept mapped, and has to flush before it goes. The Windows code is type-checked, but has not
/// been run.
#[derive(Clone, Copy)]
pub struct Driver(&'static (sys::Driver, u32));

/// A driver's CUDA version, or a device's compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// The number before the dot.
    pub major: u32,
    /// The number after it.
    pub minor: u32,
}

impl Version {
    fn of_driver(number: u32) -> Self {
        Self {
            major: number / 1000,
            minor: number % 1000 / 10,
        }
    }
}

impl Driver {
    /// Loads and starts the driver, if that has not been done yet.
    ///
    /// The environment variable `CUDA_DRIVER_LIBRARY` names the file to load in place of the system's, and
    /// `CUDA_DRIVER_CHECK=1` turns on check mode, in which a launch that strays from its slices fails.
    ///
    /// # Check mode
    ///
    /// | Work | How it is checked |
    /// |---|---|
    /// | A kernel whose PTX shows that it only writes its slices | It is rehearsed on copies, and then launched as usual. The first launch with given sizes and numbers is rehearsed four times, to find reads at both ends. |
    /// | A declared function, a kernel with no PTX or signature file, or one that writes through a table or to a variable, or that prints or writes a surface | It runs once on copies, which are copied back. A word in a slice of bytes or of 8-byte items that equals an address in an argument is taken for one, and moves with it. A number computed from an address does not, nor the end of a slice in memory, nor an address that a library keeps after the call. A stray read is only found in a shared slice, at each end in turn, and may be missed within 256 bytes of it. |
    /// | Work that takes over a second, as when it waits for a flag | Its call returns, and a later wait reports what is found. So it is for the next 63 launches behind it, and any more are not checked until it has finished. |
    ///
    /// # Errors
    /// If there is no driver (the error lists what was tried), it is older than 12.0, or it sees no device.
    #[doc(alias = "cuInit")]
    pub fn get() -> Result<Self> {
        process::check()?;
        let load = || {
            // SAFETY: the file is the system's CUDA driver, or one that whoever runs the program named as such.
            let table = unsafe { sys::Driver::load() };
            start(table.map_err(|error| Error::new(ErrorKind::NoDriver, error.to_string()))?)
        };
        LOADED.get_or_try_init(load).map(Self)
    }

    /// Uses the functions that `lookup` finds by exported name, in place of loading a library.
    ///
    /// This is for a host that has loaded the driver its own way. `source` names it in messages.
    ///
    /// # Errors
    /// If a driver is already in use, or this one does not start.
    ///
    /// # Safety
    /// For each name, `lookup` must return null or a function that behaves as the CUDA driver's export of that name,
    /// and that stays valid for the rest of the process.
    pub unsafe fn install(
        source: &str,
        lookup: impl Fn(&CStr) -> *const c_void + Send + Sync + 'static,
    ) -> Result<Self> {
        process::check()?;
        let mut installed = false;
        let loaded = LOADED.get_or_try_init(|| {
            installed = true;
            // SAFETY: the caller vouches for `lookup`.
            start(unsafe { sys::Driver::from_lookup(source, lookup) })
        })?;
        if !installed {
            let reason = format!(
                "`{}` is already in use; install a driver before any other call",
                loaded.0.source()
            );
            return Err(Error::in_use(reason).doing(format_args!("install `{source}`")));
        }
        Ok(Self(loaded))
    }

    /// The newest CUDA version that the driver supports.
    #[doc(alias = "cuDriverGetVersion")]
    #[must_use]
    pub fn version(self) -> Version {
        Version::of_driver(self.0.1)
    }

    /// The file that was loaded, or the name given to [`install`](Self::install).
    #[must_use]
    pub fn source(self) -> &'static str {
        self.0.0.source()
    }

    /// The raw function table. Each method of it gives one of the driver's functions, or an error if the driver lacks that.
    /// [`Error::check`] shows a call.
    #[must_use]
    pub fn as_raw(self) -> &'static sys::Driver {
        &self.0.0
    }

    /// Waits until everything dropped so far has been released, in every context, dropped contexts included.
    ///
    /// # Errors
    /// If called from a host closure or a release closure on the background thread.
    pub fn flush(self) -> Result<()> {
        background::RELEASES.flush(None).doing("flush")
    }
}

fn start(table: sys::Driver) -> Result<(sys::Driver, u32)> {
    check_mode::read_environment()?;
    let version = initialise(&table).map_err(|error| {
        let advice = match error.code() {
            Some(CUresult::CUDA_ERROR_STUB_LIBRARY) => {
                "; this is the toolkit's stub, so take its folder off the library path"
            }
            Some(CUresult::CUDA_ERROR_NO_DEVICE) => {
                "; it sees no GPU, so check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
            }
            Some(CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) => {
                "; it does not match the kernel module, so reboot or reinstall the driver"
            }
            _ => "",
        };
        error
            .explained(ErrorKind::NoDriver, |reason| format!("{reason}{advice}"))
            .doing(format_args!("start the CUDA driver `{}`", table.source()))
    })?;
    unloading::prevent();
    process::watch_forks();
    process::at_exit(background::stop_at_exit);
    Ok((table, version))
}

fn initialise(table: &sys::Driver) -> Result<u32> {
    let mut number = 0;
    // SAFETY: zero is the only defined flag, and `number` is writable.
    unsafe {
        check("cuInit", table.cuInit()?(0))?;
        check(
            "cuDriverGetVersion",
            table.cuDriverGetVersion()?(&mut number),
        )?;
    }
    let number = number.unsigned_abs();
    let version = Version::of_driver(number);
    if version < OLDEST {
        return Err(Error::new(
            ErrorKind::NoDriver,
            format!("it supports CUDA {version}, and {OLDEST} is needed; update the driver"),
        ));
    }
    Ok(number)
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver")
            .field("source", &self.source())
            .field("version", &self.version())
            .finish()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
