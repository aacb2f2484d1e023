//! Lets a test run one function as the whole of another process.

use std::any::type_name_of_val;
use std::process::Command;

use crate::{Outcome, TestResult, logs, process};

/// A function marked `#[entry]`.
#[derive(Debug)]
pub struct Entry {
    path: &'static str,
    run: fn() -> TestResult,
}

inventory::collect!(Entry);

impl Entry {
    /// Called by the attribute.
    #[must_use]
    pub const fn new(path: &'static str, run: fn() -> TestResult) -> Self {
        Self { path, run }
    }
}

pub(crate) fn main(path: &str) -> TestResult {
    let entry = inventory::iter::<Entry>().find(|entry| entry.path == path);
    let entry = entry.ok_or_else(|| format!("`{path}` is not marked `#[cuda_harness::entry]`"))?;
    logs::install();
    (entry.run)()
}

/// A command that starts this binary again and runs `entry` on its main thread, with no driver
/// installed (see [`install`](crate::install)). The process dies with the thread that starts it.
///
/// ```no_run
/// use cuda_harness::{TestResult, child, cuda_test, entry, output};
///
/// #[entry]
/// fn count_devices() {
///     println!("{:?}", cuda_driver::Device::count());
/// }
///
/// #[cuda_test(no_driver)]
/// fn a_missing_driver_is_an_error() -> TestResult {
///     let text = output(child(count_devices).env("CUDA_DRIVER_LIBRARY", "missing.so"))?;
///     assert!(text.starts_with("Err"));
///     Ok(())
/// }
/// # fn main() {}
/// ```
pub fn child<R: Outcome>(entry: impl Fn() -> R) -> Command {
    process::command(type_name_of_val(&entry))
}

/// Runs a command to its end and returns its standard output.
///
/// # Errors
///
/// Unless it exits with success. The error holds all that it printed.
pub fn output(command: &mut Command) -> TestResult<String> {
    let output = command.output();
    let output = output.map_err(|error| format!("cannot start {command:?}: {error}"))?;
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if !output.status.success() {
        return Err(format!("{command:?} failed ({}):\n{out}{err}", output.status).into());
    }
    eprint!("{err}");
    Ok(out.into_owned())
}
