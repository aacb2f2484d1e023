// Compares the elementary functions of the clang prelude with the C library's.
#include <cmath>
#include <cstdio>
#include <limits>
#include <vector>

#define CUDA_DRIVER_FN static inline
namespace ours {
#include "maths.h"
}

static int failures;

// Special values, then both signs of many magnitudes up to `largest`.
template <class T> static std::vector<T> samples(double largest) {
  typedef std::numeric_limits<T> limits;
  std::vector<T> all = {0, -T(0), 1, -1, 2, -3, limits::infinity(), -limits::infinity(), limits::quiet_NaN(), limits::denorm_min()};
  for (double x = limits::min(); x < largest && x < limits::max(); x *= x > 1e-3 && x < 1e3 ? 1.0003 : 1.3)
    all.push_back(x), all.push_back(-x);
  return all;
}

template <class T> static void expect(const char* name, T x, T got, long double exact, double ulps) {
  T want = exact;
  T ulp = std::fabs(want) - std::nextafter(std::fabs(want), T(0));
  bool same = std::isnan(want) ? std::isnan(got) : got == want && std::signbit(got) == std::signbit(want);
  bool close = std::isfinite(want) && std::fabs(got - want) <= ulps * ulp;
  if (!same && !close && failures++ < 20) std::printf("%s(%.17g) is %.17g, not %.17g\n", name, double(x), double(got), double(want));
}

#define COMPARE(name, largest, float_ulps, double_ulps)                                                        \
  for (float x : samples<float>(largest)) expect(#name "f", x, ours::name##f(x), name##l(x), float_ulps);      \
  for (double x : samples<double>(largest)) expect(#name, x, ours::name(x), name##l(x), double_ulps);

int main() {
  COMPARE(exp, 1e308, 2, 2)
  COMPARE(exp2, 1e308, 2, 2)
  COMPARE(expm1, 1e308, 8, 8)
  COMPARE(log, 1e308, 2, 2)
  COMPARE(log2, 1e308, 2, 2)
  COMPARE(log10, 1e308, 4, 4)
  COMPARE(log1p, 1e308, 4, 4)
  COMPARE(tanh, 1e308, 8, 8)
  COMPARE(sin, 1e15, 2, 4)
  COMPARE(cos, 1e15, 2, 4)
  COMPARE(tan, 1e15, 2, 4)
  COMPARE(erf, 1e308, 2, 32)
  for (double y : {0.0, 0.5, -0.5, 2.0, 3.0, -3.0, 7.25, 64.0, 101.0, double(INFINITY), double(NAN)}) {
    for (float x : samples<float>(1e308)) expect("powf", x, ours::powf(x, y), powl(x, y), 2);
    for (double x : samples<double>(1e308)) expect("pow", x, ours::pow(x, y), powl(x, y), 2048);
  }
  return failures != 0;
}
