// Kernels that reach their buffers through something other than a pointer parameter.

#include "wait.h"

// Sets each element of `to` to the first of its row.
extern "C" __global__ void firsts(unsigned n, unsigned ms, const unsigned* const* rows, unsigned* to) {
  unsigned i = index();
  if (i < n) {
    wait_ms(ms);
    to[i] = rows[i][0];
  }
}

extern "C" __global__ void add_to_firsts(unsigned n, unsigned ms, unsigned value, unsigned* const* rows) {
  unsigned i = index();
  if (i < n) {
    wait_ms(ms);
    rows[i][0] += value;
  }
}

// What another library would have filled in.
struct Plan {
  unsigned long long from, to;
};

extern "C" __global__ void follow_plan(unsigned ms, Plan plan) {
  wait_ms(ms);
  *(unsigned*)plan.to = *(const unsigned*)plan.from;
}

// The page is only known on the device.
extern "C" __global__ void add_to_page(unsigned ms, unsigned value, const unsigned* page, unsigned* pool) {
  unsigned old = *(volatile unsigned*)&pool[*page];
  wait_ms(ms);
  pool[*page] = old + value;
}

// Counts the blocks that are running at the same time as this one, until all are.
extern "C" __global__ void meet(unsigned* count) {
  atomicAdd(count, 1);
  while (*(volatile unsigned*)count < gridDim.x) {}
}

// Flags the multiprocessor that each block runs on.
extern "C" __global__ void flag_processors(unsigned* flags) {
  unsigned id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  flags[id] = 1;
  wait_ms(1);
}
