//! Tensor maps, through which kernels have the Tensor Memory Accelerator copy tiles.

mod tiling;

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use bytemuck::Pod;

pub use self::tiling::{Swizzle, Tiles, Tiling};
use super::described::{Deep, Described, Shallow};
use super::field::{Param, Record};
use super::with_buffers::{WithBuffers, by_reference};
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::module::layout::{Layout, Refers};
use crate::runtime::table::call;
use crate::sys::{self, CUtensorMap, CUtensorMapDataType as DataType};
use crate::{View, ViewMut};

/// A `CUtensorMap` through which a kernel reads tiles of a view. It needs compute capability 9.0.
///
/// Declare a `const __grid_constant__ CUtensorMap` parameter as `&TensorMap<'_, T>`, or as
/// [`&mut TensorMapMut<'_, T>`](TensorMapMut) if the kernel stores through it. Either can also be passed by value, or be a field
/// of a [`Param`] struct. The launch is ordered as if it were given the view. The fields of [`Tiles`] can be used in `#[launch]` and
/// `#[requires]`, and a `safe fn` needs them: the tile decides how much shared memory a load writes.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # let stream = cuda_driver::Context::primary(0)?.create_stream()?;
/// use cuda_driver::{TensorMap, TensorMapMut, Tiling};
///
/// #[cuda_driver::kernels(Images)]
/// unsafe extern "C" {
///     #[launch(grid = (from.shape[0].div_ceil(32), from.shape[1].div_ceil(8)), block = 1)]
///     #[requires(from.rank == 2, from.tile[0] == 32, from.tile[1] == 8, to.rank == 2, to.tile_bytes == from.tile_bytes)]
///     safe fn copy_tiles(from: &TensorMap<'_, f32>, to: &mut TensorMapMut<'_, f32>);
/// }
///
/// let (x, mut y) = (stream.zeros::<f32>(640 * 480)?, stream.zeros::<f32>(640 * 480)?);
/// let tiling = Tiling::new([640, 480], [32, 8]);
/// let from = TensorMap::new(x.as_view(), &tiling)?;
/// let to = TensorMapMut::new(y.as_view_mut(), &tiling)?;
/// # Ok::<(), cuda_driver::Error>(())
/// ```
#[doc(alias("CUtensorMap", "cuTensorMapEncodeTiled", "TMA"))]
pub struct TensorMap<'a, T> {
    map: WithBuffers<'a, CUtensorMap>,
    tiles: Tiles,
    elements: PhantomData<T>,
}

/// A [`TensorMap`] through which a kernel may also store tiles.
pub struct TensorMapMut<'a, T>(TensorMap<'a, T>);

/// An element that a tensor map can have. For others, such as fp8, [cast](View::cast) the view to integers of their size. Sealed.
pub trait TensorElement: Pod + sealed::Element {}

mod sealed {
    pub trait Element {
        const TYPE: super::DataType;
        const IS_FLOAT: bool;
    }
}

macro_rules! elements {
    ($is_float:literal: $($type:ty = $name:ident),*) => {$(
        impl TensorElement for $type {}

        impl sealed::Element for $type {
            const TYPE: DataType = DataType::$name;
            const IS_FLOAT: bool = $is_float;
        }
    )*};
}
elements!(false: u8 = CU_TENSOR_MAP_DATA_TYPE_UINT8, i8 = CU_TENSOR_MAP_DATA_TYPE_UINT8);
elements!(false: u16 = CU_TENSOR_MAP_DATA_TYPE_UINT16, i16 = CU_TENSOR_MAP_DATA_TYPE_UINT16);
elements!(false: u32 = CU_TENSOR_MAP_DATA_TYPE_UINT32, i32 = CU_TENSOR_MAP_DATA_TYPE_INT32);
elements!(false: u64 = CU_TENSOR_MAP_DATA_TYPE_UINT64, i64 = CU_TENSOR_MAP_DATA_TYPE_INT64);
elements!(true: f32 = CU_TENSOR_MAP_DATA_TYPE_FLOAT32, f64 = CU_TENSOR_MAP_DATA_TYPE_FLOAT64);
#[cfg(feature = "half")]
elements!(true: half::f16 = CU_TENSOR_MAP_DATA_TYPE_FLOAT16, half::bf16 = CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);

