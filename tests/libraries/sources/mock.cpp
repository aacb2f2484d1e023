// A library with every kind of parameter. It queues copies and fills through whichever driver it is given.

#include <cstddef>
#include <cstdint>
#include <cstring>

typedef struct CUstream_st* Stream;
typedef int (*Fill)(void*, unsigned, size_t, Stream);
typedef int (*Copy)(void*, const void*, size_t, Stream);

static Fill fill;
static Copy copy;

enum Direction { Forward, Backward };

struct Counter {
  Stream stream;
  unsigned* workspace;
};

// Each of these travels in another way: in memory, in two kinds of register in either order, and in one.
struct Large {
  char tag;
  const unsigned* from;
  unsigned* to[2];
  double count;
};
struct FloatFirst {
  float values[2];
  unsigned* to;
};
struct FloatLast {
  unsigned* to;
  double value;
};
struct Mixed {
  unsigned* to;
  float a;
  int b;
};
struct Single {
  unsigned* to;
};
struct Pair {
  float a, b;
};
struct alignas(16) Quad {
  unsigned words[4];
};

extern "C" {

void mock_use_driver(Fill its_fill, Copy its_copy) { fill = its_fill, copy = its_copy; }

const char* mock_describe(int status) { return status == 77 ? "the mock was told to fail" : nullptr; }

int mock_copy(size_t n, const unsigned* from, unsigned* to, Stream stream) { return copy(to, from, 4 * n, stream); }

int mock_fill(int n, unsigned value, unsigned* to, void* stream) { return fill(to, value, n, Stream(stream)); }

int mock_copy_bytes(const void* from, void* to, size_t bytes, int64_t stream) {
  return copy(to, from, bytes, Stream(stream));
}

int mock_fill_quads(Quad* to, uint64_t stream) { return fill(to, 9, 4, Stream(stream)); }

int mock_fill_and_fail(unsigned* to, Stream stream) { return fill(to, 1, 1, stream) + 77; }

// Fills `to` with a number made of all that it is given, and returns how many of the optional arguments there were.
long mock_everything(const unsigned* factor, const short* terms, int count, const char* text, const float* maybe,
                     const unsigned* unused, Direction direction, bool negate, Pair pair, size_t* length, unsigned* to,
                     Stream stream) {
  unsigned sum = pair.a * 10 + pair.b + direction * 1000 + (maybe ? *maybe : 0);
  for (int i = 0; i < count; i++) sum += *factor * terms[i];
  *length = strlen(text);
  fill(to, negate ? -sum : sum, 1, stream);
  return (maybe != nullptr) + (unused != nullptr);
}

Pair mock_swap(Pair pair) { return {pair.b, pair.a}; }

int mock_large(int before, Large job, int after, Stream stream) {
  return copy(job.to[0], job.from, 4 * job.count, stream) + fill(job.to[1], job.tag + before + after, 1, stream);
}

int mock_large_by_reference(const Large& job, Stream stream) { return mock_large(0, job, 0, stream); }

int mock_small(FloatFirst a, float between, FloatLast b, Mixed c, Single d, Stream stream) {
  return fill(a.to, a.values[0] * a.values[1], 1, stream) + fill(b.to, b.value, 1, stream) +
         fill(c.to, c.a * c.b, 1, stream) + fill(d.to, between, 1, stream);
}

Counter* mock_create() { return new Counter{}; }

void mock_destroy(Counter* counter) { delete counter; }

void mock_bind(Counter* counter, Stream stream, unsigned* workspace) { *counter = {stream, workspace}; }

// Copies one element through the workspace.
int mock_relay(Counter* counter, const unsigned* from, unsigned* to) {
  return copy(counter->workspace, from, 4, counter->stream) + copy(to, counter->workspace, 4, counter->stream);
}

// Has `queue` put anything on the stream.
int mock_call_back(const Counter*, int (*queue)(Stream), Stream stream) { return queue(stream); }
}
