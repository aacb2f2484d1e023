//! Passing a value of any type to a C function.
//!
//! Most types are passed as they are. A struct with views of device memory is larger in Rust than in C, so its C form is
//! built in words. The macro only knows a type's name, so it lets the compiler choose by the type's [`Layout`].

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;

use super::invocation::Invocation;
use crate::launch::Param;
use crate::module::layout::{Layout, Named, Refers, Scalar, Sort};

/// `WORDS` is the size of a struct with views, and zero for any other type. `FLOAT` is that of [`Layout::float_word`],
/// or 3 for a struct with views that is passed by reference.
#[derive(Debug)]
#[doc(hidden)]
pub struct Carrier<const WORDS: usize, const HAS_VIEWS: bool, const FLOAT: u8>;

#[diagnostic::on_unimplemented(
    message = "`{T}` cannot be passed to a function",
    note = "device memory is a slice, or a field of a struct that derives `cuda_driver::Param`"
)]
#[doc(hidden)]
pub trait Carry<T> {
    /// What the function takes by value.
    type Value;

    /// Declares the buffers in `value`, and checks the addresses at these offsets for these alignments.
    ///
    /// # Safety
    /// `value` must be valid for `'a`, and if it has mutable views, be held exclusively. It must need no drop.
    unsafe fn carry<'a>(
        call: &mut Invocation<'a>,
        value: *const T,
        named: &Named,
        alignments: &[(usize, usize)],
    ) -> Self::Value
    where
        T: 'a;

    /// The same for a function that takes a pointer. `room` gets the C form, if `value` is not that already.
    ///
    /// # Safety
    /// As for [`carry`](Self::carry).
    unsafe fn refer<'a>(
        call: &mut Invocation<'a>,
        value: *mut T,
        named: &Named,
        alignments: &[(usize, usize)],
        room: &mut MaybeUninit<Self::Value>,
    ) -> *mut T
    where
        T: 'a,
    {
        // SAFETY: passed on from the caller.
        ptr::from_mut(room.write(unsafe { Self::carry(call, value, named, alignments) })).cast()
    }
}

impl<T> Carry<T> for Carrier<0, false, 0> {
    type Value = ManuallyDrop<T>;

    #[inline(always)]
    unsafe fn carry<'a>(
        call: &mut Invocation<'a>,
        value: *const T,
        named: &Named,
        _: &[(usize, usize)],
    ) -> Self::Value
    where
        T: 'a,
    {
        if named.layout.raw {
            call.untracked();
        }
        // SAFETY: it is valid, and the copy is never dropped.
        ManuallyDrop::new(unsafe { ptr::read(value) })
    }

    #[inline(always)]
    unsafe fn refer<'a>(
        call: &mut Invocation<'a>,
        value: *mut T,
        named: &Named,
        _: &[(usize, usize)],
        _: &mut MaybeUninit<Self::Value>,
    ) -> *mut T
    where
        T: 'a,
    {
        if named.layout.raw {
            call.untracked();
        }
        value
    }
}

/// A struct of 16 bytes travels in two registers. On x86-64 Linux a half with only floats takes one for floats.
#[repr(C)]
#[derive(Debug)]
#[doc(hidden)]
pub struct Words<T, A, B> {
    alignment: [T; 0],
    first: A,
    second: B,
}

/// The C form of a struct may be more aligned than the Rust one, at most as a tensor map is.
#[derive(Debug)]
#[repr(align(128))]
#[doc(hidden)]
pub struct Aligned;

macro_rules! with_views {
    ($([$($generics:tt)*] $carrier:ty: $words:expr, $first:ty, $second:ty = $split:expr;)*) => {$(
        impl<T: Param, $($generics)*> Carry<T> for $carrier {
            type Value = Words<ManuallyDrop<T>, $first, $second>;

            unsafe fn carry<'a>(call: &mut Invocation<'a>, value: *const T, named: &Named, alignments: &[(usize, usize)]) -> Self::Value
            where
                T: 'a,
            {
                // SAFETY: passed on from the caller.
                let words: [u64; $words] = call.encode(unsafe { &*value }, named, alignments);
                let (first, second) = $split(words);
                Words { alignment: [], first, second }
            }
        }
    )*};
}
with_views! {
    [const N: usize] Carrier<N, true, 0>: N, [u64; N], () = |words| (words, ());
    [const N: usize] Carrier<N, true, 3>: N, [u64; N], Aligned = |words| (words, Aligned);
    [] Carrier<2, true, 1>: 2, f64, u64 = |[first, second]: [u64; 2]| (f64::from_bits(first), second);
    [] Carrier<2, true, 2>: 2, u64, f64 = |[first, second]: [u64; 2]| (first, f64::from_bits(second));
}

#[doc(hidden)]
impl Layout {
    /// Whether it holds a view of device memory, which with `mutable` has to be one that can be written.
    pub const fn has_views(self, only_mutable: bool) -> bool {
        match self.sort {
            _ if matches!(self.refers, Refers::Mutably) => true,
            _ if matches!(self.refers, Refers::ForReading) => !only_mutable,
            Sort::Pointer { mutable, .. } => !self.raw && (mutable || !only_mutable),
            Sort::Array(element) => element.has_views(only_mutable),
            Sort::Struct(mut fields) => {
                while let [field, rest @ ..] = fields {
                    if field.layout.has_views(only_mutable) {
                        return true;
                    }
                    fields = rest;
                }
                false
            }
            Sort::Scalar(_) | Sort::Enum | Sort::Bytes => false,
        }
    }

    pub const fn words_with_views(self) -> usize {
        if self.has_views(false) {
            assert!(
                self.size.is_multiple_of(8),
                "a function can only take a value with buffers if its size is a multiple of 8"
            );
            self.size / 8
        } else {
            0
        }
    }

    /// For a struct of 16 bytes with a view: 1 or 2 if that half holds only floats, and otherwise 0.
    ///
    /// # Panics
    /// If its fields do not tell, or its alignment changes how it is passed.
    pub const fn float_word(self) -> u8 {
        assert!(
            self.align <= 16 || !self.has_views(false),
            "where C puts a value that is aligned to more than 16 bytes depends on its version; pass it by reference"
        );
        if self.words_with_views() != 2 {
            return 0;
        }
        assert!(
            self.align <= 8,
            "a struct of 16 bytes with a view cannot be passed by value if it is aligned to 16"
        );
        let has_integer = self.integer_words(0);
        if has_integer & 1 == 0 {
            1
        } else if has_integer & 2 == 0 {
            2
        } else {
            0
        }
    }

    /// A bit for each word in which it has anything but floats, if it starts at `offset`.
    const fn integer_words(self, offset: usize) -> u8 {
        let mut words = 0;
        match self.sort {
            Sort::Scalar(Scalar::Float) => {}
            Sort::Scalar(_) | Sort::Enum | Sort::Pointer { .. } => words = 1 << (offset / 8),
            Sort::Array(element) => {
                let mut at = 0;
                while at < self.size {
                    words |= element.integer_words(offset + at);
                    at += element.size;
                }
            }
            Sort::Struct(mut fields) => {
                while let [field, rest @ ..] = fields {
                    words |= field.layout.integer_words(offset + field.offset);
                    fields = rest;
                }
            }
            Sort::Bytes => assert!(
                self.size == 0,
                "how C passes this struct depends on whether its fields are floats; derive `Param` for their types"
            ),
        }
        words
    }
}
