//! Tensors to and from PyTorch, CuPy, JAX and others by DLPack, with no copy. Needs the feature `dlpack`.
//!
//! A [`Tensor`] is device memory with a shape. It crosses the boundary as a [`ManagedTensor`], the
//! pointer that Python wraps in a capsule.
//!
//! ```
//! # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
//! use cuda_driver::dlpack::{Consumer, Tensor};
//!
//! let context = cuda_driver::Context::primary(0)?;
//! let (ours, theirs) = (context.create_stream()?, context.create_stream()?);
//! let tensor = Tensor::new(ours.upload(&[1.0f32, 2.0, 3.0, 4.0])?, &[2, 2])?;
//! let managed = tensor.export(&Consumer::on(&theirs))?;
//!
//! // SAFETY: it was exported for this stream, and nobody else has it.
//! let tensor = unsafe { Tensor::import(&theirs, managed)? };
//! assert_eq!(tensor.shape(), [2, 2]);
//! assert_eq!(theirs.download(&tensor.as_view::<f32>()?)?, [1.0, 2.0, 3.0, 4.0]);
//! # Ok::<(), cuda_driver::Error>(())
//! ```
//!
//! `docs/interop.md` shows the Python side.

mod consumer;
mod element;
mod export;
mod fence;
mod import;
mod layout;
mod managed;
mod parking;
mod tensor;
mod winding_down;

pub use self::consumer::{Consumer, stream_argument};
pub use self::element::{DataType, Element};
pub use self::managed::ManagedTensor;
pub use self::tensor::Tensor;
