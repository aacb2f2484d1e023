// The keywords and types that nvcc gives every source, for clang with no CUDA toolkit.
#pragma clang system_header

#define __CUDACC__ 1
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __align__(n) __attribute__((aligned(n)))
#define __forceinline__ __inline__ __attribute__((always_inline))
#if __clang_major__ < 15
#define __noinline__ __attribute__((noinline))
#endif
#if __has_attribute(grid_constant)
#define __grid_constant__ __attribute__((grid_constant))
#else
#define __grid_constant__
#endif

#define CUDA_DRIVER_FN static __device__ __forceinline__

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __INTPTR_TYPE__ intptr_t;
typedef __UINTPTR_TYPE__ uintptr_t;
typedef __INT8_TYPE__ int8_t;
typedef __INT16_TYPE__ int16_t;
typedef __INT32_TYPE__ int32_t;
typedef __INT64_TYPE__ int64_t;
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;
typedef unsigned short ushort;
typedef unsigned uint;

#define NULL __null
#define INT_MAX __INT_MAX__
#define INT_MIN (-__INT_MAX__ - 1)
#define UINT_MAX (__INT_MAX__ * 2U + 1U)

// Vectors of two and four are aligned to their size, up to 16 bytes.
#define CUDA_DRIVER_VECTORS(name, T)                                                                \
  struct name##1 { T x; };                                                                          \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                                              \
  struct name##3 { T x, y, z; };                                                                    \
  struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };                   \
  __host__ CUDA_DRIVER_FN name##1 make_##name##1(T x) { return {x}; }                               \
  __host__ CUDA_DRIVER_FN name##2 make_##name##2(T x, T y) { return {x, y}; }                       \
  __host__ CUDA_DRIVER_FN name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }               \
  __host__ CUDA_DRIVER_FN name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
CUDA_DRIVER_VECTORS(char, signed char)
CUDA_DRIVER_VECTORS(uchar, unsigned char)
CUDA_DRIVER_VECTORS(short, short)
CUDA_DRIVER_VECTORS(ushort, unsigned short)
CUDA_DRIVER_VECTORS(int, int)
CUDA_DRIVER_VECTORS(uint, unsigned)
CUDA_DRIVER_VECTORS(long, long)
CUDA_DRIVER_VECTORS(ulong, unsigned long)
CUDA_DRIVER_VECTORS(longlong, long long)
CUDA_DRIVER_VECTORS(ulonglong, unsigned long long)
CUDA_DRIVER_VECTORS(float, float)
CUDA_DRIVER_VECTORS(double, double)
#undef CUDA_DRIVER_VECTORS

struct dim3 {
  unsigned x, y, z;
  __host__ __device__ constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  __host__ __device__ constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  __host__ __device__ constexpr operator uint3() const { return {x, y, z}; }
};

// threadIdx, blockIdx, blockDim, gridDim and warpSize. clang leaves their conversions undefined.
#include <__clang_cuda_builtin_vars.h>
#define CUDA_DRIVER_CONVERSIONS(T)                                        \
  __device__ inline T::operator dim3() const { return dim3(x, y, z); }    \
  __device__ inline T::operator uint3() const { return {x, y, z}; }
CUDA_DRIVER_CONVERSIONS(__cuda_builtin_threadIdx_t)
CUDA_DRIVER_CONVERSIONS(__cuda_builtin_blockIdx_t)
CUDA_DRIVER_CONVERSIONS(__cuda_builtin_blockDim_t)
CUDA_DRIVER_CONVERSIONS(__cuda_builtin_gridDim_t)
#undef CUDA_DRIVER_CONVERSIONS

// The driver supplies these when it loads the PTX.
extern "C" {
__device__ int printf(const char*, ...);
__device__ void* malloc(size_t) __attribute__((nothrow));
__device__ void free(void*) __attribute__((nothrow));
__device__ void __assertfail(const char* message, const char* file, unsigned line, const char* function, size_t char_size);
}

// What glibc's assert() calls.
CUDA_DRIVER_FN void __assert_fail(const char* message, const char* file, unsigned line, const char* function) {
  __assertfail(message, file, line, function, 1);
}

CUDA_DRIVER_FN void* memcpy(void* to, const void* from, size_t n) { return __builtin_memcpy(to, from, n); }
CUDA_DRIVER_FN void* memset(void* to, int byte, size_t n) { return __builtin_memset(to, byte, n); }

// Lets host code with <<<...>>> parse, though only device code is built.
typedef struct CUstream_st* cudaStream_t;
extern "C" int cudaConfigureCall(dim3, dim3, size_t = 0, cudaStream_t = 0);
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, cudaStream_t = 0);
