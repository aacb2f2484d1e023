//! Kernels and their declarations, as a crate that depends on `cuda-driver` has them.

use bytemuck::{NoUninit, Pod, Zeroable};
use cuda_driver::{Param, View, ViewMut};

/// The side of a tile of [`Portable::matmul`], as `build.rs` defines it.
const TILE: usize = 16;

/// CUDA's `float4`.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Float4(pub [f32; 4]);

/// How the four lanes are combined.
#[derive(Clone, Copy, Debug, NoUninit)]
#[repr(u8)]
pub enum Fold {
    /// Added.
    Sum,
    /// Multiplied.
    Product,
}

/// The parameters of [`Portable::fold`].
#[derive(Debug, Param)]
#[repr(C, align(64))]
pub struct FoldJob<'a> {
    /// Whether the folded value changes sign.
    pub negate: bool,
    /// How to fold.
    pub fold: Fold,
    /// Added last.
    pub offset: f64,
    /// The input.
    pub from: View<'a, Float4>,
    /// The output.
    pub to: ViewMut<'a, f64>,
}

/// `x * factor + offset`. It is an element of buffers, and derives `Param` to have its fields checked.
#[derive(Clone, Copy, Debug, Param, Pod, Zeroable)]
#[repr(C)]
pub struct Affine {
    /// Applied first.
    pub factor: f32,
    /// Added last.
    pub offset: u32,
}

/// The parameters of [`Portable::apply_steps`].
#[derive(Debug, Param)]
#[repr(C)]
pub struct Batch<'a> {
    /// The first two steps.
    pub steps: [Affine; 2],
    /// The third step.
    pub last: View<'a, Affine>,
    /// What they are applied to. C++ calls it `x`.
    pub values: ViewMut<'a, f32>,
}

/// The parameters of [`Portable::gather`].
#[derive(Debug, Param)]
#[repr(C)]
pub struct Gather<'a, T: Pod> {
    /// The inputs.
    pub from: [View<'a, T>; 2],
    /// Which element of each is taken.
    pub at: [i32; 2],
}

