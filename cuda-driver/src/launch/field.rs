//! What can be passed by value, alone or as a field of a struct.
//!
//! The families of types overlap as far as coherence can tell, since `bytemuck` is free to add
//! impls. So `Field` and `Buffer` take a marker, which the compiler infers from the one impl that
//! applies.

use std::marker::PhantomData;

use bytemuck::{NoUninit, Pod};

use super::Args;
use super::slice::Slice;
use crate::buffer::raw_call::Declared;
use crate::module::layout::Layout;
use crate::{AsView, AsViewMut, View, ViewMut};

/// A `repr(C)` struct that a kernel takes by value, even with padding or device memory in it.
///
/// Derive it with [`#[derive(Param)]`](macro@crate::Param). Numbers, `bool` and types that are
/// [`bytemuck::Pod`] or [`bytemuck::NoUninit`] are passed as they are, and need it only to have their
/// fields checked against C++.
///
/// # Safety
/// Only the derive and this crate implement this trait.
pub unsafe trait Param {
    #[doc(hidden)]
    const LAYOUT: Layout;

    #[doc(hidden)]
    fn encode<'a>(&'a self, record: &mut Record<'_, 'a>);
}

impl<'a> Args<'a> {
    /// Adds a struct that derives [`Param`], a tensor map or a [`WithBuffers`](crate::WithBuffers). The buffers in it are ordered like arguments,
    /// and it is borrowed mutably because the kernel may write some of them.
    #[inline]
    pub fn param<P: Param>(&mut self, value: &'a mut P) -> &mut Self {
        self.field::<P, Derived>(value)
    }

    /// The same for a caller that sees to the borrow.
    pub(crate) fn shared_param<P: Param>(&mut self, value: &'a P) -> &mut Self {
        self.field::<P, Derived>(value)
    }

    #[inline]
    pub(super) fn field<F: Field<M>, M>(&mut self, value: &'a F) -> &mut Self {
        let start = self.reserve(F::LAYOUT.size);
        value.write(self, start);
        self
    }
}

/// A field that the kernel sees as a pointer.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a view of device memory")]
#[doc(hidden)]
pub trait Buffer<M> {
    const LAYOUT: Layout;

    fn slice(&self) -> Slice<'_>;
}

#[doc(hidden)]
impl<'a> Slice<'a> {
    #[inline]
    pub fn of<B: Buffer<M>, M>(field: &'a B) -> Self {
        field.slice()
    }
}

impl<T: Pod> Buffer<()> for View<'_, T> {
    const LAYOUT: Layout = Layout::slice::<T>(false);

    #[inline]
    fn slice(&self) -> Slice<'_> {
        Slice::read(self)
    }
}

impl<T: Pod> Buffer<()> for ViewMut<'_, T> {
    const LAYOUT: Layout = Layout::slice::<T>(true);

    #[inline]
    fn slice(&self) -> Slice<'_> {
        Slice::written(self)
    }
}

impl<T: Pod, V: AsView<T> + ?Sized> Buffer<T> for &V {
    const LAYOUT: Layout = Layout::slice::<T>(false);

    #[inline]
    fn slice(&self) -> Slice<'_> {
        Slice::read(*self)
    }
}

impl<T: Pod, V: AsViewMut<T> + ?Sized> Buffer<T> for &mut V {
    const LAYOUT: Layout = Layout::slice::<T>(true);

    #[inline]
    fn slice(&self) -> Slice<'_> {
        Slice::written(&**self)
    }
}

impl<B: Buffer<M>, M> Buffer<M> for Option<B> {
    const LAYOUT: Layout = <B as Buffer<M>>::LAYOUT;

    #[inline]
    fn slice(&self) -> Slice<'_> {
        self.as_ref().map_or(Slice::NULL, B::slice)
    }
}

/// A type that can be a kernel's parameter or a field of one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "derive `cuda_driver::Param` for a `repr(C)` struct, or `bytemuck::NoUninit` for an enum",
    note = "in a struct, device memory is a `View<'_, T>` or a `ViewMut<'_, T>`"
)]
#[doc(hidden)]
pub trait Field<M> {
    /// What the kernel sees. A new impl for a type of our own can have `()` for `M`, and a `Layout::record` for this.
    const LAYOUT: Layout;

    /// Writes its bytes at `start`, where `args` has zeroed room for them, and declares its operands there.
    /// Addresses come from `Args::tracked`. If it declares a write, whatever calls this must hold the value mutably.
    fn write<'a>(&'a self, args: &mut Args<'a>, start: usize);
}

