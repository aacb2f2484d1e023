// Memory that kernels reach only through a pointer in a variable, as when one of them called `malloc`.

__device__ unsigned* heap;

extern "C" __global__ void set_heap(unsigned* memory) { heap = memory; }

extern "C" __global__ void put(unsigned value) { heap[0] = value; }

extern "C" __global__ void get(unsigned* out) { *out = heap[0]; }
