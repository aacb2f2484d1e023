//! Making an error of a driver's status: what it means, what the driver has logged, and after a fault the suspects.

use std::sync::{Mutex, PoisonError};

use super::table::LOADED;
use super::{check_mode, process, recent};
use crate::error::{Error, Result};
use crate::sys::{self, CUresult};

/// The most that the driver's log holds.
const LOG_BYTES: usize = 25_600;

/// How many lines of it an error gets.
const LOG_LINES: usize = 3;

impl Error {
    /// Turns the status of a function that you have called through [`sys`](crate::sys) into this crate's result.
    ///
    /// The error has its [kind](Self::kind), [code](Self::code) and [`is_fatal`](Self::is_fatal), and says as much as the
    /// library's own. `CUDA_ERROR_NOT_READY` is an error too.
    ///
    /// ```
    /// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
    /// use cuda_driver::{Driver, Error};
    ///
    /// let (get_count, mut count) = (Driver::get()?.as_raw().cuDeviceGetCount()?, 0);
    /// // SAFETY: `count` is writable.
    /// Error::check("cuDeviceGetCount", unsafe { get_count(&mut count) })?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless `status` is `CUDA_SUCCESS`.
    #[inline]
    pub fn check(function: &str, status: CUresult) -> Result<()> {
        match status {
            CUresult::CUDA_SUCCESS => Ok(()),
            _ => Err(failed(function, status)),
        }
    }
}

#[cold]
#[inline(never)]
fn failed(function: &str, code: CUresult) -> Error {
    let mut error = Error::driver(function, code, meaning(code));
    let is_ending = matches!(
        code,
        CUresult::CUDA_ERROR_DEINITIALIZED | CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED
    );
    if error.is_fatal() && !is_ending {
        error = error.noting(&recent::suspects());
        error = error.noting(match check_mode::is_on() {
            true => "compute-sanitizer can find the source line",
            false => {
                "To find the kernel, run again with CUDA_DRIVER_CHECK=1, or under compute-sanitizer"
            }
        });
    }
    let may_ask =
        !is_ending && code != CUresult::CUDA_ERROR_NOT_PERMITTED && process::check().is_ok();
    match may_ask
        .then(new_log)
        .flatten()
        .and_then(|log| lines_about(function, &log))
    {
        Some(lines) => error.noting(&format!("The driver's log says: {lines}")),
        None => error,
    }
}

/// What the driver has logged since the last time, if it keeps a log, as it does from 12.9 on.
fn new_log() -> Option<String> {
    // It has no rank, since any lock may be held. Nothing is done under it that takes another.
    static POSITION: Mutex<sys::CUlogIterator> = Mutex::new(0);
    let dump = LOADED.get()?.0.cuLogsDumpToMemory().ok()?;
    let (mut text, mut size) = (vec![0_u8; LOG_BYTES + 1], LOG_BYTES);
    let mut position = POSITION.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: `text` has room for `size` bytes and a terminator, and the other two are writable.
    let status = unsafe { dump(&mut *position, text.as_mut_ptr().cast(), &mut size, 0) };
    let text = text
        .get(..size)
        .filter(|_| status == CUresult::CUDA_SUCCESS)?;
    Some(String::from_utf8_lossy(text).into_owned())
}

/// What the log says of the latest call of `function`. It also has the failures of other threads and libraries.
///
/// A line is some fields in brackets, of which the second is the thread, and a text. The lines of one call either each
/// name the function, or are followed by one that does and only repeats the status.
fn lines_about(function: &str, log: &str) -> Option<String> {
    let function = function.split("_v").next()?;
    let lines = Vec::from_iter(log.lines().map(|line| {
        let (mut fields, mut text) = (Vec::new(), line.trim());
        while let Some((field, rest)) = text.strip_prefix('[').and_then(|it| it.split_once(']')) {
            fields.push(field);
            text = rest.trim_start();
        }
        (fields.get(1).copied(), text, line.contains(function))
    }));
    let is_status = |text: &str| text.starts_with("Returning ");
    let last = lines.iter().rposition(|line| line.2)?;
    let (thread, text, _) = lines[last];
    let earlier = lines[..last].iter().rev().filter(|line| line.0 == thread);
    let earlier = earlier.take_while(|line| is_status(text) && !is_status(line.1));
    let mut texts = Vec::from_iter(earlier.take(LOG_LINES).map(|line| line.1));
    texts.reverse();
    texts.extend((!is_status(text)).then_some(text));
    (!texts.is_empty()).then(|| texts.join("; "))
}

