//! What declared functions are given, and how their calls are ordered.

use cuda_driver::{Context, ErrorKind, Group, PinnedBuffer};
use cuda_harness::{TestResult, cuda_test, sys};
use cuda_libraries::mock::{Direction, FloatFirst, FloatLast, Large, Mixed, Mock, Pair, Single};

use crate::common::{Gpu, assert_error, assert_refused};

pub fn set_up() -> TestResult<(Gpu, Mock)> {
    let gpu = Gpu::new()?;
    let mock = Mock::load(&gpu.context)?;
    // SAFETY: these have the signatures that the mock expects.
    unsafe { mock.use_driver(sys().cuMemsetD32Async()? as _, sys().cuMemcpyAsync()? as _) }?;
    Ok((gpu, mock))
}

#[cuda_test]
fn a_call_waits_for_its_inputs_and_holds_back_their_next_writer() -> TestResult {
    let (gpu, mock) = set_up()?;
    for (one, other) in gpu.both_ways() {
        let (mut x, mut y) = (gpu.late(one, &[1, 2])?, one.zeros(2)?);
        gpu.kernels.spin(other, 30)?;
        mock.copy(other, &x, &mut y)?;
        mock.fill(one, 7, &mut x)?;
        assert_eq!([one.download(&y)?, other.download(&x)?], [[1, 2], [7, 7]]);
    }
    Ok(())
}

#[cuda_test]
fn every_kind_of_parameter_arrives_and_results_come_back() -> TestResult {
    let (gpu, mock) = set_up()?;
    let (stream, mut length) = (&gpu.hosts, 0);
    let (unused, mut to) = (stream.zeros(1)?, stream.zeros(1)?);
    let pair = || Pair { a: 3.0, b: 4.0 };
    let given = mock.everything(
        stream,
        &2,
        &[100, 200],
        c"four",
        Some(&5.0),
        Some(&unused),
        Direction::Backward,
        false,
        pair(),
        &mut length,
        &mut to,
    )?;
    assert_eq!((given, length, stream.download(&to)?[0]), (2, 4, 1639));
    let given = mock.everything(
        stream,
        &2,
        &[],
        c"",
        None,
        None,
        Direction::Forward,
        true,
        pair(),
        &mut length,
        &mut to,
    )?;
    assert_eq!(
        (given, length, stream.download(&to)?[0]),
        (0, 0, 34_u32.wrapping_neg())
    );
    assert_eq!(mock.swap(pair())?, Pair { a: 4.0, b: 3.0 });

    let (floats, mut words) = (stream.upload(&[1.0_f32, 2.0, 3.0])?, stream.zeros(3)?);
    mock.fill_with_length(stream, &mut words)?;
    // SAFETY: both have that many bytes.
    unsafe { mock.copy_bytes(stream, &floats, &mut words, 4) }?;
    assert_eq!(stream.download(&words)?, [1.0_f32.to_bits(), 3, 3]);
    Ok(())
}

#[cuda_test]
fn pinned_memory_is_ordered_against_its_guards() -> TestResult {
    let (gpu, mock) = set_up()?;
    for (one, other) in gpu.both_ways() {
        let (mut host, mut x) = (
            PinnedBuffer::from_slice(&gpu.context, &[1, 2])?,
            one.zeros(2)?,
        );
        gpu.kernels.spin(one, 15)?;
        mock.upload(one, &host, &mut x)?;
        host.write()?.fill(0);
        gpu.kernels.spin(other, 15)?;
        mock.download(other, &x.slice(1..), &mut host.slice_mut(..1))?;
        assert_eq!(*host.read()?, [2, 0]);
    }
    Ok(())
}

#[cuda_test]
fn structs_with_views_are_passed_as_c_passes_them_and_are_ordered() -> TestResult {
    let (gpu, mock) = set_up()?;
    let (from, mut all) = (gpu.late(&gpu.ours, &[5, 6])?, gpu.ours.zeros::<u32>(12)?);
    gpu.kernels.spin(&gpu.hosts, 30)?;
    let mut pairs = all.chunks_mut(2)?;
    let mut next = || pairs.next().unwrap();
    let mut job = Large {
        tag: 30,
        from: from.as_view(),
        to: [next(), next()],
        count: 2.0,
    };
    // SAFETY: each view has two elements.
    unsafe {
        mock.large_by_reference(&gpu.hosts, &mut job)?;
        job.to.swap(0, 1);
        mock.large(&gpu.hosts, 1, job, 2)?;
        mock.small(
            &gpu.hosts,
            FloatFirst {
                values: [2.0, 3.0],
                to: next(),
            },
            9.0,
            FloatLast {
                to: next(),
                value: 7.0,
            },
            Mixed {
                to: next(),
                a: 4.0,
                b: 2,
            },
            Single { to: next() },
        )?;
    }
    assert_eq!(
        gpu.ours.download(&all)?,
        [33, 6, 5, 6, 6, 0, 7, 0, 8, 0, 9, 0]
    );
    Ok(())
}

