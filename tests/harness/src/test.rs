//! A test, and what it needs in order to run.

use std::error::Error;
use std::time::Duration;
use std::{env, fmt, iter};

use cuda_sim::Config;

use crate::backend::{Backend, in_branching_pass, in_check_mode, under_sanitizer};

/// What a test returns. It may also return nothing, or any other `Result` of an error.
pub type TestResult<T = ()> = Result<T, Box<dyn Error>>;

/// A registered test. Its methods are the arguments of [`cuda_test`](crate::cuda_test), as in
/// `#[cuda_test(gpu, own_process, timeout(90))]`. With none, a test runs on any driver.
#[derive(Debug)]
#[must_use]
pub struct Test {
    path: &'static str,
    pub(crate) run: fn() -> TestResult,
    backend: Option<Backend>,
    configure: fn(&mut Config),
    devices: usize,
    pub(crate) condition: fn() -> bool,
    pub(crate) unmet_reason: &'static str,
    pub(crate) own_process: bool,
    pub(crate) needs_driver: bool,
    pub(crate) may_leak: bool,
    pub(crate) is_long: bool,
    sanitizable: bool,
    checkable: bool,
    branching: bool,
    seconds: Option<u64>,
}

inventory::collect!(Test);

/// The start of the paths of tests that are [not checked](Test::not_checked).
#[derive(Debug)]
pub struct NotChecked(pub &'static str);

inventory::collect!(NotChecked);

/// Makes every test in these submodules [`not_checked`](Test::not_checked).
#[macro_export]
macro_rules! not_checked {
    ($($module:ident),*) => {$(
        $crate::submit!($crate::NotChecked(concat!(module_path!(), "::", stringify!($module), "::")));
    )*};
}

impl Test {
    #[doc(hidden)]
    pub const fn new(path: &'static str, run: fn() -> TestResult) -> Self {
        Self {
            path,
            run,
            backend: None,
            configure: |_| {},
            devices: 1,
            condition: || true,
            unmet_reason: "",
            own_process: false,
            needs_driver: true,
            may_leak: false,
            is_long: false,
            sanitizable: true,
            checkable: true,
            branching: false,
            seconds: None,
        }
    }

    /// Runs only on the simulator.
    pub const fn simulator(mut self) -> Self {
        self.backend = Some(Backend::Simulator);
        self
    }

    /// Runs only on the simulator, as the machine that `configure` makes of the default one.
    pub const fn configure(mut self, configure: fn(&mut Config)) -> Self {
        self.configure = configure;
        self.simulator()
    }

    /// Runs only on a GPU.
    pub const fn gpu(mut self) -> Self {
        self.backend = Some(Backend::Gpu);
        self
    }

    /// Needs two devices. The simulator always plays them.
    pub const fn two_devices(mut self) -> Self {
        self.devices = 2;
        self
    }

    /// Gets a process to itself on a GPU too, in which no context is open yet. This is for tests
    /// that fault, fork, or change the state of the process.
    pub const fn own_process(mut self) -> Self {
        self.own_process = true;
        self
    }

    /// Gets a process to itself in which no driver is installed or loaded.
    pub const fn no_driver(mut self) -> Self {
        self.needs_driver = false;
        self.own_process().not_sanitized()
    }

    /// Does not run under compute-sanitizer, because it faults on purpose or relies on overlap.
    pub const fn not_sanitized(mut self) -> Self {
        self.sanitizable = false;
        self
    }

    /// Does not run in check mode, where a launch waits, makes more driver calls and takes memory.
    pub const fn not_checked(mut self) -> Self {
        self.checkable = false;
        self
    }

    /// Replays a graph that has branches, or is of a green context. compute-sanitizer's tracking of stream-ordered memory
    /// does not follow those, and reports races in any program that has one, so this test is sanitized without that tracking.
    pub const fn branching(mut self) -> Self {
        self.branching = true;
        self
    }

    /// Runs only if `condition` holds once the driver is installed, and is otherwise ignored with
    /// `reason`. See also [`skip`].
    pub const fn when(mut self, condition: fn() -> bool, reason: &'static str) -> Self {
        (self.condition, self.unmet_reason) = (condition, reason);
        self
    }

    /// Leaks on purpose. See also [`take_leaks`](crate::take_leaks).
    pub const fn may_leak(mut self) -> Self {
        self.may_leak = true;
        self
    }

    /// Runs only with `--ignored` or `--include-ignored`, and gets 20 minutes.
    pub const fn long(mut self) -> Self {
        self.is_long = true;
        self
    }

    /// Gets this many seconds, not 30 on a GPU and 120 on the simulator.
    pub const fn timeout(mut self, seconds: u64) -> Self {
        self.seconds = Some(seconds);
        self
    }

    /// The function's path without the crate's name.
    pub(crate) fn name(&self) -> &'static str {
        self.path
            .split_once("::")
            .map_or(self.path, |(_, name)| name)
    }

    pub(crate) fn time_limit(&self, backend: Backend) -> Duration {
        let seconds = self.seconds.unwrap_or(match backend {
            _ if self.is_long => 1200,
            Backend::Gpu => 30,
            Backend::Simulator => 120,
        });
        Duration::from_secs(seconds) * if under_sanitizer() { 3 } else { 1 }
    }

    fn is_checkable(&self) -> bool {
        self.checkable && !inventory::iter::<NotChecked>().any(|it| self.path.starts_with(it.0))
    }

    /// Why this cannot run on `backend`, which has `gpus` devices if it is real.
    pub(crate) fn obstacle(&self, backend: Backend, gpus: usize) -> Option<&'static str> {
        match (self.backend, backend) {
            (Some(Backend::Gpu), Backend::Simulator) => Some("needs a GPU"),
            (Some(Backend::Simulator), Backend::Gpu) => Some("needs the simulator"),
            (_, Backend::Gpu) if gpus < self.devices => Some("needs two GPUs"),
            _ if in_check_mode() && !self.is_checkable() => Some("not in check mode"),
            _ if !self.sanitizable && under_sanitizer() => Some("not under compute-sanitizer"),
            _ if under_sanitizer() && self.branching != in_branching_pass() => {
                Some("in the sanitizer's other pass")
            }
            _ => None,
        }
    }

    /// The machine that the simulator plays for this test.
    pub(crate) fn machine(&self) -> TestResult<Config> {
        let mut config = Config::from_env()?;
        config.devices = config.devices.max(self.devices);
        (self.configure)(&mut config);
        Ok(config)
    }
}

