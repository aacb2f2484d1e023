//! The arguments of one launch.

use std::cell::Cell;
use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;

use bytemuck::{NoUninit, Pod};
use smallvec::SmallVec;

use super::slice::Slice;
use crate::buffer::raw_call::Declared;
use crate::error::Result;
use crate::order::Operand;
use crate::{AsView, AsViewMut};

/// Up to this many arguments, of up to `INLINE_WORDS` words in all, need no heap.
const INLINE_ARGS: usize = 48;
const INLINE_WORDS: usize = 128;
const WORD: usize = size_of::<u64>();

pub(super) type Pointers = SmallVec<[*mut c_void; INLINE_ARGS]>;

/// A list of arguments that is put together at run time, for [`Kernel::launch`](crate::Kernel::launch).
///
/// Values are copied in, and buffers stay borrowed. One list can be launched many times, by
/// one thread at a time.
#[derive(Default)]
pub struct Args<'a> {
    /// The arguments' bytes. Each starts a new word, and all padding is zero.
    words: SmallVec<[u64; INLINE_WORDS]>,
    /// The size of each argument.
    sizes: SmallVec<[usize; INLINE_ARGS]>,
    declared: Declared<'a>,
    /// Each bit that is set in any address.
    address_bits: u64,
    /// It stands for `&mut` borrows, so two threads must not launch it at once.
    not_sync: PhantomData<Cell<()>>,
}

impl<'a> Args<'a> {
    /// An empty list.
    #[inline]
    #[must_use]
    pub fn new() -> Self {
        Self {
            words: SmallVec::new(),
            sizes: SmallVec::new(),
            declared: Declared::default(),
            address_bits: 0,
            not_sync: PhantomData,
        }
    }

    /// Adds a number, a `bool`, or any other value without padding.
    ///
    /// An address goes through [`pointer`](Self::pointer), so that a parallel capture knows of it.
    #[inline]
    pub fn value<T: NoUninit>(&mut self, value: T) -> &mut Self {
        let bytes = bytemuck::bytes_of(&value);
        if let 1..=WORD = bytes.len() {
            let mut word = [0; WORD];
            word[..bytes.len()].copy_from_slice(bytes);
            self.words.push(u64::from_ne_bytes(word));
            self.sizes.push(bytes.len());
        } else {
            let start = self.reserve(bytes.len());
            self.overwrite(start, bytes);
        }
        self
    }

    /// Adds a pointer to a buffer that the kernel only reads.
    #[inline]
    pub fn read<T: Pod>(&mut self, buffer: &'a (impl AsView<T> + ?Sized)) -> &mut Self {
        self.slice(Slice::read(buffer))
    }

    /// Adds a pointer to a buffer that the kernel may read and write.
    #[inline]
    pub fn write<T: Pod>(&mut self, buffer: &'a mut (impl AsViewMut<T> + ?Sized)) -> &mut Self {
        self.slice(Slice::write(buffer))
    }

    /// Adds a raw device pointer, which may be null. What it points at is not ordered.
    #[inline]
    pub fn pointer<T>(&mut self, pointer: *const T) -> &mut Self {
        let address = self.untracked(pointer);
        self.value(address)
    }

    #[inline]
    pub(super) fn slice(&mut self, slice: Slice<'a>) -> &mut Self {
        let address = self.tracked(slice);
        self.value(address)
    }

    /// What the launch uses.
    #[inline]
    pub(super) fn declared(&mut self) -> &mut Declared<'a> {
        &mut self.declared
    }

    /// Declares a buffer, and returns its address, whose alignment the launch will check.
    #[inline]
    pub(super) fn tracked(&mut self, slice: Slice<'a>) -> u64 {
        self.declared.operands.push(slice.operand);
        self.address_bits |= slice.address;
        slice.address
    }

    /// Notes that the launch may touch anything, and returns the address.
    #[inline]
    pub(super) fn untracked<T>(&mut self, pointer: *const T) -> u64 {
        if !pointer.is_null() {
            self.declared.operands.push(Operand::Untracked);
        }
        self.address_bits |= pointer.addr() as u64;
        pointer.expose_provenance() as u64
    }

    /// Adds an argument of zeros, and returns the byte where it starts.
    #[inline]
    pub(super) fn reserve(&mut self, size: usize) -> usize {
        let start = self.words.len();
        self.words.resize(start + size.div_ceil(WORD), 0);
        self.sizes.push(size);
        start * WORD
    }

    #[inline]
    pub(super) fn overwrite(&mut self, start: usize, bytes: &[u8]) {
        bytemuck::cast_slice_mut(&mut self.words)[start..][..bytes.len()].copy_from_slice(bytes);
    }

    #[inline]
    pub(crate) fn operands(&self) -> Result<&[Operand<'a>]> {
        self.declared.checked()
    }

    #[inline]
    pub(super) fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    #[inline]
    pub(super) fn address_bits(&self) -> u64 {
        self.address_bits
    }

    /// The eight bytes at `offset` in an argument.
    pub(crate) fn word(&self, index: usize, offset: usize) -> Option<u64> {
        let (before, [size, ..]) = self.sizes.split_at_checked(index)? else {
            return None;
        };
        let start: usize = before.iter().map(|size| size.div_ceil(WORD)).sum();
        (offset + WORD <= *size).then(|| self.words[start + offset / WORD])
    }

    /// The words of each argument.
    pub(super) fn values(&self) -> impl Iterator<Item = &[u64]> {
        let mut rest = &self.words[..];
        (self.sizes.iter()).filter_map(move |size| rest.split_off(..size.div_ceil(WORD)))
    }

    /// Adds the address of each argument. The driver only reads through them.
    #[inline]
    pub(super) fn point_at(&self, pointers: &mut Pointers) {
        let mut next = self.words.as_ptr();
        pointers.extend(self.sizes.iter().map(|size| {
            let pointer = next.cast_mut().cast();
            next = next.wrapping_add(size.div_ceil(WORD));
            pointer
        }));
    }
}

impl fmt::Debug for Args<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Args")
            .field("sizes", &self.sizes)
            .finish_non_exhaustive()
    }
}