#[cuda_test]
fn bad_input_is_named_and_leaves_the_stream_and_its_capture_usable() -> TestResult {
    let (gpu, mock) = set_up()?;
    for (stream, _) in gpu.both_ways() {
        let (x, mut y) = (stream.zeros(3)?, stream.zeros(8)?);
        let (graph, ()) = stream.capture(|stream| {
            assert_refused(
                mock.copy(stream, &x, &mut y),
                &["cannot call `copy`", "`from` has 3", "`to` has 8"],
            );
            assert_refused(
                mock.fill(stream, 100, &mut y),
                &["value < 100", "value = 100"],
            );
            assert_refused(mock.fill(stream, 1, &mut y.slice_mut(..0)), &["n > 0"]);
            assert_refused(
                mock.fill_quads(stream, &mut y.slice_mut(1..5).into_cast()?),
                &["`to`", "aligned to 16"],
            );
            let mut ones = y.chunks_mut(1)?;
            let mut next = || ones.next().unwrap();
            let (a, b) = (
                FloatFirst {
                    values: [0.0; 2],
                    to: next(),
                },
                FloatLast {
                    to: next(),
                    value: 0.0,
                },
            );
            let (c, d) = (
                Mixed {
                    to: next(),
                    a: 0.0,
                    b: 0,
                },
                Single { to: next() },
            );
            // SAFETY: each view has an element.
            assert_refused(
                unsafe { mock.small(stream, a, 0.0, b, c, d) },
                &["`b.to`", "aligned to 8"],
            );

            let failed = mock.fill_and_fail(stream, &mut y);
            assert_eq!(failed.as_ref().unwrap_err().status(), Some(77));
            assert_error(
                failed,
                ErrorKind::Library,
                &["mock_fill_and_fail returned 77: the mock was told to fail"],
            );
            mock.fill_quads(stream, &mut y.slice_mut(4..).into_cast()?)
        })?;
        graph.launch(stream)?;
        assert_eq!(stream.download(&y)?, [1, 0, 0, 0, 9, 9, 9, 9]);
    }
    Ok(())
}

#[cuda_test]
fn the_work_of_a_call_that_fails_is_still_ordered() -> TestResult {
    let (gpu, mock) = set_up()?;
    let mut x = gpu.ours.zeros(1)?;
    gpu.kernels.spin(&gpu.ours, 15)?;
    assert!(mock.fill_and_fail(&gpu.ours, &mut x).is_err());
    assert_eq!(gpu.hosts.download(&x)?, [1]);
    Ok(())
}

#[cuda_test(two_devices)]
fn a_stream_or_a_buffer_of_another_context_is_refused() -> TestResult {
    let ((gpu, mock), other) = (set_up()?, Context::primary(1)?.create_stream()?);
    let mut x = other.zeros(1)?;
    assert_refused(
        mock.fill(&other, 1, &mut x),
        &["it is loaded for", "device: 0", "device: 1"],
    );
    assert_refused(mock.fill(&gpu.ours, 1, &mut x), &["another context"]);
    Ok(())
}

#[cuda_test(branching)]
fn only_a_raw_pointer_makes_a_call_a_barrier() -> TestResult {
    let (gpu, mock) = set_up()?;
    let [mut a, mut b, mut c, mut d] = [(); 4].map(|()| gpu.ours.zeros::<u32>(1).unwrap());
    let (graph, ()) = gpu.ours.capture_parallel(|stream| {
        mock.fill(stream, 1, &mut a)?;
        mock.fill(stream, 2, &mut b)?;
        mock.copy(stream, &a, &mut c)?;
        gpu.kernels.add(stream, 5, &mut b)
    })?;
    assert_eq!((graph.node_count()?, graph.edge_count()?), (4, 2));
    graph.launch(&gpu.hosts)?;
    assert_eq!([gpu.ours.download(&b)?, gpu.ours.download(&c)?], [[7], [1]]);

    let (graph, ()) = gpu.ours.capture_parallel(|stream| {
        mock.fill(stream, 8, &mut a)?;
        // SAFETY: `a` has an element, and outlives the graph.
        unsafe { mock.copy_from_address(stream, a.as_raw() as _, &mut d) }
    })?;
    graph.launch(&gpu.ours)?;
    assert_eq!((graph.edge_count()?, gpu.ours.download(&d)?[0]), (1, 8));
    Ok(())
}

