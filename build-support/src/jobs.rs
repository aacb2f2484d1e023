//! Runs work in parallel, within Cargo's job count.

use std::{
    env,
    sync::{
        LazyLock, OnceLock,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
};

use jobserver::Client;

use crate::Result;

/// Cargo's jobserver, which shares one job count among all the crates being built.
static JOBSERVER: LazyLock<Option<Client>> = LazyLock::new(|| {
    // SAFETY: the descriptors that the environment names were inherited from Cargo, which opened
    // them for this use, and nothing in a build script owns them. `true` has them checked to be
    // pipes, and the client works on duplicates, so other clients in this process are unharmed.
    unsafe { Client::from_env_ext(true) }.client.ok()
});

/// Applies `work` to each item and returns the results in order, or the first error.
/// Once an item has failed no other is started.
pub(super) fn run<T: Sync, R: Send + Sync>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let results: Vec<OnceLock<Result<R>>> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let drain = &|| {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            if results[index].get_or_init(|| work(item)).is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
        }
    };
    let extra_workers = job_count().min(items.len()).saturating_sub(1);
    match &*JOBSERVER {
        Some(client) if extra_workers > 0 => with_tokens(client, extra_workers, drain),
        _ => thread::scope(|scope| {
            for _ in 0..extra_workers {
                scope.spawn(drain);
            }
            drain();
        }),
    }
    results
        .into_iter()
        .filter_map(OnceLock::into_inner)
        .collect()
}

fn job_count() -> usize {
    let given = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok());
    given.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from))
}

/// This thread works on the job that the build script itself counts as. Each further worker starts
/// when a token arrives, and none is waited for once the work has run out.
fn with_tokens(client: &Client, workers: usize, drain: &(impl Fn() + Sync)) {
    let (sender, tokens) = mpsc::channel();
    thread::scope(|scope| {
        let helper = client
            .clone()
            .into_helper_thread(move |token| _ = sender.send(token));
        if let Ok(helper) = &helper {
            (0..workers).for_each(|_| helper.request_token());
        }
        // Ends when the helper, and with it the sender, is dropped.
        scope.spawn(move || {
            for token in tokens.into_iter().flatten() {
                scope.spawn(move || {
                    drain();
                    drop(token);
                });
            }
        });
        drain();
    });
}
