//! Launches, hand-offs and drops.

use std::sync::Arc;

use cuda_driver::{PinnedBuffer, Stream};

use crate::explore::{Gpu, choose, explore, race};

#[test]
fn a_writer_waits_for_readers_on_other_threads() {
    explore(|Gpu { a, b, c, k, .. }| {
        let (mut x, mut y, mut z) = (a.zeros(2)?, b.zeros(2)?, c.zeros(2)?);
        k.add(a, 1, &mut x)?;
        let mut own = a.zeros(2)?;
        race!(
            { k.sum(b, &x, &x, &mut y)? },
            { k.sum(c, &x, &x, &mut z)? },
            {
                k.sum(a, &x, &x, &mut own)?;
                k.sum(a, &x, &x, &mut own)?;
            }
        );
        k.add([a, b, c][choose(3)], 1, &mut x)?;
        assert_eq!(
            [
                b.download(&y)?,
                b.download(&z)?,
                b.download(&own)?,
                b.download(&x)?
            ],
            [[2; 2]; 4]
        );
        Ok(())
    });
}

#[test]
fn a_hand_off_is_covered_while_the_producer_goes_on() {
    explore(|Gpu { a, b, k, .. }| {
        let (mut x, mut y) = (a.zeros(2)?, a.zeros(2)?);
        k.add(a, 1, &mut x)?;
        race!({ (0..3).try_for_each(|_| k.add(a, 1, &mut y))? }, {
            k.add(b, 1, &mut x)?
        });
        assert_eq!([b.download(&y)?, a.download(&x)?], [[3; 2], [2; 2]]);
        Ok(())
    });
}

#[test]
fn hand_offs_in_opposite_directions_do_not_deadlock() {
    explore(|Gpu { a, b, k, .. }| {
        let (mut x, mut y) = (a.zeros(2)?, b.zeros(2)?);
        k.add(a, 1, &mut x).and(k.add(b, 1, &mut y))?;
        race!({ k.add(b, 1, &mut x).and(k.add(a, 1, &mut x))? }, {
            k.add(a, 1, &mut y).and(k.add(b, 1, &mut y))?
        });
        assert_eq!([b.download(&x)?, a.download(&y)?], [[3; 2]; 2]);
        Ok(())
    });
}

#[test]
fn a_hand_off_is_covered_while_its_stream_is_dropped_or_exposed() {
    explore(|Gpu { context, b, k, .. }| {
        let stream = context.create_stream()?;
        let (mut x, mut y) = (stream.zeros(2)?, stream.zeros(2)?);
        k.add(&stream, 1, &mut x).and(k.add(&stream, 1, &mut y))?;
        race!(
            {
                if choose(2) == 0 {
                    stream.with_raw((), |_, ()| ())?;
                }
                drop(stream);
                // It may get the same handle.
                context.create_stream()?.zeros::<u32>(2)?;
            },
            { k.add(b, 1, &mut x)? },
            { drop(y) },
            { context.flush()? },
        );
        assert_eq!(b.download(&x)?, [2; 2]);
        Ok(())
    });
}

#[test]
fn memory_is_reused_only_after_the_readers_on_every_thread() {
    explore(
        |Gpu {
             context,
             a,
             b,
             c,
             k,
         }| {
            let x = Arc::new(a.upload(&[1, 1])?);
            let read_then_reuse = |stream: &Stream, x: Arc<_>| {
                let mut y = stream.uninit(2)?;
                k.sum(stream, &x, &x, &mut y)?;
                drop(x);
                stream.zeros::<u32>(2)?;
                stream.download(&y).map(|y| assert_eq!(y, [2; 2]))
            };
            let clone = Arc::clone(&x);
            race!(
                { read_then_reuse(b, x)? },
                { read_then_reuse(c, clone)? },
                {
                    a.zeros::<u32>(2)?;
                    if choose(2) == 0 {
                        context.flush()?
                    } else {
                        context.trim()?
                    }
                }
            );
            Ok(())
        },
    );
}

#[test]
fn a_free_on_the_last_stream_fits_between_its_other_launches() {
    explore(|Gpu { a, b, k, .. }| {
        let (mut x, mut y) = (a.zeros(2)?, a.zeros(2)?);
        k.add(a, 1, &mut x)?;
        race!(
            { drop(x) },
            { k.add(a, 1, &mut y).and(k.add(b, 1, &mut y))? },
            { b.zeros::<u32>(2)? }
        );
        assert_eq!(a.download(&y)?, [2; 2]);
        Ok(())
    });
}

