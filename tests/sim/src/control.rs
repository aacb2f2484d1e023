//! The functions with which a test steers and inspects the simulator.

use std::ffi::{CStr, c_void};
use std::time::Duration;

use cuda_sys::{CUresult, CUstream};

use crate::call::{self, Call};
use crate::{Config, Counts, Failure, Finding, Leak, Usage, api};

/// The driver function exported as `name`, or null if the configured driver lacks it.
#[must_use]
pub fn lookup(name: &CStr) -> *const c_void {
    let call = Call::control();
    let name = name
        .to_str()
        .ok()
        .filter(|name| api::exists(name, call.config.driver_version));
    name.and_then(api::find).unwrap_or(std::ptr::null())
}

/// Starts afresh as another machine. Queued work is dropped and every handle becomes stale.
///
/// The effect of `cuInit` and the thread hooks remain.
pub fn reset(config: Config) {
    Call::control().restart(config);
}

/// The machine being simulated.
#[must_use]
pub fn config() -> Config {
    Call::control().config.clone()
}

/// Runs all queued work, host functions and user-object destructors included.
///
/// This is time passing, not synchronisation: it orders nothing for the race detector.
pub fn finish() {
    Call::control().finish();
}

/// Makes queries answer "not ready" for unfinished work until [`resume`]. Calls that block still
/// run what they wait for, except other threads' frees and unloads, which then do not wait.
pub fn pause() {
    let mut call = Call::control();
    call.paused = Some(call.caller);
}

/// Lets queries make progress again.
pub fn resume() {
    Call::control().paused = None;
}

/// The mistakes seen since the last call. Those in queued work show after [`finish`].
#[must_use]
pub fn take_findings() -> Vec<Finding> {
    std::mem::take(&mut Call::control().findings)
}

/// What is still allocated, and what was left for the end of its context to clean up.
///
/// After a fault nothing can be freed, so only contexts are listed.
#[must_use]
pub fn leaks() -> Vec<Leak> {
    Call::control().leaks()
}

/// The calls made since [`reset`] or [`reset_counts`], by all threads.
#[must_use]
pub fn counts() -> Counts {
    Call::control().counts.clone()
}

/// How many of [`Counts::blocking`] the calling thread made.
#[must_use]
pub fn blocking_calls_on_this_thread() -> u64 {
    let call = Call::control();
    call.blocked.get(&call.caller).copied().unwrap_or(0)
}

/// Sets the counts to zero and the memory peaks to what is in use.
pub fn reset_counts() {
    Call::control().reset_counts();
}

/// Memory taken from `device`, including what its pools are keeping.
///
/// # Panics
///
/// If there is no such device.
#[must_use]
pub fn device_memory(device: usize) -> Usage {
    Call::control().devices[device].memory
}

/// Host memory that is pinned, by allocation or registration.
#[must_use]
pub fn pinned_memory() -> Usage {
    Call::control().pinned
}

/// Arms `failure`, in place of any earlier one.
pub fn inject(failure: Failure) {
    let mut call = Call::control();
    call.failure = Some(failure);
    call.failed = None;
}

/// Disarms the injected failure, and names the call that it failed if it fired.
pub fn take_failure() -> Option<&'static str> {
    let mut call = Call::control();
    call.failure = None;
    call.failed.take()
}

/// Puts `device` in the state that a faulting kernel leaves, with `code` as the lasting error.
///
/// # Panics
///
/// If there is no such device.
pub fn fault(device: usize, code: CUresult) {
    Call::control().devices[device].fault = Some(code);
}

/// Tells the race detector that the host reads `bytes` bytes of pinned memory now.
pub fn host_read<T>(start: *const T, bytes: usize) {
    Call::control().host_access(start.addr() as u64, bytes as u64, false);
}

/// Tells the race detector that the host writes `bytes` bytes of pinned memory now.
pub fn host_write<T>(start: *const T, bytes: usize) {
    Call::control().host_access(start.addr() as u64, bytes as u64, true);
}

/// Whether the last operation queued on `later` must wait for the last one queued on `earlier`,
/// through the GPU or because the host had waited. False if either has had no operation.
///
/// # Panics
///
/// If either handle is not a stream.
#[must_use]
pub fn happens_after(later: CUstream, earlier: CUstream) -> bool {
    let answer = Call::control().happens_after(later, earlier);
    answer.expect("both handles must be live streams")
}

/// How long the host has waited since [`reset`], on a GPU that overlaps all unordered work.
///
/// An operation takes a microsecond, and a kernel that watches `%globaltimer` as long as it spins.
#[must_use]
pub fn virtual_time() -> Duration {
    Duration::from_nanos(Call::control().queue.host_time)
}

/// Whether this thread is inside the simulator, so that a counting allocator can leave it out.
#[must_use]
pub fn in_driver_call() -> bool {
    call::is_inside()
}

/// Makes per-thread state (context stack, capture mode, per-thread stream) follow `identity`
/// instead of the operating system's thread, for schedulers with green threads.
///
/// From then on the simulator starts no thread: host functions run on one that waits for them.
pub fn set_thread_identity(identity: fn() -> u64) {
    call::hooks().identity = Some(identity);
}

/// Names what to call to let other green threads run: while one is inside a host function, and in a call on a graph.
pub fn set_thread_yield(yield_now: fn()) {
    call::hooks().yield_now = Some(yield_now);
}
