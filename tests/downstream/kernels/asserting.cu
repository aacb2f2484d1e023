#include <assert.h>

extern "C" __global__ void pick(unsigned index, int* out) {
  const int table[] = {10, 20, 30};
  assert(index < 3);
  *out = table[index + dim3(threadIdx).x];
}
