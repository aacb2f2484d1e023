// Host launchers, as projects write them.

#include <cuda_runtime.h>

#include <cstdint>

template <typename T>
__global__ void scale_kernel(int n, T a, const T* x, T* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i];
}

extern "C" cudaError_t scale(int n, float a, const float* x, float* y, cudaStream_t stream) {
  if (n > 0) scale_kernel<<<(n + 255) / 256, 256, 0, stream>>>(n, a, x, y);
  return cudaGetLastError();
}

// Goes through memory that it allocates in the stream's order.
extern "C" cudaError_t scale_twice(int n, float a, float* x, int64_t handle) {
  cudaStream_t stream = reinterpret_cast<cudaStream_t>(handle);
  float* half_way;
  if (cudaError_t error = cudaMallocAsync(&half_way, n * sizeof(float), stream)) return error;
  scale(n, a, x, half_way, stream);
  scale(n, a, half_way, x, stream);
  return cudaFreeAsync(half_way, stream);
}

extern "C" cudaError_t launch_too_wide(cudaStream_t stream) {
  scale_kernel<float><<<1, 4096, 0, stream>>>(0, 0, nullptr, nullptr);
  return cudaGetLastError();
}

extern "C" const char* describe(cudaError_t error) { return cudaGetErrorString(error); }
