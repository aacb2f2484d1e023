//! Learning that someone else has replayed their graph, from a node in it that sets a word of pinned memory.

use std::sync::atomic::{AtomicU32, Ordering::AcqRel};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::context::{Context, Layer, Service};
use crate::error::Result;
use crate::order::Queue;
use crate::runtime::current::RawContext;
use crate::runtime::failure::log_failure;
use crate::runtime::process;
use crate::runtime::table::call;
use crate::sys;

/// How many bytes are pinned at a time.
const PAGE: usize = 4096;

/// The replays of one graph. Its capture holds this until the last of them has finished.
#[derive(Default)]
pub(in crate::order) struct Replays(Mutex<Option<Signal>>);

struct Signal {
    context: Context,
    /// The address of the word.
    word: usize,
    times_seen: u64,
}

/// A context's pinned words. Freeing pinned memory stalls every thread, so they are kept until the context ends.
struct Words {
    context: RawContext,
    pages: Mutex<Vec<usize>>,
    /// Each holds zero.
    free: Mutex<Vec<usize>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Replays {
    /// Captures the node on `queue`, unless the graph has it. The caller holds the locks of the stream and of the log.
    pub(super) fn add_node(&self, queue: &Queue) -> Result<()> {
        if lock(&self.0).is_some() {
            return Ok(());
        }
        let signal = Signal {
            context: queue.context.clone(),
            word: Words::of(&queue.context).take()?,
            times_seen: 0,
        };
        // SAFETY: the stream is capturing, and the word is mapped, aligned, and kept for as long as the graph.
        unsafe { call!(cuMemsetD32Async(signal.word as u64, 1, 1, queue.raw)) }?;
        *lock(&self.0) = Some(signal);
        Ok(())
    }

    /// A number that starts at zero, and has grown if a replay has got as far as the node since the last call.
    pub(in crate::order) fn seen(&self) -> u64 {
        lock(&self.0).as_mut().map_or(0, |signal| {
            signal.times_seen += u64::from(signal.take());
            signal.times_seen
        })
    }
}

impl Signal {
    /// Clears the word, and returns whether it was set.
    fn take(&self) -> bool {
        // SAFETY: the context keeps the word's page, and the host only ever touches the word here.
        let word = unsafe { AtomicU32::from_ptr(std::ptr::with_exposed_provenance_mut(self.word)) };
        word.swap(0, AcqRel) != 0
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        if process::is_running() {
            self.take();
            lock(&Words::of(&self.context).free).push(self.word);
        }
    }
}

impl Service for Words {}

impl Words {
    fn of(context: &Context) -> &Self {
        context.service(Layer::Replays, || Self {
            context: context.raw(),
            pages: Mutex::default(),
            free: Mutex::default(),
        })
    }

    fn take(&self) -> Result<usize> {
        if let Some(word) = lock(&self.free).pop() {
            return Ok(word);
        }
        let _current = self.context.make_current_relaxed()?;
        let mut page = std::ptr::null_mut();
        // SAFETY: `page` is writable, and then points to that many new bytes.
        unsafe {
            call!(cuMemHostAlloc(
                &mut page,
                PAGE,
                sys::CU_MEMHOSTALLOC_DEVICEMAP
            ))?;
            page.cast::<u8>().write_bytes(0, PAGE);
        }
        let first = page.expose_provenance();
        lock(&self.pages).push(first);
        lock(&self.free).extend((first..first + PAGE).step_by(size_of::<u32>()).skip(1));
        Ok(first)
    }
}

impl Drop for Words {
    fn drop(&mut self) {
        let pages = std::mem::take(&mut *lock(&self.pages));
        for page in pages.into_iter().map(std::ptr::with_exposed_provenance_mut) {
            // SAFETY: the page is ours, and every graph that wrote to it held the context.
            let free = || unsafe { call!(cuMemFreeHost(page)) };
            log_failure("pinned memory", self.context.release(free));
        }
    }
}
