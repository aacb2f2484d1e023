//! Buffers that are cut into buffers, and views that are used again and again.

use cuda_driver::{DeviceBuffer, ErrorKind};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{Calls, HostMemory, LONG, SLOW, assert_busy, assert_error, gpu};
use crate::ways::Way;

#[cuda_test(branching)]
fn each_part_comes_after_the_work_on_its_bytes() -> TestResult {
    let g = gpu()?;
    for way in Way::ALL {
        let (mut all, mut seen) = (g.a.upload(&[1, 2, 3, 4, 5, 6])?, g.a.zeros(2)?);
        g.k.slow_fill(&g.b, SLOW, 7, &mut all.slice_mut(1..2))?;
        g.k.slow_copy(&g.c, SLOW, &all.slice(4..), &mut seen)?;
        let mut parts = all.into_parts([4..6, 0..2, 3..3])?;
        let [last, first, none] = &mut parts[..] else {
            panic!()
        };
        way.run(&g, |stream| stream.copy(first, last))?;
        assert_eq!(
            (g.b.download(last)?, g.b.download(&seen)?, none.len()),
            (vec![1, 7], vec![5, 6], 0)
        );
    }
    Ok(())
}

#[cuda_test(not_sanitized)]
fn parts_do_not_wait_for_each_other() -> TestResult {
    let g = gpu()?;
    let mut all = g.a.upload(&[1, 2])?;
    g.k.slow_fill(&g.b, LONG, 7, &mut all.slice_mut(..1))?;
    let mut parts = all.into_parts([0..1, 1..2])?;
    g.k.add(&g.b, 1, &mut parts[0])?;
    g.k.add(&g.a, 1, &mut parts[1])?;
    assert_eq!(g.a.download(&parts[1])?, [3]);
    assert_busy(&g.b);
    Ok(())
}

#[cuda_test]
fn the_memory_is_released_after_the_last_part_and_the_work_on_all() -> TestResult {
    let g = gpu()?;
    let (memory, calls, done) = (
        HostMemory::new(&g.context, 16)?,
        Calls::default(),
        g.context.create_event()?,
    );
    let (count, ended) = (calls.closure(), done.clone());
    let release = move |_| {
        if ended.query().is_ok_and(|is_over| is_over) {
            count(());
        }
    };
    // SAFETY: the memory outlives the flush at the end, and has no other user.
    let all = unsafe { DeviceBuffer::<u32>::wrap(&g.a, memory.0, 4, release) }?;
    let mut parts = all.into_parts([0..1, 2..4])?;
    let mut inner = parts.pop().ok_or("no part")?.into_parts([0..1, 1..2])?;
    g.k.spin(&g.b, SLOW)?;
    g.b.record(&done)?;
    g.k.add(&g.b, 1, &mut inner[1])?;
    drop(inner);
    assert_eq!(calls.count(), 0);
    drop(parts);
    g.context.flush()?;
    assert_eq!(calls.count(), 1);
    Ok(())
}

#[cuda_test]
#[expect(clippy::reversed_empty_ranges, reason = "it is the mistake")]
fn a_refusal_gives_the_buffer_back() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.upload(&[1, 2, 3, 4])?;
    let (graph, ()) = g.a.capture(|stream| g.k.add(stream, 1, &mut x))?;
    for (ranges, kind, part) in [
        (
            [2..4, 0..3],
            ErrorKind::InvalidArgument,
            "0..3 and 2..4 overlap",
        ),
        ([0..1, 3..5], ErrorKind::InvalidArgument, "3..5"),
        ([0..1, 3..2], ErrorKind::InvalidArgument, "3..2"),
        ([0..1, 1..2], ErrorKind::InUse, "graph"),
    ] {
        let refusal = x.into_parts(ranges).expect_err("it is refused");
        assert_error::<()>(Err(refusal.error().clone()), kind, &["into parts", part]);
        x = refusal.into_inner();
    }
    drop(graph);
    let part = x.into_parts([1..3, 0..0])?.swap_remove(0);
    let part = part
        .into_raw(&g.a)
        .expect_err("it is no allocation")
        .into_inner();
    assert_eq!(g.a.download(&part)?, [2, 3]);
    Ok(part.close()?)
}

#[cuda_test]
fn views_that_are_used_again_and_again_stay_ordered() -> TestResult {
    let g = gpu()?;
    let (mut x, mut seen) = (g.a.zeros(8)?, g.a.zeros(4)?);
    for round in 1..=3 {
        // From the third on, each of these takes a shortcut.
        for ms in [0, 0, 0, SLOW] {
            g.k.slow_fill(&g.a, ms, round + ms, &mut x.slice_mut(2..6))?;
        }
        assert_eq!(g.b.download(&x.slice(5..7))?, [round + SLOW, 0]);
        for ms in [0, 0, 0, SLOW] {
            g.k.add(&g.a, 1, &mut x.slice_mut(..3))?;
            g.k.slow_copy(&g.a, ms, &x.slice(2..6), &mut seen)?;
        }
        g.c.fill(0, &mut x.slice_mut(2..3))?;
        assert_eq!(g.c.download(&seen)?[0], round + SLOW + 4);
    }
    Ok(())
}

#[cuda_test(not_sanitized)]
fn views_that_are_used_again_and_again_hold_up_no_others() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros(2)?;
    for ms in [0, 0, 0, LONG] {
        g.k.slow_fill(&g.a, ms, 1, &mut x.slice_mut(..1))?;
        g.k.add(&g.b, 1, &mut x.slice_mut(1..))?;
    }
    assert_eq!(g.b.download(&x.slice(1..))?, [4]);
    assert_busy(&g.a);
    Ok(())
}
