//! Buffers that grow where they are.

use cuda_driver::ErrorKind::{InUse, InvalidArgument, OutOfMemory, Unsupported};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{HostStream, LONG, SLOW, assert_error, gpu, leaves_busy, paused};
use crate::graphs::foreign::HostGraph;
use crate::held::{MIB, afresh};
use crate::ways::Way;

/// The elements in a piece of mapped memory.
const GRAIN: usize = 2 * MIB / 4;

#[cuda_test(branching)]
fn it_keeps_its_address_and_its_elements_and_new_ones_are_zero() -> TestResult {
    let g = gpu()?;
    for way in Way::ALL {
        let (mut x, mut seen) = (g.context.reserve::<u32>(1 << 33)?, g.b.zeros(3)?);
        let address = x.as_raw();
        assert_eq!(
            (x.len(), x.capacity(), g.b.download(&x)?),
            (0, 1 << 33, vec![])
        );
        x.resize(&g.b, 2)?;
        g.k.slow_fill(&g.b, SLOW, 5, &mut x)?;
        x.resize(&g.b, 1)?;
        way.run(&g, |stream| {
            x.resize(stream, 3 * GRAIN)?;
            g.k.add(stream, 1, &mut x.slice_mut(..2))?;
            g.k.add(stream, 2, &mut x.slice_mut(3 * GRAIN - 1..))?;
            stream.copy(&x.slice(..3), &mut seen)
        })?;
        assert_eq!((g.c.download(&seen)?, x.as_raw()), (vec![6, 1, 0], address));
        assert_eq!(g.c.download(&x.slice(3 * GRAIN - 2..))?, [0, 2]);
        assert!(x.try_slice(..=3 * GRAIN).is_err());
    }
    Ok(())
}

#[cuda_test]
fn a_graph_survives_growth_and_does_not_zero_again() -> TestResult {
    let g = gpu()?;
    let mut x = g.context.reserve::<u32>(64 * GRAIN)?;
    let (graph, ()) = g.a.capture(|stream| {
        x.resize(stream, 2)
            .and_then(|()| g.k.add(stream, 1, &mut x))
    })?;
    graph.launch(&g.a)?;
    x.resize(&g.b, 20 * GRAIN)?;
    graph.launch(&g.c)?;
    assert_eq!(g.b.download(&x.slice(..3))?, [2, 2, 0]);
    Ok(())
}

#[cuda_test(not_sanitized)]
fn resizing_waits_for_no_kernel() -> TestResult {
    let g = gpu()?;
    let mut x = g.context.reserve::<u32>(64 * GRAIN)?;
    x.resize(&g.a, 2 * GRAIN)?;
    g.a.synchronize()?;
    g.k.slow_fill(&g.b, LONG, 1, &mut x.slice_mut(GRAIN..=GRAIN))?;
    paused(|| x.resize(&g.a, 4 * GRAIN))?;
    assert_eq!(g.a.download(&x.slice(4 * GRAIN - 1..))?, [0]);
    leaves_busy(&g.b, || x.resize(&g.a, 1))?;
    Ok(())
}

#[cuda_test]
fn shrinking_gives_memory_back_after_the_last_use() -> TestResult {
    afresh(|g| {
        let (mut x, mut seen) = (g.context.reserve::<u32>(100 * GRAIN)?, g.a.zeros(1)?);
        let in_use = || {
            g.context
                .flush()
                .and_then(|()| Ok(g.context.memory_usage()?.in_use / MIB))
        };
        x.resize(&g.a, 100 * GRAIN)?;
        g.a.fill(7, &mut x.slice_mut(99 * GRAIN..))?;
        assert_eq!(in_use()?, 200);
        g.k.slow_copy(&g.b, SLOW, &x.slice(100 * GRAIN - 1..), &mut seen)?;
        x.resize(&g.a, 20 * GRAIN)?;
        assert!((40..=50).contains(&in_use()?));
        assert_eq!(g.c.download(&seen)?, [7]);
        x.resize(&g.a, 0)?;
        assert_eq!(in_use()?, 0);
        Ok(())
    })
}

