// Functions that are one instruction, or nearly: bits, rounding, and the fast approximations.
#pragma clang system_header

template <class T> CUDA_DRIVER_FN T __ldg(const T* address) { return *address; }

CUDA_DRIVER_FN int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
CUDA_DRIVER_FN unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
CUDA_DRIVER_FN float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
CUDA_DRIVER_FN float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
CUDA_DRIVER_FN long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
CUDA_DRIVER_FN double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

CUDA_DRIVER_FN int __popc(unsigned x) { return __builtin_popcount(x); }
CUDA_DRIVER_FN int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
CUDA_DRIVER_FN int __clz(int x) { return x ? __builtin_clz(x) : 32; }
CUDA_DRIVER_FN int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
CUDA_DRIVER_FN int __ffs(int x) { return __builtin_ffs(x); }
CUDA_DRIVER_FN int __ffsll(long long x) { return __builtin_ffsll(x); }
CUDA_DRIVER_FN unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
CUDA_DRIVER_FN unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
CUDA_DRIVER_FN int __mulhi(int x, int y) { return (long long)x * y >> 32; }

// An integer of each sign gives the unsigned type, as in arithmetic.
#define CUDA_DRIVER_ORDER(R, A, B)                                           \
  CUDA_DRIVER_FN R min(A x, B y) { return (R)x < (R)y ? (R)x : (R)y; }       \
  CUDA_DRIVER_FN R max(A x, B y) { return (R)x > (R)y ? (R)x : (R)y; }
#define CUDA_DRIVER_INTEGER(T)                                               \
  CUDA_DRIVER_ORDER(T, T, T)                                                 \
  CUDA_DRIVER_ORDER(unsigned T, unsigned T, unsigned T)                      \
  CUDA_DRIVER_ORDER(unsigned T, T, unsigned T)                               \
  CUDA_DRIVER_ORDER(unsigned T, unsigned T, T)                               \
  CUDA_DRIVER_FN T abs(T x) { return x < 0 ? -x : x; }
CUDA_DRIVER_INTEGER(int)
CUDA_DRIVER_INTEGER(long)
CUDA_DRIVER_INTEGER(long long)
#undef CUDA_DRIVER_INTEGER
#undef CUDA_DRIVER_ORDER

// Each comes as `namef(float)`, and as `name` for both float and double.
#define CUDA_DRIVER_UNARY(name)                                              \
  CUDA_DRIVER_FN float name##f(float x) { return __builtin_##name##f(x); }   \
  CUDA_DRIVER_FN float name(float x) { return __builtin_##name##f(x); }      \
  CUDA_DRIVER_FN double name(double x) { return __builtin_##name(x); }
#define CUDA_DRIVER_BINARY(name)                                                        \
  CUDA_DRIVER_FN float name##f(float x, float y) { return __builtin_##name##f(x, y); }  \
  CUDA_DRIVER_FN float name(float x, float y) { return __builtin_##name##f(x, y); }     \
  CUDA_DRIVER_FN double name(double x, double y) { return __builtin_##name(x, y); }
CUDA_DRIVER_UNARY(fabs)
CUDA_DRIVER_UNARY(floor)
CUDA_DRIVER_UNARY(ceil)
CUDA_DRIVER_UNARY(trunc)
CUDA_DRIVER_UNARY(rint)
CUDA_DRIVER_UNARY(round)
CUDA_DRIVER_BINARY(fmin)
CUDA_DRIVER_BINARY(fmax)
CUDA_DRIVER_BINARY(copysign)
#undef CUDA_DRIVER_BINARY
#undef CUDA_DRIVER_UNARY

// The generic built-in would give the approximate instruction with some versions of clang.
CUDA_DRIVER_FN float sqrtf(float x) { return __nvvm_sqrt_rn_f(x); }
CUDA_DRIVER_FN float sqrt(float x) { return sqrtf(x); }
CUDA_DRIVER_FN double sqrt(double x) { return __nvvm_sqrt_rn_d(x); }
CUDA_DRIVER_FN float rsqrtf(float x) { return __nvvm_rsqrt_approx_f(x); }
CUDA_DRIVER_FN float rsqrt(float x) { return rsqrtf(x); }
CUDA_DRIVER_FN double rsqrt(double x) { return 1 / sqrt(x); }
CUDA_DRIVER_FN float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
CUDA_DRIVER_FN float fma(float x, float y, float z) { return fmaf(x, y, z); }
CUDA_DRIVER_FN double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }

#define CUDA_DRIVER_REAL(T)                                                  \
  CUDA_DRIVER_FN T abs(T x) { return fabs(x); }                              \
  CUDA_DRIVER_FN T min(T x, T y) { return fmin(x, y); }                      \
  CUDA_DRIVER_FN T max(T x, T y) { return fmax(x, y); }                      \
  CUDA_DRIVER_FN bool isnan(T x) { return __builtin_isnan(x); }              \
  CUDA_DRIVER_FN bool isinf(T x) { return __builtin_isinf(x); }              \
  CUDA_DRIVER_FN bool isfinite(T x) { return __builtin_isfinite(x); }
CUDA_DRIVER_REAL(float)
CUDA_DRIVER_REAL(double)
#undef CUDA_DRIVER_REAL

CUDA_DRIVER_FN float __expf(float x) { return __nvvm_ex2_approx_f(x * 1.44269504f); }
CUDA_DRIVER_FN float __log2f(float x) { return __nvvm_lg2_approx_f(x); }
CUDA_DRIVER_FN float __logf(float x) { return __log2f(x) * 0.693147181f; }
CUDA_DRIVER_FN float __powf(float x, float y) { return __nvvm_ex2_approx_f(y * __log2f(x)); }
CUDA_DRIVER_FN float __sinf(float x) { return __nvvm_sin_approx_f(x); }
CUDA_DRIVER_FN float __cosf(float x) { return __nvvm_cos_approx_f(x); }
CUDA_DRIVER_FN float __fdividef(float x, float y) { return __nvvm_div_approx_f(x, y); }
CUDA_DRIVER_FN float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
