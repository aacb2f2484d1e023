//! Raw bindings to the CUDA driver API, for any driver from 12.0 on.
//!
//! Building needs no toolkit. A [`Driver`] opens the driver's library at run time, and has one
//! method for each function, which binds it on first use:
//!
//! ```no_run
//! use cuda_sys::{CUresult, Driver};
//!
//! // SAFETY: the library on this machine's search path is NVIDIA's driver.
//! let driver = unsafe { Driver::load() }?;
//! let mut version = 0;
//! // SAFETY: `version` is valid for writing.
//! let status = unsafe { driver.cuDriverGetVersion()?(&mut version) };
//! assert_eq!(status, CUresult::CUDA_SUCCESS);
//! println!("{} supports CUDA {version}", driver.source());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! NVIDIA's documentation of the driver API says what each item means.
//!
//! # How C maps to Rust
//!
//! - **Functions** have their exported names (`cuMemAlloc_v2`, not `cuMemAlloc`), because an
//!   exported name never changes its signature. Every variant that a header from 12.0 on has made
//!   current is here. The `_ptsz` and `_ptds` twins are not: pass [`CU_STREAM_PER_THREAD`].
//! - **Enums** are open newtypes with associated constants, so a value from a newer driver is
//!   not undefined behaviour.
//! - **Handles** are newtypes of pointers. They are `Send` and `Sync`, and null by default.
//! - **Structs** have the newest header's layout, which extends the older ones. Build them with
//!   `..Default::default()`, which zeroes the rest.
//!
//! # Stability
//!
//! New releases only add items, with the exceptions that C has too: a struct gains fields where
//! it had reserved room, and [`CUDA_VERSION`] and the end markers of enums (`..._MAX`) grow.

#[cfg(not(target_pointer_width = "64"))]
compile_error!("the CUDA driver API needs a 64-bit target");

#[macro_use]
mod macros;

mod driver;
mod generated;
mod load;
mod location;

pub use driver::{Driver, MissingFunction};
pub use generated::*;
pub use load::LoadError;
