__device__ unsigned calls;
__constant__ float shift = 0.5f;

static __device__ __noinline__ float own(float x) { return 2 * x; }

__device__ float twice(float x) {
  atomicAdd(&calls, 1u);
  return own(x);
}

extern "C" __global__ void count_calls(unsigned* out) { *out = calls; }
