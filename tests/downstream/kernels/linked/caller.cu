// Uses a function, a variable and a constant of callee.cu, and has a `static` of the same name as one there.
extern __device__ float twice(float x);
extern __device__ unsigned calls;
extern __constant__ float shift;

static __device__ __noinline__ float own(float x) { return x + shift; }

extern "C" __global__ void doubled(int n, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = own(twice(y[i]));
}

extern "C" __global__ void forget_calls() { calls = 0; }
