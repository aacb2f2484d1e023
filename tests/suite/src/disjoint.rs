//! Writes that the user vouches do not meet.

use cuda_driver::{DeviceBuffer, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{Gpu, HostStream, LONG, SLOW, assert_busy};
use crate::indirect::{self, Indirect};
use crate::ways::Way;

/// A pool of two pages, and each one's number on the device.
struct Cache {
    k: Indirect,
    pool: DeviceBuffer<u32>,
    pages: DeviceBuffer<u32>,
}

impl Cache {
    fn new() -> Result<(Gpu, Self)> {
        let (g, k) = indirect::start()?;
        let (pool, pages) = (g.a.zeros(2)?, g.a.upload(&[0, 1])?);
        g.a.synchronize().map(|()| (g, Self { k, pool, pages }))
    }

    /// Each test keeps a page to one stream at a time.
    fn add(&self, stream: &Stream, ms: u32, value: u32, page: usize) -> Result<()> {
        // SAFETY: the page is in the pool, and no other stream is using it.
        unsafe {
            (self.k).add_to_page(
                stream,
                ms,
                value,
                &self.pages.slice(page..),
                &mut self.pool.assume_disjoint(),
            )
        }
    }
}

#[cuda_test(not_sanitized)]
fn they_overlap_across_streams_also_in_graphs() -> TestResult {
    let (g, cache) = Cache::new()?;
    let host = HostStream::new(&g.context)?;
    let lent = host.lend()?;
    let (slow, ()) = g.a.capture(|stream| cache.add(stream, LONG, 1, 0))?;
    let (quick, ()) = g.a.capture(|stream| cache.add(stream, 0, 1, 1))?;
    slow.launch(&g.a)?;
    for _ in 0..4 {
        cache.add(&g.a, 0, 1, 0)?;
        cache.add(&lent, 0, 1, 1)?;
    }
    quick.launch(&lent)?;
    lent.synchronize()?;
    assert_busy(&g.a);
    assert_eq!(g.b.download(&cache.pool)?, [5, 5]);
    Ok(())
}

#[cuda_test(branching)]
fn they_keep_their_streams_order_and_are_ordered_against_all_else() -> TestResult {
    for way in Way::ALL {
        let (g, mut cache) = Cache::new()?;
        let (mut before, mut between) = (g.b.zeros(2)?, g.b.zeros(2)?);
        g.k.slow_fill(&g.b, SLOW, 10, &mut cache.pool)?;
        g.k.slow_copy(&g.c, SLOW, &cache.pool, &mut before)?;
        cache.add(&g.b, 2 * SLOW, 5, 1)?;
        way.run(&g, |stream| {
            cache.add(stream, SLOW, 1, 0)?;
            cache.add(stream, 0, 1, 0)?;
            g.k.slow_copy(stream, SLOW, &cache.pool, &mut between)?;
            cache.add(stream, 0, 1, 0)
        })?;
        // SAFETY: no kernel gets this view.
        let view = unsafe { cache.pool.assume_disjoint() };
        assert_eq!(g.c.download(&view)?, [13, 15]);
        assert_eq!(
            (g.c.download(&before)?, g.c.download(&between)?),
            (vec![10, 10], vec![12, 15])
        );
    }
    Ok(())
}

#[cuda_test]
fn a_write_and_the_drop_wait_for_all_of_them() -> TestResult {
    let (g, mut cache) = Cache::new()?;
    let both = |cache: &Cache| {
        for ms in [0, 0, 0, SLOW] {
            cache
                .add(&g.a, ms, 1, 0)
                .and_then(|()| cache.add(&g.b, ms, 1, 1))?;
        }
        Ok::<_, cuda_driver::Error>(())
    };
    both(&cache)?;
    g.c.fill(7, &mut cache.pool)?;
    g.context.synchronize()?;
    assert_eq!(g.c.download(&cache.pool)?, [7, 7]);
    both(&cache)?;
    drop(cache.pool);
    let reuser = g.a.upload(&[99, 99])?;
    g.context.synchronize()?;
    assert_eq!(g.c.download(&reuser)?, [99, 99]);
    Ok(())
}

#[cuda_test]
fn threads_can_use_them_beside_one_that_downloads() -> TestResult {
    let (g, cache) = Cache::new()?;
    cache.add(&g.a, 0, 0, 0)?;
    std::thread::scope(|scope| -> TestResult {
        let cache = &cache;
        let request = |(page, stream)| {
            scope.spawn(move || (0..200).try_for_each(|_| cache.add(stream, 0, 1, page)))
        };
        let requests = [(0, &g.a), (1, &g.b)].map(request);
        let mut last = vec![0, 0];
        for _ in 0..50 {
            let now = g.c.download(&cache.pool)?;
            assert!(
                now[0] >= last[0] && now[1] >= last[1],
                "{now:?} after {last:?}"
            );
            last = now;
        }
        Ok(requests
            .into_iter()
            .try_for_each(|it| it.join().expect("it does not panic"))?)
    })?;
    assert_eq!(g.c.download(&cache.pool)?, [200, 200]);
    Ok(())
}
