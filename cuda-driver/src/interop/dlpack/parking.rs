//! Exports that wait for all work in their context, because no stream of their consumer's can be asked.
//!
//! The [wait](crate::context::wait) blocks for as long as anyone's kernel runs. So each context gets a thread for it
//! while it has something parked, and neither other releases nor other contexts queue behind it. One wait serves all
//! that was parked before it began.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, PoisonError, Weak};
use std::time::Duration;

use super::tensor::Tensor;
use super::winding_down::WindingDown;
use crate::context::Context;
use crate::context::wait::wait_by_unloading;
use crate::error::Result;
use crate::order::Hold;
use crate::runtime::background::RELEASES;
use crate::runtime::current::RawContext;
use crate::runtime::failure::ended;
use crate::runtime::locks::{LeafGuard, LeafMutex, assert_unlocked};
use crate::runtime::per_context::PerContext;
use crate::runtime::process;
use crate::runtime::table::call;

/// An export waits while parking alone keeps more than this part of the device's memory.
const SHARE_OF_DEVICE: usize = 64;

/// It waits no longer than this, since a kernel may be running that only ends on the exporting thread's word.
const PATIENCE: Duration = Duration::from_secs(1);

/// How long the thread stays with nothing to do, so that a loop of exports does not start one each time.
const LINGER: Duration = Duration::from_millis(200);

static PARKINGS: PerContext<Parking> = PerContext::new();

#[derive(Default)]
struct Parking {
    state: LeafMutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    parked: Vec<Parked>,
    /// The sum over `parked`.
    bytes: usize,
    has_thread: bool,
}

struct Parked {
    export: WindingDown,
    tensor: Weak<Tensor>,
    bytes: usize,
}

/// Ends the export after all work that is in the context now. Never blocks.
pub(super) fn park(context: &Context, hold: Hold, tensor: Arc<Tensor>) {
    let parked = Parked {
        tensor: Arc::downgrade(&tensor),
        bytes: tensor.memory.len(),
        export: WindingDown::new(context, hold, tensor),
    };
    let raw = context.raw();
    context.expect_waits();
    let parking = PARKINGS.get_or_create(raw, Parking::default);
    let mut state = parking.state.lock();
    state.bytes += parked.bytes;
    state.parked.push(parked);
    if std::mem::replace(&mut state.has_thread, true) {
        return parking.changed.notify_all();
    }
    drop(state);
    let (served, thread) = (Arc::clone(&parking), std::thread::Builder::new());
    let serve = move || served.serve(raw, LINGER);
    if thread.name("cuda-parking".into()).spawn(serve).is_err() {
        RELEASES.soon(raw.id, move || parking.serve(raw, Duration::ZERO));
    }
}

/// Keeps a host that runs far ahead of the GPU from parking one output after another until memory runs out.
pub(super) fn wait_for_room(context: &Context) {
    assert_unlocked("waiting for parked exports");
    let parking = PARKINGS.get_or_create(context.raw(), Parking::default);
    if parking.state.lock().parked.is_empty() {
        return;
    }
    // If the driver fails, so does the export.
    if let Ok(total) = context.device().total_memory() {
        let is_full = |state: &mut State| state.keeps_more_than(total / SHARE_OF_DEVICE);
        drop(parking.wait_while(PATIENCE, is_full));
    }
}

/// Blocks until all work that was queued in the context before the call has finished.
fn wait_for_everyone(context: RawContext) -> Result<()> {
    if wait_by_unloading(context)?.is_some() {
        return Ok(());
    }
    let (_current, mut pinned) = (context.make_current_relaxed()?, std::ptr::null_mut());
    // SAFETY: the output is writable, and nobody else has the memory.
    unsafe {
        call!(cuMemHostAlloc(&mut pinned, 1, 0))?;
        call!(cuMemFreeHost(pinned))
    }
}

impl Parking {
    fn serve(&self, context: RawContext, linger: Duration) {
        loop {
            let mut state = self.wait_while(linger, |state| state.parked.is_empty());
            let count = state.parked.len();
            if count == 0 {
                state.has_thread = false;
                return;
            }
            drop(state);
            // What is parked keeps the context alive.
            let wait = || ended(wait_for_everyone(context));
            let Some(outcome) = process::holding_up_exit(wait) else {
                return;
            };
            let mut state = self.state.lock();
            let over: Vec<_> = state.parked.drain(..count).collect();
            state.bytes -= over.iter().map(|parked| parked.bytes).sum::<usize>();
            drop(state);
            for parked in over {
                parked.export.end(outcome.clone());
            }
            self.changed.notify_all();
        }
    }

    fn wait_while(
        &self,
        limit: Duration,
        condition: impl FnMut(&mut State) -> bool,
    ) -> LeafGuard<'_, State> {
        self.state.lock().wait_with(|state| {
            let woken = self.changed.wait_timeout_while(state, limit, condition);
            Ok(woken.unwrap_or_else(PoisonError::into_inner).0)
        })
    }
}

impl State {
    /// Whether more than `limit` bytes are in tensors that nobody but parked exports has.
    fn keeps_more_than(&self, limit: usize) -> bool {
        if self.bytes <= limit {
            return false;
        }
        let mut exports = BTreeMap::new();
        let is_last_owner = |parked: &&Parked| {
            let count = exports.entry(parked.tensor.as_ptr()).or_insert(0);
            *count += 1;
            *count == parked.tensor.strong_count()
        };
        let kept = self.parked.iter().filter(is_last_owner);
        kept.map(|parked| parked.bytes).sum::<usize>() > limit
    }
}
