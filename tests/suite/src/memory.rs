//! Device buffers: allocating, views, fills and copies.

use bytemuck::Pod;
use cuda_driver::{Copy2d, ErrorKind, PinnedBuffer, Stream, bytemuck};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{SLOW, assert_error, gpu};

#[cuda_test]
fn sizes_that_overflow_are_refused_before_the_driver_hears_of_them() -> TestResult {
    let g = gpu()?;
    let calls = || cuda_harness::on_simulator().then(|| cuda_sim::counts().of("cuMem"));
    let (before, len) = (calls(), (1 << 61) + 1);
    assert_error(
        g.a.zeros::<u64>(len),
        ErrorKind::InvalidArgument,
        &[&len.to_string(), "u64", "overflows"],
    );
    assert_error(
        g.a.uninit::<u8>(usize::MAX),
        ErrorKind::InvalidArgument,
        &["overflows"],
    );
    assert_error(
        PinnedBuffer::<u64>::zeros(&g.context, len),
        ErrorKind::InvalidArgument,
        &["overflows"],
    );
    assert_eq!(calls(), before);
    Ok(())
}

#[cuda_test]
fn running_out_of_memory_is_not_fatal() -> TestResult {
    let g = gpu()?;
    for bytes in [1 << 41, isize::MAX as usize] {
        let error = g.a.uninit::<u8>(bytes).unwrap_err();
        assert!(
            error.is_out_of_memory()
                && !error.is_fatal()
                && error.to_string().contains(&bytes.to_string()),
            "{error}"
        );
    }
    assert_eq!(g.a.download(&g.a.upload(&[1u8])?)?, [1]);
    Ok(())
}

#[cuda_test]
fn mismatched_lengths_are_named_and_change_nothing() -> TestResult {
    let g = gpu()?;
    let (three, mut four) = (g.a.zeros::<u32>(3)?, g.a.upload(&[1u32; 4])?);
    assert_error(
        g.a.copy(&three, &mut four),
        ErrorKind::InvalidArgument,
        &["3 elements", "target 4"],
    );
    assert_error(
        g.a.copy(&[0; 5], &mut four),
        ErrorKind::InvalidArgument,
        &["5 elements", "target 4"],
    );
    assert_error(
        g.a.copy(&four, &mut [0; 2]),
        ErrorKind::InvalidArgument,
        &["4 elements", "target 2"],
    );
    assert_eq!(g.a.download(&four)?, [1; 4]);
    Ok(())
}

#[cuda_test]
fn empty_buffers_and_elements_do_nothing() -> TestResult {
    let g = gpu()?;
    let mut empty = g.a.upload::<u32>(&[])?;
    g.a.fill(1, &mut empty)?;
    g.k.add(&g.b, 1, &mut empty)?;
    assert!(
        empty.is_empty() && g.a.download(&empty)?.is_empty() && empty.cast::<u64>()?.is_empty()
    );
    assert!(
        PinnedBuffer::<u32>::zeros(&g.context, 0)?
            .read()?
            .is_empty()
    );
    assert_eq!(g.a.download(&g.a.upload(&[(); 3])?)?, [(); 3]);
    Ok(())
}

#[cuda_test]
fn views_cover_the_elements_that_slices_would() -> TestResult {
    let g = gpu()?;
    let elements: Vec<u16> = (0..10).collect();
    let x = g.a.upload(&elements)?;
    assert_eq!(
        g.a.download(&x.slice(2..=7).slice(1..).split_at(3).1)?,
        elements[6..8]
    );
    let chunks = x.chunks(4)?;
    assert_eq!(chunks.len(), 3);
    for (view, slice) in chunks.zip(elements.chunks(4)) {
        assert_eq!(g.a.download(&view)?, slice);
    }
    assert_eq!(x.slice(3..).as_raw(), x.as_raw() + 6);
    assert!(x.slice(10..).is_empty());
    Ok(())
}

#[cuda_test]
fn ranges_out_of_bounds_are_errors_or_panics_that_name_them() -> TestResult {
    let mut x = gpu()?.a.zeros::<u8>(4)?;
    assert_error(
        x.try_slice(2..5),
        ErrorKind::InvalidArgument,
        &["2..5", "length of 4"],
    );
    assert_error(
        x.try_slice_mut(..=usize::MAX),
        ErrorKind::InvalidArgument,
        &["0..18446744073709551616"],
    );
    assert_error(
        x.try_split_at_mut(5),
        ErrorKind::InvalidArgument,
        &["length of 4"],
    );
    assert_error(x.chunks(0), ErrorKind::InvalidArgument, &["chunk size"]);
    let panic =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| x.slice(5..).len())).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("5..4"));
    Ok(())
}

