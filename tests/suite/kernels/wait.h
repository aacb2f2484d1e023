// What lets a kernel be made slow.

__device__ static void wait_ms(unsigned ms) {
  unsigned long long from, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(from));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - from < ms * 1000000ull);
}

__device__ static unsigned index() { return blockIdx.x * blockDim.x + threadIdx.x; }
