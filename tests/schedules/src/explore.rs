//! Running one scenario under many schedules.

use std::sync::{Mutex, Once};
use std::time::Duration;

use cuda_driver::{Context, Driver, ErrorKind, Result, Stream};
use shuttle::rand::Rng;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Runner, thread};

#[cuda_driver::kernels(Kernels, ptx = "../suite/kernels/common.ptx")]
unsafe extern "C" {
    #[launch(threads = n, block = 2)]
    pub safe fn add(#[len(x)] n: u32, value: u32, x: &mut [u32]);
    /// The same for only `n` elements, which `x` must have.
    #[launch(threads = n, block = 2)]
    #[link_name = "add"]
    pub fn add_to_first(n: u32, value: u32, x: &mut [u32]);
    #[launch(threads = n, block = 2)]
    pub safe fn sum(#[len(a, b, out)] n: u32, a: &[u32], b: &[u32], out: &mut [u32]);
}

pub struct Gpu {
    pub context: Context,
    pub a: Stream,
    pub b: Stream,
    pub c: Stream,
    pub k: Kernels,
}

/// Runs `scenario` under uniformly random schedules, and under those that preempt a few times at random places.
/// `CUDA_DRIVER_TEST_SCHEDULES` says how many of each.
pub fn explore(scenario: fn(&Gpu) -> Result<()>) {
    static SIMULATOR: Mutex<()> = Mutex::new(());
    let _alone = SIMULATOR
        .lock()
        .expect("another scenario has failed, and left its context behind");
    let count = std::env::var("CUDA_DRIVER_TEST_SCHEDULES").map_or(300, |count| {
        count
            .parse()
            .expect("CUDA_DRIVER_TEST_SCHEDULES must be a number")
    });
    let mut config = shuttle::Config::new();
    config.stack_size = 1 << 20;
    config.silence_warnings = true;
    let run = move || run_once(scenario).unwrap();
    Runner::new(RandomScheduler::new_from_seed(1, count), config.clone()).run(run);
    Runner::new(PctScheduler::new_from_seed(1, 3, count), config).run(run);
}

fn run_once(scenario: fn(&Gpu) -> Result<()>) -> Result<()> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        cuda_sim::set_thread_identity(switch_and_identify);
        cuda_sim::set_thread_yield(thread::yield_now);
        // SAFETY: the simulator gives static functions with the driver's signatures.
        unsafe { Driver::install("the simulator", cuda_sim::lookup) }.unwrap();
    });
    cuda_sim::reset(cuda_sim::Config {
        seed: choose(1 << 16) as u64,
        pools: choose(4) > 0,
        ..Default::default()
    });
    let context = Context::primary(0)?;
    // With nothing kept back, each drop frees in stream order.
    if choose(2) == 0 {
        context.set_pool_threshold(0)?;
    }
    let [a, b, c] = [(); 3].map(|()| context.create_stream());
    let (a, b, c, k) = (a?, b?, c?, Kernels::load(&context)?);
    // A kernel is looked up on first use, under a lock that shuttle does not see.
    let (x, mut y) = (a.zeros(1)?, a.zeros(1)?);
    k.add(&a, 0, &mut y).and(k.sum(&a, &x, &x, &mut y))?;
    // SAFETY: `y` has an element.
    unsafe { k.add_to_first(&a, 1, 0, &mut y) }?;
    drop((x, y));
    scenario(&Gpu {
        context,
        a,
        b,
        c,
        k,
    })?;
    for _ in 0..2 {
        cuda_sim::finish();
        Driver::get()?.flush()?;
    }
    assert_eq!(cuda_sim::take_findings(), []);
    assert_eq!(cuda_sim::leaks(), []);
    Ok(())
}

/// The simulator calls this at the start of each driver call.
fn switch_and_identify() -> u64 {
    if std::thread::panicking() {
        return 0;
    }
    thread::sleep(Duration::ZERO);
    usize::from(thread::current().id()) as u64 + 1
}

/// A number below `limit` that is part of the schedule.
pub fn choose(limit: usize) -> usize {
    shuttle::rand::thread_rng().gen_range(0..limit)
}

/// Runs each block on a thread of its own, with `?` allowed in it, and waits for them all.
macro_rules! race {
    ($($body:block),+ $(,)?) => {
        shuttle::thread::scope(|scope| {
            $(scope.spawn(|| {
                let body = || -> cuda_driver::Result<()> { $body; Ok(()) };
                $crate::explore::succeed(body);
            });)+
        })
    };
}
pub(crate) use race;

pub fn succeed(body: impl FnOnce() -> Result<()>) {
    body().unwrap();
}

/// `None` if the call was refused for this reason.
pub fn unless<T>(kind: ErrorKind, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == kind && error.code().is_none() => Ok(None),
        result => result.map(Some),
    }
}

#[track_caller]
pub fn assert_one_of(elements: &[u32], values: &[u32]) {
    let fits = |value: &u32| elements.iter().all(|element| element == value);
    assert!(
        values.iter().any(fits),
        "{elements:?} is not all one of {values:?}"
    );
}
