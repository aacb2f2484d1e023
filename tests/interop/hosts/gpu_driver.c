/* gpu.h by the driver API, with functions from a look-up so that the simulator can stand in. */
#include "gpu.h"

#include <string.h>

static void *(*lookup)(const char *);
static void *context, *module, *spin;

void gpu_open(void *(*driver)(const char *), const char *ptx) {
  lookup = driver;
  DRIVER(cuDevicePrimaryCtxRetain, (void **, int), &context, 0);
  gpu_enter();
  DRIVER(cuModuleLoadData, (void **, const void *), &module, ptx);
  DRIVER(cuModuleGetFunction, (void **, void *, const char *), &spin, module, "spin");
}

void gpu_close(void) {
  gpu_enter();
  DRIVER(cuModuleUnload, (void *), module);
  DRIVER(cuCtxSetCurrent, (void *), NULL);
  DRIVER(cuDevicePrimaryCtxRelease_v2, (int), 0);
}

void *gpu_driver(const char *name) {
  void *function = lookup(name);
  REQUIRE(function);
  return function;
}

void gpu_enter(void) { DRIVER(cuCtxSetCurrent, (void *), context); }

void *gpu_stream(void) {
  enum { NON_BLOCKING = 1 };
  void *stream;
  DRIVER(cuStreamCreate, (void **, unsigned), &stream, NON_BLOCKING);
  return stream;
}

void gpu_stream_destroy(void *stream) { DRIVER(cuStreamDestroy_v2, (void *), stream); }

void gpu_wait(void *stream) { DRIVER(cuStreamSynchronize, (void *), stream); }

void *gpu_alloc(size_t bytes) {
  void *memory;
  DRIVER(cuMemAlloc_v2, (void **, size_t), &memory, bytes);
  return memory;
}

void gpu_free(void *memory) { DRIVER(cuMemFree_v2, (void *), memory); }

void gpu_fill(void *stream, float *to, float value, size_t count) {
  unsigned bits;
  memcpy(&bits, &value, sizeof bits);
  DRIVER(cuMemsetD32Async, (void *, unsigned, size_t, void *), to, bits, count, stream);
}

void gpu_copy(void *stream, void *to, const void *from, size_t bytes) {
  DRIVER(cuMemcpyAsync, (void *, const void *, size_t, void *), to, from, bytes, stream);
}

void gpu_spin(void *stream, unsigned ms) {
  typedef unsigned u;
  void *arguments[] = {&ms};
  DRIVER(cuLaunchKernel, (void *, u, u, u, u, u, u, u, void *, void **, void **), spin, 1, 1, 1, 1, 1, 1, 0, stream,
         arguments, NULL);
}

void gpu_capture(void *stream) {
  enum { GLOBAL = 0 };
  DRIVER(cuStreamBeginCapture_v2, (void *, int), stream, GLOBAL);
}

void *gpu_end_capture(void *stream) {
  void *graph, *executable;
  DRIVER(cuStreamEndCapture, (void *, void **), stream, &graph);
  DRIVER(cuGraphInstantiateWithFlags, (void **, void *, unsigned long long), &executable, graph, 0);
  DRIVER(cuGraphDestroy, (void *), graph);
  return executable;
}

void gpu_replay(void *stream, void *graph) { DRIVER(cuGraphLaunch, (void *, void *), graph, stream); }

void gpu_graph_destroy(void *graph) { DRIVER(cuGraphExecDestroy, (void *), graph); }
