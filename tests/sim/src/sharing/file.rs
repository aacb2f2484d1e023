//! A file in memory that lasts while any process has it open or mapped: a header, and then its contents.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::HEADER_WORDS;

const HEADER_BYTES: usize = HEADER_WORDS * 8;
/// With these no process can change the file's size under another's mapping.
const SEALS: i32 = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;

pub(crate) struct SharedFile {
    file: File,
    inode: u64,
    /// The mapping, which has at least a header.
    start: usize,
    len: usize,
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

impl SharedFile {
    /// A file of zeros, with `len` bytes of contents.
    pub fn create(len: u64) -> io::Result<Self> {
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        // SAFETY: the name is a C string, and the new descriptor has no other owner.
        let file =
            unsafe { File::from_raw_fd(checked(libc::memfd_create(c"cuda-sim".as_ptr(), flags))?) };
        file.set_len(HEADER_BYTES as u64 + len)?;
        // SAFETY: the command takes an integer.
        checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, SEALS) })?;
        Self::map(file)
    }

    /// The file that `descriptor` is open on. The descriptor stays the caller's.
    pub fn import(descriptor: i32) -> io::Result<Self> {
        // SAFETY: the command takes an integer, and the new descriptor has no other owner.
        Self::map(unsafe {
            File::from_raw_fd(checked(libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0))?)
        })
    }

    /// The file that another process has open, by what [`Self::name`] gave there.
    pub fn open([process, descriptor, inode]: [u64; 3]) -> io::Result<Self> {
        let path = format!("/proc/{process}/fd/{descriptor}");
        // The descriptor's number may have gone to another file since.
        if std::fs::metadata(&path)?.ino() != inode {
            return Err(io::ErrorKind::NotFound.into());
        }
        Self::map(File::options().read(true).write(true).open(path)?)
    }

    fn map(file: File) -> io::Result<Self> {
        let (metadata, descriptor) = (file.metadata()?, file.as_raw_fd());
        let len = metadata.len() as usize;
        // SAFETY: the command takes no argument.
        if checked(unsafe { libc::fcntl(descriptor, libc::F_GET_SEALS) })? & SEALS != SEALS
            || len < HEADER_BYTES
        {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let rights = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the system chooses unused addresses.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                len,
                rights,
                libc::MAP_SHARED,
                descriptor,
                0,
            )
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            file,
            inode: metadata.ino(),
            start: start.expose_provenance(),
            len,
        })
    }

    /// A new descriptor, which the caller must close.
    pub fn export(&self) -> io::Result<i32> {
        Ok(self.file.try_clone()?.into_raw_fd())
    }

    /// This process, its descriptor, and a number that is the same in every process.
    pub fn name(&self) -> [u64; 3] {
        [
            std::process::id().into(),
            self.file.as_raw_fd() as u64,
            self.inode,
        ]
    }

    pub fn header(&self) -> &[AtomicU64; HEADER_WORDS] {
        // SAFETY: the mapping is aligned, has a header and lasts as long as `self`. All access to it is atomic.
        unsafe { &*std::ptr::with_exposed_provenance(self.start) }
    }

    pub fn contents(&self) -> &[AtomicU8] {
        let start = std::ptr::with_exposed_provenance(self.start + HEADER_BYTES);
        // SAFETY: this is the rest of the mapping, which lasts as long as `self`. All access to it is atomic.
        unsafe { std::slice::from_raw_parts(start, self.len - HEADER_BYTES) }
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it any more.
        unsafe { libc::munmap(std::ptr::with_exposed_provenance_mut(self.start), self.len) };
    }
}
