//! Each driver call of an exchange fails in turn. The simulator reports what is then leaked, freed twice or raced.

use std::sync::Arc;

use cuda_driver::Result;
use cuda_driver::arrow::DeviceBatch;
use cuda_driver::dlpack::{Consumer, Tensor};
use cuda_driver::sys::CUresult;
use cuda_harness::{TestResult, cuda_test, take_logs};
use cuda_sim::Failure;

use crate::arrow::sample;
use crate::common::Gpu;

/// Runs `exchange` with one failing call, a later one each time, and `check` on what it gives.
fn with_each_call_failing<T>(
    gpu: &Gpu,
    exchange: impl Fn() -> Result<T>,
    check: impl Fn(T) -> TestResult,
) -> TestResult {
    for calls in 0.. {
        let failure = Failure::new(CUresult::CUDA_ERROR_INVALID_VALUE);
        cuda_sim::inject(failure.except(&["cuCtx", "cuThreadExchange"]).after(calls));
        let outcome = exchange();
        let failed = cuda_sim::take_failure();
        match outcome {
            Ok(value) => check(value)?,
            Err(error) => assert!(failed.is_some(), "{error}"),
        }
        gpu.context.flush()?;
        assert!(!take_logs().concat().contains("leaked"));
        if failed.is_none() {
            assert!(calls > 0, "no call was made to fail");
            break;
        }
    }
    Ok(())
}

#[cuda_test(simulator)]
fn a_tensor_is_released_whichever_call_fails() -> TestResult {
    let gpu = Gpu::new()?;
    let tensor = Arc::new(Tensor::new(gpu.late(&[1.0, 2.0])?, &[2])?);
    with_each_call_failing(
        &gpu,
        // SAFETY: it is exported for this stream, and nobody writes it.
        || unsafe { Tensor::import(&gpu.theirs, tensor.share(&Consumer::on(&gpu.theirs))?) },
        |imported| {
            assert_eq!(gpu.ours.download(&imported.as_view::<f32>()?)?, [1.0, 2.0]);
            Ok(())
        },
    )?;
    assert_eq!(Arc::strong_count(&tensor), 1);
    Ok(())
}

#[cuda_test(simulator)]
fn a_batch_is_released_whichever_call_fails() -> TestResult {
    let (gpu, expected) = (Gpu::new()?, sample()?);
    let batch = DeviceBatch::upload(&gpu.ours, &expected)?;
    with_each_call_failing(
        &gpu,
        || {
            let (array, schema) = batch.export(&gpu.ours)?;
            // SAFETY: the two structs belong together.
            unsafe { DeviceBatch::import(&gpu.theirs, array, &schema) }
        },
        |imported| {
            assert_eq!(imported.download(&gpu.ours)?, expected);
            Ok(())
        },
    )
}
