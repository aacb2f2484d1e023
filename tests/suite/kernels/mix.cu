// Kernels whose results show in which order they ran.

// Waits `nanoseconds`, then folds `a`, `b` and `salt` into `out`. An input may be `out` itself.
extern "C" __global__ void mix(int n, unsigned salt, unsigned nanoseconds, const unsigned* a,
                               const unsigned* b, unsigned* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    if (nanoseconds > 0) {
        unsigned long long start, now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start) : : "memory");
        do {
            asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) : : "memory");
        } while (now - start < nanoseconds);
    }
    out[i] = out[i] * 31 + a[i] * 7 + b[i] + salt;
}

// Adds the first elements of eleven buffers to the first of a twelfth. For one thread.
extern "C" __global__ void gather(const unsigned* a, const unsigned* b, const unsigned* c,
                                  const unsigned* d, const unsigned* e, const unsigned* f,
                                  const unsigned* g, const unsigned* h, const unsigned* i,
                                  const unsigned* j, const unsigned* k, unsigned* out) {
    *out += *a + *b + *c + *d + *e + *f + *g + *h + *i + *j + *k;
}
