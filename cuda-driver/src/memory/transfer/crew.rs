//! The threads that help with copies on the host.
//!
//! They serve the whole process, start on demand, and never call the driver, so that exit and captures do not
//! concern them. A caller works on its own job too and never waits for a helper to arrive, so it does not matter
//! if they are all busy or cannot be started. After `fork`, transfers fail before they get here.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long a helper stays awake after a job, which covers the gap between the pieces of one transfer.
const LINGER: Duration = Duration::from_micros(200);

static BOARD: Mutex<Board> = Mutex::new(Board {
    jobs: Vec::new(),
    started: 0,
    asleep: 0,
});
static POSTED: Condvar = Condvar::new();
/// Whether a job has a free seat, for helpers to watch without the lock.
static HIRING: AtomicBool = AtomicBool::new(false);

struct Board {
    jobs: Vec<Job>,
    started: usize,
    asleep: usize,
}

struct Job {
    work: Work,
    wanted: usize,
    joined: usize,
    /// How many helpers are inside `work`.
    inside: Arc<AtomicUsize>,
}

/// Valid while its job is on the board, and after that until no helper is inside.
#[derive(Clone, Copy)]
struct Work(*const (dyn Fn() + Sync));

// SAFETY: it stands for a shared reference to something that is `Sync`.
unsafe impl Send for Work {}

/// Calls `work` on this thread, and meanwhile on up to `helpers` others. Returns when all the calls have.
pub(super) fn run(helpers: usize, work: &(dyn Fn() + Sync)) {
    if helpers == 0 {
        return work();
    }
    // SAFETY: only the lifetime changes, and dropping `posting` ends every use of the pointer, on a panic too.
    let erased =
        unsafe { std::mem::transmute::<&(dyn Fn() + Sync), *const (dyn Fn() + Sync)>(work) };
    let posting = Posting(Arc::default());
    post(Job {
        work: Work(erased),
        wanted: helpers,
        joined: 0,
        inside: Arc::clone(&posting.0),
    });
    work();
}

fn post(job: Job) {
    let mut board = board();
    while board.started < job.wanted {
        let thread = std::thread::Builder::new().name("cuda-copy".into());
        if thread.spawn(help).is_err() {
            break;
        }
        board.started += 1;
    }
    board.jobs.push(job);
    board.advertise();
    let wanted: usize = board.jobs.iter().map(|job| job.wanted).sum();
    let (asleep, awake) = (board.asleep, board.started - board.asleep);
    drop(board);
    match wanted.saturating_sub(awake).min(asleep) {
        0 => {}
        needed if needed == asleep => POSTED.notify_all(),
        needed => (0..needed).for_each(|_| POSTED.notify_one()),
    }
}

/// Takes its job off the board when dropped, and waits for the helpers that are inside.
struct Posting(Arc<AtomicUsize>);

impl Drop for Posting {
    fn drop(&mut self) {
        let mut board = board();
        board.jobs.retain(|job| !Arc::ptr_eq(&job.inside, &self.0));
        board.advertise();
        drop(board);
        while !spin_until(Instant::now() + LINGER, || self.0.load(Acquire) == 0) {
            std::thread::sleep(LINGER);
        }
    }
}

fn help() {
    // The caller takes it that all work was done, which a panic would make untrue.
    struct AbortOnPanic;
    impl Drop for AbortOnPanic {
        fn drop(&mut self) {
            std::process::abort();
        }
    }
    let _guard = AbortOnPanic;
    loop {
        let (work, inside) = next_seat();
        // SAFETY: we were counted in while the job was on the board, so its caller waits for us.
        unsafe { (*work.0)() };
        inside.fetch_sub(1, Release);
    }
}

fn next_seat() -> (Work, Arc<AtomicUsize>) {
    loop {
        let mut seat = None;
        spin_until(Instant::now() + LINGER, || {
            // Only trying the lock keeps helpers that arrive together from putting each other to sleep.
            if HIRING.load(Relaxed) {
                seat = BOARD.try_lock().ok().and_then(|mut board| board.join());
            }
            seat.is_some()
        });
        if let Some(seat) = seat {
            return seat;
        }
        let mut board = board();
        if let Some(seat) = board.join() {
            return seat;
        }
        board.asleep += 1;
        board = POSTED.wait(board).unwrap_or_else(PoisonError::into_inner);
        board.asleep -= 1;
    }
}

impl Board {
    /// Takes a seat at the job that has the fewest helpers.
    fn join(&mut self) -> Option<(Work, Arc<AtomicUsize>)> {
        let open = self.jobs.iter_mut().filter(|job| job.joined < job.wanted);
        let job = open.min_by_key(|job| job.joined)?;
        job.joined += 1;
        job.inside.fetch_add(1, Relaxed);
        let seat = (job.work, Arc::clone(&job.inside));
        self.advertise();
        Some(seat)
    }

    fn advertise(&self) {
        HIRING.store(self.jobs.iter().any(|job| job.joined < job.wanted), Relaxed);
    }
}

fn board() -> MutexGuard<'static, Board> {
    BOARD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns whether `is_done` came true in time. It gives way to any thread that is waiting for this core.
fn spin_until(deadline: Instant, mut is_done: impl FnMut() -> bool) -> bool {
    while Instant::now() < deadline {
        for _ in 0..64 {
            if is_done() {
                return true;
            }
            std::hint::spin_loop();
        }
        std::thread::yield_now();
    }
    false
}
