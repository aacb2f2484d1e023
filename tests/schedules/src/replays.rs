//! Replays and module variables, which change memory with no borrow to keep other threads away.

use cuda_driver::ErrorKind::InUse;
use cuda_driver::{DeviceBuffer, PinnedBuffer, StagingOptions};

use crate::explore::{Gpu, assert_one_of, choose, explore, race, unless};

#[cuda_driver::kernels(Counter, ptx = "../suite/kernels/launches.ptx")]
unsafe extern "C" {
    safe static mut calls: u32;

    #[launch(grid = 1, block = 1)]
    safe fn count_call();
}

#[test]
fn replays_take_turns_with_each_other_and_with_launches() {
    explore(|Gpu { a, b, c, k, .. }| {
        let (mut x, mut y) = (a.zeros(2)?, c.zeros(2)?);
        let (graph, ()) = a.capture(|a| k.add(a, 1, &mut x))?;
        race!(
            { graph.launch(a).and(graph.launch(a))? },
            { graph.launch(b)? },
            { k.sum(c, &x, &x, &mut y).and(k.sum(c, &x, &x, &mut y))? }
        );
        assert_eq!(c.download(&x)?, [3; 2]);
        assert_one_of(&c.download(&y)?, &[0, 2, 4, 6]);
        Ok(())
    });
}

#[test]
fn a_replay_takes_turns_with_a_mutable_borrow() {
    explore(|Gpu { a, b, k, .. }| {
        let mut x = a.zeros(2)?;
        let (graph, ()) = a.capture(|a| k.add(a, 1, &mut x))?;
        race!({ graph.launch(a).and(graph.launch(a))? }, {
            k.add(b, 10, &mut x).and(k.add(b, 10, &mut x))?
        });
        assert_eq!(a.download(&x)?, [22; 2]);
        Ok(())
    });
}

#[test]
fn graphs_that_name_two_buffers_in_either_order_do_not_deadlock() {
    explore(|Gpu { a, b, c, k, .. }| {
        let (mut x, mut y, mut z) = (a.zeros(2)?, a.zeros(2)?, a.zeros(2)?);
        let (first, ()) = a.capture(|a| k.add(a, 1, &mut x).and(k.add(a, 1, &mut y)))?;
        let (second, ()) = a.capture(|a| k.add(a, 1, &mut y).and(k.add(a, 1, &mut x)))?;
        race!({ first.launch(a)? }, { second.launch(b)? }, {
            k.sum(c, &x, &y, &mut z).and(k.sum(c, &y, &x, &mut z))?
        });
        assert_one_of(&a.download(&z)?, &[0, 2, 4]);
        Ok(())
    });
}

#[test]
fn a_replay_is_before_a_guard_or_after_it_or_refused() {
    explore(|Gpu { context, a, .. }| {
        let (ones, mut pinned) = (a.upload(&[1u32, 1])?, PinnedBuffer::zeros(context, 2)?);
        let (graph, ()) = a.capture(|a| a.copy(&ones, &mut pinned))?;
        race!(
            { (0..2).try_for_each(|_| unless(InUse, graph.launch(a)).map(drop))? },
            {
                let guard = pinned.read()?;
                let first = guard.to_vec();
                for _ in 0..2 {
                    cuda_sim::host_read(guard.as_ptr(), 8);
                    cuda_sim::finish();
                }
                assert_eq!(*guard, first);
            }
        );
        Ok(())
    });
}

#[test]
fn a_replay_waits_for_a_transfer_with_a_slice() {
    explore(|Gpu { a, b, k, .. }| {
        let mut x = a.zeros(2)?;
        let (graph, ()) = a.capture(|a| k.add(a, 1, &mut x))?;
        race!({ graph.launch(a).and(graph.launch(a))? }, {
            assert_one_of(&b.download(&x)?, &[0, 1, 2]);
            b.copy(&[10, 10], &mut x)?;
        });
        assert_one_of(&b.download(&x)?, &[10, 11, 12]);
        Ok(())
    });
}

