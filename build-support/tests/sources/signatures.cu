// One kernel or variable for each way that C++ can hide a signature.
#include <stdint.h>

typedef const float* Input;
struct Padded { char tag; double value; };
struct alignas(64) Line { float values[16]; };
struct Opaque;
enum class Op : uint8_t { Add, Mul };

__constant__ float weights[4][2];
__device__ unsigned counter;
static __device__ int hidden;
namespace tables { __constant__ Padded row; }

extern "C" __global__ void __launch_bounds__(128) saxpy(int n, float a, Input __restrict__ x, float* const y) {
  y[0] = a * x[n] + weights[n][1] + tables::row.value + counter + hidden++;
}
extern "C" __global__ void nothing() {}
extern "C" __global__ void scalars(bool, char, int8_t, uint16_t, long long, unsigned long long, double, Op) {}
extern "C" __global__ void records(uint8_t, float4, Padded, Line, const Line*) {}
extern "C" __global__ void pointers(void*, const void*, Opaque*, const float* const*, volatile int*, const float (*)[3], void (*)(int)) {}

namespace outer::inner {
extern "C" __global__ void c_in_namespace(const short*) {}
__global__ void nested(const Padded*, unsigned) {}
}

namespace {
struct Private { int x; };
__global__ void anonymous(Private*) {}
}
static __global__ void internal(const int*) {}
void* keep[] = {(void*)anonymous, (void*)internal};

// Only the one with C linkage is the kernel.
namespace detail { extern "C" __global__ void twin(float*) {} }
__device__ void twin(const float*) {}

__global__ void fill(float*, float) {}
__global__ void fill(const int*, int) {}

// The host function of the same name makes `&shared_name` ambiguous.
__global__ void shared_name(const double*) {}
void shared_name(int) {}

template <class T> struct Traits { typedef const T* Pointer; };
namespace blas {
template <class T, int N = 4> __global__ void scale(T*, typename Traits<T>::Pointer) {}
}
template <Op O, bool B, unsigned U> __global__ void apply(const char*) {}
template <class... T> __global__ void pack(T...) {}
template __global__ void pack<int, const float*>(int, const float*);
template <class T> __global__ void twice(T*) {}
template <class T> __global__ void twice(const T*, T) {}
template __global__ void twice<int>(int*);
template __global__ void twice<int>(const int*, int);
