static __global__ void child(int* p, int value) { p[threadIdx.x] = value; }

extern "C" __global__ void parent(int n, int value, int* p) { child<<<1, n>>>(p, value); }
