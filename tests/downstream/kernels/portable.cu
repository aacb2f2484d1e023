// Kernels that use no CUDA header, so that clang builds them as well as nvcc.

// c = a b, where a is m x k, b is k x n, and rows are contiguous.
extern "C" __global__ void matmul(int m, int n, int k, const float* a, const float* b, float* c) {
  __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
  long long row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
  float sum = 0;
  for (long long start = 0; start < k; start += TILE) {
    long long a_column = start + threadIdx.x, b_row = start + threadIdx.y;
    a_tile[threadIdx.y][threadIdx.x] = row < m && a_column < k ? a[row * k + a_column] : 0;
    b_tile[threadIdx.y][threadIdx.x] = b_row < k && column < n ? b[b_row * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < TILE; i++) sum += a_tile[threadIdx.y][i] * b_tile[i][threadIdx.x];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = sum;
}

// Adds the elements of x to total. Written without `const`, as older code often is.
extern "C" __global__ void sum(unsigned n, int* x, int* total) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  int value = i < n ? x[i] : 0;
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(total, value);
}

// One block reverses x by way of shared memory.
extern "C" __global__ void reverse_in_shared(int n, float* x) {
  extern __shared__ float staged[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = staged[n - 1 - i];
}

extern "C" __global__ void copy_bytes(unsigned bytes, const void* from, void* to) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < bytes) static_cast<char*>(to)[i] = static_cast<const char*>(from)[i];
}

enum class Fold : unsigned char { Sum, Product };
struct __align__(64) FoldJob { bool negate; Fold fold; double offset; const float4* from; double* to; };

extern "C" __global__ void fold(unsigned n, FoldJob job) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float4 v = job.from[i];
  double folded = job.fold == Fold::Sum ? v.x + v.y + v.z + v.w : v.x * v.y * v.z * v.w;
  job.to[i] = job.offset + (job.negate ? -folded : folded);
}

namespace ops {

__constant__ float coefficients[3];

template <class T> __global__ void scale(size_t n, T factor, T* x) {
  size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
  if (i < n) x[i] *= factor;
}

__global__ void polynomial(unsigned n, float* x) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = coefficients[0] + x[i] * (coefficients[1] + x[i] * coefficients[2]);
}

__global__ void first(float4* x, float4 value) { *x = value; }
__global__ void first(int* x, int value) { *x = value; }

}  // namespace ops

struct Affine { float factor; unsigned offset; };
struct Batch { Affine steps[2]; const Affine* last; float* x; };

// Applies both steps and then the last to four elements.
extern "C" __global__ void apply_steps(Batch batch) {
  float4 v = *(float4*)batch.x;
  for (int i = 0; i < 3; i++) {
    Affine step = i < 2 ? batch.steps[i] : *batch.last;
    v = make_float4(v.x * step.factor + step.offset, v.y * step.factor + step.offset,
                    v.z * step.factor + step.offset, v.w * step.factor + step.offset);
  }
  *(float4*)batch.x = v;
}

__device__ float sine(float x) { return sinf(x); }
template <float (*F)(float)> __global__ void map(unsigned n, float* x) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = F(x[i]);
}

extern "C" __global__ void power(double exponent, double* x) { *x = pow(*x, exponent); }

// The kernel has the first element compiled in, and also reads it from memory.
__device__ const int SQUARES[4] = {1, 4, 9, 16};
extern "C" __global__ void squares(int* out) { out[threadIdx.x] = SQUARES[threadIdx.x] * SQUARES[0]; }

// Loads single floats, so that nothing but the C++ type tells the alignment.
template <class T> struct Gather { const T* from[2]; int at[2]; };
extern "C" __global__ void gather(Gather<float4> job, const float2* scale, float* out) {
  *out = scale->y * (job.from[0][job.at[0]].y + job.from[1][job.at[1]].y);
}
