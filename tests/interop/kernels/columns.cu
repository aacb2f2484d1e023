// Kernels on nested Arrow columns. Each checks the indices that it reads against the length that it is given.

extern "C" __global__ void sum_lists(unsigned n_offsets, const int* offsets, unsigned n_items, const int* items,
                                     unsigned n, int* sums) {
  unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= n || row + 1 >= n_offsets) return;
  int sum = 0;
  for (unsigned i = offsets[row]; i < (unsigned)offsets[row + 1] && i < n_items; i++) sum += items[i];
  sums[row] = sum;
}

extern "C" __global__ void decode(unsigned n, const int* keys, unsigned n_values, const float* values, float* rows) {
  unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < n && (unsigned)keys[row] < n_values) rows[row] = values[keys[row]];
}

// A view is four words: a length, then up to 12 bytes, or else a prefix, a data buffer's index and an offset in it.
extern "C" __global__ void last_bytes(unsigned n_words, const unsigned* views, unsigned index, unsigned n_bytes,
                                      const unsigned char* data, unsigned n, unsigned char* last) {
  unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= n || row >= n_words / 4) return;
  const unsigned* view = views + 4ull * row;
  unsigned end = view[0] - 1;
  if (end < 12) {
    last[row] = view[1 + end / 4] >> (end % 4 * 8);
  } else if (view[0] > 12 && view[2] == index && view[3] + end < n_bytes) {
    last[row] = data[view[3] + end];
  }
}
