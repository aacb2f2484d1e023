// The kernels of a small transformer's step for one token.

__device__ static float warp_sum(float value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
  return value;
}

// One warp.
extern "C" __global__ void rms_norm(int n, const float* x, const float* weight, float* y) {
  float squares = 0;
  for (int i = threadIdx.x; i < n; i += 32) squares += x[i] * x[i];
  float scale = rsqrtf(warp_sum(squares) / n + 1e-5f);
  for (int i = threadIdx.x; i < n; i += 32) y[i] = x[i] * scale * weight[i];
}

// A warp for each row: `y = keep * y + matrix * x`.
extern "C" __global__ void project(int rows, int columns, float keep, const float* matrix, const float* x, float* y) {
  int row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  float sum = 0;
  for (int i = lane; i < columns; i += 32) sum += matrix[(long long)row * columns + i] * x[i];
  sum = warp_sum(sum);
  if (lane == 0) y[row] = keep * y[row] + sum;
}