/// What a status means to the user, and what to do.
fn meaning(code: CUresult) -> Option<&'static str> {
    Some(match code.name()?.strip_prefix("CUDA_ERROR_")? {
        "ILLEGAL_ADDRESS" => "a kernel has used an address with no memory behind it",
        "MISALIGNED_ADDRESS" => {
            "a kernel has used an address that is not a multiple of the size of its access"
        }
        "ASSERT" => "an `assert` in a kernel has failed, and has printed its place",
        "LAUNCH_FAILED" => "a kernel has trapped, or reached outside its shared or local memory",
        "ILLEGAL_INSTRUCTION" => {
            "a kernel has run an instruction that is not allowed there, or with those operands"
        }
        "INVALID_PC" => "a kernel has jumped to where there is no code",
        "INVALID_ADDRESS_SPACE" => {
            "a kernel has used an instruction on a kind of memory that it is not for"
        }
        "HARDWARE_STACK_ERROR" => "a kernel has overrun or damaged its stack; see `Limit`",
        "TENSOR_MEMORY_LEAK" => "a kernel has ended without freeing its tensor memory",
        "LAUNCH_TIMEOUT" => "a kernel has run for longer than a GPU with a display allows",
        "ECC_UNCORRECTABLE" | "NVLINK_UNCORRECTABLE" | "CONTAINED" | "EXTERNAL_DEVICE" => {
            "the hardware has reported an error; see `nvidia-smi -q`"
        }
        "DEINITIALIZED" => "the driver is shutting down",
        "CONTEXT_IS_DESTROYED" => "the context's owner has destroyed or reset it",
        "OUT_OF_MEMORY" => "free memory or ask for less",
        "INVALID_VALUE" => "an argument is out of range, or does not go with the others",
        "INVALID_HANDLE" => "a handle has been destroyed, or is of another context",
        "INVALID_CONTEXT" => "no context is current, or the handle is not a live one",
        "INVALID_DEVICE" => "there is no such device",
        "NOT_INITIALIZED" => "the driver has not been started in this process",
        "NOT_READY" => "the work has not finished yet",
        "NOT_FOUND" => "nothing has that name",
        "NOT_PERMITTED" => "the call is not allowed here, as in a host function",
        "NOT_SUPPORTED" | "UNSUPPORTED_LIMIT" => "this device, driver or system cannot do that",
        "ILLEGAL_STATE" => "the object is not in a state that allows the call",
        "OPERATING_SYSTEM" => {
            "a system call has failed; check the limits on open files and locked memory"
        }
        "DEVICE_UNAVAILABLE" => {
            "the device's compute mode keeps this process out; see `nvidia-smi`"
        }
        "SYSTEM_NOT_READY" | "FABRIC_NOT_READY" => {
            "a service that the GPUs need, such as the fabric manager, is not running"
        }
        "CALL_REQUIRES_NEWER_DRIVER"
        | "UNSUPPORTED_PTX_VERSION"
        | "COMPAT_NOT_SUPPORTED_ON_DEVICE" => "that needs a newer driver",
        "INVALID_IMAGE" | "INVALID_PTX" | "INVALID_SOURCE" => "the driver cannot read the code",
        "NO_BINARY_FOR_GPU" => "the code was not built for this GPU",
        "JIT_COMPILER_NOT_FOUND" | "JIT_COMPILATION_DISABLED" => {
            "the driver's PTX compiler is missing or turned off; build for this GPU"
        }
        "LAUNCH_OUT_OF_RESOURCES" => {
            "the block needs more registers than there are, or the arguments do not fit the kernel; try a smaller block"
        }
        "COOPERATIVE_LAUNCH_TOO_LARGE" => "not all blocks of the grid can run at once",
        "INVALID_CLUSTER_SIZE" => "the kernel or the device does not allow that cluster",
        "INVALID_RESOURCE_CONFIGURATION" | "INVALID_RESOURCE_TYPE" => {
            "the device cannot be divided in that way"
        }
        "PEER_ACCESS_UNSUPPORTED" | "TOO_MANY_PEERS" => {
            "these devices cannot reach each other's memory; copy it instead"
        }
        "PEER_ACCESS_NOT_ENABLED" => "peer access has not been enabled",
        "PEER_ACCESS_ALREADY_ENABLED" => "peer access has been enabled before",
        "HOST_MEMORY_ALREADY_REGISTERED" => "some of that memory is pinned already",
        "HOST_MEMORY_NOT_REGISTERED" => "that memory was not pinned by registering it",
        "GRAPH_EXEC_UPDATE_FAILURE" => "the new graph has another shape",
        "CAPTURED_EVENT" => "the event was last recorded in a capture; record it again",
        "STREAM_CAPTURE_IMPLICIT" => {
            "the legacy stream cannot be used while a blocking stream is being captured"
        }
        "STREAM_CAPTURE_UNSUPPORTED" => "the call is not allowed while a stream is being captured",
        "STREAM_CAPTURE_INVALIDATED" => {
            "an earlier call that is not allowed in a capture has broken it; capture again"
        }
        "STREAM_CAPTURE_UNJOINED" => {
            "a stream that was forked into the capture has not been joined back"
        }
        "STREAM_CAPTURE_ISOLATION" | "STREAM_CAPTURE_MERGE" => {
            "captured work cannot wait for work outside its capture"
        }
        "STREAM_CAPTURE_UNMATCHED" | "STREAM_CAPTURE_WRONG_THREAD" => {
            "a capture has to end on the stream and the thread that began it"
        }
        "UNKNOWN" => "the driver gives no cause; look in the system's log (`dmesg`)",
        name if name.starts_with("MPS_") => {
            "the Multi-Process Service has refused or lost this process; see its log"
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::lines_about;

    #[test]
    fn only_the_failed_calls_own_lines_are_taken() {
        let log = "[10:00:00.1][7][CUDA][E] someone else's\n\
                   [10:00:00.2][7][CUDA][E] Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuMemFree_v2\n\
                   [10:00:00.3][7][CUDA][E] size is zero\n\
                   [10:00:00.4][8][CUDA][E] another thread's\n\
                   [10:00:00.5][7][CUDA][E] Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuMemAlloc_v2\n\
                   [10:00:00.6][7][CUDA][E][cuStreamCreate] flags are unknown\n";
        let about = |function| lines_about(function, log);
        assert_eq!(about("cuMemAlloc_v2").unwrap(), "size is zero");
        assert_eq!(about("cuStreamCreate").unwrap(), "flags are unknown");
        assert_eq!(about("cuEventCreate"), None);
    }
}
