//! Where bytes come from and go back to.
//!
//! `allocate` gets device and pinned memory from the `heap`, which takes it back when its resource is dropped.
//! In a capture it comes from an `arena` instead, and `staging` has the pinned memory for copies of plain slices.

pub(crate) mod allocate;
pub(crate) mod arena;
mod block;
mod cache;
mod growable;
pub(crate) mod heap;
pub(crate) mod kinds;
pub(crate) mod place;
mod pool;
pub(crate) mod staging;
pub(crate) mod staging_options;
pub(crate) mod temporaries;
pub(crate) mod usage;
