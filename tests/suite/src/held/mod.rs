//! How much memory is held for dropped buffers, and when others can have it.

mod device;
mod pinned;

use std::time::{Duration, Instant};

use cuda_driver::sys::CUresult;
use cuda_driver::{Context, MemoryUsage, Result, Stream};
use cuda_harness::{TestResult, on_gpu, sys};

use crate::common::{Gpu, HostStream, gpu_in, raw};

pub const MIB: usize = 1 << 20;

/// The caches that the manual states.
pub const CACHE: usize = 256 * MIB;
const PINNED_CACHE: usize = 64 * MIB;

/// A real pool grows by 32 MiB at a time.
fn grain() -> usize {
    if on_gpu() { 64 * MIB } else { MIB }
}

/// Runs `test` in a new wrap of the primary context, whose pool and figures start from nothing.
pub fn afresh(test: impl FnOnce(&Gpu) -> TestResult) -> TestResult {
    let primary = Context::primary(0)?;
    // SAFETY: `primary` outlives the wrap, also if the test fails, since it is then leaked.
    let context = unsafe { Context::borrow_raw(primary.as_raw()) }?;
    let primary = std::mem::ManuallyDrop::new(primary);
    test(&gpu_in(context.clone())?)?;
    context.close()?;
    drop(std::mem::ManuallyDrop::into_inner(primary));
    Ok(())
}

/// Our own stream, one that has been through a raw call, the host's, and the two default streams.
pub fn every_kind(context: &Context, host: &HostStream) -> Result<[Stream; 5]> {
    let exposed = context.create_stream()?;
    exposed.with_raw((), |_, ()| ())?;
    Ok([
        context.create_stream()?,
        exposed,
        host.lend()?,
        context.legacy_stream()?,
        context.per_thread_stream()?,
    ])
}

/// Runs `test` [`afresh`] on each kind of stream.
pub fn on_every_stream(test: impl Fn(&Gpu, &Stream) -> TestResult) -> TestResult {
    (0..5).try_for_each(|kind| {
        println!("kind of stream: {kind}");
        afresh(|g| {
            let host = HostStream::new(&g.context)?;
            test(g, &every_kind(&g.context, &host)?[kind])
        })
    })
}

/// The device memory that the context has taken from the driver.
pub fn held(context: &Context) -> Result<usize> {
    let usage = context.memory_usage()?;
    Ok(usage.in_use + usage.cached)
}

fn keeps_budget(usage: MemoryUsage) -> bool {
    usage.in_use + usage.cached <= usage.peak + usage.peak / 4 + CACHE + grain()
}

fn is_within_budget(context: &Context) -> Result<bool> {
    context.memory_usage().map(keeps_budget)
}

#[track_caller]
pub fn assert_within_budget(context: &Context) {
    let usage = context.memory_usage().unwrap();
    assert!(keeps_budget(usage), "{usage:?}");
}

/// Whether another allocator in the process gets `bytes` now.
pub fn others_get(context: &Context, bytes: usize) -> Result<bool> {
    let mut address = 0;
    // SAFETY: the output is writable, and nothing uses the memory.
    context.with_current(|| unsafe {
        let granted = sys().cuMemAlloc_v2().unwrap()(&mut address, bytes) == CUresult::CUDA_SUCCESS;
        if granted {
            raw!(cuMemFree_v2(address));
        }
        granted
    })
}

/// Whether `is_so` comes true within `millis`.
pub fn within(millis: u64, mut is_so: impl FnMut() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !is_so()? {
        if start.elapsed() > Duration::from_millis(millis) {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(true)
}
