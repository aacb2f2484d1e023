//! What users hold: buffers, views, guards, and memory that is someone else's.

mod borrowed;
pub(crate) mod chunks;
pub(crate) mod device;
pub(crate) mod endpoint;
pub(crate) mod guard;
mod memory;
pub(crate) mod pinned;
pub(crate) mod raw_call;
mod slicing;
pub(crate) mod variable;
pub(crate) mod view;
pub(crate) mod wrapped;
