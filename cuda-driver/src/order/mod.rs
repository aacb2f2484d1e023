//! Keeping on the GPU the order that the borrow checker gave the calls on the host.
//!
//! Each stream has a [`Timeline`]: a count of the operations queued on it, and a ring of *marks*
//! (events), each of which stands for a count. A [`Use`] is a timeline and a count. Each
//! [`Resource`] keeps a ledger that gives, for every byte range, its last write and the reads since.
//!
//! Every operation goes through [`Queue::submit`]: it declares its [`Access`]es, the ledgers give the
//! uses that conflict, the stream waits for a mark that covers each one from another timeline, the
//! work is queued, and the new use is noted. A stream takes no marks until another needs it, so work
//! on one stream makes no event call. In a capture the same accesses give graph edges instead.
//!
//! Locks are taken in this order, and none is held while waiting for the GPU or running a user's closure:
//!
//! 1. the gates of the resources that a graph or module can change without a borrow, by address;
//! 2. one stream's submit lock;
//! 3. a capture's log;
//! 4. one resource's ledger, a capture's raw calls or its attachment, the claims, or the context's list of timelines;
//! 5. one timeline's marks, or the count of one graph's replays.
//!
//! Drops only try the submit and mark locks, and leave the rest to the background thread.

mod access;
mod capture;
mod claim;
mod future;
mod ledger;
mod loan;
mod open;
mod peers;
mod queue;
mod ranges;
mod release;
mod resource;
mod submit;
mod timeline;
mod timelines;
mod unreplayed;
mod uses;

pub(crate) use self::access::{Access, Mode, Operation};
pub(crate) use self::capture::{Capture, CapturePoint, RawGraph, Recorded};
pub use self::future::Completion;
pub(crate) use self::loan::{Holder, Loan};
pub(crate) use self::queue::Queue;
#[cfg(feature = "dlpack")]
pub(crate) use self::release::Patience;
pub(crate) use self::release::{after, after_all_work, try_after_on_gpu};
pub(crate) use self::resource::{Backing, Kind, Resource};
pub(crate) use self::timelines::wait_for_all_work;
pub(crate) use self::unreplayed::{Upload, await_replay};
pub(crate) use self::uses::{Use, Uses};
