// One kernel for each thing that the PTX shows, or has to leave open.
#define KERNEL extern "C" __global__ void
#define I (blockIdx.x * size_t(blockDim.x) + threadIdx.x)

struct Job { const float* from; float* to; };
__device__ __noinline__ void assign(float* to, const float* from) { *to = *from; }

KERNEL copies(const float* x, float* y) { y[I] = x[I]; }
KERNEL casts_const_away(const float* x, float* y) { ((float*)x)[I] = y[I]; }
KERNEL calls(float* x, float* y, float* z) { assign(y + I, x + I); assign(z + I, x); }
KERNEL adds(int* total, const int* x) { atomicAdd(total, x[I]); }
KERNEL scatters(const long long* at, char* y) { y[at[I]] = 1; }
KERNEL chooses(bool first, float* x, float* y) { (first ? x : y)[I] = 1; }
KERNEL publishes(float* x, float** table) { table[I] = x; }
KERNEL in_struct(Job job) { job.to[I] = job.from[I]; }

// clang would copy a `float4` in halves.
#ifdef __NVCC__
typedef float4 Four;
#else
typedef float Four __attribute__((vector_size(16)));
#endif

KERNEL wide(const float* x, float* y) { ((Four*)y)[I] = ((const Four*)x)[I]; }
KERNEL wide_rows(int width, const float* x, float* y) {
  *(float2*)(y + blockIdx.x * width + 2 * threadIdx.x) = *(const float2*)(x + blockIdx.x * width);
}
KERNEL wide_after_one(const float* x, float* y) { ((Four*)y)[I] = *(const Four*)(x + 4 * I + 1); }
KERNEL wide_after_some(int skip, const float* x, float* y) { ((Four*)y)[I] = ((const Four*)(x + skip))[I]; }
KERNEL wide_if_aligned(const float* x, float* y) {
  if ((size_t)x % 16 == 0) ((Four*)y)[I] = ((const Four*)x)[I];
  else y[I] = x[I];
}

__device__ int counter, table[4], lent;
__device__ __noinline__ void count() { counter++; }
KERNEL counts(int* y) { count(); *y = table[threadIdx.x]; }
KERNEL lends(int** y) { *y = &lent; }
KERNEL prints() { printf("%s", "a literal is no variable"); }

KERNEL narrow(size_t n, char* x) { size_t i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i]++; }
KERNEL narrow_signed(long long n, char* x) { int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i]++; }
KERNEL narrow_by_four(char* x) { x[(blockIdx.x * blockDim.x + threadIdx.x) * 4]++; }
KERNEL narrow_tiles(char* x) { x[blockIdx.x * 1024 + threadIdx.x]++; }
KERNEL narrow_flat(char* x) { x[(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x]++; }
KERNEL hashes(unsigned* x) { x[I] = blockIdx.x * 2654435761u; }

KERNEL tall(int* x) { x[blockIdx.y] = threadIdx.z; }
KERNEL shares(int* x) { extern __shared__ int tile[]; tile[threadIdx.x] = x[I]; __syncthreads(); x[I] = tile[0]; }