impl<'a, T: TensorElement> TensorMap<'a, T> {
    /// Describes the start of `view` as a tensor.
    ///
    /// # Errors
    /// If the tensor does not fit in the view, the view does not start at a multiple of 16 bytes, the tiling is beyond
    /// [the limits](Tiling), or the device has no tensor maps.
    pub fn new(view: View<'a, T>, tiling: &Tiling) -> Result<Self> {
        let map = Self::describe(&view, tiling, false)?;
        Ok(Self {
            map: map.map.reads(view),
            ..map
        })
    }

    /// The caller adds the view.
    fn describe(view: &View<'_, T>, tiling: &Tiling, is_written: bool) -> Result<Self> {
        let encode = || {
            let (context, address) = (view.context(), view.as_raw());
            let capability = context.device().compute_capability()?;
            if capability.major < 9 {
                let reason =
                    format!("that needs compute capability 9.0, and this device has {capability}");
                return Err(Error::new(ErrorKind::Unsupported, reason));
            }
            let tiles = tiling.check(size_of::<T>(), T::IS_FLOAT, view.len(), is_written)?;
            if let past @ 1.. = address % 16 {
                return Err(Error::invalid(format!(
                    "the view starts {past} bytes past a multiple of 16"
                )));
            }
            let (_current, mut map) = (context.make_current_relaxed()?, CUtensorMap::default());
            let (shape, strides) = (
                tiles.shape.map(|n| n as u64),
                tiles.strides.map(|n| (n * size_of::<T>()) as u64),
            );
            let (tile, steps) = (tiles.tile.map(|n| n as u32), tiles.steps.map(|n| n as u32));
            let (swizzle, promotion, fill) = tiling.options();
            // SAFETY: `map` is writable and aligned, and each array has an entry for every dimension.
            unsafe {
                call!(cuTensorMapEncodeTiled(
                    &mut map,
                    T::TYPE,
                    tiles.rank as u32,
                    std::ptr::without_provenance_mut(address as usize),
                    shape.as_ptr(),
                    strides[1..].as_ptr(),
                    tile.as_ptr(),
                    steps.as_ptr(),
                    sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                    swizzle,
                    promotion,
                    fill
                ))
            }?;
            // SAFETY: it is 16 words, and the hardware keeps accesses within the tensor, which lies in the view.
            let map = unsafe { WithBuffers::new(map) };
            Ok(Self {
                map,
                tiles,
                elements: PhantomData,
            })
        };
        encode().doing("make a tensor map")
    }
}

impl<'a, T: TensorElement> TensorMapMut<'a, T> {
    /// Describes the start of `view` as a tensor.
    ///
    /// # Errors
    /// As [`TensorMap::new`], if a row is no multiple of 16 bytes, and if the strides give two coordinates the same element.
    pub fn new(view: ViewMut<'a, T>, tiling: &Tiling) -> Result<Self> {
        let map = TensorMap::describe(&view.as_view(), tiling, true)?;
        Ok(Self(TensorMap {
            map: map.map.writes(view),
            ..map
        }))
    }
}

impl<T> Deref for TensorMap<'_, T> {
    type Target = Tiles;

    fn deref(&self) -> &Tiles {
        &self.tiles
    }
}

impl<T> Deref for TensorMapMut<'_, T> {
    type Target = Tiles;

    fn deref(&self) -> &Tiles {
        &self.0
    }
}

macro_rules! params {
    ($($type:ident: $refers:ident, $($field:tt).*;)*) => {$(
        // SAFETY: it writes a `CUtensorMap`, and only the mutable kind declares a write.
        unsafe impl<T> Param for $type<'_, T> {
            const LAYOUT: Layout = Layout::opaque::<CUtensorMap>().referring(Refers::$refers);

            fn encode<'a>(&'a self, record: &mut Record<'_, 'a>) {
                self.$($field).*.encode(record);
            }
        }

        // SAFETY: this is the layout that it is encoded with.
        unsafe impl<T> Described<Deep> for $type<'_, T> {
            const DESCRIPTION: Layout = <Self as Param>::LAYOUT;
        }

        impl<T> fmt::Debug for $type<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($type)).field(&**self).finish()
            }
        }
    )*};
}
params! {
    TensorMap: ForReading, map;
    TensorMapMut: Mutably, 0 . map;
}
by_reference! {
    [T] &TensorMap<'_, T> => TensorMap<'_, T>;
    [T] &mut TensorMapMut<'_, T> => TensorMapMut<'_, T>;
}
