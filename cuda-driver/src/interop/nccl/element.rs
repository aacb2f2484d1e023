//! What NCCL moves, and how it reduces it.

use cuda_driver::bytemuck::Pod;

/// How the ranks' elements are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum = 0,
    /// Their product.
    Product = 1,
    /// The greatest.
    Max = 2,
    /// The least.
    Min = 3,
    /// Their sum, divided by the number of ranks.
    Mean = 4,
}

/// A type that NCCL has. Move any other as bytes, through `cast`.
///
/// # Safety
/// Only this module implements it.
pub unsafe trait Element: Pod {
    /// Its `ncclDataType_t`.
    #[doc(hidden)]
    const KIND: i32;
}

macro_rules! elements {
    ($($type:ty = $kind:literal),*) => {$(
        // SAFETY: NCCL's type has the same size.
        unsafe impl Element for $type {
            const KIND: i32 = $kind;
        }
    )*};
}
elements!(
    i8 = 0,
    u8 = 1,
    i32 = 2,
    u32 = 3,
    i64 = 4,
    u64 = 5,
    f32 = 7,
    f64 = 8
);
#[cfg(feature = "half")]
elements!(half::f16 = 6, half::bf16 = 9);