#[cuda_test]
fn growing_again_before_a_shrink_has_run_keeps_the_memory_and_waits_for_its_last_use() -> TestResult
{
    let g = gpu()?;
    let (mut x, mut seen) = (g.context.reserve::<u32>(4 * GRAIN)?, g.a.zeros(1)?);
    x.resize(&g.a, 4 * GRAIN)?;
    g.a.fill(7, &mut x)?;
    g.k.slow_copy(&g.b, SLOW, &x.slice(GRAIN..=GRAIN), &mut seen)?;
    paused(|| x.resize(&g.a, 1).and_then(|()| x.resize(&g.c, 2 * GRAIN)))?;
    g.context.flush()?;
    assert_eq!(
        (g.a.download(&seen)?, g.a.download(&x.slice(GRAIN..=GRAIN))?),
        (vec![7], vec![0])
    );
    Ok(())
}

#[cuda_test]
fn shrinking_is_refused_while_a_graph_has_the_elements() -> TestResult {
    let g = gpu()?;
    let mut x = g.context.reserve::<u32>(100)?;
    x.resize(&g.a, 10)?;
    let (inner, ()) = g.a.capture(|stream| {
        g.k.add(stream, 1, &mut x.slice_mut(2..4))?;
        assert_error(x.resize(stream, 3), InUse, &["from 10 to 3", "capture"]);
        x.resize(stream, 5)
    })?;
    assert_error(x.resize(&g.a, 3), InUse, &["graph"]);
    let (outer, ()) = g.a.capture(|stream| inner.launch(stream))?;
    drop(inner);
    assert_error(x.resize(&g.a, 3), InUse, &["graph"]);
    x.resize(&g.a, 4)?;
    outer.launch(&g.b)?;
    drop(outer);
    x.resize(&g.a, 3)?;
    assert_eq!(g.a.download(&x)?, [0, 0, 1]);

    let host = HostStream::new(&g.context)?;
    let lent = host.lend()?;
    let (_graph, ()) = HostGraph::capture(&g.context, &host, || Ok(g.k.add(&lent, 1, &mut x)?))?;
    assert_error(x.resize(&g.a, 2), InUse, &["graph"]);
    Ok(())
}

#[cuda_test]
fn a_size_that_cannot_be_had_changes_nothing() -> TestResult {
    let g = gpu()?;
    assert_error(
        g.context.reserve::<u32>(usize::MAX),
        InvalidArgument,
        &["overflows"],
    );
    assert_error(
        g.context.reserve::<u8>(1 << 62),
        OutOfMemory,
        &["reserve room"],
    );
    let mut x = g.context.reserve::<u32>(1 << 38)?;
    x.resize(&g.a, 2)?;
    assert_error(
        x.resize(&g.a, 1 << 39),
        InvalidArgument,
        &["only 274877906944"],
    );
    assert_error(x.resize(&g.a, 1 << 38), OutOfMemory, &["bytes are needed"]);
    assert_eq!(g.a.download(&x)?, [0, 0]);
    Ok(())
}

#[cuda_test(configure(|machine| machine.device_memory = 64 << 20))]
fn growth_that_runs_out_of_memory_gives_back_what_it_got() -> TestResult {
    let g = gpu()?;
    let (mut x, _other) = (
        g.context.reserve::<u8>(1 << 30)?,
        g.a.uninit::<u8>(32 * MIB)?,
    );
    assert_error(x.resize(&g.a, 48 * MIB), OutOfMemory, &[]);
    assert_eq!((x.len(), g.context.memory_usage()?.in_use / MIB), (0, 32));
    Ok(())
}

#[cuda_test(configure(|machine| machine.virtual_memory = false))]
fn a_device_without_virtual_memory_says_so() -> TestResult {
    assert_error(
        gpu()?.context.reserve::<u8>(1),
        Unsupported,
        &["virtual memory management"],
    );
    Ok(())
}