#[cuda_test]
fn casts_check_size_and_alignment() -> TestResult {
    let g = gpu()?;
    let x = g.a.upload(&[1u8, 0, 0, 0, 2, 0, 0, 0])?;
    assert_eq!(g.a.download(&x.slice(4..).cast::<u32>()?)?, [2]);
    assert_error(
        x.slice(..6).cast::<u32>(),
        ErrorKind::InvalidArgument,
        &["`u8` to `u32`", "6 bytes"],
    );
    assert_error(
        x.slice(1..5).cast::<u32>(),
        ErrorKind::InvalidArgument,
        &["not aligned", "4 bytes"],
    );
    assert_eq!(g.a.download(&x.into_cast::<u32>()?)?, [1, 2]);
    Ok(())
}

/// Fills `len` elements that start `skip` bytes into a buffer, and checks them and their neighbours.
fn check_fill<T: Pod>(stream: &Stream, value: T, skip: usize, len: usize) -> TestResult {
    let range = skip..skip + len * size_of::<T>();
    let mut expected = vec![0u8; range.end + 3];
    let mut x = stream.upload(&expected)?;
    stream.fill(value, &mut x.slice_mut(range.clone()).cast_mut::<T>()?)?;
    expected[range].copy_from_slice(&bytemuck::bytes_of(&value).repeat(len));
    assert!(
        stream.download(&x)? == expected,
        "{len} of `{}` at {skip}",
        std::any::type_name::<T>()
    );
    Ok(())
}

#[cuda_test]
fn fill_takes_elements_of_any_size_and_alignment() -> TestResult {
    let stream = gpu()?.a;
    for len in [1, 5, 4096, 20_001] {
        check_fill(&stream, 7u8, 1, len)?;
        check_fill(&stream, 0x0102u16, 2, len)?;
        check_fill(&stream, 1.5f32, 4, len)?;
        check_fill(&stream, 1.5f64, 8, len)?;
        check_fill(&stream, u64::MAX, 8, len)?;
        check_fill(&stream, [1u8, 2, 3], 1, len)?;
        check_fill(&stream, [1u8, 2, 3, 4], 1, len)?;
        check_fill(&stream, [1u16, 2, 3], 2, len)?;
    }
    Ok(())
}

#[cuda_test]
fn copies_go_between_all_kinds_of_memory() -> TestResult {
    let g = gpu()?;
    let pinned = || PinnedBuffer::<u32>::zeros(&g.context, 3);
    let (mut first, mut second, mut x, mut y) =
        (pinned()?, pinned()?, g.a.zeros(3)?, g.a.zeros(3)?);
    let (mut vector, mut array) = (vec![0; 3], [0; 3]);
    g.a.copy(&[1, 2, 3], &mut vector)?;
    g.a.copy(&vector, &mut first)?;
    g.b.copy(&first, &mut x)?;
    g.k.spin(&g.c, SLOW)?;
    g.c.copy(&x, &mut y)?;
    g.a.copy(&y, &mut second)?;
    g.b.copy(&second.slice(1..), &mut first.slice_mut(..2))?;
    g.c.copy(&first, &mut array[..])?;
    assert_eq!(array, [2, 3, 3]);
    Ok(())
}

#[cuda_test]
fn rectangles_go_between_all_kinds_of_memory_and_leave_the_gaps() -> TestResult {
    let g = gpu()?;
    let shape = |from, to| Copy2d::new(2, 3).source_pitch(from).target_pitch(to);
    let (mut x, mut y, mut pinned) = (
        g.a.upload(&[9u8; 8])?,
        g.a.upload(&[8u8; 13])?,
        PinnedBuffer::zeros(&g.context, 10)?,
    );
    g.a.copy_2d(&[1, 2, 0, 0, 3, 4, 0, 0, 5, 6], &mut x, shape(4, 3))?;
    assert_eq!(g.b.download(&x)?, [1, 2, 9, 3, 4, 9, 5, 6]);
    g.b.copy_2d(&x, &mut y.slice_mut(1..), shape(3, 5))?;
    assert_eq!(g.c.download(&y)?, [8, 1, 2, 8, 8, 8, 3, 4, 8, 8, 8, 5, 6]);
    g.c.copy_2d(&y.slice(1..), &mut pinned, shape(5, 4))?;
    g.a.copy_2d(&pinned, &mut x, shape(4, 2))?;
    let (mut from_device, mut from_pinned) = ([7; 8], [7; 8]);
    g.b.copy_2d(&x, &mut from_device, shape(2, 3))?;
    g.b.copy_2d(&pinned, &mut from_pinned, shape(4, 3))?;
    assert_eq!(
        (from_device, from_pinned),
        ([1, 2, 7, 3, 4, 7, 5, 6], [1, 2, 7, 3, 4, 7, 5, 6])
    );

    assert_error(
        g.a.copy_2d(&x, &mut y, shape(1, 2)),
        ErrorKind::InvalidArgument,
        &["source's pitch is 1", "width 2"],
    );
    assert_error(
        g.a.copy_2d(&x, &mut y, shape(2, 6)),
        ErrorKind::InvalidArgument,
        &["target has 13", "need 14"],
    );
    assert_error(
        g.a.copy_2d(&x, &mut y, shape(usize::MAX, 2)),
        ErrorKind::InvalidArgument,
        &["source has 8"],
    );
    Ok(())
}

