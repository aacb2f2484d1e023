//! Tells the macro's constant assertions what hides behind a type's name.

use std::marker::PhantomData;

use crate::module::layout::{Layout, Sort};

/// The sorts of built-in type. The macro has an enum with the same variants.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub enum Scalar {
    Signed,
    Unsigned,
    Bool,
    Float,
    Half,
    BFloat16,
}

/// A type that C++ has its own name for.
#[doc(hidden)]
pub trait Primitive: bytemuck::NoUninit {
    const SCALAR: Scalar;
    const LAYOUT: Layout = Layout::new::<Self>(match Self::SCALAR {
        Scalar::Signed | Scalar::Unsigned | Scalar::Bool => Sort::Integer,
        Scalar::Float => Sort::Float,
        // CUDA's headers define these as structs.
        Scalar::Half | Scalar::BFloat16 => Sort::Bytes,
    });
}

macro_rules! primitives {
    ($($scalar:ident: $($type:ty),*;)*) => {$($(
        impl Primitive for $type {
            const SCALAR: Scalar = Scalar::$scalar;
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

/// `Probe::<T>::SCALAR` is the inherent constant if `T` is primitive, and else [`Opaque`]'s.
#[derive(Debug)]
#[doc(hidden)]
pub struct Probe<T>(PhantomData<T>);

#[doc(hidden)]
impl<T: Primitive> Probe<T> {
    pub const SCALAR: Option<Scalar> = Some(T::SCALAR);
}

#[doc(hidden)]
pub trait Opaque {
    const SCALAR: Option<Scalar> = None;
}

impl<T> Opaque for Probe<T> {}

/// Whether memory that holds `T`s can be read as a C++ type with this layout.
pub const fn can_point_at<T>(size: usize, align: usize) -> bool {
    size_of::<T>() == size && align_of::<T>() >= align
}
