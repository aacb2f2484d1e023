//! Changing a graph in place.

use cuda_driver::sys::CUresult;
use cuda_driver::{CaptureOptions, Copy2d, DeviceBuffer, Error, ErrorKind, Graph, Stream};
use cuda_harness::{TestResult, cuda_test};
use cuda_sim::Failure;

use crate::common::{SLOW, assert_error, gpu};

#[cuda_test]
fn an_update_changes_buffers_and_scalars_and_refuses_another_shape() -> TestResult {
    let g = gpu()?;
    let (mut x, mut y) = (g.a.zeros::<u32>(4)?, g.a.zeros::<u32>(300)?);
    let (mut graph, ()) =
        g.a.capture(|stream| g.k.slow_fill(stream, SLOW, 1, &mut x))?;
    graph.launch(&g.b)?;
    graph.update(&g.a, |stream| g.k.slow_fill(stream, 0, 2, &mut y))?;
    let longer = graph.update(&g.a, |stream| {
        g.k.add(stream, 5, &mut x)
            .and_then(|()| g.k.add(stream, 5, &mut x))
    });
    assert_error(longer, ErrorKind::InvalidArgument, &["another shape"]);
    graph.launch(&g.c)?;
    assert_eq!(
        (g.a.download(&x)?, g.a.download(&y)?),
        (vec![1; 4], vec![2; 300])
    );
    Ok(x.close()?)
}

#[cuda_test(simulator)]
fn a_failed_update_is_undone_or_else_launches_are_refused() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(4)?;
    let (mut graph, ()) = g.a.capture(|stream| g.k.add(stream, 1, &mut x))?;
    let failure = Failure::new(CUresult::CUDA_ERROR_OUT_OF_MEMORY).only(&["cuGraphExecUpdate"]);
    let mut update = |graph: &mut Graph, n| graph.update(&g.a, |s| g.k.add(s, n, &mut x));

    cuda_sim::inject(failure.clone());
    assert!(update(&mut graph, 10).is_err_and(|error| error.is_out_of_memory()));
    graph.launch(&g.a)?;

    cuda_sim::inject(failure.times(2));
    assert!(update(&mut graph, 100).is_err_and(|error| error.is_out_of_memory()));
    assert_error(
        graph.launch(&g.a),
        ErrorKind::OutOfMemory,
        &["update it again"],
    );

    update(&mut graph, 1000)?;
    graph.launch(&g.a)?;
    assert_eq!(g.a.download(&x)?, [1001; 4]);
    Ok(())
}

/// The background thread releases the first capture while this one launches, which compute-sanitizer must survive.
#[cuda_test]
fn a_graph_is_launched_straight_after_its_first_update() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(4)?;
    for _ in 0..200 {
        let (mut graph, ()) = g.a.capture(|stream| g.k.add(stream, 1000, &mut x))?;
        graph.update(&g.a, |stream| g.k.add(stream, 1, &mut x))?;
        graph.launch(&g.a)?;
    }
    assert_eq!(g.a.download(&x)?, [200; 4]);
    Ok(())
}

#[cuda_test(branching)]
fn the_same_calls_update_a_graph_whose_branches_join() -> TestResult {
    let g = gpu()?;
    let (mut x, mut y, mut z) = (g.a.zeros(4)?, g.a.zeros(4)?, g.a.zeros(4)?);
    for parallel in [false, true] {
        let mut body = |stream: &Stream, n: u32| {
            g.b.wait_stream(stream)?;
            stream.fill(n, &mut x)?;
            g.b.fill(2 * n, &mut y)?;
            g.k.sum(stream, &x, &y, &mut z)
        };
        let options = CaptureOptions::new().parallel(parallel);
        let (mut graph, ()) = g.a.capture_with(&options, |stream| body(stream, 0))?;
        for n in 1..=100 {
            graph.update(&g.a, |stream| body(stream, n))?;
        }
        graph.launch(&g.a)?;
        assert_eq!(g.a.download(&z)?, [300; 4]);
    }
    Ok(())
}

#[cuda_test(branching)]
fn a_temporary_of_a_shared_arena_changes_its_size_and_place() -> TestResult {
    let g = gpu()?;
    let options = CaptureOptions::new()
        .arena(&g.context.create_arena())
        .parallel(true);
    let body = |stream: &Stream, len: usize| {
        let (dropped, first) = (stream.zeros::<u32>(128)?, stream.upload(&[1u32; 64])?);
        drop((dropped, stream.zeros::<u32>(1 << 12)?));
        stream.uninit::<u32>(1 << 13).map(drop)?;
        stream.with_raw((), |_, ()| ())?;
        Ok::<_, Error>((first, stream.upload(&vec![2u32; len])?))
    };
    let (mut graph, _) = g.a.capture_with(&options, |stream| body(stream, 64))?;
    let (first, second) = graph.update(&g.a, |stream| body(stream, 256))?;
    graph.launch(&g.a)?;
    assert_eq!(
        (g.a.download(&first)?, g.a.download(&second)?),
        (vec![1; 64], vec![2; 256])
    );
    Ok(())
}

/// The driver may refuse these. What it must not do is change the kernel and then refuse the node after it.
#[cuda_test]
fn an_update_of_a_fill_or_a_copy_is_made_whole_or_not_at_all() -> TestResult {
    type Change = fn(&Stream, usize, &mut DeviceBuffer<u32>) -> Result<(), Error>;
    let changes: [(&str, Change); 5] = [
        ("a fill's length", |s, n, z| {
            s.fill(1, &mut z.slice_mut(..n))
        }),
        ("a wide fill's length", |s, n, z| {
            s.fill([1u32, 2], &mut z.slice_mut(..n).cast_mut()?)
        }),
        ("a temporary's length", |s, n, z| {
            s.copy(&s.zeros(n)?, &mut z.slice_mut(..n))
        }),
        ("a pitched copy's height", |s, n, z| {
            s.copy_2d(&s.zeros(n)?, z, Copy2d::new(2, n / 4).target_pitch(4))
        }),
        ("nothing in a pitched copy", |s, _, z| {
            s.copy_2d(&s.zeros(4)?, z, Copy2d::new(2, 2).target_pitch(4))
        }),
    ];
    let g = gpu()?;
    let mut z = g.a.zeros::<u32>(1 << 19)?;
    for (name, change) in changes {
        let (mut old, mut new) = (g.a.zeros::<u32>(1)?, g.a.zeros::<u32>(1)?);
        let (mut graph, ()) =
            g.a.capture(|s| g.k.add(s, 1, &mut old).and_then(|()| change(s, 8, &mut z)))?;
        let updated = graph.update(&g.a, |s| {
            g.k.add(s, 1, &mut new)
                .and_then(|()| change(s, 1 << 19, &mut z))
        });
        println!("{name}: {updated:?}");
        graph.launch(&g.a)?;
        let expected = if updated.is_ok() {
            [[0], [1]]
        } else {
            [[1], [0]]
        };
        assert_eq!(
            [g.a.download(&old)?, g.a.download(&new)?],
            expected,
            "{name}"
        );
    }
    Ok(())
}