/// The types that a test may return.
pub trait Outcome {
    /// # Errors
    ///
    /// If the test returned one.
    fn into_result(self) -> TestResult;
}

impl Outcome for () {
    fn into_result(self) -> TestResult {
        Ok(())
    }
}

impl<E: Into<Box<dyn Error>>> Outcome for Result<(), E> {
    fn into_result(self) -> TestResult {
        self.map_err(Into::into)
    }
}

/// Ends a test that the device or the driver cannot run, so that it shows as ignored:
/// `return skip("this device has no clusters")`. For what could be installed, see [`missing`].
///
/// # Errors
///
/// Always, so that `?` carries it out of helpers too.
pub fn skip<T>(reason: impl Into<String>) -> TestResult<T> {
    Err(Box::new(Skip(reason.into())))
}

/// Ends a test whose tool is not installed: `return missing("nvcc")`. It shows as ignored, but with
/// `CI` set it fails, since a run that tested nothing would otherwise pass.
///
/// # Errors
///
/// Always, as for [`skip`].
pub fn missing<T>(tool: &str) -> TestResult<T> {
    if env::var_os("CI").is_some() {
        return Err(format!("needs {tool}, and with `CI` set no such test is skipped").into());
    }
    skip(format!("needs {tool}"))
}

#[derive(Debug)]
pub(crate) struct Skip(String);

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Skip {}

/// An error's message, followed by those of its causes.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let chain = iter::successors(Some(error), |&error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
