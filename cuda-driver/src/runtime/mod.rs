//! What the whole process shares, and the rules that every call into the driver follows.

pub(crate) mod background;
pub(crate) mod check_mode;
pub(crate) mod current;
pub(crate) mod driver;
mod explain;
pub(crate) mod failure;
pub(crate) mod lines;
pub(crate) mod locks;
pub(crate) mod open_captures;
pub(crate) mod ownership;
pub(crate) mod per_context;
pub(crate) mod prefetch;
pub(crate) mod process;
pub(crate) mod raw_event;
pub(crate) mod recent;
pub(crate) mod sanitizer;
pub(crate) mod spare_events;
pub(crate) mod spoilt;
pub(crate) mod table;
mod unloading;
