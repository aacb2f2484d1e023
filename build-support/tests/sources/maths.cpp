// Compares the elementary functions of the clang prelude with the C library's in long double, and
// prints the worst error of each. An argument multiplies the number of random samples.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <random>
#include <string>
#include <vector>

#define __device__
#define CUDA_DRIVER_FN static inline
namespace ours {
#include "maths.h"
#include "more_maths.h"
}

template <class T> using limits = std::numeric_limits<T>;
static_assert(limits<long double>::digits >= 64, "the reference needs more digits than a double has");

static const long double HALF_PI = 1.57079632679489661923132169163975144L;
static int failures, rounds = 20000;
static std::mt19937_64 random_bits;

static long double between(long double low, long double high) { return low + (high - low) * 0x1p-64L * random_bits(); }
static int either_sign() { return random_bits() & 1 ? 1 : -1; }
template <class T> static T any_positive() { return exp2l(between(log2l(limits<T>::denorm_min()), limits<T>::max_exponent)); }

// The error in ulp of the exact value. NaN, the sign and exact zeros and infinities must match. Any
// other infinity counts as the number after the largest.
template <class T> static double ulps(T got, long double exact) {
  if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) && std::isnan(got) ? 0 : INFINITY;
  if (std::signbit(got) != std::signbit(exact)) return INFINITY;
  if (exact == 0 || std::isinf(exact)) return got == exact ? 0 : INFINITY;
  static const long double end = ldexpl(1, limits<T>::max_exponent);
  long double size = fminl(fabsl(exact), end);
  int exponent = ilogbl(fminl(fmaxl(size, limits<T>::min()), limits<T>::max()));
  return ldexpl(fabsl(fminl(fabsl(got), end) - size), limits<T>::digits - 1 - exponent);
}

// One function's worst error, which is printed and judged when the check ends.
template <class T> struct Check {
  std::string name;
  double allowed, worst = 0, worst_x = 0, worst_y = 0;

  void see(T got, long double exact, double x, double y = 0) {
    double error = ulps(got, exact);
    if (error > worst) worst = error, worst_x = x, worst_y = y;
  }
  ~Check() {
    failures += worst > allowed;
    std::printf("%-6s %-12s %5.2f ulp at %a, %a%s\n", sizeof(T) == 4 ? "float" : "double", name.c_str(), worst,
                worst_x, worst_y, worst > allowed ? "  FAILED" : "");
  }
};

// Adds x and its neighbours, with both signs.
template <class T> static void around(std::vector<T>& all, T x) {
  for (T near : {std::nextafter(x, T(0)), x, std::nextafter(x, limits<T>::infinity())}) all.insert(all.end(), {near, -near});
}

template <class T> static std::vector<T> special_values() {
  std::vector<T> all = {limits<T>::quiet_NaN()};
  for (T x : {0.0, 0.5, 1.0, 2.0, 3.0, 4.0, 5.0, 7.25, 64.0, 65.0, 0x1p23, 0x1p24, 0x1p52, 0x1p53, 0x1p70}) around(all, x);
  around(all, limits<T>::min());
  around(all, limits<T>::max());
  return all;
}

// Adds, for each exponent, the number that is nearest to a multiple of pi / 2. Its digits are the last
// denominator that fits in the continued fraction of 2^exponent * 2 / pi. The C library's own
// reduction gives each step's remainder.
template <class T> static void add_hardest_angles(std::vector<T>& all) {
  const int digits = limits<T>::digits;
  for (int exponent = 1 - digits; exponent <= limits<T>::max_exponent - digits; exponent++) {
    long double before = 0, q = 1, distance_before = HALF_PI;
    for (;;) {
      long double tangent = fabsl(tanl(ldexpl(q, exponent))), distance = atanl(fminl(tangent, 1 / tangent));
      long double next = floorl(distance_before / distance) * q + before;
      if (next >= ldexpl(1, digits)) break;
      before = q, q = next, distance_before = distance;
    }
    around<T>(all, ldexpl(q, exponent));
  }
}

template <class T> static std::vector<T> samples() {
  std::vector<T> all = special_values<T>();
  add_hardest_angles(all);
  // The hardest angles of all, for double and for float, and two that are often quoted.
  for (double x : {0x1.6ac5b262ca1ffp+849, 0x1.f37c8ap+95, 1e15, 1e22}) around<T>(all, x);
  // Where the exponentials overflow and underflow.
  for (long double edge : {limits<T>::max(), limits<T>::min(), limits<T>::denorm_min()})
    around<T>(all, logl(edge)), around<T>(all, log2l(edge));
  for (T x = limits<T>::denorm_min(); std::isfinite(x); x *= 2) around(all, x);
  for (int i = 0; i < rounds; i++) {
    for (long double x : {between(0, 1), between(0, 7), between(0, 160), between(0, 1100), exp2l(between(-60, 40))})
      all.push_back(either_sign() * x);
    all.push_back(either_sign() * any_positive<T>());
    all.push_back(1 + either_sign() * exp2l(between(-limits<T>::digits, 0)));
    all.push_back(HALF_PI / 2 * rintl(exp2l(between(0, 36))));
  }
  return all;
}

