//! Streams on a part of the device, and the sizes that a context sets aside.

use cuda_driver::ErrorKind::{InvalidArgument, MissingFunction};
use cuda_driver::{LaunchConfig, Limit, Partition, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{Gpu, SLOW, assert_error, elsewhere, gpu};
use crate::indirect;

fn has_partitions() -> bool {
    cuda_harness::sys().cuGreenCtxStreamCreate().is_ok()
}

/// A stream on 16 multiprocessors, and one on the rest. The partitions themselves are dropped.
fn streams(g: &Gpu) -> Result<[Stream; 2]> {
    let partitions = g.context.partition([16, Partition::REST])?;
    Ok([
        partitions[0].create_stream_with_priority(-1)?,
        partitions[1].create_stream()?,
    ])
}

#[cuda_test(branching, when(has_partitions, "needs CUDA 12.5"))]
fn their_streams_are_ordinary_and_keep_them_alive_as_graphs_do() -> TestResult {
    let g = gpu()?;
    let [small, rest] = streams(&g)?;
    assert_eq!((small.context(), small.priority()?), (&g.context, -1));
    let (mut x, mut y) = (g.a.zeros(4)?, small.zeros(4)?);
    g.k.slow_fill(&rest, SLOW, 1, &mut x)?;
    elsewhere(|| g.k.sum(&small, &x, &x, &mut y))?;
    let (graph, ()) =
        small.capture_parallel(|stream| g.k.sum(stream, &y, &stream.upload(&[1; 4])?, &mut x))?;
    let small = small
        .into_raw()
        .expect_err("the partition would go")
        .into_inner();
    g.k.slow_fill(&rest, SLOW, 5, &mut y.slice_mut(..1))?;
    drop((small, rest));
    g.context.flush()?;
    graph.launch(&g.b)?;
    drop(graph);
    assert_eq!(g.c.download(&x)?, [6, 3, 3, 3]);
    Ok(())
}

#[cuda_test(when(has_partitions, "needs CUDA 12.5"))]
fn sizes_are_rounded_up_and_bad_ones_refused() -> TestResult {
    let g = gpu()?;
    let all = g.a.multiprocessor_count()?;
    let counts = g.context.partition([9, Partition::REST, 16])?;
    let counts = Vec::from_iter(counts.iter().map(Partition::multiprocessor_count));
    assert!(
        (9..=16).contains(&counts[0]) && counts[2] == 16,
        "{counts:?}"
    );
    assert_eq!(counts.iter().sum::<usize>(), all);
    assert_error(
        g.context.partition([all, 8]),
        InvalidArgument,
        &["groups of"],
    );
    assert_error(
        g.context.partition([usize::MAX - 1; 20]),
        InvalidArgument,
        &["groups of"],
    );
    assert_error(g.context.partition([8, 0]), InvalidArgument, &["zero"]);
    assert_error(
        g.context.partition([Partition::REST; 2]),
        InvalidArgument,
        &["only one"],
    );
    assert!(g.context.partition([])?.is_empty());
    Ok(())
}

#[cuda_test(gpu, not_sanitized, when(has_partitions, "needs CUDA 12.5"))]
fn kernels_stay_in_their_partition_also_in_a_graph() -> TestResult {
    let (g, k) = indirect::start()?;
    let [small, rest] = streams(&g)?;
    let mut flags = [g.a.zeros(1024)?, g.a.zeros(1024)?, g.a.zeros(1024)?];
    k.flag_processors(&small, &mut flags[0])?;
    k.flag_processors(&rest, &mut flags[1])?;
    small
        .capture(|stream| k.flag_processors(stream, &mut flags[2]))?
        .0
        .launch(&g.a)?;
    let [first, second, replayed] = [0, 1, 2].map(|at| g.a.download(&flags[at]).unwrap());
    assert_eq!(
        first.iter().sum::<u32>() as usize,
        small.multiprocessor_count()?
    );
    assert_eq!(
        second.iter().sum::<u32>() as usize,
        rest.multiprocessor_count()?
    );
    assert!(first.iter().zip(&second).all(|(a, b)| a + b < 2));
    assert_eq!(replayed, first);
    Ok(())
}

#[cuda_test(not_sanitized, when(has_partitions, "needs CUDA 12.5"))]
fn occupancy_and_cooperative_grids_follow_the_partition() -> TestResult {
    let (g, k) = indirect::start()?;
    let ([small, _], kernel, one) = (
        streams(&g)?,
        k.module().kernel("meet")?,
        LaunchConfig::grid(1).block(1),
    );
    let most = kernel.max_resident_blocks_on(&small, one)?;
    assert_eq!(most, 16 * kernel.blocks_per_multiprocessor(one)?);
    assert_eq!(
        kernel.max_resident_blocks_on(&g.a, one)?,
        kernel.max_resident_blocks(one)?
    );
    let (part, whole) = (
        kernel.best_occupancy_on(&small, 0)?,
        kernel.best_occupancy(0)?,
    );
    assert_eq!(part.blocks * g.a.multiprocessor_count()?, whole.blocks * 16);

    // As a host would lend it.
    // SAFETY: `small` outlives the wrap.
    let lent = unsafe { Stream::borrow_raw(&g.context, small.as_raw()) }?;
    for stream in [&small, &lent] {
        let mut count = g.a.zeros(1)?;
        // SAFETY: the kernel only uses the first element.
        let mut meet = |blocks| unsafe { k.meet(stream, LaunchConfig::grid(blocks), &mut count) };
        assert_error(
            meet(most + 1),
            InvalidArgument,
            &[&format!("partition holds at most {most}")],
        );
        meet(most)?;
        assert_eq!(g.a.download(&count)?, [most as u32]);
    }
    if g.context.device().compute_capability()?.major >= 9 {
        assert!((1..=most).contains(&kernel.max_resident_blocks_on(&small, one.cluster(2))?));
    }
    Ok(())
}

#[cuda_test(configure(|machine| machine.driver_version = 12040))]
fn an_older_driver_says_what_is_needed() -> TestResult {
    assert_error(
        gpu()?.context.partition([16]),
        MissingFunction,
        &["partition", "12.5"],
    );
    Ok(())
}

#[cuda_test(own_process)]
fn the_sizes_of_heap_stack_and_printf_can_be_set() -> TestResult {
    let context = cuda_driver::Context::primary(0)?;
    for (limit, bytes) in [
        (Limit::Heap, 64 << 20),
        (Limit::Stack, 4096),
        (Limit::Printf, 16 << 20),
    ] {
        assert!(context.limit(limit)? < bytes, "{limit:?}");
        context.set_limit(limit, bytes)?;
        assert_eq!(context.limit(limit)?, bytes);
    }
    assert_error(
        context.set_limit(Limit::Stack, 1 << 20),
        InvalidArgument,
        &["stacks", "512 KiB"],
    );
    Ok(())
}
