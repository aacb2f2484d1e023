//! Declared launchers: their arguments, conditions, geometry and module variables.

mod alignment;
mod arguments;
mod code;
mod conditions;
mod geometry;
mod hygiene;
mod repeats;
mod rust_slices;
mod variables;

use std::fmt::Debug;

use cuda_driver::{Context, Result, Stream};
use cuda_harness::TestResult;

use crate::common::HostStream;

#[cuda_driver::kernels(Basics, ptx = "kernels/launches.ptx")]
unsafe extern "C" {
    /// `y += a * x`
    #[launch(threads = n)]
    pub safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);

    /// Reports the grid and the block.
    #[requires(out.len() >= 6)]
    pub safe fn shape(out: &mut [u32]);
}

/// A stream, and kernels loaded into its context.
pub fn start<K>(load: fn(&Context) -> Result<K>) -> Result<(Stream, K)> {
    let context = Context::primary(0)?;
    Ok((context.create_stream()?, load(&context)?))
}

/// Runs `test` on a stream of our own, and on one that the host program lends us.
fn on_both_streams<K>(
    load: fn(&Context) -> Result<K>,
    test: impl Fn(&Stream, &K) -> Result<()>,
) -> TestResult {
    let (ours, kernels) = start(load)?;
    test(&ours, &kernels)?;
    let host = HostStream::new(ours.context())?;
    let theirs = host.lend()?;
    test(&theirs, &kernels)?;
    Ok(theirs.synchronize()?)
}

/// The same PTX with a declaration that the driver understands, and our reader does not.
fn unreadable(ptx: &[u8]) -> Vec<u8> {
    [ptx, b".global .u32 lanes[WARP_SZ];\n"].concat()
}

/// Asserts that the result is an error whose message has all these parts.
#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.expect_err("this should be refused").to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}
