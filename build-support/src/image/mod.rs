//! What a kernel image holds: the interface between this crate and `#[kernels]`.
//!
//! Not covered by semantic versioning. It has no dependencies, because every user of the macro
//! compiles it.

pub(crate) mod built;
mod near;
mod ptx;
mod record;
mod signatures;
mod spelling;
pub(crate) mod text;

pub use built::Built;
pub use near::near_matches;
pub use ptx::Ptx;
pub use record::{Format, Record};
pub use signatures::{Class, Kernel, Kind, Param, Signatures, Space, Type, Variable};
