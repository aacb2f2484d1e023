//! How a tensor lies in memory and is cut into tiles, and the limits on that.

use crate::error::{Error, Result};
use crate::sys::{
    CUtensorMapFloatOOBfill as Fill, CUtensorMapL2promotion as Promotion,
    CUtensorMapSwizzle as RawSwizzle,
};

const MOST_RANK: usize = 5;

/// The shape of a tensor and of its tiles, for a [`TensorMap`](crate::TensorMap).
///
/// As in CUDA and in the kernel's coordinates, the dimension whose elements lie side by side comes first. A row-major
/// matrix is `[columns, rows]`. All numbers count elements. Nothing is checked until the map is made.
///
/// | What | Limit |
/// |---|---|
/// | Dimensions | 1 to 5, each of 1 to 2<sup>32</sup> elements |
/// | The first, if it is written | A multiple of 16 bytes |
/// | Strides | Multiples of 16 bytes, below 2<sup>40</sup> |
/// | A tile's sides | 1 to 256. The first is a multiple of 16 bytes, and at most the swizzle's span |
/// | Steps | 1 to 8 |
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Tiling {
    shape: Vec<usize>,
    tile: Vec<usize>,
    strides: Option<Vec<usize>>,
    steps: Option<Vec<usize>>,
    swizzle: Swizzle,
    l2_promotion: usize,
    nan_fill: bool,
}

/// How a tile's pieces of 16 bytes are shuffled in shared memory, to avoid bank conflicts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Swizzle {
    /// They stay in order.
    #[default]
    None = 0,
    /// Within spans of 32 bytes.
    Bytes32 = 32,
    /// Within spans of 64 bytes.
    Bytes64 = 64,
    /// Within spans of 128 bytes.
    Bytes128 = 128,
}

/// What a tensor map was made with. It dereferences to this, so `#[requires(map.tile[0] == 64)]` works.
///
/// Past the rank, the arrays hold 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tiles {
    /// The number of dimensions.
    pub rank: usize,
    /// The tensor's size along each.
    pub shape: [usize; MOST_RANK],
    /// How many elements lie between neighbours along each. The first is 1.
    pub strides: [usize; MOST_RANK],
    /// A tile's size along each.
    pub tile: [usize; MOST_RANK],
    /// A copy takes every so many elements along each. The first is 1.
    pub steps: [usize; MOST_RANK],
    /// How much shared memory a tile takes. A swizzled row takes a whole span.
    pub tile_bytes: usize,
    /// The swizzle's span, or 0.
    pub swizzle_bytes: usize,
}

/// Returns the error for a tiling, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)*) => {
        if !$condition {
            return Err(Error::invalid(format!($($reason)*)));
        }
    };
}

impl Tiling {
    /// A tensor with no gaps, whose tiles are not swizzled, and are filled with zeros where they stick out.
    pub fn new(shape: impl Into<Vec<usize>>, tile: impl Into<Vec<usize>>) -> Self {
        Self {
            shape: shape.into(),
            tile: tile.into(),
            strides: None,
            steps: None,
            swizzle: Swizzle::None,
            l2_promotion: 0,
            nan_fill: false,
        }
    }

    /// Sets the distance between neighbours along each dimension but the first: for a matrix, `[pitch]`.
    pub fn strides(self, strides: impl Into<Vec<usize>>) -> Self {
        Self {
            strides: Some(strides.into()),
            ..self
        }
    }

    /// Has a copy take only every so many elements of a tile, along each dimension but the first.
    pub fn steps(self, steps: impl Into<Vec<usize>>) -> Self {
        Self {
            steps: Some(steps.into()),
            ..self
        }
    }

    /// Sets the layout of a tile in shared memory.
    pub fn swizzle(self, swizzle: Swizzle) -> Self {
        Self { swizzle, ..self }
    }

    /// Has the L2 cache fetch 64, 128 or 256 bytes at a time.
    pub fn l2_promotion(self, bytes: usize) -> Self {
        Self {
            l2_promotion: bytes,
            ..self
        }
    }

    /// Fills what sticks out with the NaN that a multiply-add takes as zero. The elements must be floats.
    pub fn nan_fill(self) -> Self {
        Self {
            nan_fill: true,
            ..self
        }
    }

