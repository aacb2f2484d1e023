//! CUDA's vector types, such as `float4` and `__half2`, with their alignment.
//!
//! They can be elements, arguments and fields. `Vec4<i16>` is `short4`, and so on for every number.
//!
//! ```
//! use cuda_driver::vector::Float4;
//!
//! let colour = Float4::from([1.0, 0.5, 0.0, 1.0]);
//! assert_eq!((colour.y, align_of::<Float4>()), (0.5, 16));
//! ```

use bytemuck::{Pod, Zeroable};

use super::described::Described;
use super::scalar::Primitive;
use super::typed::parameter;
use crate::module::layout::{Layout, Named};

/// A number that vectors are made of. Sealed.
pub trait Lane: Pod + Default + PartialEq + std::fmt::Debug + sealed::Lane {}

mod sealed {
    /// Each type is only there for its alignment.
    pub trait Lane: super::Primitive {
        type Two: Copy + Default + PartialEq;
        type Three: Copy + Default + PartialEq;
        type Four: Copy + Default + PartialEq;
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    #[repr(align(16))]
    pub struct Sixteen;
}

macro_rules! lanes {
    ($two:ty, $four:ty: $($type:ty),*) => {$(
        impl Lane for $type {}

        impl sealed::Lane for $type {
            type Two = $two;
            type Three = Self;
            type Four = $four;
        }
    )*};
}
lanes!(u16, u32: i8, u8);
lanes!(u32, u64: i16, u16);
lanes!(u64, sealed::Sixteen: i32, u32, f32);
lanes!(sealed::Sixteen, sealed::Sixteen: i64, u64, f64);
#[cfg(feature = "half")]
lanes!(u32, u64: half::f16, half::bf16);

macro_rules! vectors {
    ($($(#[$doc:meta])* $name:ident: $len:literal as $alignment:ident, $($lane:ident)*;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq)]
        #[repr(C)]
        #[expect(missing_docs, reason = "the lanes are named as in CUDA")]
        pub struct $name<T: Lane> {
            alignment: [T::$alignment; 0],
            $(pub $lane: T,)*
        }

        impl<T: Lane> $name<T> {
            /// A vector with these lanes.
            pub const fn new($($lane: T),*) -> Self {
                Self { alignment: [], $($lane),* }
            }

            const LAYOUT: Layout = Layout::record(
                &const { Named::in_order([$(T::LAYOUT.named(stringify!($lane))),*]) },
                align_of::<Self>(),
            );
        }

        impl<T: Lane> From<[T; $len]> for $name<T> {
            fn from([$($lane),*]: [T; $len]) -> Self {
                Self::new($($lane),*)
            }
        }

        impl<T: Lane> From<$name<T>> for [T; $len] {
            fn from(vector: $name<T>) -> Self {
                [$(vector.$lane),*]
            }
        }

        impl<T: Lane> std::fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($name))$(.field(&self.$lane))*.finish()
            }
        }

        // SAFETY: it holds only numbers.
        unsafe impl<T: Lane> Zeroable for $name<T> {}

        // SAFETY: as above, and its alignment divides their size, so it has no padding.
        unsafe impl<T: Lane> Pod for $name<T> {}

        // SAFETY: these are its fields.
        unsafe impl<D, T: Lane> Described<D> for $name<T> {
            const DESCRIPTION: Layout = Self::LAYOUT;
        }

        parameter!([T: Lane] $name<T>, $name::<T>::LAYOUT, <'a> |value: Self, args| args.value(value));
    )*};
}
vectors! {
    /// Two lanes, aligned to their size.
    Vec2: 2 as Two, x y;
    /// Three lanes, aligned as one is.
    Vec3: 3 as Three, x y z;
    /// Four lanes, aligned to their size, but to at most 16 bytes.
    Vec4: 4 as Four, x y z w;
}

macro_rules! aliases {
    ($($name:ident = $type:ty, $c:literal;)*) => {$(
        #[doc = concat!("`", $c, "`.")]
        pub type $name = $type;
    )*};
}
aliases! {
    Float2 = Vec2<f32>, "float2";
    Float3 = Vec3<f32>, "float3";
    Float4 = Vec4<f32>, "float4";
    Double2 = Vec2<f64>, "double2";
    Int2 = Vec2<i32>, "int2";
    Int3 = Vec3<i32>, "int3";
    Int4 = Vec4<i32>, "int4";
    Uint2 = Vec2<u32>, "uint2";
    Uint3 = Vec3<u32>, "uint3";
    Uint4 = Vec4<u32>, "uint4";
    Uchar4 = Vec4<u8>, "uchar4";
}
#[cfg(feature = "half")]
aliases! {
    Half2 = Vec2<half::f16>, "__half2";
    BFloat162 = Vec2<half::bf16>, "__nv_bfloat162";
}
