//! Other libraries' calls as ordered operations.

use std::sync::Arc;

use bytemuck::Pod;

use super::device::DeviceBuffer;
use super::endpoint::Sealed;
use super::growable::GrowableBuffer;
use super::pinned::PinnedBuffer;
use super::view::{View, ViewMut};
use crate::alloc::place::Region;
use crate::error::{Doing, Error, Result};
use crate::order::{Mode, Operand, Operands};
use crate::stream::Stream;
use crate::sys::CUstream;

/// The buffers of a [`Stream::with_raw`] call. Sealed.
///
/// | Argument | The closure gets | Ordered as |
/// |---|---|---|
/// | `&` of a buffer or view, or a [`View`] | `*const T` | a read |
/// | `&mut` of a buffer or [`ViewMut`], or a [`ViewMut`] | `*mut T` | a write |
/// | `&` or `&mut` of a [`Table`](crate::Table) | `*const *const T` or `*const *mut T` | a read or a write of each row |
/// | an `Option`, array, `Vec` or tuple (up to 12) of these | the same of pointers | each by itself |
pub trait RawArgs {
    /// What the closure gets.
    type Raw;

    #[doc(hidden)]
    fn declare<'a>(&'a self, operands: &mut Declared<'a>, _: Sealed) -> Self::Raw;
}

/// The operands of an argument that has several, in a type that the sealed traits can name.
#[derive(Default)]
#[expect(
    missing_debug_implementations,
    reason = "not nameable outside the crate"
)]
pub struct Declared<'a> {
    pub(crate) operands: Operands<'a>,
    has_moved: bool,
}

impl<'a> Declared<'a> {
    /// Adds memory whose `address` was written down earlier, as in a table.
    #[inline]
    pub(crate) fn refer(&mut self, region: Region<'a>, mode: Mode, address: u64) {
        self.has_moved |= region.address() != address;
        self.operands.push(region.argument(mode));
    }

    /// The same for an address in a form that we do not know, as in a tensor map.
    #[inline]
    pub(crate) fn refer_opaquely(&mut self, region: Region<'a>, mode: Mode, address: u64) {
        self.has_moved |= region.address() != address;
        self.operands.push(region.argument(mode).fixed());
    }

    /// The operands, if each address is still true.
    #[inline]
    pub(crate) fn checked(&self) -> Result<&[Operand<'a>]> {
        match self.has_moved {
            false => Ok(&self.operands),
            true => Err(Error::invalid(
                "an argument holds the address of a buffer that has since moved out of its capture's arena; make the argument again",
            )),
        }
    }
}

impl Stream {
    /// Lets another library queue work on this stream, ordered like our own, and returns what `body` returns.
    ///
    /// `body` runs with the context current and no lock held, and gets the stream's handle and the buffers'
    /// addresses. The work that it queues on that stream comes after what the buffers need, and later work on them
    /// comes after it, also if `body` panics. It may call this library. In a capture the work is captured, and the
    /// graph keeps the buffers. Each call costs up to two events, and has the effect of [`as_raw`](Self::as_raw).
    ///
    /// The `unsafe` code in `body` must use the addresses only in work that it queues on this stream (or joins back
    /// to it) before it returns, must not write through a `*const`, and must end any capture that it begins.
    /// Once it has queued work, it must not have the stream join a capture by a raw wait, which would hide that work.
    /// [`wait_stream`](Self::wait_stream) and [`wait_event`](Self::wait_event) only let it join one that
    /// [`capture`](Self::capture) began in `body`.
    ///
    /// ```
    /// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
    /// # use cuda_driver::sys::CUstream;
    /// # unsafe fn scale(_: CUstream, _: usize, _: *const f32, _: *mut f32) -> i32 { 0 }
    /// # let stream = cuda_driver::Context::primary(0)?.create_stream()?;
    /// let (a, mut c) = (stream.upload(&[1.0f32; 8])?, stream.uninit::<f32>(8)?);
    /// // SAFETY: `scale` reads 8 elements of `a` and writes 8 of `c`, on the stream that it is given.
    /// let status = stream.with_raw((&a, &mut c), |stream, (a, c)| unsafe { scale(stream, 8, a, c) })?;
    /// # Ok::<(), cuda_driver::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a buffer is of another context, or read-only and given as `&mut`, or the driver fails.
    ///
    /// If a buffer still waits for its contents from a graph that someone else captured, `body` may be that graph's
    /// first replay. So the call then waits for the stream after `body`, and fails if no replay has taken place.
    pub fn with_raw<A: RawArgs, R>(
        &self,
        buffers: A,
        body: impl FnOnce(CUstream, A::Raw) -> R,
    ) -> Result<R> {
        let mut operands = Declared::default();
        let raw = buffers.declare(&mut operands, Sealed);
        operands.operands.push(Operand::Untracked);
        (operands.checked())
            .and_then(|operands| {
                self.queue()
                    .submit_raw(operands, |stream| body(stream, raw))
            })
            .doing("make a raw call")
    }
}

macro_rules! buffers {
    ($access:ident as $pointer:ty: $([$($location:ident)?] $type:ty),*) => {$(
        impl<T: Pod, $($location)?> RawArgs for $type {
            type Raw = $pointer;

            fn declare<'a>(&'a self, operands: &mut Declared<'a>, _: Sealed) -> $pointer {
                let region = self.bytes();
                operands.operands.push(region.argument(Mode::$access));
                region.host_pointer().cast()
            }
        }
    )*};
}
buffers!(Read as *const T: [] &DeviceBuffer<T>, [] &GrowableBuffer<T>, [] &Arc<DeviceBuffer<T>>, [] &PinnedBuffer<T>, [L] View<'_, T, L>, [L] &View<'_, T, L>, [L] &ViewMut<'_, T, L>);
buffers!(Write as *mut T: [] &mut DeviceBuffer<T>, [] &mut GrowableBuffer<T>, [] &mut PinnedBuffer<T>, [L] ViewMut<'_, T, L>, [L] &mut ViewMut<'_, T, L>);

impl<A: RawArgs> RawArgs for Option<A> {
    type Raw = Option<A::Raw>;

    fn declare<'a>(&'a self, operands: &mut Declared<'a>, _: Sealed) -> Self::Raw {
        self.as_ref().map(|one| one.declare(operands, Sealed))
    }
}

impl<A: RawArgs> RawArgs for Vec<A> {
    type Raw = Vec<A::Raw>;

    fn declare<'a>(&'a self, operands: &mut Declared<'a>, _: Sealed) -> Self::Raw {
        self.iter()
            .map(|one| one.declare(operands, Sealed))
            .collect()
    }
}

impl<A: RawArgs, const N: usize> RawArgs for [A; N] {
    type Raw = [A::Raw; N];

    fn declare<'a>(&'a self, operands: &mut Declared<'a>, _: Sealed) -> Self::Raw {
        self.each_ref().map(|one| one.declare(operands, Sealed))
    }
}

impl RawArgs for () {
    type Raw = ();

    fn declare<'a>(&'a self, _: &mut Declared<'a>, _: Sealed) {}
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: RawArgs, $($rest: RawArgs),*> RawArgs for ($first, $($rest,)*) {
            type Raw = ($first::Raw, $($rest::Raw,)*);

            #[expect(non_snake_case, reason = "each value is named for its type")]
            fn declare<'a>(&'a self, operands: &mut Declared<'a>, _: Sealed) -> Self::Raw {
                let ($first, $($rest,)*) = self;
                ($first.declare(operands, Sealed), $($rest.declare(operands, Sealed),)*)
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H I J K L);