    /// Checks it for a view of `len` elements of this `size`.
    pub(super) fn check(
        &self,
        size: usize,
        is_float: bool,
        len: usize,
        is_written: bool,
    ) -> Result<Tiles> {
        let (Self { shape, tile, .. }, rank) = (self, self.shape.len());
        require!(
            (1..=MOST_RANK).contains(&rank),
            "a tensor has 1 to {MOST_RANK} dimensions, not {rank}"
        );
        require!(
            tile.len() == rank,
            "the shape has {rank} dimensions, and the tile {}",
            tile.len()
        );
        require!(
            shape.iter().all(|n| (1..=1 << 32).contains(n)),
            "each side of the shape {shape:?} must be 1 to 2^32"
        );
        require!(
            tile.iter().all(|n| (1..=256).contains(n)),
            "each side of the tile {tile:?} must be 1 to 256"
        );
        let dense = shape[..rank - 1].iter().scan(1_usize, |stride, &n| {
            *stride = stride.saturating_mul(n);
            Some(*stride)
        });
        let strides = self.strides.clone().unwrap_or_else(|| dense.collect());
        let steps = self.steps.clone().unwrap_or_else(|| vec![1; rank - 1]);
        for (name, given) in [("strides", strides.len()), ("steps", steps.len())] {
            require!(
                given == rank - 1,
                "{given} {name} are given, but {} dimensions follow the first",
                rank - 1
            );
        }
        require!(
            steps.iter().all(|n| (1..=8).contains(n)),
            "each of the steps {steps:?} must be 1 to 8"
        );
        for bytes in strides.iter().map(|stride| stride.saturating_mul(size)) {
            require!(
                bytes.is_multiple_of(16) && bytes < 1 << 40,
                "a stride is {bytes} bytes, but must be a multiple of 16 below 2^40; pad the rows, and give `strides`"
            );
        }
        let (row, span) = (tile[0] * size, self.swizzle as usize);
        require!(
            row.is_multiple_of(16),
            "a tile's first side is {row} bytes, which is no multiple of 16"
        );
        require!(
            span == 0 || row <= span,
            "a tile's first side is {row} bytes, and the swizzle spans only {span}"
        );
        require!(
            is_float || !self.nan_fill,
            "only floats can be filled with NaN"
        );
        require!(
            [0, 64, 128, 256].contains(&self.l2_promotion),
            "the L2 promotion is {} bytes, not 64, 128 or 256",
            self.l2_promotion
        );

        let padded = |first: &[usize], rest: &[usize]| {
            let mut all = first.iter().chain(rest).copied();
            std::array::from_fn(|_| all.next().unwrap_or(1))
        };
        let rows = (tile[1..].iter().zip(&steps)).map(|(side, &step)| side.div_ceil(step));
        let tiles = Tiles {
            rank,
            shape: padded(&[], shape),
            strides: padded(&[1], &strides),
            tile: padded(&[], tile),
            steps: padded(&[1], &steps),
            tile_bytes: rows.product::<usize>() * row.max(span),
            swizzle_bytes: span,
        };
        tiles.check_span(size, len, is_written).map(|()| tiles)
    }

    pub(super) fn options(&self) -> (RawSwizzle, Promotion, Fill) {
        let swizzle = match self.swizzle {
            Swizzle::None => RawSwizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
            Swizzle::Bytes32 => RawSwizzle::CU_TENSOR_MAP_SWIZZLE_32B,
            Swizzle::Bytes64 => RawSwizzle::CU_TENSOR_MAP_SWIZZLE_64B,
            Swizzle::Bytes128 => RawSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
        };
        let promotion = match self.l2_promotion {
            64 => Promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_64B,
            128 => Promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            256 => Promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            _ => Promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
        };
        let fill = match self.nan_fill {
            true => Fill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA,
            false => Fill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        };
        (swizzle, promotion, fill)
    }
}

impl Tiles {
    /// The driver is not told how long the memory is.
    fn check_span(&self, size: usize, len: usize, is_written: bool) -> Result<()> {
        let mut dimensions = Vec::from_iter(
            self.strides
                .into_iter()
                .zip(self.shape)
                .filter(|&(_, n)| n > 1),
        );
        dimensions.sort_unstable();
        let (mut span, row) = (1_u128, self.shape[0] * size);
        require!(
            !is_written || row.is_multiple_of(16),
            "a row is {row} bytes, and a store would write past its end up to a multiple of 16; give a first side that is one"
        );
        for (stride, n) in dimensions {
            require!(
                !is_written || stride as u128 >= span,
                "a stride of {stride} elements lies within the {span} that the smaller ones cover, so two tiles could store to one element"
            );
            span += stride as u128 * (n as u128 - 1);
        }
        require!(
            span <= len as u128,
            "the tensor spans {span} elements, but the view has {len}"
        );
        Ok(())
    }
}
