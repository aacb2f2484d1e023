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
CUDA_DRIVER_FN unsigned long long __umul64hi(unsigned long long x, unsigned long long y) { return (unsigned __int128)x * y >> 64; }

CUDA_DRIVER_FN unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) << (by & 31) >> 32;
}
CUDA_DRIVER_FN unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) >> (by & 31);
}

// The instruction would take the fourth bit of each selector to ask for the byte's sign.
CUDA_DRIVER_FN unsigned __byte_perm(unsigned x, unsigned y, unsigned selectors) { return __nvvm_prmt(x, y, selectors & 0x7777); }

#define CUDA_DRIVER_DOT(T, Vector, types)                                                    \
  CUDA_DRIVER_FN T __dp4a(T x, T y, T sum) {                                                 \
    asm("dp4a." types " %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));                      \
    return sum;                                                                              \
  }                                                                                          \
  CUDA_DRIVER_FN T __dp4a(Vector x, Vector y, T sum) { return __dp4a(__builtin_bit_cast(T, x), __builtin_bit_cast(T, y), sum); }
CUDA_DRIVER_DOT(int, char4, "s32.s32")
CUDA_DRIVER_DOT(unsigned, uchar4, "u32.u32")
#undef CUDA_DRIVER_DOT

// Conversions and arithmetic with a rounding mode. They saturate, and are never fused.
#define CUDA_DRIVER_ROUNDED(mode, nvvm)                                                                  \
  CUDA_DRIVER_FN int __float2int_##mode(float x) { return __nvvm_f2i_##nvvm(x); }                        \
  CUDA_DRIVER_FN unsigned __float2uint_##mode(float x) { return __nvvm_f2ui_##nvvm(x); }                 \
  CUDA_DRIVER_FN long long __float2ll_##mode(float x) { return __nvvm_f2ll_##nvvm(x); }                  \
  CUDA_DRIVER_FN int __double2int_##mode(double x) { return __nvvm_d2i_##nvvm(x); }                      \
  CUDA_DRIVER_FN float __double2float_##mode(double x) { return __nvvm_d2f_##nvvm(x); }                  \
  CUDA_DRIVER_FN float __int2float_##mode(int x) { return __nvvm_i2f_##nvvm(x); }                        \
  CUDA_DRIVER_FN float __uint2float_##mode(unsigned x) { return __nvvm_ui2f_##nvvm(x); }                 \
  CUDA_DRIVER_OPERATION(__fadd_##mode, "add." #nvvm)                                                     \
  CUDA_DRIVER_OPERATION(__fsub_##mode, "sub." #nvvm)                                                     \
  CUDA_DRIVER_OPERATION(__fmul_##mode, "mul." #nvvm)                                                     \
  CUDA_DRIVER_OPERATION(__fdiv_##mode, "div." #nvvm)                                                     \
  CUDA_DRIVER_FN float __frcp_##mode(float x) { return __nvvm_rcp_##nvvm##_f(x); }                       \
  CUDA_DRIVER_FN float __fsqrt_##mode(float x) { return __nvvm_sqrt_##nvvm##_f(x); }                     \
  CUDA_DRIVER_FN float __fmaf_##mode(float x, float y, float z) { return __nvvm_fma_##nvvm##_f(x, y, z); }
// LLVM would turn its own built-ins for these into plain arithmetic, and fuse that.
#define CUDA_DRIVER_OPERATION(name, instruction)                                                         \
  CUDA_DRIVER_FN float name(float x, float y) {                                                          \
    asm(instruction ".f32 %0, %0, %1;" : "+f"(x) : "f"(y));                                              \
    return x;                                                                                            \
  }
CUDA_DRIVER_ROUNDED(rn, rn)
CUDA_DRIVER_ROUNDED(rz, rz)
CUDA_DRIVER_ROUNDED(ru, rp)
CUDA_DRIVER_ROUNDED(rd, rm)
#undef CUDA_DRIVER_OPERATION
#undef CUDA_DRIVER_ROUNDED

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
CUDA_DRIVER_UNARY(nearbyint)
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
  CUDA_DRIVER_FN bool signbit(T x) { return copysign(T(1), x) < 0; }         \
  CUDA_DRIVER_FN bool isnan(T x) { return __builtin_isnan(x); }              \
  CUDA_DRIVER_FN bool isinf(T x) { return __builtin_isinf(x); }              \
  CUDA_DRIVER_FN bool isfinite(T x) { return __builtin_isfinite(x); }
CUDA_DRIVER_REAL(float)
CUDA_DRIVER_REAL(double)
#undef CUDA_DRIVER_REAL

// As in arithmetic, a float and a double give a double.
#define CUDA_DRIVER_MIXED(name)                                                  \
  CUDA_DRIVER_FN double name(float x, double y) { return name(double(x), y); }   \
  CUDA_DRIVER_FN double name(double x, float y) { return name(x, double(y)); }
CUDA_DRIVER_MIXED(min)
CUDA_DRIVER_MIXED(max)
CUDA_DRIVER_MIXED(fmin)
CUDA_DRIVER_MIXED(fmax)
#undef CUDA_DRIVER_MIXED

CUDA_DRIVER_FN long lrintf(float x) { return __float2ll_rn(x); }
CUDA_DRIVER_FN long lroundf(float x) { return __float2ll_rz(roundf(x)); }

CUDA_DRIVER_FN float __expf(float x) { return __nvvm_ex2_approx_f(x * 1.44269504f); }
CUDA_DRIVER_FN float __log2f(float x) { return __nvvm_lg2_approx_f(x); }
CUDA_DRIVER_FN float __logf(float x) { return __log2f(x) * 0.693147181f; }
CUDA_DRIVER_FN float __powf(float x, float y) { return __nvvm_ex2_approx_f(y * __log2f(x)); }
CUDA_DRIVER_FN float __sinf(float x) { return __nvvm_sin_approx_f(x); }
CUDA_DRIVER_FN float __cosf(float x) { return __nvvm_cos_approx_f(x); }
CUDA_DRIVER_FN void __sincosf(float x, float* sine, float* cosine) { *sine = __sinf(x), *cosine = __cosf(x); }
CUDA_DRIVER_FN float __fdividef(float x, float y) { return __nvvm_div_approx_f(x, y); }
CUDA_DRIVER_FN float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define M_PI 3.14159265358979323846
#define M_E 2.7182818284590452354
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define M_2_SQRTPI 1.12837916709551257390
