// Signatures for declarations to get wrong.

struct __align__(16) Pair { float a, b; };
struct Job { const float* from; float* to; };

extern "C" __global__ void saxpy(int n, float a, const float* x, float* y) {}
extern "C" __global__ void pairs(Pair first, const Pair* rest) {}
extern "C" __global__ void halves(_Float16* x, bool flag) {}
extern "C" __global__ void run(Job job) {}

__global__ void fill(int* x) {}
__global__ void fill(float* x) {}

namespace ops {
template <class T> __global__ void scale(size_t n, T* x) {}
}

__constant__ float table[4];
__device__ unsigned counter;

struct Affine { float factor; unsigned offset; };
struct Size { int rows, columnCount; };
struct Outer { char tag; Affine steps[2]; const Affine* more; float* to; };
union Either { int whole; float real; };
struct Flags { unsigned ready : 1; };

extern "C" __global__ void affine(Affine step, const Affine* steps) {}
extern "C" __global__ void sized(Size size) {}
extern "C" __global__ void outer(Outer job) {}
extern "C" __global__ void hidden(Either either, const Flags* flags) {}
extern "C" __global__ void sneaky(const float* x, Job job) { *(float*)x = 1, *(float*)job.from = 2; }
extern "C" __global__ void tiled(int* v) {
  extern __shared__ int tile[];
  tile[threadIdx.x] = v[threadIdx.x];
  __syncthreads();
  v[threadIdx.x] = tile[0];
}

__device__ float negate(float x) { return -x; }
template <float (*F)(float)> __global__ void apply(const float* x, float* y) { y[0] = F(x[0]); }

// C++ has no way to name the first of these.
extern "C" __global__ void twin(const float* x) {}
__global__ void twin(int n) {}

__device__ Affine current;

struct __align__(64) CUtensorMap_st { unsigned long long opaque[16]; };
struct __nv_fp8_e4m3 { unsigned char __x; };

extern "C" __global__ void tables(const Affine* const* from, float* const* to) {}
extern "C" __global__ void mapped(CUtensorMap_st map, const __nv_fp8_e4m3* x) {}
