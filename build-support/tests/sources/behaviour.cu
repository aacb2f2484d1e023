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
KERNEL wide_if_asked(bool wide, const float* x, float* y) {
  if (wide) ((Four*)y)[I] = ((const Four*)x)[I];
  else y[I] = x[I];
}
KERNEL wide_beside_a_test(const float* x, float* y) {
  Four four = {x[I], 0, 0, 0};
  if ((size_t)x % 16 == 0) four = ((const Four*)x)[I];
  ((Four*)y)[I] = four;
}

__device__ int counter, table[4], lent;
__device__ __noinline__ void count() { counter++; }
KERNEL counts(int* y) { count(); *y = table[threadIdx.x]; }
KERNEL lends(int** y) { *y = &lent; }
__device__ float* heap;
__device__ __noinline__ float* held_in(float** place) { return *place; }
KERNEL heap_put(float value) { heap[threadIdx.x] = value; }
KERNEL heap_get(float* y) { y[threadIdx.x] = heap[threadIdx.x]; }
__device__ float* spare;
KERNEL spare_put(float value) { *held_in(&spare) = value; }
namespace { struct Flag { bool is_set; }; __device__ Flag flag; }
KERNEL swaps_flag(bool* y) { bool old = flag.is_set; flag.is_set = *y; *y = old; }
KERNEL prints() { printf("%s", "a literal is no variable"); }

KERNEL narrow(size_t n, char* x) { size_t i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i]++; }
KERNEL narrow_signed(long long n, char* x) { int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i]++; }
KERNEL narrow_by_four(char* x) { x[(blockIdx.x * blockDim.x + threadIdx.x) * 4]++; }
KERNEL narrow_tiles(char* x) { x[blockIdx.x * 1024 + threadIdx.x]++; }
KERNEL narrow_flat(char* x) { x[(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x]++; }
KERNEL narrow_unrolled(char* x) { x[blockIdx.x * blockDim.x * 4 + threadIdx.x]++; }
KERNEL narrow_tall_blocks(char* x) { x[blockIdx.x * blockDim.x * blockDim.y + threadIdx.x]++; }
KERNEL narrow_flat_tiles(char* x) { x[(blockIdx.y * gridDim.x + blockIdx.x) * 256 + threadIdx.x]++; }
KERNEL guarded(int n, char* x) { int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i * 16384]++; }
KERNEL guarded_loop(int n, char* x) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) x[i * 16384]++;
}
KERNEL hashes(unsigned* x) { x[I] = blockIdx.x * 2654435761u; }

KERNEL tall(int* x) { x[blockIdx.y] = threadIdx.z; }
KERNEL shares(int* x) { extern __shared__ int tile[]; tile[threadIdx.x] = x[I]; __syncthreads(); x[I] = tile[0]; }