#[test]
fn threads_work_on_the_halves_of_a_buffer() {
    explore(|Gpu { a, b, c, k, .. }| {
        let mut x = a.zeros(4)?;
        // The second of these goes through the shortcut, which the halves then close.
        k.add(a, 1, &mut x).and(k.add(a, 1, &mut x))?;
        let (mut left, mut right) = x.split_at_mut(2);
        race!({ k.add(b, 1, &mut left).and(k.add(a, 1, &mut left))? }, {
            k.add(c, 5, &mut right)?
        });
        assert_eq!(b.download(&x)?, [4, 4, 7, 7]);
        Ok(())
    });
}

#[test]
fn one_per_thread_stream_is_ordered_across_its_threads() {
    explore(
        |Gpu {
             context, a, b, k, ..
         }| {
            let stream = context.per_thread_stream()?;
            let (mut x, mut y, mut z) = (a.zeros(2)?, b.zeros(2)?, b.zeros(2)?);
            k.add(a, 1, &mut x)?;
            race!({ k.sum(&stream, &x, &x, &mut y)? }, {
                k.sum(&stream, &x, &x, &mut z)?
            });
            k.add(&stream, 1, &mut x)?;
            assert_eq!(
                [b.download(&y)?, b.download(&z)?, b.download(&x)?],
                [[2; 2]; 3]
            );
            Ok(())
        },
    );
}

#[test]
fn threads_wrap_one_stream_at_once() {
    explore(
        |Gpu {
             context, a, b, k, ..
         }| {
            let (raw, mut x, mut y, mut z) = (a.as_raw(), b.zeros(2)?, b.zeros(2)?, b.zeros(2)?);
            k.add(b, 1, &mut x)?;
            // SAFETY: `a` outlives the wraps.
            let wrap = || unsafe { Stream::borrow_raw(context, raw) };
            race!({ k.sum(&wrap()?, &x, &x, &mut y)? }, {
                k.sum(&wrap()?, &x, &x, &mut z)?
            });
            k.add(b, 1, &mut x)?;
            assert_eq!([b.download(&y)?, a.download(&z)?], [[2; 2]; 2]);
            Ok(())
        },
    );
}

#[test]
fn guards_on_several_threads_wait_for_a_copy() {
    explore(|Gpu { context, a, b, .. }| {
        let (mut pinned, mut y) = (PinnedBuffer::zeros(context, 2)?, b.zeros(2)?);
        a.copy(&a.upload(&[1u32, 1])?, &mut pinned)?;
        let read = || {
            let guard = pinned.read()?;
            cuda_sim::host_read(guard.as_ptr(), 8);
            assert_eq!(*guard, [1; 2]);
            cuda_driver::Result::<()>::Ok(())
        };
        race!({ read()? }, { read()? }, { b.copy(&pinned, &mut y)? });
        pinned.write()?.fill(9);
        cuda_sim::host_write(pinned.as_raw(), 8);
        assert_eq!(a.download(&y)?, [1; 2]);
        Ok(())
    });
}

#[test]
fn a_mark_that_a_thread_is_waiting_for_is_not_recorded_again() {
    explore(|Gpu { context, a, .. }| {
        let x = a.upload(&[1u32, 1])?;
        let (mut first, mut second) = (
            PinnedBuffer::zeros(context, 2)?,
            PinnedBuffer::zeros(context, 2)?,
        );
        a.copy(&x, &mut first)?;
        race!({ assert_eq!(*first.read()?, [1; 2]) }, {
            a.synchronize()?;
            // A question about unfinished work sets the finished marks aside for reuse.
            for _ in 0..4 {
                a.copy(&x, &mut second)?;
                drop(second.try_read()?);
            }
        });
        Ok(())
    });
}

#[test]
fn a_host_closure_drops_a_buffer_and_a_stream_while_others_launch() {
    explore(
        |Gpu {
             context, a, b, k, ..
         }| {
            let (stream, mut y) = (context.create_stream()?, a.zeros(2)?);
            let mut x = a.zeros(2)?;
            k.add(&stream, 1, &mut x).and(k.add(&stream, 1, &mut y))?;
            a.run_on_host_once(move || drop((x, stream)))?;
            race!(
                { a.synchronize()? },
                { k.add(b, 1, &mut y).and(b.zeros::<u32>(2))? },
                { context.flush()? }
            );
            assert_eq!(a.download(&y)?, [2; 2]);
            Ok(())
        },
    );
}
