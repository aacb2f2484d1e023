//! The types whose every part is known, so that it can be compared with C++.
//!
//! Generic code cannot ask whether `T` is described, but an impl can require it. So `#[derive(Param)]` writes
//! two descriptions: one that always holds, with generic fields as bytes, and one for when those are described too.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use crate::module::layout::Layout;
use crate::{AsView, AsViewMut, DeviceBuffer, GrowableBuffer, View, ViewMut};

/// A built-in type, a struct that derives `Param`, or an array of or a pointer to those.
///
/// # Safety
/// The description is true of the type.
#[doc(hidden)]
pub unsafe trait Described<Depth> {
    const DESCRIPTION: Layout;
}

/// Leaves out generic fields, and what raw pointers point at.
#[derive(Debug)]
#[doc(hidden)]
pub enum Shallow {}

/// Has both. A raw pointer may point at the struct that it is in, so its pointee is described shallowly.
#[derive(Debug)]
#[doc(hidden)]
pub enum Deep {}

/// The type of a struct's field, in a `where` clause. The compiler cannot choose between two clauses that differ
/// only in lifetimes, so each has a number.
#[derive(Debug)]
#[doc(hidden)]
pub struct Nth<const INDEX: usize, T>(PhantomData<T>);

/// Device memory, behind any number of references.
#[doc(hidden)]
pub trait Elements {
    type Element;
}

macro_rules! elements {
    ($($buffer:ty),*; $($pointer:ty),*) => {
        $(impl<T: Pod> Elements for $buffer {
            type Element = T;
        })*
        $(impl<B: Elements + ?Sized> Elements for $pointer {
            type Element = B::Element;
        })*
    };
}
elements! {
    DeviceBuffer<T>, GrowableBuffer<T>, View<'_, T>, ViewMut<'_, T>, dyn AsView<T> + '_, dyn AsViewMut<T> + '_;
    &B, &mut B, Box<B>, Arc<B>
}

macro_rules! described {
    ($([$($generics:tt)*] $depth:ty: $type:ty = $layout:expr;)*) => {$(
        // SAFETY: the layout is that of the type's `Field`, with more said of its elements.
        unsafe impl<$($generics)*> Described<$depth> for $type {
            const DESCRIPTION: Layout = $layout;
        }
    )*};
}
described! {
    [D, T: Described<D>, const INDEX: usize] D: Nth<INDEX, T> = T::DESCRIPTION;
    [D, T: Described<D>, const N: usize] D: [T; N] = Layout::array(&T::DESCRIPTION, N);
    [D, T: ?Sized] D: PhantomData<T> = Layout::opaque::<()>();
    [D, T: Described<D> + Pod] D: View<'_, T> = Layout::pointer_to(&T::DESCRIPTION, false);
    [D, T: Described<D> + Pod] D: ViewMut<'_, T> = Layout::pointer_to(&T::DESCRIPTION, true);
    [D, B: Elements<Element: Described<D>> + ?Sized] D: &B = Layout::pointer_to(&B::Element::DESCRIPTION, false);
    [D, B: Elements<Element: Described<D>> + ?Sized] D: &mut B = Layout::pointer_to(&B::Element::DESCRIPTION, true);
    [D, B: Elements + Described<D>] D: Option<B> = B::DESCRIPTION;
    [T: Described<Shallow>] Deep: *const T = Layout::raw_pointer(&T::DESCRIPTION, false);
    [T: Described<Shallow>] Deep: *mut T = Layout::raw_pointer(&T::DESCRIPTION, true);
    [T] Shallow: *const T = Layout::raw_pointer(&const { Layout::opaque::<T>() }, false);
    [T] Shallow: *mut T = Layout::raw_pointer(&const { Layout::opaque::<T>() }, true);
}
