// Kernels whose results show in which order they ran.

// Waits `nanoseconds`, then folds `a`, `b` and `salt` into `out`. An input may be `out` itself.
static __device__ __forceinline__ void fold(int n, unsigned salt, unsigned nanoseconds,
                                            const unsigned* a, const unsigned* b, unsigned* out) {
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

extern "C" __global__ void mix(int n, unsigned salt, unsigned nanoseconds, const unsigned* a,
                               const unsigned* b, unsigned* out) {
    fold(n, salt, nanoseconds, a, b, out);
}

struct Addresses {
    unsigned long long a, b, out;
};

extern "C" __global__ void mix_addresses(int n, unsigned salt, unsigned nanoseconds, Addresses of) {
    fold(n, salt, nanoseconds, (const unsigned*)of.a, (const unsigned*)of.b, (unsigned*)of.out);
}

// The output is the second row, so that it is not enough to order the first.
extern "C" __global__ void mix_rows(int n, unsigned salt, unsigned nanoseconds,
                                    const unsigned* const* inputs, unsigned* const* outputs) {
    fold(n, salt, nanoseconds, inputs[0], inputs[1], outputs[1]);
}

// Touches only the `n` elements of `pool` from `first` on.
extern "C" __global__ void mix_page(int n, unsigned salt, unsigned nanoseconds, int first,
                                    const unsigned* a, unsigned* pool) {
    fold(n, salt, nanoseconds, a, a, pool + first);
}

// Adds the first elements of eleven buffers to the first of a twelfth. For one thread.
extern "C" __global__ void gather(const unsigned* a, const unsigned* b, const unsigned* c,
                                  const unsigned* d, const unsigned* e, const unsigned* f,
                                  const unsigned* g, const unsigned* h, const unsigned* i,
                                  const unsigned* j, const unsigned* k, unsigned* out) {
    *out += *a + *b + *c + *d + *e + *f + *g + *h + *i + *j + *k;
}
