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
