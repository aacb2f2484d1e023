//! Events that time a part of a graph.

use std::time::Duration;

use cuda_driver::{CaptureOptions, ErrorKind};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{SLOW, assert_error, gpu};

#[cuda_test(not_sanitized)]
fn timed_events_measure_their_part_of_each_replay() -> TestResult {
    let g = gpu()?;
    let slow = Duration::from_millis(SLOW.into());
    for parallel in [false, true] {
        let (start, end) = (
            g.context.create_timed_event()?,
            g.context.create_timed_event()?,
        );
        let after = g.context.create_timed_event()?;
        let options = CaptureOptions::new().parallel(parallel);
        let (graph, ()) = g.a.capture_with(&options, |a| {
            a.record(&start)?;
            g.k.spin(a, SLOW)?;
            a.record(&end)?;
            assert_error(
                end.elapsed_since(&start),
                ErrorKind::Capture,
                &["in a capture"],
            );
            g.k.spin(a, 2 * SLOW)
        })?;
        assert!(
            end.elapsed_since(&start).is_err(),
            "no replay has recorded them"
        );
        for _ in 0..2 {
            graph.launch(&g.b)?;
            g.b.record(&after)?;
            assert!(end.elapsed_since(&start)? >= slow * 9 / 10);
            let rest = after.elapsed_since(&end)?;
            assert!(rest >= slow * 18 / 10, "{rest:?}");
        }
    }
    Ok(())
}

#[cuda_test]
fn a_graph_keeps_the_events_that_it_records() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros(1)?;
    let (graph, ()) = g.a.capture(|a| {
        a.record(&g.context.create_timed_event()?)?;
        g.k.add(a, 1, &mut x)
    })?;
    g.context.flush()?;
    graph.launch(&g.a)?;
    assert_eq!((graph.node_count()?, g.a.download(&x)?), (2, vec![1]));
    Ok(())
}
