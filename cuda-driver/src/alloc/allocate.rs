//! Getting memory: from a cache, from the driver, or from the driver after giving the caches back.

use std::time::Duration;

use super::block::{Block, Origin};
use super::heap::Heap;
use super::place::Place;
use crate::context::Context;
use crate::error::{ErrorKind, Result};
use crate::order::{Operation, Properties, Queue, Use, Uses};
use crate::runtime::process;
use crate::runtime::table::call;
use crate::sys;

/// How long an allocation waits for release closures, which may need a lock that its caller holds.
const RELEASE_WAIT: Duration = Duration::from_secs(1);

/// Device memory that is valid in the order of `queue`, or with none, at once.
pub(crate) fn device(
    context: &Context,
    queue: Option<&Queue>,
    kind: &'static Properties,
    bytes: usize,
) -> Result<Place> {
    let heap = Heap::of(context);
    let pool = heap.pool()?;
    let (origin, capacity) = match pool {
        Some(_) => (Origin::Pool, bytes.next_multiple_of(512)),
        None => (Origin::Plain, size_class(bytes)),
    };
    let place = |block: Block, ready| {
        Place::new(
            context,
            kind,
            block.address,
            bytes,
            ready,
            Some(Box::new(block)),
        )
    };
    if let Some((block, ready)) = reuse(heap, origin, capacity, queue) {
        return Ok(place(block, ready));
    }
    retry_after_trim(context, bytes, || {
        let _current = context.make_current_relaxed()?;
        let mut address = 0;
        match (pool, queue) {
            (Some(pool), Some(queue)) => {
                // SAFETY: `submit_now` gives a live stream that is not capturing.
                let allocate =
                    |stream| unsafe { pool.allocate(stream, capacity) }.map(|new| address = new);
                let ready =
                    queue.submit_now(Operation::new(&[]).marked(), "allocate again", allocate);
                if address != 0 && ready.is_err() {
                    drop(place(
                        heap.adopt(address, capacity, origin),
                        Some(queue.latest()),
                    ));
                }
                return ready
                    .map(|ready| place(heap.adopt(address, capacity, origin), Some(ready)));
            }
            (Some(pool), None) => address = pool.allocate_now(capacity)?,
            // SAFETY: `address` is writable.
            (None, _) => unsafe { call!(cuMemAlloc_v2(&mut address, capacity)) }?,
        }
        Ok(place(heap.adopt(address, capacity, origin), None))
    })
}

/// Pinned memory that every context can copy with, and that no work is using. Its bytes are not initialised.
pub(crate) fn pinned(
    context: &Context,
    kind: &'static Properties,
    bytes: usize,
    write_combined: bool,
) -> Result<Place> {
    process::check()?;
    if bytes == 0 {
        return Ok(Place::empty(context, kind));
    }
    let (heap, origin, capacity) = (
        Heap::of(context),
        Origin::Pinned { write_combined },
        size_class(bytes),
    );
    let flags = sys::CU_MEMHOSTALLOC_PORTABLE
        | if write_combined {
            sys::CU_MEMHOSTALLOC_WRITECOMBINED
        } else {
            0
        };
    let block = match reuse(heap, origin, capacity, None) {
        Some((block, _)) => block,
        None => retry_after_trim(context, bytes, || {
            let _current = context.make_current_relaxed()?;
            let mut pointer = std::ptr::null_mut();
            // SAFETY: `pointer` is writable.
            unsafe { call!(cuMemHostAlloc(&mut pointer, capacity, flags)) }?;
            Ok(heap.adopt(pointer.expose_provenance() as u64, capacity, origin))
        })?,
    };
    Ok(Place::backed(context, kind, block.address, bytes, block))
}

/// A cached block with no work left on it but `queue`'s, and the last of that work.
fn reuse(
    heap: &Heap,
    origin: Origin,
    capacity: usize,
    queue: Option<&Queue>,
) -> Option<(Block, Option<Use>)> {
    let free_for_us = |uses: &mut Uses| {
        uses.forget_finished();
        uses.iter()
            .all(|last| queue.is_some_and(|queue| queue.precedes_next(last)))
    };
    // Asking the driver costs more than going to the pool, and less than any other allocation.
    let mut questions = if origin == Origin::Pool { 0 } else { 4 };
    let (block, uses) = heap.cache(origin).take(|block, uses| {
        if block.origin != origin || block.bytes != capacity {
            return false;
        }
        if !free_for_us(uses) && questions > 0 {
            questions -= 1;
            drop(uses.poll());
        }
        free_for_us(uses)
    })?;
    Some((block, uses.first().cloned()))
}

/// Rounds up by at most an eighth, so that a cache of blocks that are never split serves sizes that vary.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).clamp(512, 16 << 20))
}

/// Calls `allocate`, and if memory has run out, once more after giving back all that we keep.
pub(crate) fn retry_after_trim<T>(
    context: &Context,
    bytes: usize,
    mut allocate: impl FnMut() -> Result<T>,
) -> Result<T> {
    let mut result = allocate();
    if result.as_ref().is_err_and(|error| error.is_out_of_memory()) {
        // If this fails, the second try says so or gets by without.
        drop(context.trim_within(RELEASE_WAIT));
        result = allocate();
    }
    result.map_err(|error| match error.is_out_of_memory() {
        true => error.explained(ErrorKind::OutOfMemory, |reason| {
            format!("{bytes} bytes are needed, and {reason}")
        }),
        false => error,
    })
}
