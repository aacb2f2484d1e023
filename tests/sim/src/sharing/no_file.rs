//! Only on Linux does the simulator share anything, so elsewhere no shared file can be made.

use std::io::{self, ErrorKind::Unsupported};
use std::sync::atomic::{AtomicU8, AtomicU64};

pub(crate) enum SharedFile {}

impl SharedFile {
    pub fn create(_len: u64) -> io::Result<Self> {
        Err(Unsupported.into())
    }

    pub fn import(_descriptor: i32) -> io::Result<Self> {
        Err(Unsupported.into())
    }

    pub fn open(_name: [u64; 3]) -> io::Result<Self> {
        Err(Unsupported.into())
    }

    pub fn export(&self) -> io::Result<i32> {
        match *self {}
    }

    pub fn name(&self) -> [u64; 3] {
        match *self {}
    }

    pub fn header(&self) -> &[AtomicU64; super::HEADER_WORDS] {
        match *self {}
    }

    pub fn contents(&self) -> &[AtomicU8] {
        match *self {}
    }
}
