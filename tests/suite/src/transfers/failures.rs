//! Transfers in which the driver fails.

use cuda_driver::sys::CUresult;
use cuda_driver::{PinnedBuffer, StagingOptions};
use cuda_harness::{TestResult, cuda_test, take_logs};
use cuda_sim::Failure;

use super::{MIB, TIGHT, assert_same, noise, round_trip};
use crate::common::{SLOW, expect_fault, gpu};

#[cuda_test(configure(|machine| machine.pinned_memory = 0))]
fn with_no_memory_to_pin_the_driver_copies_and_is_not_asked_each_time() -> TestResult {
    let g = gpu()?;
    cuda_sim::reset_counts();
    (0..20).try_for_each(|_| round_trip(&g.a, 300_000))?;
    round_trip(&g.a, 5 * MIB + 1)?;
    assert!((1..20).contains(&cuda_sim::counts().of("cuMemHostAlloc")));
    assert_eq!(g.context.memory_usage()?.pinned_cached, 0);
    Ok(())
}

/// Inside the driver's call, the wait would hold up the pageable copies of other streams.
#[cuda_test(simulator)]
fn the_driver_is_given_a_slice_only_after_a_wait_for_the_stream() -> TestResult {
    let (g, mut data) = (gpu()?, noise(2 * MIB, 3));
    let mut x = g.a.upload(&data)?;
    g.context.set_staging(&StagingOptions::off())?;
    for upload in [true, false] {
        cuda_sim::reset_counts();
        cuda_sim::inject(Failure::new(CUresult::CUDA_ERROR_UNKNOWN).only(&["cuStreamSynchronize"]));
        let result = match upload {
            true => g.a.copy(&data, &mut x),
            false => g.a.copy(&x, &mut data),
        };
        assert_eq!(cuda_sim::take_failure(), Some("cuStreamSynchronize"));
        assert!(result.is_err());
        assert_eq!(cuda_sim::counts().of("cuMemcpy"), 0);
    }
    Ok(())
}

#[cuda_test(simulator)]
fn a_download_goes_on_waiting_while_the_driver_will_not_say_that_it_is_done() -> TestResult {
    let (g, data) = (gpu()?, noise(2 * MIB, 4));
    let x = g.a.upload(&data)?;
    g.context.set_staging(&StagingOptions::off())?;
    let failure = Failure::new(CUresult::CUDA_ERROR_UNKNOWN).only(&["cuStreamSynchronize"]);
    cuda_sim::inject(failure.after(1).times(50));
    cuda_sim::reset_counts();
    assert_same(&g.a.download(&x)?, &data);
    assert_eq!(cuda_sim::counts().of("cuStreamSynchronize"), 52);
    assert!(matches!(&take_logs()[..], [line] if line.contains("goes on waiting")));
    Ok(())
}

#[cuda_test(not_checked, configure(|machine| machine.pinned_memory = 4 << 20))]
fn one_slab_is_enough() -> TestResult {
    round_trip(&gpu()?.a, 21 * MIB + 1)?;
    assert_eq!(cuda_sim::pinned_memory().peak, 4 << 20);
    Ok(())
}

/// The slice is pinned, which is when the driver's own call would return early.
#[cuda_test(simulator)]
fn whichever_call_fails_the_slice_is_left_alone_afterwards() -> TestResult {
    let (g, data) = (gpu()?, noise(3 * MIB / 2 + 1, 1));
    let mut pinned = PinnedBuffer::from_slice(&g.context, &data)?;
    let (mut slice, mut x) = (pinned.write()?, g.a.upload(&data)?);
    let (zeros, mut errors) = (vec![0; data.len()], 0);
    for (options, upload) in [TIGHT, StagingOptions::off()]
        .into_iter()
        .flat_map(|options| [(options, true), (options, false)])
    {
        g.context.set_staging(&options)?;
        for call in 0.. {
            slice.copy_from_slice(if upload { &data } else { &zeros });
            cuda_sim::inject(
                Failure::new(CUresult::CUDA_ERROR_UNKNOWN)
                    .on_this_thread()
                    .after(call),
            );
            let result = match upload {
                true => g.a.copy(&slice[..], &mut x),
                false => g.a.copy(&x, &mut slice[..]),
            };
            let failed = cuda_sim::take_failure();
            match result {
                Ok(()) => assert_same(&slice, &data),
                Err(_) => errors += 1,
            }
            cuda_sim::host_write(slice.as_ptr(), slice.len());
            slice.fill(0);
            cuda_sim::finish();
            assert_same(&slice, &zeros);
            assert_same(&g.b.download(&x)?, &data);
            if failed.is_none() {
                break;
            }
        }
    }
    assert!(errors > 50, "only {errors} transfers failed");
    drop(take_logs());
    Ok(())
}

#[cuda_test(not_checked, own_process, not_sanitized)]
fn a_fault_ends_transfers_with_a_fatal_error() -> TestResult {
    let (g, mut data) = (gpu()?, noise(40 * MIB, 2));
    let mut x = g.a.upload(&data)?;
    // SAFETY: it faults on purpose, in a process of its own.
    unsafe { g.k.fault(&g.a, SLOW) }?;
    assert!(g.a.copy(&x, &mut data).is_err_and(|error| error.is_fatal()));
    assert!(g.a.copy(&data, &mut x).is_err_and(|error| error.is_fatal()));
    expect_fault()
}
