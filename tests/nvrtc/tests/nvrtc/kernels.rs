//! One source with most of what a kernel can take, and its true declarations.

use bytemuck::{Pod, Zeroable};
use cuda_driver::nvrtc::Source;
use cuda_driver::{Param, View, ViewMut};
use half::f16;

const HEADER: &str = r"
#pragma once
/* struct Affine { int decoy; }; */
struct Affine { float factor; /* } */ unsigned offset; };
struct Job { Affine step; const float4* from; float* to; };
union Bits { int i; float f; };
#define INDEX \
    (blockIdx.x * blockDim.x + threadIdx.x)
";

const TEXT: &str = r#"
#include <cuda_fp16.h>
#include "job.h"

namespace ops {
__constant__ float shift[2];
__device__ unsigned launches;

template <class T, int Factor> __global__ void scale(unsigned n, T* x) {
    unsigned i = INDEX;
    if (i < n) x[i] = T(float(x[i]) * Factor + shift[1]);
    if (i == 0) launches++;
}

extern "C" __global__ void saxpy(int n, float a, const float* x, float* y) {
    int i = INDEX;
    if (i < n) y[i] += a * x[i];
}
}

__device__ const int SQUARES[3] = {1, 4, 9};
__global__ void squares(int* out) { out[threadIdx.x] = SQUARES[threadIdx.x]; }

__global__ void apply(Job job) { *job.to = job.from->w * job.step.factor + job.step.offset; }
__global__ void pairs(const __half2* x, const Affine* steps, float* out) { *out = __high2float(*x) * steps->factor; }
__global__ void first(int* x, int value) { *x = value; }
__global__ void first(float* x, Bits value) { *x = value.f; }
__global__ void old_style(int* from, void* to) { *(int*)to = *from; }
__global__ void sly(const int* x) { *const_cast<int*>(x) = 1; }
"#;

pub fn source() -> Source {
    Source::new("kernels.cu", TEXT)
        .header("job.h", HEADER)
        .define("N", 3)
        .instantiate("ops::scale<half, N>")
        .instantiate("ops::scale<float, 2>")
}

#[derive(Clone, Copy, Param, Pod, Zeroable)]
#[repr(C)]
pub struct Affine {
    pub factor: f32,
    pub offset: u32,
}

#[derive(Param)]
#[repr(C)]
pub struct Job<'a> {
    pub step: Affine,
    pub from: View<'a, [f32; 4]>,
    pub to: ViewMut<'a, f32>,
}

#[cuda_driver::kernels(Kernels)]
unsafe extern "C" {
    #[link_name = "ops::scale<half, N>"]
    #[launch(threads = n)]
    pub safe fn triple(#[len(x)] n: u32, x: &mut [f16]);

    #[cfg(any())]
    pub safe fn left_out(x: NoSuchType);

    #[link_name = "ops::scale<float,2>"]
    #[launch(threads = n)]
    pub safe fn double(#[len(x)] n: u32, x: &mut [f32]);

    #[launch(threads = n)]
    pub safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);

    #[launch(grid = 1, block = 3)]
    #[requires(out.len() >= 3)]
    pub safe fn squares(out: &mut [i32]);

    #[launch(grid = 1, block = 1)]
    #[requires(job.from.len() > 0, job.to.len() > 0)]
    pub safe fn apply(job: Job<'_>);

    #[launch(grid = 1, block = 1)]
    pub fn pairs(x: &[[f16; 2]], steps: &[Affine], out: &mut [f32]);

    #[link_name = "first(float*, Bits)"]
    pub fn first(x: *mut f32, #[unchecked_fields] value: u32);

    pub fn old_style(#[read_only] from: Option<&[i32]>, to: &mut [u8]);

    #[link_name = "ops::shift"]
    pub safe static SHIFT: [f32; 2];

    #[link_name = "ops::launches"]
    pub safe static mut LAUNCHES: u32;

    #[link_name = "SQUARES"]
    pub safe static TABLE: [i32; 3];
}
