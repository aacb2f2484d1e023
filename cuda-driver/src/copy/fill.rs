//! Setting every element to one value.

use bytemuck::Pod;

use super::foreign_capture;
use crate::alloc::place::Region;
use crate::buffer::device::DeviceBuffer;
use crate::buffer::endpoint::{AsViewMut, Sealed};
use crate::error::{Doing, Result};
use crate::order::Operation;
use crate::runtime::table::call;
use crate::stream::Stream;
use crate::sys::{CUdeviceptr, CUstream};

/// How many copies of a wide pattern are set word by word, before they are doubled by copying.
const SEEDS: usize = 4096;

impl Stream {
    /// Allocates `len` elements whose bytes are all zero.
    ///
    /// # Errors
    /// As [`uninit`](Self::uninit).
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.allocate(len)?;
        self.fill(T::zeroed(), &mut buffer)?;
        Ok(buffer)
    }

    /// Sets every element of `target` to `value`.
    ///
    /// # Errors
    /// If the target is read-only or of another context, or the driver fails.
    #[doc(alias(
        "cuMemsetD8Async",
        "cuMemsetD16Async",
        "cuMemsetD32Async",
        "cudaMemset"
    ))]
    pub fn fill<T: Pod>(&self, value: T, target: &mut (impl AsViewMut<T> + ?Sized)) -> Result<()> {
        self.fill_bytes(bytemuck::bytes_of(&value), target.region(Sealed))
            .doing("fill a buffer")
    }

    pub(crate) fn fill_bytes(&self, value: &[u8], target: Region<'_>) -> Result<()> {
        let (address, bytes) = (target.address(), target.bytes());
        if bytes == 0 {
            return Ok(());
        }
        let repeats = |size: &usize| {
            value.len().is_multiple_of(*size)
                && value.chunks(*size).all(|chunk| chunk == &value[..*size])
        };
        let pattern = &value[..[1, 2, 4].into_iter().find(repeats).unwrap_or(value.len())];
        let fits = |size: &usize| {
            pattern.len().is_multiple_of(*size) && address.is_multiple_of(*size as u64)
        };
        let word = [4, 2].into_iter().find(fits).unwrap_or(1);
        // SAFETY: `submit` gives a live stream, and orders the target, which is a whole number of patterns.
        // Every call stays within it, at addresses that are multiples of the word.
        let fill = |stream| unsafe {
            if word == pattern.len() {
                return set(stream, address, pattern, None, bytes / word);
            }
            let seeds = SEEDS.min(bytes / pattern.len());
            for (index, part) in pattern.chunks(word).enumerate() {
                let first = address + (index * word) as u64;
                set(stream, first, part, Some(pattern.len()), seeds)?;
            }
            let mut done = seeds * pattern.len();
            while done < bytes {
                let more = done.min(bytes - done);
                call!(cuMemcpyDtoDAsync_v2(
                    address + done as u64,
                    address,
                    more,
                    stream
                ))?;
                done += more;
            }
            Ok(())
        };
        let operands = [target.overwrite()];
        match self
            .queue()
            .submit(Operation::new(&operands).marked(), fill)?
        {
            Some(_) => Ok(()),
            None => {
                foreign_capture::filled(self, target, |stream| stream.fill_bytes(value, target))
            }
        }
    }
}

/// Sets `n` words, which follow each other or are `stride` bytes apart.
///
/// # Safety
/// Each must be aligned for `word`, and `stream` must be allowed to write it.
unsafe fn set(
    stream: CUstream,
    at: CUdeviceptr,
    word: &[u8],
    stride: Option<usize>,
    n: usize,
) -> Result<()> {
    let read = bytemuck::pod_read_unaligned;
    let read_half = bytemuck::pod_read_unaligned;
    // SAFETY: passed on from the caller.
    unsafe {
        match (word.len(), stride) {
            (4, None) => call!(cuMemsetD32Async(at, read(word), n, stream)),
            (2, None) => call!(cuMemsetD16Async(at, read_half(word), n, stream)),
            (_, None) => call!(cuMemsetD8Async(at, word[0], n, stream)),
            (4, Some(pitch)) => call!(cuMemsetD2D32Async(at, pitch, read(word), 1, n, stream)),
            (2, Some(pitch)) => call!(cuMemsetD2D16Async(at, pitch, read_half(word), 1, n, stream)),
            (_, Some(pitch)) => call!(cuMemsetD2D8Async(at, pitch, word[0], 1, n, stream)),
        }
    }
}
