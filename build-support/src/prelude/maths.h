// The elementary functions, which nvcc takes from a library in the toolkit.
//
// Each reduces its argument to a small range and sums a series there. Nothing here is particular
// to the GPU, so the tests compare it with the C library on the host.
#pragma clang system_header

namespace cuda_driver_maths {

constexpr double LN_2 = 0.6931471805599453, LN_2_REST = 2.3190468138462996e-17;
constexpr double LOG2_E = 1.4426950408889634, LOG10_E = 0.4342944819032518;

CUDA_DRIVER_FN float fused(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
CUDA_DRIVER_FN double fused(double x, double y, double z) { return __builtin_fma(x, y, z); }
CUDA_DRIVER_FN float nearest(float x) { return __builtin_rintf(x); }
CUDA_DRIVER_FN double nearest(double x) { return __builtin_rint(x); }
CUDA_DRIVER_FN float two_to(int n, float) { return __builtin_bit_cast(float, (n + 127) << 23); }
CUDA_DRIVER_FN double two_to(int n, double) { return __builtin_bit_cast(double, (n + 1023ll) << 52); }
CUDA_DRIVER_FN int exponent(float x) { return (__builtin_bit_cast(int, x) >> 23) - 127; }
CUDA_DRIVER_FN int exponent(double x) { return int(__builtin_bit_cast(long long, x) >> 52) - 1023; }

// x * 2^n, in two steps so that n may reach past the exponents of normal numbers.
template <class T> CUDA_DRIVER_FN T scale(T x, int n) { return x * two_to(n / 2, x) * two_to(n - n / 2, x); }

// e^r - 1 for |r| <= ln(2) / 2.
template <class T> CUDA_DRIVER_FN T small_expm1(T r) {
  T sum = 1;
#pragma unroll
  for (int k = sizeof(T) == 4 ? 8 : 14; k > 1; k--) sum = fused(sum * r, T(1.0 / k), T(1));
  return sum * r;
}

template <class T> CUDA_DRIVER_FN T clamp(T x, T limit) { return x > limit ? limit : x < -limit ? -limit : x; }

template <class T> CUDA_DRIVER_FN T exp(T x) {
  if (x != x) return x;
  x = clamp(x, T(sizeof(T) == 4 ? 110 : 750));
  T n = nearest(x * T(LOG2_E));
  T r = fused(n, -T(LN_2 - T(LN_2) + LN_2_REST), fused(n, -T(LN_2), x));
  return scale(1 + small_expm1(r), int(n));
}

template <class T> CUDA_DRIVER_FN T exp2(T x) {
  if (x != x) return x;
  x = clamp(x, T(sizeof(T) == 4 ? 160 : 1100));
  T n = nearest(x);
  return scale(1 + small_expm1((x - n) * T(LN_2)), int(n));
}

template <class T> CUDA_DRIVER_FN T expm1(T x) { return x * x < T(0.12) ? small_expm1(x) : exp(x) - 1; }

template <class T> CUDA_DRIVER_FN T tanh(T x) {
  T e = expm1(x < 0 ? 2 * x : -2 * x);
  return x == 0 ? x : (x < 0 ? e : -e) / (e + 2);
}

// Writes x as m * 2^n with m near 1, and returns per_two * n + per_e * ln(m).
template <class T> CUDA_DRIVER_FN T logarithm(T x, T per_two, T per_e) {
  if (x == 0) return -T(__builtin_inf());
  if (x < 0) return T(__builtin_nan(""));
  if (!(x < T(__builtin_inf()))) return x;
  int n = x < 1 ? exponent(x * T(0x1p60)) - 60 : exponent(x);
  T m = scale(x, -n);
  if (m > T(1.4142135623730951)) m /= 2, n++;
  T f = m - 1, s = f / (m + 1), sum = 0;
#pragma unroll
  for (int k = sizeof(T) == 4 ? 11 : 23; k > 1; k -= 2) sum = (sum + T(2.0 / k)) * (s * s);
  return fused(T(n), per_two, per_e * fused(s, sum - f, f));
}

template <class T> CUDA_DRIVER_FN T log(T x) { return logarithm(x, T(LN_2), T(1)); }
template <class T> CUDA_DRIVER_FN T log2(T x) { return logarithm(x, T(1), T(LOG2_E)); }
template <class T> CUDA_DRIVER_FN T log10(T x) { return logarithm(x, T(0.3010299956639812), T(LOG10_E)); }

// The second factor undoes the rounding of 1 + x.
template <class T> CUDA_DRIVER_FN T log1p(T x) {
  T u = 1 + x;
  return u == 1 ? x : u == x ? log(x) : log(u) * (x / (u - 1));
}

// sin(x + quarters * pi / 2). The reduction holds its accuracy up to |x| = 1e15.
CUDA_DRIVER_FN double turned_sine(double x, int quarters) {
  if (!(__builtin_fabs(x) <= 1e15)) return __builtin_nan("");
  double n = nearest(x * 0.6366197723675814);
  double r = fused(n, 1.4973849048591698e-33, fused(n, -6.123233995736766e-17, fused(n, -1.5707963267948966, x)));
  quarters += int((long long)n & 3);
  double sine = 1, cosine = 1;
#pragma unroll
  for (int k = 20; k > 0; k -= 2) {
    sine = fused(sine * (r * r), -1.0 / (k * (k + 1)), 1.0);
    cosine = fused(cosine * (r * r), -1.0 / (k * (k - 1)), 1.0);
  }
  double value = quarters & 1 ? cosine : sine * r;
  return quarters & 2 ? -value : value;
}

CUDA_DRIVER_FN double sin(double x) { return x == 0 ? x : turned_sine(x, 0); }
CUDA_DRIVER_FN double cos(double x) { return turned_sine(x, 1); }
CUDA_DRIVER_FN double tan(double x) { return sin(x) / cos(x); }

// Every term of this series is positive, so nothing cancels.
CUDA_DRIVER_FN double erf(double x) {
  if (!(x * x < 36)) return x != x ? x : x < 0 ? -1 : 1;
  double sum = 1, term = 1;
  for (int k = 3; term > sum * 1e-17; k += 2) sum += term *= 2 * x * x / k;
  return clamp(1.1283791670955126 * x * sum * exp(-x * x), 1.0);
}

CUDA_DRIVER_FN double pow(double x, double y) {
  double size = __builtin_fabs(x);
  bool whole = nearest(y) == y, odd = whole && nearest(y / 2) != y / 2;
  if (y == 0 || x == 1) return 1;
  if (x < 0 && !whole && size < __builtin_inf()) return __builtin_nan("");
  double result = 1;
  if (whole && y > 0 && y <= 64) {
    // Exact where the result is representable, as in pow(3, 2).
    for (int n = int(y); n > 0; n /= 2, size *= size)
      if (n & 1) result *= size;
  } else if (size != 1) {
    result = exp2(y * log2(size));
  }
  return odd ? __builtin_copysign(result, x) : result;
}

}

#define CUDA_DRIVER_ELEMENTARY(name)                                                  \
  CUDA_DRIVER_FN float name##f(float x) { return cuda_driver_maths::name(x); }        \
  CUDA_DRIVER_FN float name(float x) { return cuda_driver_maths::name(x); }           \
  CUDA_DRIVER_FN double name(double x) { return cuda_driver_maths::name(x); }
CUDA_DRIVER_ELEMENTARY(exp)
CUDA_DRIVER_ELEMENTARY(exp2)
CUDA_DRIVER_ELEMENTARY(expm1)
CUDA_DRIVER_ELEMENTARY(log)
CUDA_DRIVER_ELEMENTARY(log2)
CUDA_DRIVER_ELEMENTARY(log10)
CUDA_DRIVER_ELEMENTARY(log1p)
CUDA_DRIVER_ELEMENTARY(tanh)
CUDA_DRIVER_ELEMENTARY(sin)
CUDA_DRIVER_ELEMENTARY(cos)
CUDA_DRIVER_ELEMENTARY(tan)
CUDA_DRIVER_ELEMENTARY(erf)
#undef CUDA_DRIVER_ELEMENTARY

CUDA_DRIVER_FN float powf(float x, float y) { return cuda_driver_maths::pow(x, y); }
CUDA_DRIVER_FN float pow(float x, float y) { return cuda_driver_maths::pow(x, y); }
CUDA_DRIVER_FN float pow(float x, int y) { return cuda_driver_maths::pow(x, y); }
CUDA_DRIVER_FN double pow(double x, int y) { return cuda_driver_maths::pow(x, y); }
CUDA_DRIVER_FN double pow(double x, double y) { return cuda_driver_maths::pow(x, y); }
