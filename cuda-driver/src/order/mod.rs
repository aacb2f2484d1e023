//! Keeping on the GPU the order that calls had on the host.
//!
//! Rust's borrows already put conflicting calls in order: nobody reads a buffer during a call that has it as `&mut`.
//! But a call only queues work, and streams do not wait for each other. So this module remembers what each
//! operation reads and writes, and makes a later one wait, on the GPU, for those it conflicts with. Two accesses
//! *conflict* if they share a byte and at least one writes it, unless the user has vouched that both are [disjoint](Mode::Disjoint).
//!
//! # The common path
//!
//! | Concept | What it is | Why it exists |
//! |---|---|---|
//! | [`Operand`] | One thing that an operation reads, writes or needs alive. | It is all that this module knows of launches, copies and the rest. |
//! | [`Queue`] | A stream's handle and its timeline. [`Queue::submit`] puts an [`Operation`] on it. | Every operation is ordered in one place. |
//! | [`Timeline`](timeline::Timeline) | A count of the operations on a stream. | Counting is free, while an event costs as much as a tenth of a launch. |
//! | [`Use`] | A timeline and a count, which name one operation. | It is what others wait for. It stays valid after the stream is gone. |
//! | [`Mark`](marks::Mark) | An event that stands for a count. | The driver can only wait for events. |
//! | [`Resource`] | Some memory, and what becomes of it after its last use. | Buffers and views are ranges of one. |
//! | [`Ledger`](ledger::Ledger) | For each byte range of a resource, the last write and the reads since. | It gives the uses that an access conflicts with. |
//! | [Shortcut](shortcut) | A note that one stream may use some bytes again with no wait. | Most launches then take no lock for their buffers. |
//!
//! Take two new streams `a` and `b`, and a buffer `x` that has no work on it.
//!
//! 1. `scale(&a, &mut x)`. The ledger is empty, so the kernel is queued at once. It is operation 1 on `a`, and the
//!    ledger notes the write `(a, 1)`. `a` gets a shortcut.
//! 2. `scale(&a, &mut x)` again. The shortcut's count becomes 2, and that is all. No event has been recorded yet.
//! 3. `sum(&b, &x)`. `b` has no shortcut, so it locks the resource, which closes the shortcut of `a` and moves
//!    `(a, 2)` into the ledger. The read conflicts with that write. `a` has no mark yet, so one is recorded on it now,
//!    and `b` waits for it. The kernel is queued, and the ledger notes the read `(b, 1)`. From here on `a` marks each
//!    operation, since a mark that is taken late also covers the unrelated work that was queued in between.
//! 4. `scale(&a, &mut x)`. The write conflicts with `(a, 2)`, which is on the same stream, and with `(b, 1)`, for which
//!    `a` waits. The ledger now holds only the write `(a, 3)`.
//! 5. `drop(x)`. The resource gives `(a, 3)` to its [`Backing`], which releases the memory after that.
//!
//! # Other people's streams
//!
//! We can only record a late mark on a stream that is *private*: we made it, and nobody else has its handle. Any other
//! may have been destroyed by then, or be in someone's capture. So such a stream is *exposed*: it is marked after every
//! operation, and before each we ask the driver whether it is being captured. The two default streams have further rules, which
//! [`StreamKind`](stream_kind::StreamKind) holds. During a [batch] its owner may do neither, so it is as good as private.
//!
//! # Nobody waits for a stranger
//!
//! A launch blocks in the driver while its stream's queue is full. So the only lock that is held across such a call is
//! that stream's submit lock, and only its own operations need that. An operation notes its uses *before* it calls the
//! driver. One that conflicts with it meanwhile finds a use with no mark, lets go of all its locks, and waits for that
//! mark. Drops and polls never wait for a mark: they ask for one, and look again later.
//!
//! # Accesses with no borrow
//!
//! A replay of one of our [graphs](crate::Graph) uses buffers that it does not borrow, and so does a kernel that names a module's variable. Nothing
//! on the host keeps these apart from other calls, so two things take the borrow's place.
//!
//! - The **gate** is a reader-writer lock in each resource. While a resource is [shared](Resource::share) with a graph or
//!   a module, each operation on it holds the gate from looking for conflicts until it has noted its own use.
//! - A [`Hold`] covers what takes too long for a lock. For a copy with a slice that takes several driver calls or may
//!   block, a conflicting replay waits on the host. For a [raw call](crate::Stream::with_raw), a
//!   [host guard](crate::ReadGuard) or an export to Arrow or DLPack, it is refused. A hold also keeps our captures off
//!   the stream of a call that is under way, and keeps the place of an operation that has had to wait, so that it cannot starve.
//!
//! So suppose that a graph writes `x`, and is launched on `a` while another thread writes `x` on `b`. Whichever takes
//! the gate first is noted in the ledger first. The other finds it there, and its stream waits for it.
//! Each replay also writes the graph's *turn*, a resource with no memory, which puts the replays themselves in order.
//! That lets it skip the accesses that nothing has conflicted with since the last replay: the graph has a [lease] on those.
//!
//! None of this holds for a graph that someone else captured. We do not launch it, so its owner orders its replays.
//!
//! # Captures
//!
//! Captured work does not run, so it gets no count and no mark, and the ledgers stay as they are. Each resource gets a
//! [`Trace`](capture::Trace) instead: the same [`History`](history::History) of writes and reads, with graph nodes in
//! place of uses. A conflict becomes an edge. When our own capture ends, its traces become the operands of each replay.
//! Bytes that only a replay will fill are [uninitialized] until then, and reading them is refused.
//!
//! # What does not go through `submit`
//!
//! Two things reach a stream another way, and neither touches a user's bytes: a wait for an event, which may take the
//! stream into a capture ([`Queue::wait_for_event`], [`Queue::wait_for_point`]), and the mark that a DLPack deleter
//! takes (`OutsideWork`).
//!
//! # Adding an operation or an argument
//!
//! Collect its operands, and call [`Queue::submit`] with a closure that makes the driver call. If that call may block
//! or is the user's code, call [`Queue::submit_unlocked`]. Nothing here has to change. A new kind of memory is a
//! [`Properties`] and a [`Backing`]. The rules for locks are in [`locks`](crate::runtime::locks), and those for failed
//! calls in [`failure`](crate::runtime::failure).