#[cuda_test]
fn dropped_memory_is_kept_until_it_is_trimmed() -> TestResult {
    let g = gpu()?;
    g.context.trim()?;
    let before = g.context.memory_usage()?;
    let buffers = (
        g.a.uninit::<u8>(64 << 20)?,
        g.b.uninit::<u8>(512 << 20)?,
        PinnedBuffer::<u8>::zeros(&g.context, 1 << 20)?,
    );
    let during = g.context.memory_usage()?;
    assert_eq!(
        (
            during.in_use - before.in_use,
            during.pinned_in_use - before.pinned_in_use
        ),
        (576 << 20, 1 << 20)
    );
    assert!(during.free <= during.total - (576 << 20));
    drop(buffers);
    g.context.synchronize()?;
    let dropped = g.context.memory_usage()?;
    assert!(
        dropped.in_use == before.in_use
            && dropped.cached >= 576 << 20
            && dropped.pinned_cached >= 1 << 20,
        "{dropped:?}"
    );
    g.context.trim()?;
    let trimmed = g.context.memory_usage()?;
    assert!(
        trimmed.cached <= before.cached && trimmed.pinned_cached == 0,
        "{trimmed:?}"
    );
    Ok(())
}

#[cuda_test(own_process)]
fn a_threshold_makes_the_pool_give_memory_back() -> TestResult {
    let g = gpu()?;
    g.context.set_pool_threshold(0)?;
    drop(g.a.zeros::<u8>(128 << 20)?);
    g.a.synchronize()?;
    assert!(g.context.memory_usage()?.cached < 128 << 20);
    Ok(())
}

fn nearly_all_memory_can_be_had_after_a_large_buffer_was_dropped() -> TestResult {
    let g = gpu()?;
    let free = g.context.memory_usage()?.free;
    let (mut large, cached) = (g.a.uninit::<u32>(free / 8)?, g.a.uninit::<u8>(8 << 20)?);
    g.k.slow_fill(&g.a, SLOW, 1, &mut large.slice_mut(..4))?;
    drop((large, cached));
    assert_eq!(g.b.uninit::<u8>(free / 100 * 97)?.len(), free / 100 * 97);
    Ok(g.context.trim()?)
}

#[cuda_test(not_sanitized)]
fn memory_pressure_gives_the_caches_back() -> TestResult {
    nearly_all_memory_can_be_had_after_a_large_buffer_was_dropped()
}

#[cuda_test(configure(|machine| machine.pools = false))]
fn memory_pressure_gives_the_caches_back_without_pools() -> TestResult {
    nearly_all_memory_can_be_had_after_a_large_buffer_was_dropped()
}

#[cuda_test(configure(|machine| (machine.pools, machine.virtual_memory) = (false, false)))]
fn a_device_without_pools_reuses_memory_in_order_and_frees_none_in_a_drop() -> TestResult {
    let g = gpu()?;
    for round in 0..20 {
        let (x, mut seen) = (g.a.upload(&[round; 8])?, g.b.zeros(8)?);
        g.k.slow_copy(&g.b, SLOW, &x, &mut seen)?;
        drop(x);
        drop(g.a.zeros::<u32>(8)?);
        assert_eq!(g.b.download(&seen)?, [round; 8]);
    }
    let (graph, large) = g.a.capture(|stream| stream.zeros::<u32>(1 << 20))?;
    graph.launch(&g.b)?;
    assert_eq!(g.c.download(&large.slice(..2))?, [0, 0]);
    g.context.set_pool_threshold(0)?;
    let counts = cuda_sim::counts();
    assert!(
        counts.of("cuMemAlloc_v2") < 12 && counts.of("cuMemFree") == 0,
        "{counts:?}"
    );
    Ok(())
}

#[cuda_test(simulator)]
fn the_devices_default_pool_is_left_alone() -> TestResult {
    let g = gpu()?;
    g.context.set_pool_threshold(1 << 20)?;
    g.context.trim()?;
    let counts = cuda_sim::counts();
    assert_eq!(
        (
            counts.of("cuMemPoolCreate"),
            counts.of("cuDeviceGetDefaultMemPool"),
            counts.of("cuMemAllocAsync")
        ),
        (1, 0, 0)
    );
    Ok(())
}