template <class T> static void check_pow() {
  Check<T> check{"pow", sizeof(T) == 4 ? 1.0 : 2.0};
  auto see = [&](T x, T y) { check.see(ours::pow(x, y), powl(x, y), x, y); };
  const std::vector<T> special = special_values<T>();
  for (T x : special)
    for (T y : special) see(x, y);
  const long double lowest = logl(limits<T>::denorm_min()), highest = logl(limits<T>::max());
  for (int i = 0; i < rounds; i++) {
    // The logarithm's series converges slowest near the square root of 2.
    T near_one = 1 + either_sign() * exp2l(between(-limits<T>::digits, -1));
    for (T x : {any_positive<T>(), near_one, T(between(0.69, 0.73)), T(between(1.38, 1.45)), T(between(0, 10))}) {
      for (long double log_of_result : {between(lowest, highest), between(lowest - 2, lowest + 50), between(highest - 1, highest + 0.1)}) {
        T y = log_of_result / logl(x);
        see(x, y);
        see(-x, std::rint(y));
      }
      for (int y : {int(between(-8, 8)), int(between(-70, 70)), int(random_bits())}) check.see(ours::pow(-x, y), powl(-x, y), -x, y);
    }
  }
}

template <class T> static void check_exact_results() {
  Check<T> check{"exact pow", 0};
  for (int base = 2; base < 2000; base++) {
    long double power = base;
    for (int n = 1; T(power) == power && std::isfinite(power); n++, power *= base) {
      check.see(ours::pow(T(base), T(n)), power, base, n);
      check.see(ours::pow(T(base * base), T(n) / 2), power, base * base, n / 2.0);
      // Past this the reference itself could be rounded.
      if (ldexpl(power, -__builtin_ctz(base) * n) >= 0x1p53L) break;
    }
  }
  for (int n = limits<T>::min_exponent - limits<T>::digits; n < limits<T>::max_exponent; n++)
    check.see(ours::pow(T(2), n), ldexpl(1, n), 2, n);
}

#define COMPARE(name, allowed)                                  \
  {                                                             \
    Check<T> check{#name, allowed};                             \
    for (T x : all) check.see(ours::name(x), name##l(x), x);    \
  }

#define COMPARE_PAIRS(name, allowed)                                                 \
  {                                                                                  \
    Check<T> check{#name, allowed};                                                  \
    auto see = [&](T x, T y) { check.see(ours::name(x, y), name##l(x, y), x, y); };  \
    for (T x : special_values<T>())                                                  \
      for (T y : special_values<T>()) see(x, y);                                     \
    for (T x : all) see(x, all[random_bits() % all.size()]);                         \
  }

template <class T> static void check_all() {
  const std::vector<T> all = samples<T>();
  COMPARE(exp, 2)
  COMPARE(exp2, 2)
  COMPARE(expm1, 2)
  COMPARE(log, 2)
  COMPARE(log2, 2)
  COMPARE(log10, 3)
  COMPARE(log1p, 2)
  COMPARE(tanh, 3)
  COMPARE(sin, 3)
  COMPARE(cos, 3)
  COMPARE(tan, 4)
  COMPARE(erf, 2)
  COMPARE(atan, 3)
  COMPARE(asin, 4)
  COMPARE(acos, 4)
  COMPARE(sinh, 4)
  COMPARE(cosh, 3)
  COMPARE(cbrt, 2)
  COMPARE_PAIRS(atan2, 4)
  COMPARE_PAIRS(hypot, 2)
  COMPARE_PAIRS(fmod, 0)
  {
    Check<T> check{"ldexp", 0.5};
    for (T x : all) {
      int n = between(-2, 2) * limits<T>::max_exponent;
      check.see(ours::ldexp(x, n), ldexpl(x, n), x, n);
    }
  }
  check_pow<T>();
  check_exact_results<T>();
}

int main(int count, char** arguments) {
  if (count > 1) rounds *= std::atoi(arguments[1]);
  check_all<float>();
  check_all<double>();
  return failures != 0;
}
