//! Tells the macro's constant assertions what hides behind a type's name.

use std::marker::PhantomData;

use bytemuck::NoUninit;

use super::described::{Deep, Described, Shallow};
use super::field::{Plain, Route};
use crate::module::layout::{Layout, Scalar, Sort};

/// A type that C++ has its own name for.
#[doc(hidden)]
pub trait Primitive: NoUninit {
    const SCALAR: Scalar;
    const LAYOUT: Layout = Layout::new::<Self>(Sort::Scalar(Self::SCALAR));
}

macro_rules! primitives {
    ($($scalar:ident: $($type:ty),*;)*) => {$($(
        impl Primitive for $type {
            const SCALAR: Scalar = Scalar::$scalar;
        }
        // SAFETY: the list below gives each type its sort.
        unsafe impl<D> Described<D> for $type {
            const DESCRIPTION: Layout = <$type as Primitive>::LAYOUT;
        }
        super::typed::by_value!($type);
    )*)*};
}

primitives! {
    Signed: i8, i16, i32, i64, i128, isize;
    Unsigned: u8, u16, u32, u64, u128, usize;
    Bool: bool;
    Float: f32, f64;
}

#[cfg(feature = "half")]
primitives! {
    Half: half::f16;
    BFloat16: half::bf16;
}

/// Each constant of `Probe::<T>` is the inherent one if `T` meets its bound, and else that of a trait below.
#[derive(Debug)]
#[doc(hidden)]
pub struct Probe<T>(PhantomData<T>);

#[doc(hidden)]
impl<T: Primitive> Probe<T> {
    pub const SCALAR: Option<Scalar> = Some(T::SCALAR);
}

#[doc(hidden)]
impl<T: Described<Deep>> Probe<T> {
    pub const DEEP: Option<Layout> = Some(T::DESCRIPTION);
}

#[doc(hidden)]
impl<T: Described<Shallow>> Probe<T> {
    pub const SHALLOW: Option<Layout> = Some(T::DESCRIPTION);
}

/// A type can be `Pod` and derive `Param` too, which would leave the compiler two families to choose from.
#[doc(hidden)]
impl<T: NoUninit> Probe<T> {
    pub const ROUTE: Route<Plain> = Route::NEW;
}

#[doc(hidden)]
pub trait Opaque {
    const SCALAR: Option<Scalar> = None;
    const DEEP: Option<Layout> = None;
    const SHALLOW: Option<Layout> = None;
}

impl<T> Opaque for Probe<T> {}

#[doc(hidden)]
pub trait AnyRoute<M> {
    const ROUTE: Route<M> = Route::NEW;
}

impl<T, M> AnyRoute<M> for Probe<T> {}
