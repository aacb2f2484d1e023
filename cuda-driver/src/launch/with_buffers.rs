//! Values whose bytes refer to buffers.

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use smallvec::SmallVec;

use super::described::{Deep, Described, Shallow};
use super::field::{Param, Record};
use crate::alloc::kinds;
use crate::buffer::wrapped::Returned;
use crate::context::Context;
use crate::module::layout::{Layout, Refers};
use crate::order::{Mode, Operand, Resource};
use crate::runtime::ownership::ReleaseClosure;
use crate::sys::CUtensorMap;
use crate::{View, ViewMut};

/// A value that goes to a kernel as it is, together with the buffers that it refers to in its own way.
///
/// This is for what another library has put addresses into: CUTLASS's parameter structs, texture objects, or tensor maps
/// that [`TensorMap`](crate::TensorMap) cannot make. A launch with it is ordered by the buffers, and a graph keeps them.
/// Declare the parameter or field as `WithBuffers<'_, T>` or `&mut WithBuffers<'_, T>`. In a launch by name, it is a [`Param`].
/// If `T` does not have the members of the C++ type, add `#[unchecked_fields]`.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # let stream = cuda_driver::Context::primary(0)?.create_stream()?;
/// # fn plan(from: u64, to: u64) -> [u64; 2] { [from, to] }
/// use cuda_driver::{Args, WithBuffers};
///
/// let (a, mut c) = (stream.zeros::<f32>(64)?, stream.zeros::<f32>(64)?);
/// let params = plan(a.as_raw(), c.as_raw());
/// // SAFETY: `params` has no padding, and through it a kernel only reads `a` and writes `c`.
/// let mut params = unsafe { WithBuffers::new(params) }.reads(a.as_view()).writes(c.as_view_mut());
/// Args::new().param(&mut params);
/// # Ok::<(), cuda_driver::Error>(())
/// ```
pub struct WithBuffers<'a, T> {
    value: T,
    /// Each with the address that it had when it was added.
    buffers: SmallVec<[(View<'a, u8>, Mode, u64); 1]>,
    /// Resources with no memory, which each call reads.
    releases: Vec<Arc<Resource>>,
}

impl<'a, T: Copy> WithBuffers<'a, T> {
    /// A value that refers to no buffer yet.
    ///
    /// # Safety
    /// Every byte of `value` is initialised, so it has no padding. Before it is passed, each buffer that a kernel can read
    /// through it is added with [`reads`](Self::reads), and each that it can write with [`writes`](Self::writes). The kernel
    /// stays within those. Whatever else the value names outlives that work, for which there is [`on_release`](Self::on_release).
    #[must_use]
    pub unsafe fn new(value: T) -> Self {
        Self {
            value,
            buffers: SmallVec::new(),
            releases: Vec::new(),
        }
    }

    /// Adds a buffer that is read through the value.
    #[must_use]
    pub fn reads<E: Pod>(self, view: View<'a, E>) -> Self {
        self.with(view, Mode::Read)
    }

    /// Adds a buffer that may be read and written through the value.
    #[must_use]
    pub fn writes<E: Pod>(self, view: ViewMut<'a, E>) -> Self {
        self.with(view.into(), Mode::Write)
    }

    fn with<E: Pod>(mut self, view: View<'a, E>, mode: Mode) -> Self {
        let address = view.as_raw();
        self.buffers.push((view.into_bytes(), mode, address));
        self
    }

    /// Has `release` called on the background thread, once this and the graphs that use it are dropped and their work
    /// in `context` has finished. That is when a texture object can be destroyed.
    #[must_use]
    pub fn on_release(
        mut self,
        context: &Context,
        release: impl FnOnce() + Send + 'static,
    ) -> Self {
        let backing = Box::new(Returned(ReleaseClosure::new(release)));
        (self.releases).push(Resource::new(
            context,
            kinds::DEVICE,
            0,
            1,
            None,
            Some(backing),
        ));
        self
    }

    /// The value.
    pub fn value(&self) -> &T {
        &self.value
    }
}

// SAFETY: it writes the bytes of a `T`. It may declare writes, and so is only passed by value or by `&mut`.
unsafe impl<T: Copy> Param for WithBuffers<'_, T> {
    const LAYOUT: Layout = Layout::opaque::<T>().referring(Refers::Mutably);

    fn encode<'a>(&'a self, record: &mut Record<'_, 'a>) {
        // SAFETY: `new` was promised that all its bytes are initialised.
        let bytes =
            unsafe { std::slice::from_raw_parts((&raw const self.value).cast(), size_of::<T>()) };
        let declared = record.put_bytes(bytes);
        for (view, mode, address) in &self.buffers {
            declared.refer_opaquely(view.bytes(), *mode, *address);
        }
        (declared.operands).extend(
            self.releases
                .iter()
                .map(|it| Operand::whole(it, Mode::Read)),
        );
    }
}

// SAFETY: it writes the 128 bytes, and what they point at is not known.
unsafe impl Param for CUtensorMap {
    const LAYOUT: Layout = Layout {
        raw: true,
        ..Layout::opaque::<Self>()
    };

    fn encode<'a>(&'a self, record: &mut Record<'_, 'a>) {
        (record.put_bytes(bytemuck::bytes_of(&self.opaque)).operands).push(Operand::Untracked);
    }
}

/// Makes a reference a `Param` like its target, and describes both for calls of functions.
macro_rules! by_reference {
    ($([$($generics:tt)*] $reference:ty => $target:ty;)*) => {$(
        // SAFETY: it is encoded as its target is, and is a `&mut` if that declares writes.
        unsafe impl<$($generics)*> Param for $reference {
            const LAYOUT: Layout = <$target as Param>::LAYOUT;

            fn encode<'a>(&'a self, record: &mut Record<'_, 'a>) {
                (**self).encode(record);
            }
        }

        // SAFETY: this is the layout that it is encoded with.
        unsafe impl<$($generics)*> Described<Shallow> for $reference {
            const DESCRIPTION: Layout = <$target as Param>::LAYOUT;
        }

        // SAFETY: as above.
        unsafe impl<$($generics)*> Described<Shallow> for $target {
            const DESCRIPTION: Layout = <$target as Param>::LAYOUT;
        }
    )*};
}
pub(super) use by_reference;

by_reference!([T: Copy] &mut WithBuffers<'_, T> => WithBuffers<'_, T>;);

// SAFETY: its bytes are a `T`.
unsafe impl<T: Described<Deep>> Described<Deep> for WithBuffers<'_, T> {
    const DESCRIPTION: Layout = T::DESCRIPTION.referring(Refers::Mutably);
}

// SAFETY: as above.
unsafe impl<T: Described<Deep>> Described<Deep> for &mut WithBuffers<'_, T> {
    const DESCRIPTION: Layout = T::DESCRIPTION.referring(Refers::Mutably);
}

// SAFETY: this is the layout that it is encoded with.
unsafe impl<D> Described<D> for CUtensorMap {
    const DESCRIPTION: Layout = <Self as Param>::LAYOUT;
}

impl<T: fmt::Debug> fmt::Debug for WithBuffers<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithBuffers")
            .field("value", &self.value)
            .finish_non_exhaustive()
    }
}
