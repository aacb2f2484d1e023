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
        let mut buffer = self.uninit(len)?;
        self.fill(T::zeroed(), &mut buffer)?;
        Ok(buffer)
    }

    /// Sets every element of `target` to `value`.
    ///
    /// # Errors
    /// If the target is read-only or of another context, or the driver fails.
    pub fn fill<T: Pod>(&self, value: T, target: &mut (impl AsViewMut<T> + ?Sized)) -> Result<()> {
        self.fill_bytes(bytemuck::bytes_of(&value), target.region(Sealed))
            .doing("fill a buffer")
    }

    fn fill_bytes(&self, value: &[u8], target: Region<'_>) -> Result<()> {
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
                return set(stream, address, pattern, bytes / word);
            }
            let seeds = SEEDS.min(bytes / pattern.len());
            for (index, part) in pattern.chunks(word).enumerate() {
                set_strided(
                    stream,
                    address + (index * word) as u64,
                    part,
                    pattern.len(),
                    seeds,
                )?;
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

/// # Safety
/// `address` must be aligned for `word`, and have room for `count` of them that `stream` may write.
unsafe fn set(stream: CUstream, address: CUdeviceptr, word: &[u8], count: usize) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        match *word {
            [a, b, c, d] => call!(cuMemsetD32Async(
                address,
                u32::from_ne_bytes([a, b, c, d]),
                count,
                stream
            )),
            [a, b] => call!(cuMemsetD16Async(
                address,
                u16::from_ne_bytes([a, b]),
                count,
                stream
            )),
            _ => call!(cuMemsetD8Async(address, word[0], count, stream)),
        }
    }
}

/// # Safety
/// As for [`set`], with the words `stride` bytes apart, which is a multiple of their size.
unsafe fn set_strided(
    stream: CUstream,
    address: CUdeviceptr,
    word: &[u8],
    stride: usize,
    count: usize,
) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        match *word {
            [a, b, c, d] => call!(cuMemsetD2D32Async(
                address,
                stride,
                u32::from_ne_bytes([a, b, c, d]),
                1,
                count,
                stream
            )),
            [a, b] => call!(cuMemsetD2D16Async(
                address,
                stride,
                u16::from_ne_bytes([a, b]),
                1,
                count,
                stream
            )),
            _ => call!(cuMemsetD2D8Async(
                address, stride, word[0], 1, count, stream
            )),
        }
    }
}
