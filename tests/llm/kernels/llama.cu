// The kernels of a Llama-shaped model. Weights, the cache and the inputs of products are bf16, and sums are float.

#ifdef __NVCC__
#include <cuda_bf16.h>
using bf16 = __nv_bfloat16;
#else
using bf16 = __bf16;
#endif

using u64 = unsigned long long;

// The threads of a block, unless a kernel says otherwise. A head has at most as many elements.
constexpr unsigned BLOCK = 128;

struct Token {
  unsigned id;
  unsigned position;  // In its request.
  unsigned slot;      // Its request's part of the table of rows.
  unsigned row;       // Its place in the cache.
};

// For each token, the product that comes before attention has the heads of the queries, the keys and the values, in that order.
// The cache keeps the last two, from `start` on in each of its rows.
struct Layout {
  unsigned queries, keys, head_len;
  unsigned start, row_len;
  unsigned positions;  // Of each slot in the table of rows.
};

// A launcher cannot see what is in a buffer, so indices that come from one are checked here.
__device__ static void require(bool condition) {
  if (!condition) __trap();
}

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <class Combine>
__device__ static float over_warp(float value, Combine combine) {
  for (int distance = 16; distance > 0; distance /= 2) value = combine(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

// Gives every thread the result, and is a barrier.
template <class Combine>
__device__ static float over_block(float value, Combine combine) {
  __shared__ float warps[BLOCK / 32];
  value = over_warp(value, combine);
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = warps[0];
  for (unsigned warp = 1; warp < BLOCK / 32; warp++) value = combine(value, warps[warp]);
  return value;
}

// A block for each token.
extern "C" __global__ void embed(unsigned width, const Token* tokens, u64 table_len, const bf16* table, float* out) {
  u64 from = u64(tokens[blockIdx.x].id) * width, to = u64(blockIdx.x) * width;
  require(from + width <= table_len);
  for (u64 i = threadIdx.x; i < width; i += BLOCK) out[to + i] = float(table[from + i]);
}

// A block for each token.
extern "C" __global__ void add_and_normalize(unsigned width, float epsilon, const bf16* weights, const float* update,
                                             float* state, bf16* out) {
  u64 start = u64(blockIdx.x) * width;
  float squares = 0;
  for (u64 i = threadIdx.x; i < width; i += BLOCK) {
    float sum = state[start + i] += update[start + i];
    squares += sum * sum;
  }
  float scale = 1 / sqrtf(over_block(squares, Add()) / width + epsilon);
  for (u64 i = threadIdx.x; i < width; i += BLOCK) out[start + i] = bf16(state[start + i] * scale * float(weights[i]));
}

// Eight numbers are one load.
struct alignas(16) Eight {
  bf16 items[8];
};

// A warp for each output, and a row of the grid for each token.
extern "C" __global__ void multiply(unsigned inputs, unsigned outputs, const bf16* weights, const bf16* x, float* out) {
  u64 output = u64(blockIdx.x) * (BLOCK / 32) + threadIdx.x / 32, token = blockIdx.y;
  if (output >= outputs) return;
  float sum = 0;
  for (unsigned i = threadIdx.x % 32; i < inputs / 8; i += 32) {
    Eight a = ((const Eight*)(weights + output * inputs))[i], b = ((const Eight*)(x + token * inputs))[i];
    for (int item = 0; item < 8; item++) sum += float(a.items[item]) * float(b.items[item]);
  }
  sum = over_warp(sum, Add());
  if (threadIdx.x % 32 == 0) out[token * outputs + output] = sum;
}

// A thread for each token.
extern "C" __global__ void note_rows(unsigned count, const Token* tokens, unsigned positions, u64 rows_len, unsigned* rows) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  Token token = tokens[index];
  u64 place = u64(token.slot) * positions + token.position;
  require(place < rows_len);
  rows[place] = token.row;
}

// A block for each token and head, with a thread for each pair of elements that turn together.
extern "C" __global__ void rotate_and_store(Layout layout, const Token* tokens, const float* frequencies, float* heads,
                                            u64 cache_len, bf16* cache) {
  Token token = tokens[blockIdx.x];
  unsigned head = blockIdx.y, first = threadIdx.x, second = first + layout.head_len / 2;
  float* from = heads + (u64(blockIdx.x) * gridDim.y + head) * layout.head_len;
  float angle = head < layout.queries + layout.keys ? token.position * frequencies[first] : 0;
  float sine = sinf(angle), cosine = cosf(angle);
  float x = from[first] * cosine - from[second] * sine, y = from[second] * cosine + from[first] * sine;
  if (head < layout.queries) {
    from[first] = x, from[second] = y;
    return;
  }
  u64 row = u64(token.row) * layout.row_len;
  require(row + layout.row_len <= cache_len);
  bf16* to = cache + row + layout.start + (head - layout.queries) * layout.head_len;
  to[first] = bf16(x), to[second] = bf16(y);
}

// A block for each token and query. It takes the earlier positions a tile at a time: first a thread for each position,
// which scores it, and then a thread for each element of the result. The sums are rescaled whenever the best score rises.
extern "C" __global__ void attend(Layout layout, const Token* tokens, const float* heads, u64 rows_len, const unsigned* rows,
                                  u64 cache_len, const bf16* cache, bf16* out) {
  __shared__ float weights[BLOCK];
  __shared__ u64 starts[BLOCK];
  Token token = tokens[blockIdx.x];
  unsigned head = blockIdx.y, thread = threadIdx.x, head_len = layout.head_len;
  u64 slot = u64(token.slot) * layout.positions;
  require(slot + token.position < rows_len);
  const float* query = heads + (u64(blockIdx.x) * (layout.queries + 2 * layout.keys) + head) * head_len;
  const bf16* keys = cache + layout.start + head / (layout.queries / layout.keys) * head_len;
  const bf16* values = keys + layout.keys * head_len;

  float best = -INFINITY, total = 0, sum = 0;
  for (u64 tile = 0; tile <= token.position; tile += BLOCK) {
    unsigned count = min(u64(BLOCK), token.position - tile + 1);
    float score = -INFINITY;
    if (thread < count) {
      u64 start = starts[thread] = u64(rows[slot + tile + thread]) * layout.row_len;
      require(start + layout.row_len <= cache_len);
      score = 0;
      for (unsigned i = 0; i < head_len; i++) score += query[i] * float(keys[start + i]);
      score /= sqrtf(head_len);
    }
    float raised = fmaxf(best, over_block(score, Larger())), scale = expf(best - raised);
    weights[thread] = expf(score - raised);
    best = raised, sum *= scale, total = total * scale + over_block(weights[thread], Add());
    if (thread < head_len)
      for (unsigned i = 0; i < count; i++) sum += weights[i] * float(values[starts[i] + thread]);
    __syncthreads();
  }
  if (thread < head_len) out[(u64(blockIdx.x) * layout.queries + head) * head_len + thread] = bf16(sum / total);
}

// A thread for each output. For each token, `both` has `width` gates and then as many values.
extern "C" __global__ void gate(u64 count, unsigned width, const float* both, bf16* out) {
  u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index >= count) return;
  const float* from = both + index / width * width + index;
  out[index] = bf16(from[0] / (1 + expf(-from[0])) * from[width]);
}

// A block for each token. Of equal logits it picks the first.
extern "C" __global__ void pick_largest(unsigned width, const float* logits, unsigned* picks) {
  float largest = -INFINITY, place = 0;
  for (u64 i = threadIdx.x; i < width; i += BLOCK) {
    float logit = logits[u64(blockIdx.x) * width + i];
    if (logit > largest) largest = logit, place = i;
  }
  bool has_largest = largest == over_block(largest, Larger());
  place = -over_block(has_largest ? -place : -INFINITY, Larger());
  if (threadIdx.x == 0) picks[blockIdx.x] = place;
}
