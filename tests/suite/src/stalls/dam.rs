//! Holding a stream up for as long as a test likes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use cuda_driver::{Result, Stream};
use cuda_harness::TestResult;

/// More calls than a stream's launch queue holds.
pub const FLOOD: usize = 1100;

/// Holds up whoever calls its closure, until it is opened. It bursts in the end, so that a test fails and does not hang.
pub struct Dam {
    gate: Sender<()>,
    has_burst: Arc<AtomicBool>,
}

impl Dam {
    pub fn new() -> (Self, impl FnOnce() + Send + 'static) {
        let ((gate, opened), has_burst) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let burst = Arc::clone(&has_burst);
        let hold_up = move || {
            let waited = opened.recv_timeout(Duration::from_secs(if cuda_harness::on_gpu() {
                2
            } else {
                20
            }));
            burst.store(waited == Err(RecvTimeoutError::Timeout), SeqCst);
        };
        (Self { gate, has_burst }, hold_up)
    }

    pub fn across(stream: &Stream) -> Result<Self> {
        let (dam, hold_up) = Self::new();
        stream.run_on_host_once(hold_up).map(|()| dam)
    }

    #[track_caller]
    pub fn open(self) {
        assert!(!self.has_burst.load(SeqCst), "something waited for the dam");
        drop(self.gate);
    }
}

/// Runs `beside` while another thread is blocked in `work`, which it calls [`FLOOD`] times to add work to `stream`.
/// `beside` must not wait for that stream.
pub fn with_full_queue(
    stream: &Stream,
    mut work: impl FnMut() -> Result<()> + Send,
    beside: impl FnOnce() -> TestResult,
) -> TestResult {
    let calls = AtomicUsize::new(0);
    // So that a download finds its pinned memory idle. The driver cannot pin more beside a full queue.
    stream.context().synchronize()?;
    std::thread::scope(|scope| {
        let dam = Dam::across(stream)?;
        let flood = scope.spawn(|| {
            (0..FLOOD).try_for_each(|_| work().inspect(|()| _ = calls.fetch_add(1, SeqCst)))
        });
        let mut seen = 0;
        while !flood.is_finished() && (seen < FLOOD / 4 || seen != calls.load(SeqCst)) {
            seen = calls.load(SeqCst);
            std::thread::sleep(Duration::from_millis(50));
        }
        beside()?;
        dam.open();
        assert!(seen < FLOOD, "the queue never filled");
        Ok(flood.join().unwrap()?)
    })
}
