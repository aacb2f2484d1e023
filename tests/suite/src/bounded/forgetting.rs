//! What is forgotten to keep state flat loses no order.

use cuda_harness::{TestResult, cuda_test};

use crate::common::gpu;

#[cuda_test(configure(|machine| machine.launch_queue = 1 << 20))]
fn a_write_waits_for_a_read_through_a_shortcut_that_was_cleared_away() -> TestResult {
    // More than a stream keeps shortcuts for.
    const VIEWS: usize = 9000;
    let g = gpu()?;
    let (mut x, mut out, mut early) = (g.a.upload(&[1u32; VIEWS])?, g.a.zeros(1)?, g.a.zeros(1)?);
    g.a.synchronize()?;
    cuda_sim::pause();
    for at in 0..VIEWS {
        let one = x.slice(at..=at);
        // The last of these goes through the shortcut. The other stream has only waited for the two before it.
        for turn in 0..3 {
            g.k.slow_copy(&g.a, 0, &one, &mut out)?;
            if (at, turn) == (0, 1) {
                g.b.copy(&out, &mut early)?;
            }
        }
    }
    cuda_sim::reset_counts();
    g.b.fill(2, &mut x.slice_mut(..1))?;
    assert!(cuda_sim::counts().of("cuStreamWaitEvent") > 0);
    cuda_sim::resume();
    assert_eq!(g.b.download(&x.slice(..2))?, [2, 1]);
    assert_eq!(g.a.download(&out)?, [1]);
    Ok(())
}