#[cuda_test]
fn a_call_goes_into_the_hosts_graph() -> TestResult {
    let (gpu, mock) = set_up()?;
    let (x, mut y) = (gpu.late(&gpu.ours, &[4])?, gpu.hosts.zeros(1)?);
    gpu.in_the_hosts_graph(|| {
        mock.copy(&gpu.hosts, &x, &mut y)?;
        drop(x);
        Ok(())
    })?;
    assert_eq!(gpu.hosts.download(&y)?, [4]);
    Ok(())
}

#[cuda_test(not_checked, simulator)]
fn a_call_leaves_our_stream_private_and_a_batch_in_force() -> TestResult {
    let (gpu, mock) = set_up()?;
    for (stream, _) in gpu.both_ways() {
        let mut x = stream.zeros(1)?;
        stream.batch(|stream| {
            cuda_sim::reset_counts();
            for _ in 0..10 {
                mock.fill(stream, 1, &mut x)?;
                gpu.kernels.add(stream, 1, &mut x)?;
            }
            let counts = cuda_sim::counts();
            assert_eq!(
                counts.of("cuEvent") + counts.of("cuStream"),
                0,
                "{counts:?}"
            );
            stream.synchronize()
        })?;
    }
    Ok(())
}

#[cuda_test]
fn a_group_does_nothing_until_it_is_run_and_is_ordered_as_of_its_end() -> TestResult {
    let (gpu, mock) = set_up()?;
    let x = gpu.late(&gpu.ours, &[3])?;
    let [mut a, mut b] = [gpu.ours.zeros(1)?, gpu.ours.zeros(1)?];
    let mut dropped = Group::new();
    mock.copy_later(&mut dropped, &gpu.ours, &x, &mut a)?;
    let per_thread = gpu.context.per_thread_stream()?;
    assert_refused(
        mock.copy_later(&mut dropped, &per_thread, &x, &mut b),
        &["per-thread"],
    );
    drop(dropped);
    assert_eq!(gpu.ours.download(&a)?, [0]);

    let mut group = Group::new();
    mock.copy_later(&mut group, &gpu.ours, &x, &mut a)?;
    mock.copy_later(&mut group, &gpu.hosts, &x, &mut b)?;
    // SAFETY: the mock queues its work as it is called.
    unsafe {
        group.run(|make_calls| {
            gpu.kernels.spin(&gpu.ours, 15)?;
            gpu.kernels.spin(&gpu.hosts, 15)?;
            make_calls()
        })
    }?;
    let third = gpu.context.create_stream()?;
    assert_eq!([third.download(&a)?, third.download(&b)?], [[3], [3]]);
    Ok(())
}

#[cuda_test]
fn the_length_of_untyped_memory_counts_bytes() -> TestResult {
    let (gpu, mock) = set_up()?;
    let (words, mut bytes) = (gpu.ours.upload(&[1_u32, 2])?, gpu.ours.zeros::<u8>(8)?);
    mock.copy_all(&gpu.hosts, &words, &mut bytes)?;
    assert_eq!(gpu.ours.download(&bytes)?, [1, 0, 0, 0, 2, 0, 0, 0]);
    let short = mock.copy_all(&gpu.hosts, &words, &mut gpu.ours.zeros::<u8>(2)?);
    assert_refused(short, &["`from` has 8", "`to` has 2"]);
    Ok(())
}

#[cuda_test]
fn a_computed_value_is_exact_or_refused() -> TestResult {
    let (gpu, mock) = set_up()?;
    let mut x = gpu.ours.zeros(3)?;
    mock.fill_with_square(&gpu.ours, 2, &mut x)?;
    let too_large = mock.fill_with_square(&gpu.ours, 3, &mut x);
    assert_refused(
        too_large,
        &["`value: u32` cannot hold", "9000000003", "n = 3"],
    );
    assert_eq!(gpu.ours.download(&x)?, [4_000_000_003, 4_000_000_003, 0]);
    Ok(())
}
