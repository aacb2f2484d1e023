//! What users hold: buffers, views, guards, and memory that is someone else's.

mod borrowed;
pub(crate) mod chunks;
pub(crate) mod device;
pub(crate) mod endpoint;
pub(crate) mod growable;
pub(crate) mod guard;
mod memory;
mod parts;
pub(crate) mod pinned;
pub(crate) mod raw_call;
#[cfg(unix)]
mod shared;
mod slicing;
pub(crate) mod table;
pub(crate) mod variable;
pub(crate) mod view;
pub(crate) mod wrapped;
