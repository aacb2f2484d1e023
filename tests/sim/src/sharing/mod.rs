//! What the simulators of several processes have in common. Each thing is a file in memory, which they all map.

mod event;
#[cfg_attr(not(target_os = "linux"), path = "no_file.rs")]
mod file;

pub(crate) use event::{Interprocess, Ticket};
pub(crate) use file::SharedFile;

/// How many words a file has for describing its contents.
const HEADER_WORDS: usize = 8;
