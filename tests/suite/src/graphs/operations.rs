//! Every operation is either captured, or refused with the capture left intact.

use std::collections::BTreeSet;

use cuda_driver::{
    Copy2d, DeviceBuffer, Error, ErrorKind, Event, Graph, PinnedBuffer, Result, Stream, View,
};
use cuda_harness::{TestResult, cuda_test, workspace_root};

use crate::common::{Gpu, gpu, raw};

struct Scene {
    g: Gpu,
    /// Holds ones.
    x: DeviceBuffer<u32>,
    /// Holds zeros, and is what the operations change.
    y: DeviceBuffer<u32>,
    /// Holds twos.
    host: PinnedBuffer<u32>,
    /// Recorded before the capture.
    event: Event,
    /// Adds three to `y`.
    graph: Graph,
}

enum Outcome {
    /// A replay leaves this in each element of `y`.
    Captured(u32),
    /// It queues no work, and does what it always does.
    Unaffected,
    /// The error offers this.
    Refused(&'static str),
}
use Outcome::{Captured, Refused, Unaffected};

type Case = (&'static str, Outcome, fn(&Stream, &mut Scene) -> Result<()>);

const ROWS: fn() -> Copy2d = || Copy2d::new(2, 2);

/// Each is named for the public function that it tries.
const CASES: &[Case] = &[
    ("launch", Captured(4), |s, it| it.g.k.add(s, 4, &mut it.y)),
    ("launch", Captured(3), |s, it| it.graph.launch(s)),
    ("batch", Captured(9), |s, it| {
        s.batch(|s| it.g.k.add(s, 9, &mut it.y))
    }),
    ("fill", Captured(5), |s, it| s.fill(5, &mut it.y)),
    ("fill", Captured(5), |s, it| {
        s.fill([5u32, 5], &mut it.y.cast_mut()?)
    }),
    ("uninit", Captured(6), |s, it| {
        let mut new = s.uninit(4)?;
        s.fill(6, &mut new)?;
        s.copy(&new, &mut it.y)
    }),
    ("zeros", Captured(1), |s, it| {
        it.g.k.sum(s, &it.x, &s.zeros(4)?, &mut it.y)
    }),
    ("upload", Captured(7), |s, it| {
        s.copy(&s.upload(&vec![7; 4])?, &mut it.y)
    }),
    ("copy", Captured(1), |s, it| s.copy(&it.x, &mut it.y)),
    ("copy", Captured(8), |s, it| s.copy(&[8; 4], &mut it.y)),
    ("copy", Captured(2), |s, it| s.copy(&it.host, &mut it.y)),
    ("copy", Captured(1), |s, it| {
        s.copy(&it.x, &mut it.host)
            .and_then(|()| s.copy(&it.host, &mut it.y))
    }),
    ("copy", Refused("PinnedBuffer"), |s, it| {
        s.copy(&it.x, &mut [0; 4])
    }),
    ("copy", Refused("before the capture"), |s, it| {
        s.copy(&[0; 4], &mut it.host)
    }),
    ("copy_2d", Captured(1), |s, it| {
        s.copy_2d(&it.x, &mut it.y, ROWS())
    }),
    ("copy_2d", Captured(9), |s, it| {
        s.copy_2d(&[9, 9, 0, 9, 9], &mut it.y, ROWS().source_pitch(3))
    }),
    ("copy_2d", Captured(2), |s, it| {
        s.copy_2d(&it.host, &mut it.y, ROWS())
    }),
    ("copy_2d", Refused("PinnedBuffer"), |s, it| {
        s.copy_2d(&it.x, &mut [0; 4], ROWS())
    }),
    ("download", Refused("PinnedBuffer"), |s, it| {
        s.download(&it.x).map(drop)
    }),
    ("download_async", Refused("PinnedBuffer"), |s, it| {
        pollster::block_on(s.download_async(&it.x)).map(drop)
    }),
    ("with_raw", Captured(10), |s, it| {
        // SAFETY: `y` holds 4 elements.
        s.with_raw(&mut it.y, |s, y| unsafe {
            raw!(cuMemsetD32Async(y as u64, 10, 4, s))
        })
    }),
    ("run_on_host", Captured(0), |s, _| s.run_on_host(|| ())),
    ("run_on_host_once", Refused("`run_on_host`"), |s, _| {
        s.run_on_host_once(|| ())
    }),
    ("synchronize", Refused("after launching"), |s, _| {
        s.synchronize()
    }),
    ("synchronize_async", Refused("after launching"), |s, _| {
        pollster::block_on(s.synchronize_async())
    }),
    ("query", Refused("after the capture"), |s, _| {
        s.query().map(drop)
    }),
    ("record", Captured(1), |s, it| {
        s.record(&it.event)?;
        it.g.b.wait_event(&it.event)?;
        it.g.b.copy(&it.x, &mut it.y)
    }),
    ("wait_event", Refused("before the capture"), |s, it| {
        s.wait_event(&it.event)
    }),
    ("wait_stream", Captured(1), |s, it| {
        it.g.b
            .wait_stream(s)
            .and_then(|()| it.g.b.copy(&it.x, &mut it.y))
            .and_then(|()| s.wait_stream(&it.g.b))
    }),
    ("wait_stream", Refused("before the capture"), |s, it| {
        s.wait_stream(&it.g.b)
    }),
    ("wait_stream", Refused("create_stream"), |s, it| {
        it.g.context.legacy_stream()?.wait_stream(s)
    }),
    ("query", Refused("record it again"), |s, it| {
        s.record(&it.event)
            .and_then(|()| it.event.query().map(drop))
    }),
    ("synchronize", Refused("record it again"), |s, it| {
        s.record(&it.event).and_then(|()| it.event.synchronize())
    }),
    ("elapsed_since", Refused("record it again"), |s, it| {
        s.record(&it.event)
            .and_then(|()| it.event.elapsed_since(&it.event).map(drop))
    }),
    ("capture", Refused("directly"), |s, _| {
        s.capture(|_| Ok(())).map(drop)
    }),
    ("capture_parallel", Refused("directly"), |s, _| {
        s.capture_parallel(|_| Ok(())).map(drop)
    }),
    ("capture_with", Refused("directly"), |s, _| {
        s.capture_with(&Default::default(), |_| Ok(())).map(drop)
    }),
    ("update", Refused("directly"), |s, it| {
        it.graph.update(s, |_| Ok(()))
    }),
    ("into_raw", Refused("before the capture"), |s, it| {
        Ok(it.g.b.zeros::<u8>(1)?.into_raw(s).map(drop)?)
    }),
    ("borrow_raw", Refused("release closure"), |s, it| {
        s.copy(
            // SAFETY: `x` outlives the view, and nothing writes it.
            &unsafe { View::borrow_raw(s, it.x.as_raw(), 4)? },
            &mut it.y,
        )
    }),
    ("wrap_read_only", Captured(1), |s, it| {
        s.copy(
            // SAFETY: the test waits for the replay before it drops `x`, and nothing writes it.
            &unsafe { DeviceBuffer::wrap_read_only(s, it.x.as_raw(), 4, drop)? },
            &mut it.y,
        )
    }),
    ("as_raw", Captured(1), |s, it| {
        // SAFETY: `s` outlives the second handle.
        unsafe { Stream::borrow_raw(s.context(), s.as_raw())? }.copy(&it.x, &mut it.y)
    }),
    ("upload_table", Captured(1), |s, it| {
        let table = s.upload_table([&it.x])?;
        s.copy(table.rows()[0], &mut it.y)
    }),
    ("zeros_shareable", Captured(1), |s, it| {
        it.g.k.sum(s, &it.x, &s.zeros_shareable(4)?, &mut it.y)
    }),
    ("resize", Unaffected, |s, it| {
        it.g.context.reserve::<u8>(1)?.resize(s, 1)
    }),
    ("record", Refused("after each launch"), |s, it| {
        s.record(&it.g.context.create_shareable_event()?)
    }),
    ("multiprocessor_count", Unaffected, |s, _| {
        s.multiprocessor_count().map(drop)
    }),
    ("limit", Unaffected, |_, it| {
        it.g.context.limit(cuda_driver::Limit::Heap).map(drop)
    }),
    ("priority", Unaffected, |s, _| s.priority().map(drop)),
    ("is_capturing", Unaffected, |s, _| {
        s.is_capturing().map(|capturing| assert!(capturing))
    }),
    ("synchronize", Unaffected, |_, it| {
        it.g.context
            .synchronize()
            .and_then(|()| it.g.b.synchronize())
            .and_then(|()| it.event.synchronize())
    }),
    ("flush", Unaffected, |_, it| it.g.context.flush()),
    ("trim", Unaffected, |_, it| it.g.context.trim()),
    ("memory_usage", Unaffected, |_, it| {
        it.g.context.memory_usage().map(drop)
    }),
    ("set_pool_threshold", Unaffected, |_, it| {
        it.g.context.set_pool_threshold(usize::MAX)
    }),
    ("create_stream", Unaffected, |_, it| {
        it.g.context.create_stream()?.close()
    }),
    ("create_event", Unaffected, |_, it| {
        it.g.context.create_event()?.close()
    }),
    ("register", Unaffected, |_, it| {
        PinnedBuffer::register(&it.g.context, vec![0u8; 1 << 20])?.close()
    }),
    ("write", Unaffected, |_, it| it.host.write().map(drop)),
    ("load", Unaffected, |_, it| {
        crate::common::Kernels::load(&it.g.context).map(drop)
    }),
    ("to_dot", Unaffected, |_, it| {
        it.graph
            .to_dot()
            .and_then(|_| it.graph.node_count())
            .map(drop)
    }),
];

fn check(&(name, ref outcome, operation): &Case, parallel: bool) -> TestResult {
    let g = gpu()?;
    let (x, mut y, mut witness) = (g.a.upload(&[1; 4])?, g.a.zeros(4)?, g.a.zeros::<u32>(1)?);
    let (host, event, stream) = (
        PinnedBuffer::from_slice(&g.context, &[2; 4])?,
        g.context.create_event()?,
        g.a.clone(),
    );
    let (graph, ()) = g.a.capture(|stream| g.k.add(stream, 3, &mut y))?;
    g.a.record(&event)?;
    let mut scene = Scene {
        g,
        x,
        y,
        host,
        event,
        graph,
    };
    let (graph, result) = stream.capture_with(
        &cuda_driver::CaptureOptions::new().parallel(parallel),
        |stream| {
            scene.g.k.add(stream, 1, &mut witness)?;
            let result = operation(stream, &mut scene);
            scene.g.k.add(stream, 1, &mut witness)?;
            Ok::<_, Error>(result)
        },
    )?;
    let expected = match (outcome, result) {
        (Captured(value), Ok(())) => *value,
        (Unaffected, Ok(())) => 0,
        (Refused(advice), Err(error))
            if error.kind() == ErrorKind::Capture && error.to_string().contains(advice) =>
        {
            0
        }
        (_, result) => return Err(format!("`{name}` gave {result:?}").into()),
    };
    assert_eq!(
        stream.download(&scene.y)?,
        [0; 4],
        "`{name}` ran during the capture"
    );
    assert_eq!(
        graph.node_count()? > 2,
        matches!(outcome, Captured(_)),
        "{name}"
    );
    graph.launch(&stream)?;
    assert_eq!(
        (stream.download(&scene.y)?, stream.download(&witness)?),
        (vec![expected; 4], vec![2]),
        "{name}"
    );
    Ok(())
}

#[cuda_test(branching)]
fn every_operation_is_captured_or_refused_with_an_alternative() -> TestResult {
    let _open = gpu()?;
    CASES
        .iter()
        .try_for_each(|case| check(case, false).and_then(|()| check(case, true)))
}

#[cuda_test]
fn the_table_has_every_method_of_a_stream() -> TestResult {
    // These make or give up a handle, and queue nothing.
    let mut known = BTreeSet::from(["from_raw", "wrap", "close", "context", "clone", "fmt"]);
    known.extend(CASES.iter().map(|case| case.0));
    let api = std::fs::read_to_string(workspace_root().join("cuda-driver/api.txt"))?;
    let methods: Vec<_> = api
        .lines()
        .filter_map(|line| {
            line.split_once("fn cuda_driver::Stream::")?
                .1
                .split(['(', '<'])
                .next()
        })
        .collect();
    assert!(methods.len() > 20);
    assert_eq!(
        methods
            .into_iter()
            .filter(|method| !known.contains(method))
            .collect::<Vec<_>>(),
        Vec::<&str>::new()
    );
    Ok(())
}
