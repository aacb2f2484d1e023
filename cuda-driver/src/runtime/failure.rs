//! Failed calls.

use std::time::{Duration, Instant};

use super::process;
use crate::error::{Error, Result};

/// Makes a call that undoes another, a second time if the first fails, since nobody else will.
pub(crate) fn insist(mut undo: impl FnMut() -> Result<()>) -> Result<()> {
    undo().or_else(|error| if error.is_fatal() { Err(error) } else { undo() })
}

/// Bears with a capture of a blocking stream, which keeps the legacy stream from answering, for a minute.
#[derive(Default)]
pub(crate) struct CaptureGrace(Option<Instant>);

impl CaptureGrace {
    pub(crate) fn excuses(&mut self, error: &Error) -> bool {
        error.is_implicit_capture()
            && self.0.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(60)
    }
}

/// Waits for the work on memory whose borrow is about to end. It returns only once that work is over or dead.
pub(crate) fn wait_or_abort(mut wait: impl FnMut() -> Result<()>) -> Result<()> {
    let (mut waited, mut grace) = (insist(&mut wait), CaptureGrace::default());
    while waited.as_ref().is_err_and(|error| grace.excuses(error)) {
        std::thread::sleep(Duration::from_millis(1));
        waited = insist(&mut wait);
    }
    if let Some(error) = waited.as_ref().err().filter(|error| !error.is_fatal()) {
        // Another thread is ending the process, and the memory stays borrowed until it has.
        while !process::is_running() {
            std::thread::park();
        }
        log::error!("aborting, since the GPU may still be using borrowed memory: {error}");
        std::process::abort();
    }
    waited
}

/// Logs the failure of a release that has no caller to tell. After a fault or at exit they all fail, which is no news.
pub(crate) fn log_failure(what: &str, result: Result<()>) {
    if let Err(error) = result {
        let level = if error.is_fatal() || !process::is_running() {
            log::Level::Debug
        } else {
            log::Level::Error
        };
        log::log!(level, "{}", error.doing(format_args!("release {what}")));
    }
}
