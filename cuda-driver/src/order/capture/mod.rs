//! Ordering inside a capture, ours or someone else's.
//!
//! `own` begins, forks and ends ours, and `find` tells which capture a stream is in. `record` turns an operation's
//! conflicts into edges, by the [`Trace`] that the capture keeps in each resource.

mod arrival;
mod find;
mod nodes;
mod own;
mod record;
mod replays;
mod state;
mod trace;

pub(crate) use self::arrival::Arrival;
pub(crate) use self::own::{CapturePoint, RawGraph, Recorded};
pub(super) use self::replays::Replays;
pub(crate) use self::state::Capture;
pub(super) use self::state::uncapturable;
pub(super) use self::trace::Trace;
