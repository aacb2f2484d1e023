// Kernels that can be made slow, so that a missing wait shows on a GPU.

#include "wait.h"

extern "C" __global__ void spin(unsigned ms) { wait_ms(ms); }

extern "C" __global__ void slow_copy(unsigned n, unsigned ms, const unsigned* from, unsigned* to) {
  unsigned i = index();
  if (i < n) {
    wait_ms(ms);
    to[i] = *(const volatile unsigned*)&from[i];
  }
}

extern "C" __global__ void slow_fill(unsigned n, unsigned ms, unsigned value, unsigned* to) {
  unsigned i = index();
  if (i < n) {
    wait_ms(ms);
    to[i] = value;
  }
}

extern "C" __global__ void add(unsigned n, unsigned value, unsigned* x) {
  unsigned i = index();
  if (i < n) x[i] += value;
}

extern "C" __global__ void sum(unsigned n, const unsigned* a, const unsigned* b, unsigned* out) {
  unsigned i = index();
  if (i < n) out[i] = a[i] + b[i];
}

extern "C" __global__ void fault(unsigned ms) {
  wait_ms(ms);
  *(volatile int*)8 = 1;
}
