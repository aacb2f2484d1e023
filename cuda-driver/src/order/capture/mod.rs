//! Ordering inside a capture, ours or someone else's.
//!
//! `own` begins, forks and ends ours, and `find` tells which capture a stream is in. `record` turns an operation's
//! conflicts into edges, by the [`Trace`] that the capture keeps in each resource.

mod ancestry;
mod arrival;
mod find;
mod foreign_replays;
mod nodes;
mod own;
mod record;
mod state;
mod trace;
mod traces;

pub(crate) use self::arrival::Arrival;
pub(super) use self::foreign_replays::Replays;
pub(crate) use self::own::{CapturePoint, RawGraph, Recorded};
pub(crate) use self::state::Capture;
pub(super) use self::state::uncapturable;
pub(super) use self::trace::Trace;
pub(super) use self::traces::Traces;
