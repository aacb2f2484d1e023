//! What a launch does besides launching: nothing that can be counted.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use cuda_downstream::{Fold, FoldJob, Portable};
use cuda_driver::{Args, LaunchConfig};
use cuda_harness::{TestResult, cuda_test};

use crate::start;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

/// Counts each thread's allocations, except the simulator's own.
struct Counting;

// SAFETY: the system allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + u64::from(!cuda_sim::in_driver_call()));
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the memory came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[cuda_test(
    not_checked,
    simulator,
    when(crate::portable_can_run, "nvcc's output needs a GPU")
)]
fn a_launch_makes_no_event_call_no_query_and_no_allocation() -> TestResult {
    let (stream, kernels) = start(Portable::load)?;
    let (mut x, lanes, mut sums) = (stream.zeros(4)?, stream.zeros(4)?, stream.zeros(4)?);
    let mut launch_three = || {
        kernels.reverse_in_shared(&stream, &mut x)?;
        let (from, to) = (lanes.slice(..), sums.slice_mut(..));
        kernels.fold(
            &stream,
            FoldJob {
                negate: false,
                fold: Fold::Sum,
                offset: 0.0,
                from,
                to,
            },
        )?;
        let scale = kernels.module().kernel("ops::scale<float>")?;
        let mut args = Args::new();
        args.value(4_usize).value(2.0_f32).write(&mut x);
        // SAFETY: `x` has four elements.
        unsafe { scale.launch(&stream, LaunchConfig::threads(4), &args) }
    };
    let at_start = ALLOCATIONS.get();
    launch_three()?;
    assert!(
        ALLOCATIONS.get() > at_start,
        "the first launches look their kernels up"
    );

    cuda_sim::reset_counts();
    let warmed_up = ALLOCATIONS.get();
    (0..100).try_for_each(|_| launch_three())?;
    assert_eq!(ALLOCATIONS.get(), warmed_up);
    let counts = cuda_sim::counts();
    assert_eq!(counts.of("cuLaunchKernel"), 300);
    assert_eq!(counts.total() - counts.of("cuCtx"), 300, "{counts:?}");
    Ok(())
}