/// Names the family of `Field` that a value is passed as.
#[derive(Debug)]
#[doc(hidden)]
pub struct Route<M>(PhantomData<M>);

impl<M> Route<M> {
    pub(super) const NEW: Self = Self(PhantomData);
}

#[derive(Debug)]
#[doc(hidden)]
pub enum Plain {}
#[derive(Debug)]
#[doc(hidden)]
pub enum Derived {}
#[derive(Debug)]
#[doc(hidden)]
pub enum Raw {}
#[derive(Debug)]
#[doc(hidden)]
pub struct Tracked<M>(PhantomData<M>);

impl<T: NoUninit> Field<Plain> for T {
    const LAYOUT: Layout = Layout::opaque::<T>();

    #[inline]
    fn write<'a>(&'a self, args: &mut Args<'a>, start: usize) {
        args.overwrite(start, bytemuck::bytes_of(self));
    }
}

impl<P: Param> Field<Derived> for P {
    const LAYOUT: Layout = <P as Param>::LAYOUT;

    #[inline]
    fn write<'a>(&'a self, args: &mut Args<'a>, start: usize) {
        self.encode(&mut Record::new(args, start));
    }
}

impl<B: Buffer<M>, M> Field<Tracked<M>> for B {
    const LAYOUT: Layout = <B as Buffer<M>>::LAYOUT;

    #[inline]
    fn write<'a>(&'a self, args: &mut Args<'a>, start: usize) {
        let address = args.tracked(self.slice());
        args.overwrite(start, &address.to_ne_bytes());
    }
}

macro_rules! raw_pointers {
    ($($pointer:ty: $mutable:literal),*) => {$(
        impl<T> Field<Raw> for $pointer {
            const LAYOUT: Layout = Layout::raw_pointer(&const { Layout::opaque::<T>() }, $mutable);

            #[inline]
            fn write<'a>(&'a self, args: &mut Args<'a>, start: usize) {
                let address = args.untracked::<T>(*self);
                args.overwrite(start, &address.to_ne_bytes());
            }
        }
    )*};
}
raw_pointers!(*const T: false, *mut T: true);

/// Arrays of what is not plain; a plain array is plain itself.
macro_rules! arrays {
    ($([$($generics:tt)*] $element:ty, $marker:ty;)*) => {$(
        impl<$($generics)* const N: usize> Field<[$marker; 1]> for [$element; N] {
            const LAYOUT: Layout = Layout::array(&<$element as Field<$marker>>::LAYOUT, N);

            #[inline]
            fn write<'a>(&'a self, args: &mut Args<'a>, start: usize) {
                let mut record = Record::new(args, start);
                self.iter().for_each(|element| record.put::<_, $marker>(element, Route::NEW));
            }
        }
    )*};
}
arrays! {
    [P: Param,] P, Derived;
    [B: Buffer<M>, M,] B, Tracked<M>;
    [T,] *const T, Raw;
    [T,] *mut T, Raw;
    [] bool, Plain;
}

#[doc(hidden)]
impl Layout {
    /// A parameter or a field: the first of its descriptions that there is.
    pub const fn of<F: Field<M>, M>(_: Route<M>, described: [Option<Self>; 2]) -> Self {
        match described {
            [Some(layout), _] | [_, Some(layout)] => layout,
            _ => F::LAYOUT,
        }
    }
}

/// Writes the fields of a struct one after another, as C lays them out.
#[derive(Debug)]
#[doc(hidden)]
pub struct Record<'args, 'a> {
    args: &'args mut Args<'a>,
    start: usize,
    filled: usize,
}

#[doc(hidden)]
impl<'args, 'a> Record<'args, 'a> {
    #[inline]
    pub(super) fn new(args: &'args mut Args<'a>, start: usize) -> Self {
        Self {
            args,
            start,
            filled: 0,
        }
    }

    #[inline]
    pub fn put<F: Field<M>, M>(&mut self, field: &'a F, _: Route<M>) {
        let offset = self.filled.next_multiple_of(F::LAYOUT.align);
        field.write(self.args, self.start + offset);
        self.filled = offset + F::LAYOUT.size;
    }

    /// Writes a value that has no fields, and gives the list for what it refers to.
    pub(super) fn put_bytes(&mut self, bytes: &[u8]) -> &mut Declared<'a> {
        self.args.overwrite(self.start, bytes);
        self.args.declared()
    }
}
