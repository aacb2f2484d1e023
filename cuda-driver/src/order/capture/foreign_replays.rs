//! Learning that someone else has replayed their graph, from a node in it that sets a word of pinned memory.

use std::sync::atomic::{AtomicU32, Ordering::AcqRel};

use crate::context::{Context, Layer, Service};
use crate::error::Result;
use crate::runtime::current::RawContext;
use crate::runtime::locks::LeafMutex;
use crate::runtime::process;
use crate::runtime::table::call;
use crate::sys;

/// How many bytes are pinned at a time.
const PAGE: usize = 4096;

/// The replays of one graph. Its capture holds this until the last of them has finished.
#[derive(Default)]
pub(in crate::order) struct Replays(LeafMutex<Option<Signal>>);

struct Signal {
    context: Context,
    /// The address of the word.
    word: usize,
    times_seen: u64,
}

/// A context's pinned words. Freeing pinned memory stalls every thread, so they are kept until the context ends.
struct Words {
    context: RawContext,
    pages: LeafMutex<Vec<usize>>,
    /// Each holds zero.
    free: LeafMutex<Vec<usize>>,
}

impl Replays {
    /// Captures the node on `stream`, unless the graph has it.
    ///
    /// # Safety
    /// `stream` must be a stream of `context` that is capturing into the graph, and no other thread may be in this call.
    pub(super) unsafe fn add_node(&self, context: &Context, stream: sys::CUstream) -> Result<()> {
        if self.0.lock().is_some() {
            return Ok(());
        }
        let signal = Signal {
            context: context.clone(),
            word: Words::of(context).take()?,
            times_seen: 0,
        };
        // SAFETY: the stream is capturing, and the word is mapped, aligned, and kept for as long as the graph.
        unsafe { call!(cuMemsetD32Async(signal.word as u64, 1, 1, stream)) }?;
        *self.0.lock() = Some(signal);
        Ok(())
    }

    /// A number that starts at zero, and has grown if a replay has got as far as the node since the last call.
    pub(in crate::order) fn seen(&self) -> u64 {
        self.0.lock().as_mut().map_or(0, |signal| {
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
            Words::of(&self.context).free.lock().push(self.word);
        }
    }
}

impl Service for Words {}

impl Words {
    fn of(context: &Context) -> &Self {
        context.service(Layer::Replays, || Self {
            context: context.raw(),
            pages: LeafMutex::default(),
            free: LeafMutex::default(),
        })
    }

    fn take(&self) -> Result<usize> {
        if let Some(word) = self.free.lock().pop() {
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
        self.pages.lock().push(first);
        self.free
            .lock()
            .extend((first..first + PAGE).step_by(size_of::<u32>()).skip(1));
        Ok(first)
    }
}

impl Drop for Words {
    fn drop(&mut self) {
        let pages = std::mem::take(&mut *self.pages.lock());
        for page in pages.into_iter().map(std::ptr::with_exposed_provenance_mut) {
            // SAFETY: the page is ours, and every graph that wrote to it held the context.
            let free = || unsafe { call!(cuMemFreeHost(page)) };
            self.context.release_or_log("pinned memory", free);
        }
    }
}
