// Kernels that stray from their slices when told to, and correct ones that check mode could upset.

typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void

KERNEL poke(int at, unsigned* x) { x[at] = 7; }

KERNEL peek(int at, const unsigned* x, unsigned* out) { *out = x[at]; }

KERNEL poke_row(int row, int at, unsigned* const* rows) { rows[row][at] += 7; }

struct Job {
  int at;
  unsigned* out;
};

KERNEL poke_field(Job job) { job.out[job.at] = 7; }

KERNEL poke_shared(const unsigned* x, unsigned* anywhere) { *anywhere = ++*const_cast<unsigned*>(x); }

__device__ unsigned launches;

KERNEL count_and_poke(int at, unsigned* x) { x[at] += ++launches; }

KERNEL relate(const unsigned* a, const unsigned* b, u64* out) {
  out[0] = (u64)a;
  out[1] = a < b;
  out[2] = b - a;
}

// It follows a pointer, so it cannot be rehearsed.
KERNEL point_at_rows(unsigned* const* rows, unsigned* x, u64* out) {
  ++*rows[0];
  out[0] = (u64)(x + 1);
  out[1] = (u64)rows[1];
}

KERNEL add_into(int n, const unsigned* from, unsigned* to) {
  for (int i = 0; i < n; ++i) to[i] += from[i];
}

KERNEL stamp(u64* out) { asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(*out)); }

KERNEL await_flag(const volatile unsigned* flag, unsigned* out) {
  while (!*flag) {
  }
  *out = *flag;
}

KERNEL point_at(const unsigned* x, u64* out) { *out = (u64)x; }

// It follows a pointer, so it cannot be rehearsed.
KERNEL sum_into_row(const unsigned* x, unsigned* const* rows) { *rows[0] = x[0] + x[1]; }
