// out[b][j] = max(0, sum over k of weights[k][j] * x[b][k]), for n / width rows b.
extern "C" __global__ void dense(unsigned n, unsigned width, const float* weights, const float* x, float* out) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  size_t row = i / width, column = i % width;
  float sum = 0;
  for (size_t k = 0; k < width; k++) sum += weights[k * width + column] * x[row * width + k];
  out[i] = sum > 0 ? sum : 0;
}

// state = (state + update) / 2
extern "C" __global__ void blend(unsigned n, const float* update, float* state) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) state[i] = 0.5f * (state[i] + update[i]);
}
