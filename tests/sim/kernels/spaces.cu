// Kernels that reach each state space, for the interpreter's tests.

typedef unsigned u32;

extern "C" __global__ void saxpy(int n, float a, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

struct alignas(16) Quad {
    u32 x, y, z, w;
};

struct Table {
    signed char bias;
    u32 entries[5];
};

__device__ __attribute__((noinline)) u32 total(const u32* values, u32 count) {
    u32 sum = 0;
    while (count--) sum += values[count];
    return sum;
}

__device__ __attribute__((noinline)) Quad reversed(Quad q) { return {q.w, q.z, q.y, q.x}; }

extern "C" __global__ void by_value(unsigned char small, Quad quad, Table table, Quad* out) {
    out[0] = reversed(quad);
    out[1] = {small, u32(table.bias), table.entries[small % 5], total(table.entries, 5)};
}

extern "C" __global__ void indexed(Table table, u32* out) {
    out[threadIdx.x] = table.entries[threadIdx.x];
}

__constant__ u32 primes[6] = {2, 3, 5, 7, 11, 13};
__device__ u32 counter = 100;

// `total` is given a generic pointer into each space in turn.
extern "C" __global__ void every_space(u32 count, u32* out) {
    __shared__ u32 fixed[6];
    extern __shared__ u32 dynamic[];
    u32 local[6];
    for (u32 i = 0; i < count; i++) fixed[i] = i, dynamic[i] = 10 * i, local[i] = 100 * i;
    out[0] = total(fixed, count);
    out[1] = total(dynamic, count);
    out[2] = total(local, count);
    out[3] = total(primes, count);
    out[4] = counter++;
}

__device__ __attribute__((noinline)) u32 fibonacci(u32 n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

extern "C" __global__ void recursive(u32* out) { out[threadIdx.x] = fibonacci(threadIdx.x); }

// Sums within each warp, then within the block, then over the grid.
extern "C" __global__ void __attribute__((launch_bounds(256))) sum(u32 n, const int* in, int* out) {
    __shared__ int warps[8];
    u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    int value = i < n ? in[i] : 0;
    for (int by = 16; by; by /= 2) value += __nvvm_shfl_sync_down_i32(~0u, value, by, 31);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x) return;
    for (u32 warp = 1; warp < blockDim.x / 32; warp++) value += warps[warp];
    __nvvm_atom_add_gen_i(out, value);
}

// Every thread waits until all threads of the grid have arrived.
extern "C" __global__ void grid_wait(int* arrived, int* seen) {
    __nvvm_atom_add_gen_i(arrived, 1);
    __nvvm_membar_gl();
    while (*(volatile int*)arrived < gridDim.x * blockDim.x) {}
    seen[blockIdx.x * blockDim.x + threadIdx.x] = *(volatile int*)arrived;
}
