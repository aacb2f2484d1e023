//! Where bytes come from and go back to.
//!
//! A context has two `heap`s, one of device memory and one of pinned memory, which follow one policy:
//!
//! | When | What happens | In |
//! |---|---|---|
//! | A buffer is dropped | Its block is *parked* with the work that may still be using it. Nothing is put on any stream. | `release` |
//! | A stream allocates | It takes a parked block of that size that no other stream is using. Failing that, it frees its own parked blocks in its own order, for the pool to use again. | `allocate` |
//! | Growing would pass the *budget* | The stream first waits for the work on other streams' parked blocks, and takes those too. | `stock` |
//! | A mapping grows past the budget | The pool gives back its idle memory, and more as the work on parked blocks finishes. | `heap` |
//! | A parked block's work has finished | It is freed if the cache is full, or has had no use for it for a second. | `heap`, `tidy` |
//!
//! So memory is only ever freed on a stream by a call that was given that stream, and it does not matter who made it.
//! Freeing memory that is not from a pool stalls every thread behind running kernels, so that waits for a `quiet` moment.
//!
//! In a capture, memory comes from an `arena` instead. `staging` cuts pinned blocks into pieces for copies of plain slices.
//! Memory that is `growable`, or `shared` with other processes, is a `mapping` of its own and is never parked.

pub(crate) mod allocate;
pub(crate) mod arena;
mod block;
pub(crate) mod growable;
mod heap;
pub(crate) mod kinds;
pub(crate) mod mapping;
pub(crate) mod place;
pub(crate) mod pool;
pub(crate) mod quiet;
mod release;
#[cfg(unix)]
pub(crate) mod shared;
pub(crate) mod staging;
pub(crate) mod staging_options;
mod stock;
pub(crate) mod temporaries;
mod tidy;
pub(crate) mod usage;
