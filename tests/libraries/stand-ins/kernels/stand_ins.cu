// Slow, plain versions of what cuBLAS and NCCL compute. Each runs on one thread.

// `cudaDataType`.
enum { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };

struct Matrix {
  void* start;
  long long stride;
  int type, row_step, column_step, unused;
};

struct Product {
  Matrix a, b, c;
  double alpha, beta;
  int m, n, k, count;
  int* workspace;
};

__device__ static float from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }

// Numbers of 16 bits are normal or zero here, and exact.
__device__ static double load(const Matrix& it, long long at) {
  if (it.type == F32) return ((float*)it.start)[at];
  if (it.type == F64) return ((double*)it.start)[at];
  unsigned bits = ((unsigned short*)it.start)[at];
  if (it.type == BF16 || (bits & 0x7fff) == 0) return from_bits(bits << 16);
  return from_bits((bits & 0x8000) << 16 | (((bits & 0x7fff) << 13) + (112 << 23)));
}

__device__ static void store(const Matrix& it, long long at, double value) {
  unsigned bits = __builtin_bit_cast(unsigned, float(value));
  if (it.type == F32) ((float*)it.start)[at] = value;
  else if (it.type == F64) ((double*)it.start)[at] = value;
  else if (it.type == BF16 || value == 0) ((unsigned short*)it.start)[at] = bits >> 16;
  else ((unsigned short*)it.start)[at] = (bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - (112 << 23)) >> 13;
}

__device__ static long long place(const Matrix& it, int matrix, int row, int column) {
  return matrix * it.stride + (long long)row * it.row_step + (long long)column * it.column_step;
}

extern "C" __global__ void multiply(Product it) {
  *it.workspace = it.m;
  for (int matrix = 0; matrix < it.count; matrix++)
    for (int row = 0; row < it.m; row++)
      for (int column = 0; column < it.n; column++) {
        double sum = 0;
#pragma nounroll
        for (int i = 0; i < it.k; i++)
          sum += load(it.a, place(it.a, matrix, row, i)) * load(it.b, place(it.b, matrix, i, column));
        long long at = place(it.c, matrix, row, column);
        store(it.c, at, it.alpha * sum + (it.beta == 0 ? 0 : it.beta * load(it.c, at)));
      }
}

// `parts` holds `count` arrays of `n` elements. `how` is an `ncclRedOp_t`.
extern "C" __global__ void combine(const unsigned* parts, unsigned* to, unsigned n, unsigned count, int how) {
#pragma nounroll
  for (unsigned i = 0; i < n; i++) {
    unsigned all = parts[i];
#pragma nounroll
    for (unsigned part = 1; part < count; part++) {
      unsigned one = parts[part * n + i];
      all = how == 1 ? all * one : how == 2 ? (one > all ? one : all) : how == 3 ? (one < all ? one : all) : all + one;
    }
    to[i] = how == 4 ? all / count : all;
  }
}
