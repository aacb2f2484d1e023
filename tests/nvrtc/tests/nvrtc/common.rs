//! What the tests share.

use std::env;
use std::fmt::Debug;

use cuda_driver::nvrtc::{Compiled, Compiler, Source};
use cuda_driver::{ErrorKind, Result};
use cuda_harness::{TestResult, missing};

/// One that NVRTC 12 and 13 both know.
pub const ARCHITECTURE: &str = "80";

/// The NVRTC that a user would get, with no cache.
pub fn compiler() -> TestResult<Compiler> {
    match Compiler::new() {
        Err(error) if error.kind() == ErrorKind::NotFound => missing(&format!("NVRTC ({error})")),
        found => Ok(found?.without_cache()),
    }
}

/// That one, and those whose files `CUDA_DRIVER_TEST_NVRTC` lists.
pub fn compilers() -> TestResult<Vec<Compiler>> {
    let mut all = vec![compiler()?];
    for file in env::var_os("CUDA_DRIVER_TEST_NVRTC")
        .iter()
        .flat_map(env::split_paths)
    {
        // SAFETY: whoever runs the tests has named it as NVRTC.
        all.push(unsafe { Compiler::from_library(file) }?.without_cache());
    }
    Ok(all)
}

pub fn compile(source: &Source) -> TestResult<Compiled> {
    Ok(compiler()?.compile_for(source, ARCHITECTURE)?)
}

/// A kernel that stores `VALUE`, after `head`.
pub fn storing(head: &str) -> Source {
    let kernel = "extern \"C\" __global__ void store(int* x) { *x = VALUE; }";
    Source::new("store.cu", format!("{head}\n{kernel}"))
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = result.expect_err(&format!("should fail with {parts:?}"));
    let text = error.to_string();
    assert_eq!(error.kind(), kind, "{text}");
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
