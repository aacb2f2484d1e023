//! The threads that help with copies on the host.
//!
//! They serve the whole process, start on demand, and never call the driver, so that exit and captures do not
//! concern them. A caller that blocks works on its own job too and never waits for a helper to arrive, so it does not matter
//! if they are all busy or cannot be started. After `fork`, transfers fail before they get here.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::runtime::locks::LeafMutex;
use crate::runtime::process;

/// How long a helper stays awake after a job, which covers the gap between the pieces of one transfer.
const LINGER: Duration = Duration::from_micros(200);

/// `None` if the thread would not start.
type Helper = Option<Sender<Arc<Blocks>>>;

/// A place for each core but the caller's.
static HELPERS: LazyLock<Box<[OnceLock<Helper>]>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    (1..cores).map(|_| OnceLock::new()).collect()
});

/// How many helpers there are cores for.
pub(super) fn most_helpers() -> usize {
    HELPERS.len()
}

/// Work that has been offered to helpers. Dropping it does what they have left, and waits for the rest.
#[must_use]
pub(super) struct CopyJob {
    blocks: Arc<Blocks>,
    has_helpers: bool,
}

struct Blocks<F: ?Sized = dyn Fn(Range<usize>) + Send + Sync> {
    len: usize,
    block: usize,
    /// Where the first block that nobody has taken begins.
    next: AtomicUsize,
    /// The total length of the finished blocks.
    done: AtomicUsize,
    /// Woken by the helper that finishes the last.
    waker: LeafMutex<Option<Waker>>,
    work: F,
}

impl CopyJob {
    /// Has `work` called once for each block of `0..len`, by the `helpers` with these numbers and the thread that
    /// drops the job. No call outlasts that drop. `work` must not panic.
    pub(super) fn start(
        helpers: Range<usize>,
        len: usize,
        block: usize,
        work: impl Fn(Range<usize>) + Send + Sync + 'static,
    ) -> Self {
        let (next, done, waker) = Default::default();
        let blocks: Arc<Blocks> = Arc::new(Blocks {
            len,
            block,
            next,
            done,
            waker,
            work,
        });
        let wanted = HELPERS.iter().skip(helpers.start);
        let (wanted, mut has_helpers) = (wanted.take(helpers.len().min(len / block)), false);
        for helper in wanted.filter_map(|place| place.get_or_init(start_helper).as_ref()) {
            // A helper that is gone leaves its share to the others.
            has_helpers |= helper.send(Arc::clone(&blocks)).is_ok();
        }
        Self {
            blocks,
            has_helpers,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.blocks.is_done()
    }

    /// Whether it is done. If not, `waker` is woken when it is worth asking again. With no helper, each call does one block.
    pub(super) fn poll(&self, waker: &Waker) -> bool {
        if self.has_helpers {
            // A waker's clone and drop are the executor's code, so neither runs under the lock.
            let waker = waker.clone();
            let _earlier = self.blocks.waker.lock().replace(waker);
            return self.blocks.is_done();
        }
        self.blocks.finish(self.blocks.work_on_one().unwrap_or(0));
        if !self.blocks.is_done() {
            waker.wake_by_ref();
        }
        self.blocks.is_done()
    }

    /// Leaves out the blocks that nobody has begun, and waits for the others.
    pub(super) fn cancel(self) {
        let Blocks { next, len, .. } = &*self.blocks;
        let begun = next.fetch_max(*len, Relaxed);
        self.blocks.finish(len.saturating_sub(begun));
    }
}

impl Drop for CopyJob {
    fn drop(&mut self) {
        self.blocks.work();
        while spin(|| self.blocks.is_done().then_some(())).is_none() {
            std::thread::sleep(LINGER);
        }
    }
}

impl Blocks {
    /// Works until no block is left to begin, and returns whether that finished the job.
    fn work(&self) -> bool {
        self.finish(std::iter::from_fn(|| self.work_on_one()).sum())
    }

    /// Returns the length of the block, if one was left.
    fn work_on_one(&self) -> Option<usize> {
        let start = self.next.fetch_add(self.block, Relaxed);
        (start < self.len).then(|| {
            let end = self.len.min(start + self.block);
            (self.work)(start..end);
            end - start
        })
    }

    fn finish(&self, len: usize) -> bool {
        self.done.fetch_add(len, AcqRel) + len == self.len && len > 0
    }

    fn is_done(&self) -> bool {
        self.done.load(Acquire) == self.len
    }
}

fn start_helper() -> Helper {
    let (sender, jobs) = mpsc::channel();
    let thread = std::thread::Builder::new().name("cuda-copy".into());
    thread.spawn(move || help(&jobs)).ok().map(|_| sender)
}

fn help(jobs: &Receiver<Arc<Blocks>>) {
    while let Some(job) = spin(|| jobs.try_recv().ok()).or_else(|| jobs.recv().ok()) {
        if job.work() {
            let waker = job.waker.lock().take();
            process::contain("a waker", || waker.into_iter().for_each(Waker::wake));
        }
    }
}

/// Asks for up to [`LINGER`] without sleeping, but gives way to any thread that is waiting for this core.
fn spin<T>(mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let mut start = None;
    loop {
        for _ in 0..64 {
            match ask() {
                None => std::hint::spin_loop(),
                answer => return answer,
            }
        }
        if start.get_or_insert_with(Instant::now).elapsed() > LINGER {
            return None;
        }
        std::thread::yield_now();
    }
}
