//! Captures in which each step writes one more view of a cache, and reads all before it.

use cuda_driver::{CaptureOptions, Error};
use cuda_harness::{TestResult, cuda_test};

use crate::common::gpu;

/// Writes on one stream and reads on another. Returns the edges for each step, rounded up.
fn edges_per_step(steps: usize, parallel: bool, one_output: bool) -> TestResult<usize> {
    let g = gpu()?;
    let mut cache = g.a.zeros::<u32>(steps)?;
    let outputs = (0..if one_output { 1 } else { steps }).map(|_| g.a.zeros::<u32>(steps));
    let mut outputs = outputs.collect::<Result<Vec<_>, _>>()?;
    let options = CaptureOptions::new().parallel(parallel);
    let (graph, ()) = g.a.capture_with(&options, |stream| {
        g.b.wait_stream(stream)?;
        for step in 0..steps {
            g.k.add(stream, step as u32 + 1, &mut cache.slice_mut(step..=step))?;
            let output = &mut outputs[if one_output { 0 } else { step }];
            g.k.slow_copy(
                &g.b,
                0,
                &cache.slice(..=step),
                &mut output.slice_mut(..=step),
            )?;
        }
        // This has to wait for every reader, gathered or not.
        g.k.slow_fill(stream, 0, 0, &mut cache)?;
        Ok::<_, Error>(())
    })?;
    graph.launch(&g.c)?;
    for (output, len) in outputs.iter().rev().zip((1..=steps).rev()) {
        assert_eq!(
            g.a.download(&output.slice(..len))?,
            Vec::from_iter(1..=len as u32)
        );
    }
    assert_eq!(graph.node_count()?, 2 * steps + 1);
    Ok(graph.edge_count()?.div_ceil(steps))
}

#[cuda_test(branching)]
fn a_growing_cache_gets_three_edges_a_step_on_two_streams() -> TestResult {
    assert_eq!(edges_per_step(600, false, false)?, 3);
    Ok(())
}

#[cuda_test(branching)]
fn a_growing_cache_gets_edges_in_proportion_in_a_parallel_capture() -> TestResult {
    assert_eq!(edges_per_step(300, true, true)?, 2);
    // Nothing orders these readers, so each would need an edge from every writer before it.
    for steps in [100, 300] {
        let edges = edges_per_step(steps, true, false)?;
        assert!(edges <= 20, "{edges} edges for each of {steps} steps");
    }
    Ok(())
}
