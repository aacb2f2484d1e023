// Kernels whose PTX shows something that their launches have to respect.

#include "wait.h"

// Alignment. clang would copy a `float4` in halves.

typedef float Four __attribute__((vector_size(16)));

extern "C" __global__ void copy4(unsigned n, const float* x, float* y) {
  if (index() < n / 4) ((Four*)y)[index()] = ((const Four*)x)[index()];
}

extern "C" __global__ void first_four(bool wide, const float* x, float* y) {
  if (wide) *(Four*)y = *(const Four*)x;
  else for (int i = 0; i < 4; i++) y[i] = ((const volatile float*)x)[i];
}

extern "C" __global__ void first_four_unless(bool skip, const float* x, float* y) {
  if (!skip) *(Four*)y = *(const Four*)x;
}

extern "C" __global__ void spread_first(const float* x, float* y) {
  float first = (size_t)x % 16 == 0 ? x[0] : -x[0];
  *(Four*)y = Four{first, first, first, first};
}

extern "C" __global__ void first_four_anywhere(const float* x, float* y) {
  if (((size_t)x | (size_t)y) % 16 == 0) *(Four*)y = *(const Four*)x;
  else for (int i = 0; i < 4; i++) y[i] = ((const volatile float*)x)[i];
}

struct Copy { const float* from; float* to; };

extern "C" __global__ void first_four_of(Copy job) { *(Four*)job.to = *(const Four*)job.from; }

// Variables.

__device__ unsigned scratch, hidden;
__device__ unsigned* to_hidden;
__device__ unsigned table[2] = {10, 20};

__device__ __noinline__ void leave(unsigned value) { *(volatile unsigned*)&scratch = value; }

extern "C" __global__ void through_scratch(unsigned ms, unsigned value, unsigned* out) {
  leave(value);
  wait_ms(ms);
  *out = *(volatile unsigned*)&scratch;
}

extern "C" __global__ void publish() { to_hidden = &hidden; }

extern "C" __global__ void through_pointer(unsigned ms, unsigned value, unsigned* out) {
  volatile unsigned* place = to_hidden;
  *place = value;
  wait_ms(ms);
  *out = *place;
}

extern "C" __global__ void address_of_hidden(size_t* out) { *out = (size_t)&hidden; }

extern "C" __global__ void through_number(unsigned ms, unsigned value, size_t address, unsigned* out) {
  volatile unsigned* place = (unsigned*)address;
  *place = value;
  wait_ms(ms);
  *out = *place;
}

extern "C" __global__ void look_up(unsigned ms, unsigned at, unsigned* out) {
  wait_ms(ms);
  *out = table[at % 2];
}

// Geometry.

extern "C" __global__ void narrow_increment(size_t n, unsigned char* x) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i]++;
}

extern "C" __global__ void wide_increment(size_t n, unsigned char* x) {
  size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
  if (i < n) x[i]++;
}

extern "C" __global__ void mark_rows(unsigned* rows) {
  if (index() == 0) rows[blockIdx.y] = 1;
}

extern "C" __global__ void increment_first(unsigned* y) { y[0] += 1; }

extern "C" __global__ void increment_in_one_block(unsigned n, unsigned* y) {
  if (threadIdx.x < n) y[threadIdx.x] += 1;
}

extern "C" __global__ void increment_rows(unsigned width, unsigned* y) {
  if (index() < width) y[blockIdx.y * width + index()] += 1;
}

extern "C" __global__ void increment_by_ticket(unsigned n, unsigned* tickets, unsigned* y) {
  unsigned at = atomicAdd(tickets, 1);
  if (at < n) y[at] += 1;
}

extern "C" __global__ void reverse(int* v) {
  extern __shared__ int tile[];
  tile[threadIdx.x] = v[threadIdx.x];
  __syncthreads();
  v[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

#include "dependent.h"
