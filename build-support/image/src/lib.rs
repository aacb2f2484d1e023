//! What a kernel image holds, for `cuda-driver`, its macros and `cuda-driver-build`.
//!
//! Those crates pin its exact version, and its interface can change in any release.

mod behaviour;
pub mod built;
mod error;
mod index_limits;
mod interface;
mod loadable;
mod near;
mod parts;
#[cfg(feature = "probe")]
#[expect(
    missing_docs,
    missing_debug_implementations,
    reason = "only two crates of this workspace use it"
)]
pub mod probe;
mod ptx;
mod record;
mod signatures;
mod spelling;
pub mod text;

pub use behaviour::{Answer, Behaviour, PointerUse, Reach, RequiredShape};
pub use built::Built;
pub use error::{Error, Result};
pub use index_limits::{Extents, IndexLimits};
pub use interface::Interface;
pub use loadable::{Image, fatbin};
pub use near::{near_matches, nearest};
pub use parts::{Part, Shape, name_keys};
pub use ptx::{Ptx, Symbols};
pub use record::{Format, Record};
pub use signatures::{
    Class, Function, Kernel, Kind, Member, Param, Signatures, Space, Struct, Type, Variable,
};
pub use spelling::fp8_format;
