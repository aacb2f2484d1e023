//! A geometry that the launcher chooses never has threads repeat each other's work.

use cuda_driver::LaunchConfig;
use cuda_harness::{TestResult, cuda_test};

use super::{assert_refused, start};

#[cuda_driver::kernels(Increments, ptx = "kernels/checked.ptx")]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn increment_in_one_block(#[len(y)] n: u32, y: &mut [u32]);

    #[link_name = "increment_in_one_block"]
    #[launch(threads = n, block = 128)]
    fn increment_in_small_blocks(#[len(y)] n: u32, y: &mut [u32]);

    #[launch(threads = y.len())]
    safe fn increment_first(y: &mut [u32]);

    #[link_name = "increment_first"]
    fn increment_first_in_any_grid(y: &mut [u32]);

    #[launch(threads = (width, y.len() / width))]
    safe fn increment_rows(width: u32, y: &mut [u32]);

    #[launch(threads = n)]
    #[requires(tickets.len() == 1)]
    safe fn increment_by_ticket(#[len(y)] n: u32, tickets: &mut [u32], y: &mut [u32]);
}

#[cuda_test]
fn a_kernel_that_never_reads_its_blocks_index_runs_as_one_block() -> TestResult {
    let (stream, kernels) = start(Increments::load)?;
    for len in [1, 256, 300, 1024] {
        let mut y = stream.zeros(len)?;
        kernels.increment_in_one_block(&stream, &mut y)?;
        assert_eq!(stream.download(&y)?, vec![1; len]);
    }
    let mut y = stream.zeros(1025)?;
    assert_refused(
        kernels.increment_in_one_block(&stream, &mut y),
        &["1025 threads along x", "`blockIdx.x`", "`grid`"],
    );
    // SAFETY: the launch is refused.
    let small = unsafe { kernels.increment_in_small_blocks(&stream, &mut y.slice_mut(..300)) };
    assert_refused(small, &["make 3 blocks"]);
    Ok(())
}

#[cuda_test]
fn a_kernel_that_reads_no_index_runs_as_one_thread() -> TestResult {
    let (stream, kernels) = start(Increments::load)?;
    let mut y = stream.zeros(2)?;
    kernels.increment_first(&stream, &mut y.slice_mut(..1))?;
    // SAFETY: one thread adds to the first element.
    unsafe { kernels.increment_first_in_any_grid(&stream, LaunchConfig::grid(1), &mut y) }?;
    assert_refused(
        kernels.increment_first(&stream, &mut y),
        &["2 threads along x"],
    );
    assert_eq!(stream.download(&y)?, [2, 0]);
    Ok(())
}

#[cuda_test]
fn the_default_block_is_flat_for_a_kernel_that_takes_a_row_for_each_block() -> TestResult {
    let (stream, kernels) = start(Increments::load)?;
    let mut y = stream.zeros(300 * 11)?;
    kernels.increment_rows(&stream, 300, &mut y)?;
    assert_eq!(stream.download(&y)?, [1; 300 * 11]);
    Ok(())
}

#[cuda_test]
fn a_kernel_that_takes_tickets_needs_no_index() -> TestResult {
    let (stream, kernels) = start(Increments::load)?;
    let (mut tickets, mut y) = (stream.zeros(1)?, stream.zeros(2000)?);
    kernels.increment_by_ticket(&stream, &mut tickets, &mut y)?;
    assert_eq!(stream.download(&y)?, [1; 2000]);
    assert_eq!(stream.download(&tickets)?, [2048]);
    Ok(())
}