mod attempt;
mod batch;
mod capture;
mod conflicts;
mod footprint;
mod further_shortcuts;
mod future;
mod gates;
mod history;
mod hold;
mod hold_record;
mod lease;
mod ledger;
mod lifeline;
mod locked;
mod marks;
mod operand;
#[cfg(feature = "dlpack")]
mod outside_work;
mod parts;
mod peers;
mod properties;
mod queue;
mod quick_map;
mod ranges;
mod registry;
mod release;
mod replay;
mod resource;
mod shortcut;
mod span;
mod stream_kind;
mod stream_shortcuts;
mod submit;
mod submit_state;
mod timeline;
mod uninitialized;
mod unlocked;
mod unmarked;
mod unreplayed;
mod uses;
mod waits;

pub(crate) use self::capture::{Arrival, Capture, CapturePoint, RawGraph, Recorded};
pub use self::future::Completion;
pub(crate) use self::hold::Hold;
pub(crate) use self::hold_record::Holder;
pub(crate) use self::operand::{Operand, Operands, Operation};
#[cfg(feature = "dlpack")]
pub(crate) use self::outside_work::OutsideWork;
pub(crate) use self::properties::Properties;
pub(crate) use self::queue::Queue;
pub(crate) use self::registry::wait_for_all_work;
pub(crate) use self::release::{after, after_all_work};
pub(crate) use self::resource::{Backing, Resource, Sharing};
pub(crate) use self::span::Mode;
pub(crate) use self::uninitialized::Upload;
pub(crate) use self::unmarked::drain;
pub(crate) use self::unreplayed::await_replay;
pub(crate) use self::uses::{Use, Uses};
