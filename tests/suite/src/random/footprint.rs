//! Programs that allocate, hand over and drop large buffers on every kind of stream, beside a second allocator.

use cuda_driver::DeviceBuffer;
use cuda_harness::{TestResult, cuda_test, on_simulator};

use crate::common::{Gpu, HostMemory, HostStream, paused};
use crate::held::{CACHE, MIB, afresh, assert_within_budget, every_kind, others_get, within};

fn run(g: &Gpu, seed: u64) -> TestResult {
    let (host, mut random) = (HostStream::new(&g.context)?, fastrand::Rng::with_seed(seed));
    let (streams, steps) = (every_kind(&g.context, &host)?, 150);
    let mut buffers: [Option<(DeviceBuffer<u32>, u32)>; 5] = Default::default();
    let (mut seen, mut expected) = (g.a.zeros::<u32>(steps)?, vec![0; steps]);
    let (free, mut theirs) = (g.context.memory_usage()?.free, Vec::new());
    let favourite = random.usize(1..200) * MIB;
    for (step, expected) in expected.iter_mut().enumerate() {
        let stream = &streams[random.usize(..streams.len())];
        let slot = &mut buffers[random.usize(..5)];
        let waits = || on_simulator().then(cuda_sim::blocking_calls_on_this_thread);
        let (choice, before) = (random.u32(..20), waits());
        match (choice, &*slot) {
            (0, _) => stream.synchronize()?,
            (1, _) => theirs.push(HostMemory::new(&g.context, random.usize(1..64) * MIB)?),
            (2..5, _) => *slot = None,
            (5..12, Some((x, value))) => {
                let mut out = seen.slice_mut(step..=step);
                g.k.slow_copy(stream, random.u32(..3), &x.slice(..1), &mut out)?;
                *expected = *value;
            }
            _ => {
                *slot = None;
                let len = [1, favourite, random.usize(1..200 * MIB)][random.usize(..3)];
                let (mut x, value) = (stream.uninit(len)?, step as u32 + 1);
                g.k.slow_fill(stream, 0, value, &mut x.slice_mut(..1))?;
                *slot = Some((x, value));
            }
        }
        assert_within_budget(&g.context);
        assert!(
            choice < 2 || waits() == before,
            "step {step} waited for the GPU"
        );
    }
    assert_eq!(g.a.download(&seen)?, expected);
    g.context.synchronize()?;
    drop((buffers, theirs));
    assert!(within(500, || others_get(&g.context, free - 3 * CACHE))?);
    Ok(())
}

#[cuda_test(not_checked, not_sanitized, timeout(120))]
fn programs_hold_memory_within_the_budget_and_leave_it_to_others() -> TestResult {
    (0..if on_simulator() { 50 } else { 4 }).try_for_each(|seed| {
        println!("seed {seed}");
        afresh(|g| run(g, seed))
    })
}

/// Nothing finishes, so no allocation can make up for a wrong choice by waiting on the host.
#[cuda_test(not_checked, configure(|machine| machine.pools_join_blocks = true), timeout(120))]
fn a_pool_that_joins_all_pieces_stays_within_the_budget_however_far_the_host_is_ahead() -> TestResult
{
    (50..100).try_for_each(|seed| {
        println!("seed {seed}");
        afresh(|g| paused(|| run(g, seed)))
    })
}
