// Kernels that the manual launches without showing them.

__constant__ float COEFFICIENTS[3];
__device__ unsigned hits;

struct Job {
  float scale;
  const float* from;
  float* to;
};

extern "C" __global__ void run(unsigned n, Job job) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  job.to[i] = job.scale * job.from[i] + COEFFICIENTS[i % 3];
  atomicAdd(&hits, 1u);
}

extern "C" __global__ void affine_f32(size_t n, float factor, const float* x, float* y) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) y[i] = factor * x[i] + 1;
}

extern "C" __global__ void firsts(unsigned n, const float* const* rows, float* to) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) to[i] = rows[i][0];
}
