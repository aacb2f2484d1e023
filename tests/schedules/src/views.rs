//! Shortcuts for views, and disjoint views.

use cuda_driver::{DeviceBuffer, Stream};

use crate::explore::{Gpu, choose, explore, race};

#[test]
fn shortcuts_for_views_are_opened_used_and_closed_beside_each_other() {
    explore(|Gpu { a, b, c, k, .. }| {
        let mut x = a.zeros(4)?;
        let (mut left, mut right) = x.split_at_mut(2);
        // The third of each goes through its shortcut.
        (0..3).try_for_each(|_| k.add(a, 1, &mut left).and(k.add(a, 1, &mut right)))?;
        race!({ (0..2).try_for_each(|_| k.add(a, 1, &mut left))? }, {
            [b, b, b, a]
                .into_iter()
                .try_for_each(|stream| k.add(stream, 1, &mut right))?
        });
        k.add([a, b, c][choose(3)], 1, &mut x.slice_mut(1..3))?;
        assert_eq!(c.download(&x)?, [5, 6, 8, 7]);
        Ok(())
    });
}

#[test]
fn a_writer_waits_for_reads_through_shortcuts_for_overlapping_views() {
    explore(|Gpu { a, b, c, k, .. }| {
        let (mut x, mut y, mut z) = (c.upload(&[1, 2, 3])?, a.zeros(2)?, b.zeros(2)?);
        let (low, high) = (x.slice(..2), x.slice(1..));
        race!(
            { (0..3).try_for_each(|_| k.sum(a, &low, &low, &mut y))? },
            { (0..3).try_for_each(|_| k.sum(b, &low, &high, &mut z))? }
        );
        k.add([a, b, c][choose(3)], 9, &mut x.slice_mut(1..2))?;
        assert_eq!([c.download(&y)?, c.download(&z)?], [[2, 4], [3, 5]]);
        Ok(())
    });
}

#[test]
fn a_download_falls_between_the_disjoint_launches_of_other_threads() {
    explore(|Gpu { a, b, c, k, .. }| {
        let pool: DeviceBuffer<u32> = c.zeros(4)?;
        // SAFETY: no other thread is using the buffer, and the view is given to nothing.
        drop(unsafe { pool.assume_disjoint() });
        let request = |stream: &Stream, first: usize| {
            (0..4).try_for_each(|_| {
                // SAFETY: each stream touches a page of its own, which the view has.
                unsafe {
                    let mut rest = pool.assume_disjoint();
                    k.add_to_first(stream, 2, 1, &mut rest.slice_mut(first..))
                }
            })
        };
        race!({ request(a, 0)? }, { request(b, 2)? }, {
            let (early, late) = (c.download(&pool)?, c.download(&pool)?);
            for seen in [&early, &late] {
                assert!(seen[0] == seen[1] && seen[2] == seen[3], "{seen:?}");
            }
            assert!(early[0] <= late[0] && early[2] <= late[2]);
        });
        assert_eq!(c.download(&pool)?, [4; 4]);
        Ok(())
    });
}
