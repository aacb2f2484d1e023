// Each kernel is correct if `bug` is 0, and has one common mistake if it is 1.

struct alignas(16) Four {
  float x, y, z, w;
};

__device__ static int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

#define KERNEL extern "C" __global__ void

KERNEL saxpy(int bug, int n, const float* x, float* y) {
  int i = thread();
  if (bug ? i <= n : i < n) y[i] += 2 * x[i];
}

KERNEL shift_left(int bug, int n, const float* x, float* y) {
  int i = thread();
  if (i < n && (bug || i > 0)) y[i - 1] = x[i];
}

KERNEL relu(int bug, int n, const float* x, float* y) {
  int i = thread();
  if (bug || i < n) y[i] = fmaxf(x[i], 0);
}

KERNEL transpose(int bug, int rows, int columns, const float* x, float* y) {
  int row = thread() / columns, column = thread() % columns;
  if (row < rows) y[column * (bug ? columns : rows) + row] = x[row * columns + column];
}

KERNEL halve(int bug, int n, const float* x, float* y) {
  int i = thread();
  if (i >= n) return;
  y[i] = x[i] / 2;
  if (bug) const_cast<float*>(x)[i] = y[i];
}

KERNEL fill_by_fours(int bug, int n, float* y) {
  int i = 4 * thread();
  if (bug ? i < n : i + 4 <= n) {
    *(Four*)(y + i) = {1, 1, 1, 1};
  } else {
    for (; i < n; ++i) y[i] = 1;
  }
}

KERNEL histogram(int bug, int n, const float* x, float top, int bins, int* counts) {
  int i = thread();
  if (i >= n) return;
  int bin = x[i] / top * bins;
  atomicAdd(&counts[bug ? bin : min(bin, bins - 1)], 1);
}

KERNEL reverse(int bug, int n, const float* x, float* y) {
  int i = thread();
  if (i < n) y[bug ? n - i : n - 1 - i] = x[i];
}

KERNEL row_offsets(int bug, int n, const int* lengths, int* offsets) {
  int total = 0;
  for (int i = 0; i < n; ++i) offsets[i] = total, total += lengths[i];
  if (bug) offsets[n] = total;
}

KERNEL to_upper(int bug, int n, const unsigned char* text, unsigned char* upper) {
  int i = thread();
  if (i < n) upper[i] = text[i] >= 'a' && text[i] <= 'z' ? text[i] - 32 : text[i];
  if (bug && i == n) upper[i] = 0;
}

// A slot of -1 is padding.
KERNEL scatter(int bug, int n, const int* slots, const float* x, float* y) {
  int i = thread();
  if (i < n && (bug || slots[i] >= 0)) y[slots[i]] = x[i];
}

// The store changes nothing while no input is negative.
KERNEL square_root(int bug, int n, const float* x, float* y) {
  int i = thread();
  if (i >= n) return;
  float value = fmaxf(x[i], 0);
  if (bug) const_cast<float*>(x)[i] = value;
  y[i] = sqrtf(value);
}

// The cache is a ring.
KERNEL append_key(int bug, int width, int position, int capacity, const float* key, float* cache) {
  int i = thread();
  if (i < width) cache[(bug ? position : position % capacity) * width + i] = key[i];
}

KERNEL forward_difference(int bug, int n, const float* x, float* y) {
  int i = thread();
  if (i < n) y[i] = x[bug ? i + 1 : min(i + 1, n - 1)] - x[i];
}

KERNEL moving_average(int bug, int n, const float* x, float* y) {
  int i = thread();
  if (i < n) y[i] = (x[bug ? i - 1 : max(i - 1, 0)] + x[i]) / 2;
}

KERNEL sum_by_fours(int bug, int n, const float* x, float* sums) {
  int i = 4 * thread();
  if (i >= n) return;
  float sum = 0;
  if (bug || i + 4 <= n) {
    Four four = *(const Four*)(x + i);
    sum = four.x + four.y + four.z + four.w;
  } else {
    for (int j = i; j < n; ++j) sum += x[j];
  }
  sums[i / 4] = sum;
}

KERNEL row_sums(int bug, int rows, int columns, const float* matrix, float* sums) {
  int row = thread(), pitch = bug ? (columns + 31) / 32 * 32 : columns;
  if (row >= rows) return;
  float sum = 0;
  for (int column = 0; column < columns; ++column) sum += matrix[row * pitch + column];
  sums[row] = sum;
}

// Tokens count from 1.
KERNEL embed(int bug, int n, int width, const int* tokens, const float* table, float* y) {
  int i = thread();
  if (i < n) y[i] = table[(tokens[i / width] - !bug) * width + i % width];
}

KERNEL block_maxima(int bug, int n, const float* x, float* maxima) {
  __shared__ float best[256];
  int i = thread(), t = threadIdx.x;
  best[t] = bug || i < n ? x[i] : -3e38f;
  for (int half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) best[t] = fmaxf(best[t], best[t + half]);
  }
  if (t == 0) maxima[blockIdx.x] = best[0];
}

// It loads one element ahead, and never uses the last that it has loaded.
KERNEL running_sum(int bug, int n, const float* x, float* y) {
  const volatile float* ahead = x;
  float sum = 0, next = ahead[0];
  for (int i = 0; i < n; ++i) {
    y[i] = sum += next;
    if (bug || i + 1 < n) next = ahead[i + 1];
  }
}

// Leaves the whole allocation, which any tool has to see.
KERNEL control(int bug, float* y) { y[bug ? 48 << 20 : 0] = 1; }
