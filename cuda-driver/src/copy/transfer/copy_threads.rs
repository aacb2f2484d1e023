//! The threads that help with copies on the host.
//!
//! They serve the whole process, start on demand, and never call the driver, so that exit and captures do not
//! concern them. A caller works on its own job too and never waits for a helper to arrive, so it does not matter
//! if they are all busy or cannot be started. After `fork`, transfers fail before they get here.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

/// How long a helper stays awake after a job, which covers the gap between the pieces of one transfer.
const LINGER: Duration = Duration::from_micros(200);

/// `None` if the thread would not start.
type Helper = Option<Sender<Arc<Blocks>>>;

/// A place for each core but the caller's.
static HELPERS: LazyLock<Box<[OnceLock<Helper>]>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    (1..cores).map(|_| OnceLock::new()).collect()
});

/// Work that has been offered to helpers. Dropping it does what they have left, and waits for the rest.
#[must_use]
pub(super) struct CopyJob(Arc<Blocks>);

struct Blocks<F: ?Sized = dyn Fn(Range<usize>) + Send + Sync> {
    len: usize,
    block: usize,
    /// Where the first block that nobody has taken begins.
    next: AtomicUsize,
    /// The total length of the finished blocks.
    done: AtomicUsize,
    work: F,
}

impl CopyJob {
    /// Has `work` called once for each block of `0..len`, by up to `helpers` other threads and the one that drops
    /// the job. No call outlasts that drop. `work` must not panic.
    pub(super) fn start(
        helpers: usize,
        len: usize,
        block: usize,
        work: impl Fn(Range<usize>) + Send + Sync + 'static,
    ) -> Self {
        let (next, done) = Default::default();
        let job = Self(Arc::new(Blocks {
            len,
            block,
            next,
            done,
            work,
        }));
        let wanted = HELPERS.iter().take(helpers.min(len / block));
        for helper in wanted.filter_map(|place| place.get_or_init(start_helper).as_ref()) {
            // A helper that is gone leaves its share to the others.
            drop(helper.send(Arc::clone(&job.0)));
        }
        job
    }
}

impl Drop for CopyJob {
    fn drop(&mut self) {
        self.0.work();
        while spin(|| (self.0.done.load(Acquire) == self.0.len).then_some(())).is_none() {
            std::thread::sleep(LINGER);
        }
    }
}

impl Blocks {
    fn work(&self) {
        let mut done = 0;
        while let start = self.next.fetch_add(self.block, Relaxed)
            && start < self.len
        {
            let end = self.len.min(start + self.block);
            (self.work)(start..end);
            done += end - start;
        }
        self.done.fetch_add(done, Release);
    }
}

fn start_helper() -> Helper {
    let (sender, jobs) = mpsc::channel();
    let thread = std::thread::Builder::new().name("cuda-copy".into());
    thread.spawn(move || help(&jobs)).ok().map(|_| sender)
}

fn help(jobs: &Receiver<Arc<Blocks>>) {
    while let Some(job) = spin(|| jobs.try_recv().ok()).or_else(|| jobs.recv().ok()) {
        job.work();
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
