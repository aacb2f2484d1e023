// gpu.h by the CUDA runtime API. With pool_host.c it makes a program that links to the plug-in.
#include <cuda_runtime.h>
#include <dlfcn.h>

#include "../kernels/interop.cu"
#include "gpu.h"

#define RUNTIME(call) SUCCEED(#call, call)

static __global__ void fill(float* to, float value, size_t count) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) to[i] = value;
}

void* gpu_driver(const char* name) {
  static void* library = dlopen("libcuda.so.1", RTLD_NOW);
  REQUIRE(library);
  return dlsym(library, name);
}

void gpu_enter() { RUNTIME(cudaSetDevice(0)); }

void* gpu_stream() {
  cudaStream_t stream;
  RUNTIME(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

void gpu_stream_destroy(void* stream) { RUNTIME(cudaStreamDestroy(cudaStream_t(stream))); }

void gpu_wait(void* stream) { RUNTIME(cudaStreamSynchronize(cudaStream_t(stream))); }

void* gpu_alloc(size_t bytes) {
  void* memory;
  RUNTIME(cudaMalloc(&memory, bytes));
  return memory;
}

void gpu_free(void* memory) { RUNTIME(cudaFree(memory)); }

void gpu_fill(void* stream, float* to, float value, size_t count) {
  fill<<<(count + 255) / 256, 256, 0, cudaStream_t(stream)>>>(to, value, count);
  RUNTIME(cudaGetLastError());
}

void gpu_copy(void* stream, void* to, const void* from, size_t bytes) {
  RUNTIME(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStream_t(stream)));
}

void gpu_spin(void* stream, unsigned ms) {
  spin<<<1, 1, 0, cudaStream_t(stream)>>>(ms);
  RUNTIME(cudaGetLastError());
}

void gpu_capture(void* stream) { RUNTIME(cudaStreamBeginCapture(cudaStream_t(stream), cudaStreamCaptureModeGlobal)); }

void* gpu_end_capture(void* stream) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  RUNTIME(cudaStreamEndCapture(cudaStream_t(stream), &graph));
  RUNTIME(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  RUNTIME(cudaGraphDestroy(graph));
  return executable;
}

void gpu_replay(void* stream, void* graph) { RUNTIME(cudaGraphLaunch(cudaGraphExec_t(graph), cudaStream_t(stream))); }

void gpu_graph_destroy(void* graph) { RUNTIME(cudaGraphExecDestroy(cudaGraphExec_t(graph))); }

int main() {
  pool_host_run();
  puts("the host's results are right");
}
