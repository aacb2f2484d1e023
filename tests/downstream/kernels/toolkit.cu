// Kernels that need NVIDIA's headers, and the portable ones again as nvcc builds them.

#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "portable.cu"

namespace cg = cooperative_groups;

template <class T> __global__ void affine(unsigned n, T factor, float offset, const T* x, T* y) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = T(float(factor) * float(x[i]) + offset);
}

// Every block reads before any writes, which only a cooperative launch can promise.
extern "C" __global__ void reverse_in_place(unsigned n, int* x) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  int value = i < n ? x[n - 1 - i] : 0;
  cg::this_grid().sync();
  if (i < n) x[i] = value;
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900

// Each block takes the part of x of the next in its cluster, out of that block's shared memory.
__device__ void take_from_next_block(int* x) {
  __shared__ int part[128];
  cg::cluster_group cluster = cg::this_cluster();
  unsigned i = blockIdx.x * 128 + threadIdx.x;
  part[threadIdx.x] = x[i];
  cluster.sync();
  x[i] = cluster.map_shared_rank(part, (cluster.block_rank() + 1) % cluster.num_blocks())[threadIdx.x];
  cluster.sync();
}

extern "C" __global__ void rotate_blocks(int* x) { take_from_next_block(x); }
extern "C" __global__ void __cluster_dims__(2, 1, 1) swap_blocks(int* x) { take_from_next_block(x); }

#endif

// Lets the next kernel start at once, and waits for the previous one before touching memory.
extern "C" __global__ void increment(unsigned n, int* x) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] += 1;
}

#if __CUDACC_VER_MAJOR__ >= 13 && (!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900)
extern "C" __global__ void __block_size__((32, 1, 1), (2, 1, 1)) count_threads(unsigned* total) { atomicAdd(total, 1); }
#endif

// Passes a value through a variable that Rust does not declare.
__device__ volatile unsigned scratch;
extern "C" __global__ void through_scratch(unsigned cycles, unsigned value, unsigned* out) {
  scratch = value;
  for (long long start = clock64(); clock64() - start < cycles;) {}
  *out = scratch;
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ < 900
extern "C" __global__ void before_hopper() {}
#endif
