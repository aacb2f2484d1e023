//! Events that are made ahead, and used again.
//!
//! While any thread is blocked on a full launch queue, the driver also blocks whoever creates or destroys an event in
//! that context. So launches and drops do neither. A background thread keeps a stock between two bounds.

use std::sync::{Arc, Condvar, PoisonError};
use std::time::{Duration, Instant};

use super::background::{Lane, RELEASES};
use super::current::RawContext;
use super::locks::{LeafGuard, LeafMutex};
use super::per_context::PerContext;
use super::raw_event::RawEvent;

/// The stock is brought to this size once it has fallen to half of it, or has grown to `MOST`.
const USUAL: usize = 64;
const MOST: usize = 1024;

/// These are kept for callers that cannot do without.
const RESERVE: usize = 16;

/// If the background thread takes longer than this, the driver is taken to be blocking it.
const PATIENCE: Duration = Duration::from_millis(2);

/// One for each of the driver's contexts. It must be dropped while that is alive, where the driver may block.
pub(crate) struct SpareEvents {
    context: RawContext,
    state: LeafMutex<State>,
    adjusted: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<RawEvent>,
    /// When the background thread was asked to adjust the stock, until it has.
    asked: Option<Instant>,
}

impl SpareEvents {
    pub(crate) fn of(context: RawContext) -> Arc<Self> {
        static ALL: PerContext<SpareEvents> = PerContext::new();
        let mut is_new = false;
        let spare = ALL.get_or_create(context, || {
            is_new = true;
            let (state, adjusted) = Default::default();
            Self {
                context,
                state,
                adjusted,
            }
        });
        if is_new {
            spare.adjust();
        }
        spare
    }

    /// An event without timing, in any state, unless the driver is slow to make more.
    pub(crate) fn take(self: &Arc<Self>, can_do_without: bool) -> Option<RawEvent> {
        let floor = if can_do_without { RESERVE } else { 0 };
        let mut state = self.check_bounds(self.state.lock());
        if let Some(asked) = state.asked.filter(|_| !cfg!(shuttle)) {
            let limit = PATIENCE.saturating_sub(asked.elapsed());
            let is_short = |state: &mut State| state.idle.len() <= floor && state.asked.is_some();
            state = state.wait_with(|state| {
                let woken = self.adjusted.wait_timeout_while(state, limit, is_short);
                Ok(woken.unwrap_or_else(PoisonError::into_inner).0)
            });
        }
        (state.idle.len() > floor).then(|| state.idle.pop())?
    }

    /// Takes back events that nobody is waiting for. It makes no driver call.
    pub(crate) fn give_back(self: &Arc<Self>, events: impl IntoIterator<Item = RawEvent>) {
        let mut state = self.state.lock();
        state.idle.extend(events);
        if state.idle.len() >= MOST {
            drop(self.check_bounds(state));
        }
    }

    fn check_bounds<'a>(
        self: &'a Arc<Self>,
        mut state: LeafGuard<'a, State>,
    ) -> LeafGuard<'a, State> {
        if state.asked.is_some() || (USUAL / 2..MOST).contains(&state.idle.len()) {
            return state;
        }
        state.asked = Some(Instant::now());
        drop(state);
        let spare = Arc::clone(self);
        RELEASES.soon_on(Lane::Events, self.context.id, move || spare.adjust());
        self.state.lock()
    }

    fn adjust(&self) {
        let mut state = self.state.lock();
        let lacking = USUAL.saturating_sub(state.idle.len());
        let surplus = state.idle.split_off(USUAL - lacking);
        drop(state);
        drop(surplus);
        // If the driver fails, whoever needs an event finds none here, makes one, and hears of it.
        let mut made = Vec::new();
        if let Ok(_current) = self.context.make_current() {
            made.extend((0..lacking).map_while(|_| RawEvent::new(self.context).ok()));
        }
        let mut state = self.state.lock();
        state.idle.append(&mut made);
        state.asked = None;
        self.adjusted.notify_all();
    }
}
