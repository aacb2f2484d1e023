//! Which driver the tests run on.

use std::env;
use std::ffi::CStr;
use std::sync::LazyLock;

use cuda_sys::{CUcontext, CUresult, Driver, LoadError};

use crate::TestResult;

/// Forces a backend. The runner also sets it for its children, to pass on what it chose.
pub(crate) const VARIABLE: &str = "CUDA_DRIVER_TEST";

const SIMULATOR: &str = "the simulator";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backend {
    Gpu,
    Simulator,
}

impl Backend {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Gpu => "gpu",
            Self::Simulator => "sim",
        }
    }

    fn forced() -> TestResult<Option<Self>> {
        let Some(word) = env::var_os(VARIABLE).filter(|word| !word.is_empty()) else {
            return Ok(None);
        };
        match [Self::Gpu, Self::Simulator]
            .into_iter()
            .find(|b| b.word() == word)
        {
            None => Err(format!("{VARIABLE} is {word:?}, but must be `gpu` or `sim`").into()),
            backend => Ok(backend),
        }
    }
}

/// The backend of a whole run.
#[derive(Debug)]
pub(crate) struct Choice {
    pub(crate) backend: Backend,
    pub(crate) gpus: usize,
    pub(crate) description: String,
}

impl Choice {
    pub(crate) fn make() -> TestResult<Self> {
        let forced = Backend::forced()?;
        let why = if forced == Some(Backend::Simulator) {
            format!("{VARIABLE}=sim")
        } else {
            match Self::gpu() {
                Ok(choice) => return Ok(choice),
                Err(why) if forced.is_none() && why.is::<LoadError>() => "no driver loads".into(),
                Err(why) if forced.is_none() => format!("no GPU: {why}"),
                Err(why) => {
                    return Err(format!("{VARIABLE}=gpu, but there is no GPU: {why}").into());
                }
            }
        };
        Ok(Self {
            backend: Backend::Simulator,
            gpus: 0,
            description: format!("{SIMULATOR} ({why})"),
        })
    }

    fn gpu() -> TestResult<Self> {
        // SAFETY: the machine's driver is trusted.
        let driver = unsafe { Driver::load() }?;
        let (mut count, mut version, mut device, mut name) = (0, 0, 0, [0u8; 256]);
        // SAFETY: each pointer is valid for writing, and `name` for the length given.
        unsafe {
            check(driver.source(), driver.cuInit()?(0))?;
            check(
                "cuDriverGetVersion",
                driver.cuDriverGetVersion()?(&mut version),
            )?;
            check("cuDeviceGetCount", driver.cuDeviceGetCount()?(&mut count))?;
            check("cuDeviceGet", driver.cuDeviceGet()?(&mut device, 0))?;
            let status = driver.cuDeviceGetName()?(name.as_mut_ptr().cast(), 255, device);
            check("cuDeviceGetName", status)?;
        }
        let name = CStr::from_bytes_until_nul(&name)?.to_string_lossy();
        let (major, minor, source) = (version / 1000, version % 1000 / 10, driver.source());
        Ok(Self {
            backend: Backend::Gpu,
            gpus: count.try_into()?,
            description: format!("the GPU ({count} x {name}, CUDA {major}.{minor}, {source})"),
        })
    }
}

/// Device 0's primary context, kept open for as long as the process runs.
#[derive(Debug)]
pub(crate) struct OpenContext(CUcontext);

impl OpenContext {
    pub(crate) fn new() -> TestResult<Self> {
        let (mut context, mut device) = (CUcontext::default(), 0);
        // SAFETY: both pointers are valid for writing.
        unsafe {
            check("cuInit", sys().cuInit()?(0))?;
            check("cuDeviceGet", sys().cuDeviceGet()?(&mut device, 0))?;
            let status = sys().cuDevicePrimaryCtxRetain()?(&mut context, device);
            check("cuDevicePrimaryCtxRetain", status)?;
        }
        Ok(Self(context))
    }

    /// Waits for whatever a test left running, and fails if the context is no longer usable.
    pub(crate) fn settle(&self) -> TestResult {
        // SAFETY: the context is retained, and no test runs on this thread.
        unsafe {
            check("cuCtxSetCurrent", sys().cuCtxSetCurrent()?(self.0))?;
            check("cuCtxSynchronize", sys().cuCtxSynchronize()?())
        }
    }
}

fn check(what: &str, status: CUresult) -> TestResult {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        _ => Err(format!("{what} answered {status:?}").into()),
    }
}

/// Whether this test runs on a real GPU.
#[must_use]
pub fn on_gpu() -> bool {
    env::var_os(VARIABLE).is_some_and(|word| word == Backend::Gpu.word())
}

/// Whether this test runs on the simulator.
#[must_use]
pub fn on_simulator() -> bool {
    !on_gpu()
}

/// Whether compute-sanitizer is watching this process.
#[must_use]
pub fn under_sanitizer() -> bool {
    static WATCHED: LazyLock<bool> = LazyLock::new(|| {
        env::var_os("CUDA_DRIVER_TEST_SANITIZER").is_some()
            || env::vars_os().any(|(name, _)| name.to_string_lossy().starts_with("NV_SANITIZER_"))
    });
    *WATCHED
}

/// Whether this process runs in the library's check mode.
#[must_use]
pub fn in_check_mode() -> bool {
    env::var_os("CUDA_DRIVER_CHECK").is_some_and(|value| value == "1")
}

/// Whether the sanitizer was started for the [branching](crate::Test::branching) tests, and no others.
pub(crate) fn in_branching_pass() -> bool {
    env::var_os("CUDA_DRIVER_TEST_SANITIZER").is_some_and(|pass| pass == "branching")
}

/// The raw functions of the driver that this test runs on, to play the part of another library.
///
/// # Panics
///
/// If the GPU's driver can no longer be loaded.
#[must_use]
pub fn sys() -> &'static Driver {
    static DRIVER: LazyLock<Driver> = LazyLock::new(|| {
        if on_gpu() {
            // SAFETY: the machine's driver is trusted.
            unsafe { Driver::load() }.expect("the runner loaded this driver")
        } else {
            // SAFETY: the simulator gives static functions with the driver's signatures.
            unsafe { Driver::from_lookup(SIMULATOR, cuda_sim::lookup) }
        }
    });
    &DRIVER
}

/// Makes `cuda_driver` use this run's driver. The harness does so for every test, so this is only
/// for an [`entry`](crate::entry) or a [`no_driver`](crate::Test::no_driver) test.
///
/// # Errors
///
/// If the driver does not load, or the simulator comes after another driver.
pub fn install() -> cuda_driver::Result<cuda_driver::Driver> {
    if on_gpu() {
        cuda_driver::Driver::get()
    } else {
        // SAFETY: the simulator gives static functions with the driver's signatures.
        unsafe { cuda_driver::Driver::install(SIMULATOR, cuda_sim::lookup) }
    }
}
