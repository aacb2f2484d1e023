// Integer arithmetic, so that results can be compared exactly.

typedef const uint32_t* In;

static __device__ uint32_t thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

static __device__ uint64_t now() {
  uint64_t nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

extern "C" __global__ void axpy(uint32_t n, uint32_t a, In x, uint32_t* y) {
  uint32_t at = thread_index();
  if (at < n) y[at] += a * x[at];
}

extern "C" __global__ void add_eleven(uint32_t n, In a, In b, In c, In d, In e, In f, In g, In h, In i, In j, In k,
                                      uint32_t* y) {
  uint32_t at = thread_index();
  if (at < n) y[at] += a[at] + b[at] + c[at] + d[at] + e[at] + f[at] + g[at] + h[at] + i[at] + j[at] + k[at];
}

// Lasts at least `nanoseconds`, and leaves most of the GPU free meanwhile.
extern "C" __global__ void step(uint32_t n, uint32_t nanoseconds, In x, uint32_t* y) {
  uint32_t at = thread_index();
  if (at == 0) {
    for (uint64_t start = now(); now() - start < nanoseconds;) {}
  }
  if (at < n) y[at] = 3 * x[at] + 1;
}

extern "C" __global__ void add_three(uint32_t n, In a, In b, In c, uint32_t* y) {
  uint32_t at = thread_index();
  if (at < n) y[at] += a[at] + b[at] + c[at];
}

// Adds `x` to the page of `pool` that starts at `first`, in no less than `nanoseconds`.
extern "C" __global__ void add_to_page(uint32_t n, uint32_t nanoseconds, uint32_t first, In x, uint32_t* pool) {
  uint32_t at = thread_index();
  if (at == 0) {
    for (uint64_t start = now(); now() - start < nanoseconds;) {}
  }
  if (at < n) pool[first + at] += x[at];
}

// Each block keeps all its threads on its multiprocessor for `nanoseconds`, then adds 1 to its own element.
extern "C" __global__ void occupy(uint32_t nanoseconds, uint32_t* y) {
  if (threadIdx.x == 0) {
    for (uint64_t start = now(); now() - start < nanoseconds;) {}
    y[blockIdx.x] += 1;
  }
  __syncthreads();
}
