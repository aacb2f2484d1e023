//! The contents of device memory, stored only where they have been written.

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cuda_sys::CUresult;

use crate::sharing::SharedFile;
use crate::table::{Status, require};

/// What new memory holds.
const JUNK: [u8; 4] = 0xdead_beef_u32.to_le_bytes();

const PAGE: u64 = 1 << 16;

enum Page {
    Pattern([u8; 4]),
    Bytes(Box<[u8]>),
}

#[derive(Default)]
pub(crate) struct Bytes {
    len: u64,
    pages: BTreeMap<u64, Page>,
    /// Takes the place of the pages once other processes may see them. Each byte is stored XOR the junk, so that a
    /// file of zeros is new memory.
    file: Option<Box<SharedFile>>,
}

impl Bytes {
    pub fn junk(len: u64) -> Self {
        Self {
            len,
            pages: BTreeMap::new(),
            file: None,
        }
    }

    pub fn file(&self) -> Option<&SharedFile> {
        self.file.as_deref()
    }

    /// Moves what has been written into `file`, which has the same length, and keeps the contents there from now on.
    pub fn move_into(&mut self, file: SharedFile) {
        self.file = Some(Box::new(file));
        for (index, page) in std::mem::take(&mut self.pages) {
            match page {
                Page::Bytes(bytes) => self.write(index * PAGE, &bytes),
                Page::Pattern(pattern) => self.fill(index * PAGE, PAGE as usize, pattern),
            }
        }
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) {
        if let Some(file) = self.file() {
            let contents = file.contents();
            for (at, byte) in (offset as usize..).zip(into) {
                *byte = contents[at].load(Relaxed) ^ JUNK[at % 4];
            }
            return;
        }
        for (page, within, part) in pieces(offset, into.len()) {
            match self.pages.get(&page).unwrap_or(&Page::Pattern(JUNK)) {
                Page::Bytes(bytes) => into[part].copy_from_slice(&bytes[within]),
                Page::Pattern(pattern) => repeat(&mut into[part], *pattern, within.start),
            }
        }
    }

    pub fn write(&mut self, offset: u64, from: &[u8]) {
        if let Some(file) = self.file() {
            return store(file, offset, from.len(), |at| from[at - offset as usize]);
        }
        for (page, within, part) in pieces(offset, from.len()) {
            self.page(page)[within].copy_from_slice(&from[part]);
        }
    }

    /// Sets the byte at each offset `i` of the range to `pattern[i % 4]`.
    pub fn fill(&mut self, offset: u64, len: usize, pattern: [u8; 4]) {
        if let Some(file) = self.file() {
            return store(file, offset, len, |at| pattern[at % 4]);
        }
        for (page, within, _) in pieces(offset, len) {
            if within.len() as u64 == PAGE {
                self.pages.insert(page, Page::Pattern(pattern));
            } else {
                let phase = within.start;
                repeat(&mut self.page(page)[within], pattern, phase);
            }
        }
    }

    fn page(&mut self, index: u64) -> &mut [u8] {
        let page = self.pages.entry(index).or_insert(Page::Pattern(JUNK));
        if let Page::Pattern(pattern) = page {
            let len = PAGE.min(self.len - index * PAGE) as usize;
            *page = Page::Bytes(pattern.repeat(len.div_ceil(4)).into());
        }
        match page {
            Page::Bytes(bytes) => bytes,
            Page::Pattern(_) => unreachable!("the page was just expanded"),
        }
    }
}

/// Sets the byte at each offset `i` of the range to `byte(i)`.
fn store(file: &SharedFile, offset: u64, len: usize, byte: impl Fn(usize) -> u8) {
    let start = offset as usize;
    for (at, cell) in (start..).zip(&file.contents()[start..][..len]) {
        cell.store(byte(at) ^ JUNK[at % 4], Relaxed);
    }
}

/// Fills `bytes` with `pattern`, beginning at its byte `phase % 4`.
pub(crate) fn repeat(bytes: &mut [u8], mut pattern: [u8; 4], phase: usize) {
    pattern.rotate_left(phase % 4);
    let (words, rest) = bytes.as_chunks_mut();
    words.fill(pattern);
    rest.copy_from_slice(&pattern[..rest.len()]);
}

/// Splits a range by page: the page, the part of the page, and the part of the range.
fn pieces(offset: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = offset + done as u64;
        let start = (at % PAGE) as usize;
        let size = (len - done).min(PAGE as usize - start);
        done += size;
        (size > 0).then(|| (at / PAGE, start..start + size, done - size..done))
    })
}

fn pinned_layout(size: u64) -> Option<Layout> {
    Layout::from_size_align(size as usize, 4096).ok()
}

/// Host addresses reach the driver as integers too, so their provenance is the exposed one.
pub(crate) fn host_pointer(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// Host memory for `size` pinned bytes, which is not zero.
pub(crate) fn allocate_pinned(size: u64) -> Status<u64> {
    /// Only this much is filled with junk, so that huge allocations stay cheap.
    const JUNK_BYTES: usize = 1 << 20;
    let layout = pinned_layout(size).ok_or(CUresult::CUDA_ERROR_OUT_OF_MEMORY)?;
    // SAFETY: the size is not zero.
    let start = unsafe { std::alloc::alloc(layout) };
    require(!start.is_null(), CUresult::CUDA_ERROR_OUT_OF_MEMORY)?;
    let len = layout.size().min(JUNK_BYTES);
    // SAFETY: these bytes are in the new allocation, and are zeroed before they are lent.
    let front = unsafe {
        start.write_bytes(0, len);
        std::slice::from_raw_parts_mut(start, len)
    };
    repeat(front, JUNK, 0);
    Ok(start.expose_provenance() as u64)
}

/// # Safety
///
/// `start` must be from [`allocate_pinned`] with this size, and not be used again.
pub(super) unsafe fn free_pinned(start: u64, size: u64) {
    if let Some(layout) = pinned_layout(size) {
        // SAFETY: by this function's contract.
        unsafe { std::alloc::dealloc(host_pointer(start), layout) };
    }
}