/// The same declarations serve for both compilers' builds of `portable.cu`.
macro_rules! portable {
    ($name:ident, $file:literal) => {
        /// The kernels of `portable.cu`.
        #[cuda_driver::kernels($name, file = $file)]
        unsafe extern "C" {
            /// `c = a * b`
            #[launch(threads = (n, m), block = (TILE, TILE))]
            #[requires(k >= 0, a.len() >= m * k, b.len() >= k * n, c.len() >= m * n)]
            pub safe fn matmul(m: i32, n: i32, k: i32, a: &[f32], b: &[f32], c: &mut [f32]);

            /// Adds all of `x` to `total[0]`.
            #[launch(threads = n, block = 128)]
            #[requires(total.len() == 1)]
            pub safe fn sum(#[len(x)] n: u32, #[read_only] x: &[i32], total: &mut [i32]);

            /// Reverses as much as fits in one block's shared memory.
            #[launch(grid = 1, block = 256, shared_bytes = n * size_of::<f32>())]
            pub safe fn reverse_in_shared(#[len(x)] n: i32, x: &mut [f32]);

            /// Reinterprets floats, through `void*`.
            #[link_name = "copy_bytes"]
            #[launch(threads = bytes)]
            #[requires(bytes <= 4 * from.len().min(to.len()))]
            pub safe fn float_bits(bytes: u32, from: &[f32], to: &mut [u32]);

            /// Combines the lanes of each element.
            #[launch(threads = n)]
            pub safe fn fold(#[len(job.from, job.to)] n: u32, job: FoldJob<'_>);

            /// `x *= factor`
            #[link_name = "ops::scale<float>"]
            #[launch(threads = n)]
            pub safe fn scale(#[len(x)] n: usize, factor: f32, x: &mut [f32]);

            /// The coefficients of `polynomial`, constant term first.
            #[link_name = "ops::coefficients"]
            pub safe static COEFFICIENTS: [f32; 3];

            /// Evaluates a quadratic at each element.
            #[link_name = "ops::polynomial"]
            #[launch(threads = n)]
            pub safe fn polynomial(#[len(x)] n: u32, x: &mut [f32]);

            /// Applies three steps to four elements.
            #[launch(grid = 1, block = 1)]
            #[requires(batch.last.len() == 1, batch.values.len() == 4)]
            pub safe fn apply_steps(batch: Batch<'_>);

            /// `x = sin(x)`
            #[link_name = "map<sine>"]
            #[launch(threads = n)]
            pub safe fn sine(#[len(x)] n: u32, x: &mut [f32]);

            /// `x[0] = pow(x[0], exponent)`
            #[launch(grid = 1, block = 1)]
            #[requires(x.len() == 1)]
            pub safe fn power(exponent: f64, x: &mut [f64]);

            /// The first four squares, which are `const`.
            #[link_name = "SQUARES"]
            pub safe static SQUARE_TABLE: [i32; 4];

            /// Copies those.
            #[launch(grid = 1, block = 4)]
            #[requires(out.len() == 4)]
            pub safe fn squares(out: &mut [i32]);

            /// Adds the second lanes of two elements, and scales the sum by that of `scale[0]`.
            #[launch(grid = 1, block = 1)]
            #[requires(job.at[0] >= 0, job.at[0] < job.from[0].len(), !scale.is_empty())]
            #[requires(job.at[1] >= 0, job.at[1] < job.from[1].len(), !out.is_empty())]
            pub safe fn gather(job: Gather<'_, [f32; 4]>, scale: &[[f32; 2]], out: &mut [f32]);

            /// `x[0] = value`
            #[link_name = "ops::first(float4*, float4)"]
            #[launch(grid = 1, block = 1)]
            #[requires(!x.is_empty())]
            pub safe fn set_first(x: &mut [Float4], value: Float4);
        }
    };
}

portable!(Portable, "kernels/portable.cu");
#[cfg(nvcc)]
portable!(PortableByNvcc, "kernels/toolkit.cu");

/// The kernels that need NVIDIA's headers.
#[cfg(nvcc)]
#[cuda_driver::kernels(Toolkit, file = "kernels/toolkit.cu")]
unsafe extern "C" {
    /// `y = factor * x + offset`
    #[link_name = "affine<__nv_bfloat16>"]
    #[launch(threads = n)]
    pub safe fn affine_bf16(
        #[len(x, y)] n: u32,
        factor: half::bf16,
        offset: f32,
        x: &[half::bf16],
        y: &mut [half::bf16],
    );

    /// `y = factor * x + offset`
    #[link_name = "affine<__half>"]
    #[launch(threads = n)]
    pub safe fn affine_f16(
        #[len(x, y)] n: u32,
        factor: half::f16,
        offset: f32,
        x: &[half::f16],
        y: &mut [half::f16],
    );

    /// Reverses as many elements as the device has room for threads.
    #[launch(threads = n, cooperative)]
    pub safe fn reverse_in_place(#[len(x)] n: u32, x: &mut [i32]);

    /// Rotates runs of 128 elements within each cluster.
    #[launch(grid = x.len() / 128, block = 128, cluster = 4)]
    #[requires(x.len() < 1 << 32)]
    pub safe fn rotate_blocks(x: &mut [i32]);

    /// Swaps neighbouring runs of 128 elements. The source fixes its clusters.
    #[launch(grid = x.len() / 128, block = 128)]
    #[requires(x.len() < 1 << 32)]
    pub safe fn swap_blocks(x: &mut [i32]);

    /// `x += 1`, for as many elements as there are threads.
    #[launch(block = 128, programmatic)]
    pub safe fn increment(#[len(x)] n: u32, x: &mut [i32]);

    /// Leaves `value` in a variable of the module for some cycles, and then copies it out.
    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 1)]
    pub safe fn through_scratch(cycles: u32, value: u32, out: &mut [u32]);

    /// Does nothing, and exists only before compute capability 9.0.
    #[launch(grid = 1, block = 1)]
    pub safe fn before_hopper();
}
