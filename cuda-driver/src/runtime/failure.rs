//! What the library does when a driver call fails. There is one policy, and no call is simply tried twice.
//!
//! | The error | Means | So |
//! |---|---|---|
//! | is [fatal](Error::is_fatal) | The context is lost, and none of its work will run again. | That work is over, and what it used is released. |
//! | is due to a capture | The stream cannot be asked until the capture ends. On the legacy stream, that of any blocking stream counts. | The work is not over yet. Ask again later. |
//! | is any other | We cannot tell what the GPU is doing. | Return the error. With no caller to return it to, log it and leak what the work may be using. |
//!
//! Some memory cannot be leaked, since others use it as soon as our call returns: a borrowed slice, or a buffer in someone
//! else's graph. There the only safe course is to go on asking, which [`outlast`] does.

use std::time::{Duration, Instant};

use super::process;
use crate::error::{Error, ErrorKind, Result};

fn is_temporary(error: &Error) -> bool {
    error.is_implicit_capture() || error.kind() == ErrorKind::Capture
}

/// Turns the driver's answer to "has this work finished?" into whether the work is over.
pub(crate) fn is_over(finished: Result<bool>) -> Result<bool> {
    match finished {
        Err(error) if error.is_fatal() => Ok(true),
        Err(error) if is_temporary(&error) => Ok(false),
        answer => answer,
    }
}

/// Turns the outcome of waiting for some work into whether what it used may be released.
pub(crate) fn ended(waited: Result<()>) -> Result<()> {
    waited.or_else(|error| if error.is_fatal() { Ok(()) } else { Err(error) })
}

/// Calls `wait` until it succeeds or the context is lost, for work on memory that others are about to use.
pub(crate) fn outlast(mut wait: impl FnMut() -> Result<()>) -> Result<()> {
    let (start, mut is_logged) = (Instant::now(), false);
    loop {
        match wait() {
            // Most captures end soon.
            Err(error) if is_temporary(&error) && start.elapsed() < Duration::from_secs(1) => {}
            Err(error) if !error.is_fatal() => {
                if !std::mem::replace(&mut is_logged, true) {
                    log(error.doing("tell whether the GPU is done with some memory, so the call goes on waiting"));
                }
            }
            over => return over,
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Logs the failure of a release that has no caller to tell.
pub(crate) fn log_failure(what: &str, result: Result<()>) {
    if let Err(error) = result {
        log(error.doing(format_args!("release {what}")));
    }
}

/// Logs that `held` may still be in use because of `error`, and leaks it.
pub(crate) fn leak<T>(held: T, error: Error) {
    std::mem::forget(held);
    log(error.doing("tell whether the GPU is done with some memory, so it is leaked"));
}

fn log(error: Error) {
    // After a fault or during exit every call fails, which is no news.
    match error.is_fatal() || !process::is_running() {
        true => log::debug!("{error}"),
        false => log::error!("{error}"),
    }
}
