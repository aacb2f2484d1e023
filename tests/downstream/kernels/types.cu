// Kernels that take CUDA's own types, tables and tensor maps.

#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

struct Filter { float taps[49]; };

extern "C" __global__ void mix_vectors(float4 a, int3 b, __half2 c, const __nv_bfloat162* d, uchar4 e, double2* out) {
  *out = {a.x + a.w + b.z + e.y, __low2float(c) * __high2float(*d)};
}

extern "C" __global__ void widen(unsigned n, const __nv_fp8_e4m3* x, __nv_fp8_e5m2 offset, float* y) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = float(x[i]) + float(offset);
}

extern "C" __global__ void last_tap(Filter filter, float* out) { *out = filter.taps[48]; }

extern "C" __global__ void reverse_firsts(unsigned n, const float4* const* from, float4* const* to) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float4 it = from[i][0];
  to[i][0] = {it.w, it.z, it.y, it.x};
}

// Copies the tile of 8 x 2 elements at (8, 1).
extern "C" __global__ void read_tile(const __grid_constant__ CUtensorMap map, float* out) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(128) float tile[16];
  __shared__ unsigned long long arrived;
  unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&arrived);
  asm volatile(
      "{ .reg .pred done;\n"
      "mbarrier.init.shared::cta.b64 [%2], 1;\n"
      "fence.proxy.async.shared::cta;\n"
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], 64;\n"
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%2], 0;\n"
      "@!done bra again; }" ::"r"(to), "l"(&map), "r"(barrier), "r"(8), "r"(1) : "memory");
  for (int i = 0; i < 16; i++) out[i] = tile[i];
#endif
}
