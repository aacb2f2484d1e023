// The everyday functions that follow from those of maths.h, and are as accurate.
#pragma clang system_header

namespace cuda_driver_maths {

template <class T> CUDA_DRIVER_FN bool is_finite(T x) { return magnitude(x) < T(__builtin_inf()); }
// The exponent of a positive, finite x, which may be subnormal.
template <class T> CUDA_DRIVER_FN int true_exponent(T x) { return x < 1 ? exponent(x * T(0x1p60)) - 60 : exponent(x); }

// Long division, in which every step is exact.
template <class T> CUDA_DRIVER_FN T fmod(T x, T y) {
  if (!is_finite(x) || y == 0 || y != y) return T(__builtin_nan(""));
  T rest = magnitude(x), divisor = magnitude(y);
  while (rest >= divisor) {
    T digits = scale(divisor, -true_exponent(divisor));
    int n = true_exponent(rest);
    rest -= scale(digits, n - (digits > scale(rest, -n)));
  }
  return with_sign(rest, x);
}

template <class T> CUDA_DRIVER_FN T ldexp(T x, int n) {
  if (x == 0 || !is_finite(x)) return x;
  int own = true_exponent(magnitude(x)), most = sizeof(T) == 4 ? 200 : 1200;
  return scale(scale(x, -own), clamp(own + clamp(n, -4000, 4000), -most, most));
}

// 1 / k + z / (k + 2) + ..., up to 1 / last.
template <int k, int last, class T> CUDA_DRIVER_FN T odd_series(T z) {
  if constexpr (k >= last) return T(1.0 / k);
  else return fused(odd_series<k + 2, last>(z), z, T(1.0 / k));
}

// For x in [0, 1]. It turns the angle back by atan(1 / 2) or atan(1), which leaves a tangent of at most 1 / 3.
template <class T> CUDA_DRIVER_FN T small_atan(T x) {
  T by = x > T(0.75) ? 1 : x > T(1.0 / 3) ? 0.5 : 0, t = (x - by) / fused(x, by, T(1)), z = -t * t;
  T turned = by == 1 ? HALF_PI / 2 : by == 0 ? 0 : 0.4636476090008061;
  return turned + fused(t * z, odd_series<3, sizeof(T) == 4 ? 15 : 35>(z), t);
}

template <class T> CUDA_DRIVER_FN T atan2(T y, T x) {
  if (x != x || y != y) return x + y;
  T across = magnitude(x), up = magnitude(y);
  T angle = up == 0 ? 0 : up == across ? T(HALF_PI / 2) : small_atan(up > across ? across / up : up / across);
  if (up > across) angle = T(HALF_PI) - angle;
  return with_sign(with_sign(T(1), x) < 0 ? T(2 * HALF_PI) - angle : angle, y);
}

template <class T> CUDA_DRIVER_FN T atan(T x) { return atan2(x, T(1)); }
template <class T> CUDA_DRIVER_FN T other_side(T x) { return __builtin_sqrt(fused(-double(x), double(x), 1.0)); }
template <class T> CUDA_DRIVER_FN T asin(T x) { return atan2(x, other_side(x)); }
template <class T> CUDA_DRIVER_FN T acos(T x) { return atan2(other_side(x), x); }

// e^x / 2 for a large x, where e^x itself may overflow.
template <class T> CUDA_DRIVER_FN T half_exp(T x) {
#pragma clang fp reassociate(off)
  return exp(x - 32) * T(39481480091340.34);
}

template <class T> CUDA_DRIVER_FN T cosh(T x) {
  T size = magnitude(x), e = exp(size);
  return size > 64 ? half_exp(size) : (e + 1 / e) / 2;
}

template <class T> CUDA_DRIVER_FN T sinh(T x) {
  T size = magnitude(x), e = expm1(size);
  return with_sign(size > 64 ? half_exp(size) : (e + e / (e + 1)) / 2, x);
}

// One step of Newton's method mends the logarithm's error.
template <class T> CUDA_DRIVER_FN T cbrt(T x) {
  if (x == 0 || !is_finite(x)) return x;
  T size = magnitude(x), root = exp2(log2(size) / 3);
  return with_sign(fused(size / (root * root) - root, T(1.0 / 3), root), x);
}

template <class T> CUDA_DRIVER_FN T hypot(T x, T y) {
  double a = magnitude(x), b = magnitude(y), larger = a > b ? a : b;
  if (a == __builtin_inf() || b == __builtin_inf()) return __builtin_inf();
  double unit = larger > 0x1p500 ? 0x1p600 : larger < 0x1p-500 ? 0x1p-600 : 1;
  a *= 1 / unit, b *= 1 / unit;
  return __builtin_sqrt(fused(a, a, b * b)) * unit;
}

}

CUDA_DRIVER_ELEMENTARY(atan)
CUDA_DRIVER_ELEMENTARY(asin)
CUDA_DRIVER_ELEMENTARY(acos)
CUDA_DRIVER_ELEMENTARY(sinh)
CUDA_DRIVER_ELEMENTARY(cosh)
CUDA_DRIVER_ELEMENTARY(cbrt)
#undef CUDA_DRIVER_ELEMENTARY

#define CUDA_DRIVER_OF_TWO(name)                                                                    \
  CUDA_DRIVER_FN float name##f(float x, float y) { return cuda_driver_maths::name(x, y); }          \
  CUDA_DRIVER_FN float name(float x, float y) { return cuda_driver_maths::name(x, y); }             \
  CUDA_DRIVER_FN double name(double x, double y) { return cuda_driver_maths::name(x, y); }          \
  CUDA_DRIVER_MIXED(name)
// As in arithmetic, a float and a double give a double.
#define CUDA_DRIVER_MIXED(name)                                                                     \
  CUDA_DRIVER_FN double name(float x, double y) { return name(double(x), y); }                      \
  CUDA_DRIVER_FN double name(double x, float y) { return name(x, double(y)); }
CUDA_DRIVER_OF_TWO(atan2)
CUDA_DRIVER_OF_TWO(fmod)
CUDA_DRIVER_OF_TWO(hypot)
CUDA_DRIVER_MIXED(pow)
#undef CUDA_DRIVER_OF_TWO
#undef CUDA_DRIVER_MIXED

CUDA_DRIVER_FN float ldexpf(float x, int n) { return cuda_driver_maths::ldexp(x, n); }
CUDA_DRIVER_FN float ldexp(float x, int n) { return cuda_driver_maths::ldexp(x, n); }
CUDA_DRIVER_FN double ldexp(double x, int n) { return cuda_driver_maths::ldexp(x, n); }
CUDA_DRIVER_FN void sincosf(float x, float* sine, float* cosine) { *sine = sin(x), *cosine = cos(x); }
CUDA_DRIVER_FN void sincos(float x, float* sine, float* cosine) { *sine = sin(x), *cosine = cos(x); }
CUDA_DRIVER_FN void sincos(double x, double* sine, double* cosine) { *sine = sin(x), *cosine = cos(x); }
