// The elementary functions, which nvcc takes from a library in the toolkit.
//
// Each reduces its argument to a small range and sums a polynomial there, and is within 4 ulp
// whether or not the compiler fuses a * b + c. Nothing here is particular to the GPU, so the tests
// compare it with the C library on the host. There are no arrays, which would become variables of
// the user's module. Where the order of operations matters, a pragma keeps -ffast-math from changing it.
#pragma clang system_header

namespace cuda_driver_maths {

// A name that ends in REST is what rounding took from the constant before it.
constexpr double LN_2 = 0.6931471805599453, LN_2_REST = 2.3190468138462996e-17;
constexpr double HALF_PI = 1.5707963267948966, HALF_PI_REST = 6.123233995736766e-17;
constexpr double HALF_PI_REST_REST = -1.4973849048591698e-33;
constexpr double TWO_THIRDS = 2.0 / 3, TWO_THIRDS_REST = 0x1p-53 / 3;
constexpr double LOG2_E = 1.4426950408889634, LOG10_E = 0.4342944819032518;

CUDA_DRIVER_FN float fused(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
CUDA_DRIVER_FN double fused(double x, double y, double z) { return __builtin_fma(x, y, z); }
CUDA_DRIVER_FN float nearest(float x) { return __builtin_rintf(x); }
CUDA_DRIVER_FN double nearest(double x) { return __builtin_rint(x); }
CUDA_DRIVER_FN float magnitude(float x) { return __builtin_fabsf(x); }
CUDA_DRIVER_FN double magnitude(double x) { return __builtin_fabs(x); }
CUDA_DRIVER_FN float with_sign(float x, float of) { return __builtin_copysignf(x, of); }
CUDA_DRIVER_FN double with_sign(double x, double of) { return __builtin_copysign(x, of); }
CUDA_DRIVER_FN float two_to(int n, float) { return __builtin_bit_cast(float, (n + 127) << 23); }
CUDA_DRIVER_FN double two_to(int n, double) { return __builtin_bit_cast(double, (n + 1023ll) << 52); }
CUDA_DRIVER_FN int exponent(float x) { return (__builtin_bit_cast(int, x) >> 23) - 127; }
CUDA_DRIVER_FN int exponent(double x) { return int(__builtin_bit_cast(long long, x) >> 52) - 1023; }

// x * 2^n, in two steps so that n may reach past the exponents of normal numbers.
template <class T> CUDA_DRIVER_FN T scale(T x, int n) {
#pragma clang fp reassociate(off)
  return x * two_to(n / 2, x) * two_to(n - n / 2, x);
}

template <class T> CUDA_DRIVER_FN T clamp(T x, T low, T high) { return x > high ? high : x < low ? low : x; }

// The coefficients start with the constant term.
template <class T, class... Rest> CUDA_DRIVER_FN T polynomial(T x, T first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) return first;
  else return fused(polynomial(x, rest...), x, first);
}

CUDA_DRIVER_FN constexpr double factorial(int k) { return k == 0 ? 1 : k * factorial(k - 1); }

// 1 / k! + x / (k + step)! + x^2 / (k + 2 step)! + ..., up to last!.
template <int k, int step, int last, class T> CUDA_DRIVER_FN T taylor(T x) {
  constexpr T first = 1 / factorial(k);
  if constexpr (k >= last) return first;
  else return fused(taylor<k + step, step, last>(x), x, first);
}

// ---- Exponentials

// (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.
template <class T> CUDA_DRIVER_FN T exp_tail(T r) { return taylor<2, 1, sizeof(T) == 4 ? 8 : 14>(r); }
template <class T> CUDA_DRIVER_FN T small_expm1(T r) { return fused(r * r, exp_tail(r), r); }

// x - n ln(2).
template <class T> CUDA_DRIVER_FN T minus_ln_2(T x, T n) {
  return fused(n, -T(LN_2 - T(LN_2) + LN_2_REST), fused(n, -T(LN_2), x));
}

template <class T> CUDA_DRIVER_FN T exp(T x) {
  if (x != x) return x;
  x = sizeof(T) == 4 ? clamp<T>(x, -110, 110) : clamp<T>(x, -750, 750);
  T n = nearest(x * T(LOG2_E));
  return scale(1 + small_expm1(minus_ln_2(x, n)), int(n));
}

template <class T> CUDA_DRIVER_FN T exp2(T x) {
  if (x != x) return x;
  x = sizeof(T) == 4 ? clamp<T>(x, -160, 160) : clamp<T>(x, -1100, 1100);
  T n = nearest(x);
  return scale(1 + small_expm1((x - n) * T(LN_2)), int(n));
}

// 2^n (e^r - 1) + (2^n - 1). Near overflow 2^n itself is out of range, so this works with half of it.
template <class T> CUDA_DRIVER_FN T expm1(T x) {
  if (x != x || x == 0) return x;
  x = clamp<T>(x, -40, sizeof(T) == 4 ? 89 : 710);
  T n = nearest(x * T(LOG2_E));
  T small = small_expm1(minus_ln_2(x, n)), half = two_to(int(n) - 1, x);
  return n == 0 ? small : 2 * fused(half, small, half - T(0.5));
}

template <class T> CUDA_DRIVER_FN T tanh(T x) {
  T e = expm1(-2 * magnitude(x));
  return with_sign(e / (e + 2), x);
}

// ---- Logarithms

// Writes a positive, finite x as m * 2^n with m within a factor of sqrt(2) of 1, and returns m.
template <class T> CUDA_DRIVER_FN T mantissa(T x, int& n) {
  n = x < 1 ? exponent(x * T(0x1p60)) - 60 : exponent(x);
  T m = scale(x, -n);
  if (m > T(1.4142135623730951)) m /= 2, n++;
  return m;
}

// 2 / k + 2 z / (k + 2) + ..., up to 2 / last. With s = (m - 1) / (m + 1) and z = s^2, ln(m) is s
// times the series that starts at k = 1.
template <int k, int last, class T> CUDA_DRIVER_FN T log_series(T z) {
  if constexpr (k >= last) return T(2.0 / k);
  else return fused(log_series<k + 2, last>(z), z, T(2.0 / k));
}

// per_two * n + per_e * (ln(m) + extra), where x is m * 2^n and `extra` is tiny.
template <class T> CUDA_DRIVER_FN T logarithm(T x, T per_two, T per_e, T extra = -T(0)) {
  if (x == 0) return -T(__builtin_inf());
  if (x < 0) return T(__builtin_nan(""));
  if (!(x < T(__builtin_inf()))) return x;
  int n;
  T m = mantissa(x, n), f = m - 1, s = f / (m + 1), z = s * s;
  // 2 s is f - s f, and f is exact.
  T tail = fused(s, fused(z, log_series<3, sizeof(T) == 4 ? 11 : 23>(z), -f), extra);
  return fused(T(n), per_two, fused(per_e, f, per_e * tail));
}

template <class T> CUDA_DRIVER_FN T log(T x) { return logarithm(x, T(LN_2), T(1)); }
template <class T> CUDA_DRIVER_FN T log2(T x) { return logarithm(x, T(1), T(LOG2_E)); }
template <class T> CUDA_DRIVER_FN T log10(T x) { return logarithm(x, T(0.3010299956639812), T(LOG10_E)); }

// The last argument undoes the rounding of 1 + x.
template <class T> CUDA_DRIVER_FN T log1p(T x) {
#pragma clang fp reassociate(off)
  T u = 1 + x;
  return u == 1 ? x : logarithm(u, T(LN_2), T(1), (x - (u - 1)) / u);
}

// ---- Powers

// high + low, which has about twice the digits of a double.
struct Wide { double high, low; };

// These two are exact. A plain x * y could be fused into a later sum, which would then count the
// low part twice. For the sum, x must be zero or at least as large as y.
CUDA_DRIVER_FN Wide wide_product(double x, double y) {
#pragma clang fp reassociate(off)
  double high = fused(x, y, 0.0);
  return {high, fused(x, y, -high)};
}
CUDA_DRIVER_FN Wide wide_sum(double x, double y) {
#pragma clang fp reassociate(off)
  double high = x + y;
  return {high, x - high + y};
}

CUDA_DRIVER_FN Wide times(Wide x, Wide y) {
  Wide product = wide_product(x.high, y.high);
  return {product.high, fused(x.high, y.low, fused(x.low, y.high, product.low))};
}
CUDA_DRIVER_FN Wide plus(Wide large, Wide small) {
  Wide sum = wide_sum(large.high, small.high);
  return {sum.high, sum.low + large.low + small.low};
}

// ln(x) to about 64 bits, for a positive, finite x.
CUDA_DRIVER_FN Wide wide_log(double x) {
  int n;
  double f = mantissa(x, n) - 1;
  Wide divisor = wide_sum(2, f), s;
  double inverse = 1 / divisor.high;
  s.high = f * inverse;
  s.low = fused(-s.high, divisor.low, fused(-s.high, divisor.high, f)) * inverse;
  Wide z = times(s, s);
  Wide series = plus({TWO_THIRDS, TWO_THIRDS_REST}, times(z, {log_series<5, 25>(z.high), 0}));
  return plus(times({LN_2, LN_2_REST}, {double(n), 0}), times(s, plus({2, 0}, times(z, series))));
}

// x^y for a positive, finite x and a y that is not NaN, good enough to be rounded to the type of the
// last argument. The exponential multiplies the logarithm's relative error by up to 745, so the
// logarithm needs more digits than the result. Before the last rounding the error is under half an
// ulp, so a result that is representable is exact.
CUDA_DRIVER_FN double positive_pow(double x, double y, float) { return x == 1 ? 1 : exp2(y * log2(x)); }
CUDA_DRIVER_FN double positive_pow(double x, double y, double) {
#pragma clang fp reassociate(off)
  // With a larger y, every x but 1 overflows or underflows anyway.
  Wide t = times(wide_log(x), {clamp(y, -0x1p70, 0x1p70), 0});
  if (magnitude(t.high) > 750) return t.high < 0 ? 0 : __builtin_inf();
  double n = nearest(t.high * LOG2_E);
  double r = fused(n, -LN_2, t.high), rest = fused(n, -LN_2_REST, t.low);
  Wide head = wide_sum(1, r);
  double tail = fused(r * r, exp_tail(r), head.low);
  // e^(r + rest) is e^r (1 + rest).
  return scale(head.high + fused(head.high + tail, rest, tail), int(n));
}

template <class T> CUDA_DRIVER_FN T pow(double x, double y) {
  double size = magnitude(x), result = 1;
  bool whole = nearest(y) == y, odd = whole && nearest(y / 2) != y / 2;
  if (y == 0 || x == 1) return 1;
  if (x < 0 && !whole && size < __builtin_inf()) return __builtin_nan("");
  if (whole && y > 0 && y <= (sizeof(T) == 4 ? 64 : 4)) {
    // A constant y, as in pow(x, 2), compiles to multiplications. Their error grows with y, which
    // only a float result can afford.
    for (int n = int(y); n > 0; n /= 2, size *= size)
      if (n & 1) result *= size;
  } else if (x != x || y != y) {
    result = x + y;
  } else if (size == 0 || size == __builtin_inf()) {
    result = (size == 0) == (y > 0) ? 0 : __builtin_inf();
  } else {
    result = positive_pow(size, y, T());
  }
  return odd ? with_sign(result, x) : result;
}

// ---- Trigonometry

// quarters * pi / 2 + rest, up to whole turns, with |rest| no more than about pi / 4.
template <class T> struct Angle { T rest; int quarters; };

typedef unsigned long long Word;

// Four words in a row of a long number, the highest first.
struct Window { Word a, b, c, d; };

// Slides a window along `words`, and stops it where it starts at `index`.
template <class... Words> CUDA_DRIVER_FN Window window_at(int index, Words... words) {
  Window w = {0, 0, 0, 0};
  int step = 0;
  ((w = step++ < index + 4 ? Window{w.b, w.c, w.d, Word(words)} : w), ...);
  return w;
}

// floor(2^1216 * 2 / pi) in 20 words, the highest first, computed with 3000-bit arithmetic.
CUDA_DRIVER_FN Window two_over_pi(int index) {
  return window_at(index, 0, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
                   0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
                   0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
                   0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
                   0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab);
}

CUDA_DRIVER_FN Word shifted(Word high, Word low, unsigned by) { return high << by | low >> 1 >> (63 - by); }

// Multiplies x by 2 / pi in integers. The leading bits of 2 / pi only add whole turns, so it takes
// the 192 bits after those. No double is within 2^-62 quarters of a whole number of them, so 126 bits
// of the fraction are enough. This is long and rarely runs, so all callers share one copy.
static __device__ __attribute__((noinline)) Angle<double> reduce_huge(double x) {
  if (!(magnitude(x) < __builtin_inf())) return {x - x, 0};
  unsigned __int128 digits = __builtin_bit_cast(Word, x) << 12 >> 12 | Word(1) << 52;
  unsigned first_bit = exponent(magnitude(x)) + 10, shift = first_bit % 64;
  Window w = two_over_pi(first_bit / 64);
  // The top 128 of the product's 192 bits are a fraction of a turn.
  unsigned __int128 turn = (digits * shifted(w.a, w.b, shift) << 64) + digits * shifted(w.b, w.c, shift) +
                           (digits * shifted(w.c, w.d, shift) >> 64);
  if (x < 0) turn = -turn;
  // The signed distance to the nearest quarter, in three pieces of which each fits a double.
  __int128 rest = turn << 2;
  constexpr Word PIECE = (Word(1) << 42) - 1;
  Wide quarter = wide_sum((long long)(rest >> 84) * 0x1p-44, (Word(rest >> 42) & PIECE) * 0x1p-86);
  quarter.low += (Word(rest) & PIECE) * 0x1p-128;
  Wide radians = times(quarter, {HALF_PI, HALF_PI_REST});
  return {radians.high + radians.low, int(turn >> 126) + (rest < 0)};
}

// An ordinary x needs only pi / 2 in three parts, and the first subtraction is exact.
template <class T> CUDA_DRIVER_FN Angle<T> reduce(T x) {
  if (__builtin_expect(!(magnitude(x) < T(sizeof(T) == 4 ? 0x1p17 : 0x1p31)), 0)) {
    Angle<double> angle = reduce_huge(x);
    return {T(angle.rest), angle.quarters};
  }
  constexpr T first = HALF_PI, second = HALF_PI - first + HALF_PI_REST;
  constexpr T third = HALF_PI - first - second + HALF_PI_REST + HALF_PI_REST_REST;
  T n = nearest(x * T(1 / HALF_PI));
  return {fused(n, -third, fused(n, -second, fused(n, -first, x))), int(n)};
}

template <class T> CUDA_DRIVER_FN T small_sin(T r) {
  T z = -r * r;
  return fused(r * z, taylor<3, 2, sizeof(T) == 4 ? 9 : 17>(z), r);
}
template <class T> CUDA_DRIVER_FN T small_cos(T r) { return taylor<0, 2, sizeof(T) == 4 ? 10 : 16>(-r * r); }

// sin(x + quarters * pi / 2).
template <class T> CUDA_DRIVER_FN T turned_sine(T x, int quarters) {
  Angle<T> angle = reduce(x);
  quarters += angle.quarters;
  T sine = small_sin(angle.rest), cosine = small_cos(angle.rest), value = quarters & 1 ? cosine : sine;
  return quarters & 2 ? -value : value;
}

template <class T> CUDA_DRIVER_FN T sin(T x) { return x == 0 ? x : turned_sine(x, 0); }
template <class T> CUDA_DRIVER_FN T cos(T x) { return turned_sine(x, 1); }

template <class T> CUDA_DRIVER_FN T tan(T x) {
  Angle<T> angle = reduce(x);
  T sine = small_sin(angle.rest), cosine = small_cos(angle.rest);
  bool odd = angle.quarters & 1;
  return x == 0 ? x : (odd ? -cosine : sine) / (odd ? sine : cosine);
}

// ---- The error function
//
// The polynomials are least-squares fits at 200 Chebyshev nodes, made in 120-digit arithmetic. Their
// coefficients were rounded one at a time, the lowest first, and the others fitted again each time.

// erf(x) / x - 1 for |x| <= 1, in z = x^2.
CUDA_DRIVER_FN float erf_near(float z) {
  return polynomial(z, 0.128379166f, -0.376126289f, 0.112836182f, -0.0268551242f, 0.0051907259f,
                    -0.000803065428f, 7.91990169e-05f);
}
CUDA_DRIVER_FN double erf_near(double z) {
  return polynomial(z, 0.12837916709551256, -0.3761263890318347, 0.11283791670943219, -0.026866170643026575,
                    0.005223977605729029, -0.000854832591965114, 0.0001205529346521502, -1.4924712509522804e-05,
                    1.6447154868122808e-06, -1.6206608356867929e-07, 1.3712628814674872e-08, -7.783072047256754e-10);
}

// The fourth root of 1 - erf(1 + t), which is smooth enough to need no exponential. It holds up to
// t = 3 in float and 5 in double, where erf rounds to 1. Each node has the weight of its effect on
// erf: (1 - erf(1 + t) + 2^-24)^(3/4), or 2^-53 in double.
CUDA_DRIVER_FN float erf_far(float t) {
  return polynomial(t, 0.629769504f, -0.415485889f, 0.00433223881f, 0.0507643819f, -0.00360879721f,
                    -0.00565567706f, 0.00144648296f, -2.10496801e-05f, -1.89300099e-05f);
}
CUDA_DRIVER_FN double erf_far(double t) {
  return polynomial(t, 0.6297695139034098, -0.4154853221616342, 0.004315721726852625, 0.05089054942481218,
                    -0.004030979485757779, -0.004930829790326269, 0.0007767950244183388, 0.00029611576574977837,
                    -7.34046401082307e-05, -9.498309820969503e-06, 3.6202539709815943e-06, 2.695231546755782e-07,
                    -1.4280053812397082e-07, -5.593737871655499e-09, 1.6155410658629356e-09, 2.4864879189480703e-09,
                    -1.0037218628387533e-09, 1.8147730839294533e-10, -1.841088982870988e-11, 1.027021658235385e-12,
                    -2.4764203998465366e-14);
}

template <class T> CUDA_DRIVER_FN T erf(T x) {
  constexpr T end = sizeof(T) == 4 ? 4 : 6;
  T size = magnitude(x), root = erf_far((size > end ? end : size) - 1), square = root * root;
  T inner = fused(x, erf_near(x * x), x), outer = with_sign(fused(-square, square, T(1)), x);
  return size > 1 ? outer : inner;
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

CUDA_DRIVER_FN float powf(float x, float y) { return cuda_driver_maths::pow<float>(x, y); }
CUDA_DRIVER_FN float pow(float x, float y) { return cuda_driver_maths::pow<float>(x, y); }
CUDA_DRIVER_FN float pow(float x, int y) { return cuda_driver_maths::pow<float>(x, y); }
CUDA_DRIVER_FN double pow(double x, int y) { return cuda_driver_maths::pow<double>(x, y); }
CUDA_DRIVER_FN double pow(double x, double y) { return cuda_driver_maths::pow<double>(x, y); }