#[test]
fn a_replay_does_not_come_between_the_pieces_of_a_transfer() {
    const LEN: usize = 150_000;
    explore(|Gpu { context, a, b, .. }| {
        // The threads that help with large copies are real ones.
        context.set_staging(&StagingOptions::new().threads(1))?;
        let mut x = a.zeros(LEN)?;
        let ends = |x: &mut DeviceBuffer<u32>| {
            a.fill(1, &mut x.slice_mut(..1))
                .and(a.fill(1, &mut x.slice_mut(LEN - 1..)))
        };
        let (graph, ()) = a.capture(|_| ends(&mut x))?;
        let check = |elements: Vec<u32>| assert_eq!(elements[0], elements[LEN - 1]);
        race!({ graph.launch(a).and(graph.launch(a))? }, {
            check(b.download(&x)?);
            b.copy(&vec![0; LEN], &mut x)?;
        });
        b.download(&x).map(check)
    });
}

#[test]
fn a_replay_is_before_a_raw_call_or_after_it_or_refused() {
    explore(|Gpu { a, b, k, .. }| {
        let mut x = a.zeros(2)?;
        let (graph, ()) = a.capture(|a| k.add(a, 1, &mut x))?;
        let set = cuda_driver::Driver::get()?.as_raw().cuMemsetD32Async()?;
        race!(
            { (0..2).try_for_each(|_| unless(InUse, graph.launch(a)).map(drop))? },
            {
                // SAFETY: the buffer has two elements, and the work is on the stream that we were given.
                b.with_raw(&mut x, |stream, x| unsafe { set(x as u64, 10, 2, stream) })?
            }
        );
        assert_one_of(&b.download(&x)?, &[10, 11, 12]);
        Ok(())
    });
}

#[test]
fn a_graph_and_its_buffer_are_dropped_on_different_threads() {
    explore(
        |Gpu {
             context,
             a,
             b,
             c,
             k,
         }| {
            let (x, mut y) = (a.upload(&[1u32, 1])?, a.zeros(2)?);
            let (graph, ()) = a.capture(|a| k.sum(a, &x, &x, &mut y))?;
            race!(
                {
                    graph.launch(b)?;
                    drop(graph);
                },
                {
                    drop(x);
                    context.flush()?;
                    c.zeros::<u32>(2)?;
                },
            );
            assert_eq!(a.download(&y)?, [2; 2]);
            Ok(())
        },
    );
}

#[test]
fn launches_take_turns_with_a_modules_variable() {
    explore(
        |Gpu {
             context, a, b, c, ..
         }| {
            let counter = Counter::load(context)?;
            counter.count_call(a)?;
            let (graph, ()) = a.capture(|a| counter.count_call(a))?;
            let count = |stream| {
                if choose(2) == 0 {
                    counter.count_call(stream)
                } else {
                    graph.launch(stream)
                }
            };
            race!({ count(a).and(count(a))? }, { count(b)? }, {
                assert_one_of(&c.download(&counter.calls()?)?, &[1, 2, 3, 4]);
            });
            assert_eq!(c.download(&counter.calls()?)?, [4]);
            Ok(())
        },
    );
}

#[test]
fn replays_that_skip_their_buffers_take_turns_with_what_touches_them() {
    explore(|Gpu { a, b, c, k, .. }| {
        let (mut x, mut y, mut z) = (a.zeros(2)?, a.zeros(2)?, a.zeros(2)?);
        let (graph, ()) = a.capture(|a| k.add(a, 1, &mut x).and(k.add(a, 1, &mut y)))?;
        graph.launch(a).and(graph.launch(a))?;
        race!(
            { graph.launch(a).and(graph.launch(a))? },
            { graph.launch(b)? },
            { k.add(c, 10, &mut x).and(k.sum(c, &x, &y, &mut z))? }
        );
        assert_eq!(
            (c.download(&x)?, c.download(&y)?),
            (vec![15; 2], vec![5; 2])
        );
        assert_one_of(&c.download(&z)?, &[14, 16, 18, 20]);
        Ok(())
    });
}

#[test]
fn a_replay_that_skips_its_buffer_is_before_a_raw_call_or_after_it_or_refused() {
    explore(|Gpu { a, b, k, .. }| {
        let mut x = a.zeros(2)?;
        let (graph, ()) = a.capture(|a| k.add(a, 1, &mut x))?;
        let set = cuda_driver::Driver::get()?.as_raw().cuMemsetD32Async()?;
        graph.launch(a).and(graph.launch(a))?;
        race!(
            { (0..2).try_for_each(|_| unless(InUse, graph.launch(a)).map(drop))? },
            {
                // SAFETY: it writes `x` on the stream that it is given.
                b.with_raw(&mut x, |raw, x| unsafe { set(x as u64, 10, 2, raw) })?;
            }
        );
        assert_one_of(&a.download(&x)?, &[10, 11, 12]);
        Ok(())
    });
}
