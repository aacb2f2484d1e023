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
