//! The output of `cargo xtask bindings`. Only this file is written by hand.
//!
//! `functions.rs` lists the slots of the function table, so `driver.rs` includes it.

#![allow(missing_docs, reason = "NVIDIA documents these items")]
#![allow(nonstandard_style, reason = "items keep their C names")]
#![allow(clippy::type_complexity, reason = "C dictates the signatures")]

use std::ffi::*;
use std::ptr::without_provenance_mut;

include!("constants.rs");
include!("enums.rs");
include!("layout.rs");
include!("types.rs");
