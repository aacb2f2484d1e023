// Kernels for the tests of launches and modules.

__device__ unsigned long long thread_x() { return blockIdx.x * (unsigned long long)blockDim.x + threadIdx.x; }

extern "C" __global__ void saxpy(int n, float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

// y = x + bias, and the same to copy. Both bias and copy may be null.
extern "C" __global__ void add_bias(unsigned n, const int* x, const int* bias, int* y, int* copy) {
  if (thread_x() >= n) return;
  y[thread_x()] = x[thread_x()] + (bias ? bias[thread_x()] : 0);
  if (copy) copy[thread_x()] = y[thread_x()];
}

// The last thread of the grid reports the grid and the block.
extern "C" __global__ void shape(unsigned* out) {
  if (blockIdx.x + 1 < gridDim.x || blockIdx.y + 1 < gridDim.y || blockIdx.z + 1 < gridDim.z) return;
  if (threadIdx.x + 1 < blockDim.x || threadIdx.y + 1 < blockDim.y || threadIdx.z + 1 < blockDim.z) return;
  out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
  out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
}

extern "C" __global__ __launch_bounds__(64) void small_blocks(unsigned* out) {
  if (thread_x() == 0) *out = blockDim.x;
}

extern "C" __global__ void last_index(unsigned long long n, unsigned long long* out) {
  if (thread_x() == n - 1) *out = thread_x();
}

// out[y][x] = 100 y + x
extern "C" __global__ void coordinates(int width, int height, int* out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) out[(long long)y * width + x] = 100 * y + x;
}

struct __align__(16) Wide { unsigned low, high; };
struct Padded { unsigned char tag; double value; short tail; };
struct __align__(64) Line { Padded inner[2]; bool flags[2]; };

extern "C" __global__ void echo(unsigned char first, Wide wide, Padded padded, bool flag, Line line, double* out) {
  out[0] = first, out[1] = wide.low, out[2] = wide.high;
  out[3] = padded.tag, out[4] = padded.value, out[5] = padded.tail, out[6] = flag;
  out[7] = line.inner[0].tag, out[8] = line.inner[1].value, out[9] = line.flags[0], out[10] = line.flags[1];
}

struct Words { unsigned long long word[3]; };

extern "C" __global__ void raw_bytes(Words words, Words* out) { *out = words; }

extern "C" __global__ void echo_numbers(unsigned char a, double b, short c, unsigned d, bool e, double* out, float f, long long g) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f, out[6] = g;
}

struct Blend { unsigned char weight; const int* from[2]; const int* mask; int* to; };

extern "C" __global__ void blend(unsigned n, Blend job) {
  unsigned long long i = thread_x();
  if (i < n && (!job.mask || job.mask[i])) job.to[i] = job.weight * job.from[0][i] + job.from[1][i];
}

// Passes two numbers through the far end of dynamic shared memory and through static.
extern "C" __global__ void through_shared(unsigned words, unsigned* out) {
  extern __shared__ unsigned dynamic[];
  __shared__ unsigned fixed[256];
  if (threadIdx.x == 1) dynamic[words - 1] = words, fixed[words % 256] = 7;
  __syncthreads();
  if (threadIdx.x == 0) *out = dynamic[words - 1] + fixed[words % 256];
}

__constant__ float weights[4] = {1, 2, 3, 4};
__device__ unsigned calls = 0;

extern "C" __global__ void weigh(float* out) { out[threadIdx.x] = weights[threadIdx.x]; }
extern "C" __global__ void count_call() { calls += 1; }

__global__ void mangled(int* out) { *out = 42; }

#if __CUDA_ARCH__ >= 9990
extern "C" __global__ void guarded(int* out) { *out = 1; }
#endif
