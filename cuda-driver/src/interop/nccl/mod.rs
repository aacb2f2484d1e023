//! Collective operations between GPUs and machines by NCCL, which is loaded at run time.
//!
//! ```no_run
//! use cuda_driver::nccl::{Id, Nccl, Reduction};
//!
//! # fn f(context: cuda_driver::Context, id: [u8; 128], rank: usize) -> cuda_driver::Result<()> {
//! // One process calls `new_id`, and sends the bytes to the other.
//! let communicator = Nccl::load(&context)?.join(Id::from_bytes(id), rank, 2)?;
//! let stream = context.create_stream()?;
//! let mut x = stream.upload(&[1.0f32, 2.0])?;
//! communicator.all_reduce_in_place(&stream, &mut x, Reduction::Sum)?;
//! assert_eq!(stream.download(&x)?, [2.0, 4.0]);
//! communicator.close()
//! # }
//! ```
//!
//! `all_reduce`, `all_gather`, `reduce_scatter` and `broadcast` each have a form `_in_place`. All ranks make the same
//! calls in the same order, with equal lengths and types. Between ranks in one process a call that does not match is
//! refused; other processes and replays are trusted. They can be captured, and then all ranks replay too. In
//! `capture_parallel` each is a barrier, which keeps that order. It takes NCCL 2.19 or later, a primary context, and
//! any stream but the per-thread one. `pip install nvidia-nccl-cu13`, or `-cu12`, is enough.
//!
//! One thread drives several devices with `Nccl::join_all`, and puts all ranks' calls in one `Group`. Loading a module
//! and `trim` wait for running kernels. So a thread must not do those while a collective is waiting for its next call.
//!
//! # Failures
//!
//! If a rank dies, the others get an `Err`: at once if its connection is a socket, and otherwise after
//! `Nccl::timeout`, which is ten minutes by default. Their unfinished work is stopped, and anything that read its
//! results is wrong. So every wait for results fails, in that context and those that copy from it, such as `download`
//! and `synchronize`, until the error has been reported and the communicator dropped. After that the context works
//! again, and the ranks can join anew.
//!
//! # Limits
//!
//! - NCCL is used in its non-blocking mode, which is the only one in which a call can give up on a dead rank. That
//!   costs the host 60 to 110 µs a call or group. Replays do not pay it.
//! - NCCL ends a communicator on a thread of its own, which breaks a host's capture in global mode. Call `close`
//!   outside those.
//! - We do not see the replays of a host's graph, so `Nccl::timeout` does not cover a collective in one. A closed
//!   socket is still noticed.
//! - A stopped rank may pass wrong data on before a third has heard of the failure. So if any rank gets an error, all
//!   discard that step.

mod agreement;
mod api;
mod communicator;
mod element;
mod group;
mod link;

pub use self::api::Id;
pub use self::communicator::{Communicator, Nccl};
pub use self::element::{Element, Reduction};
pub use self::group::Group;
