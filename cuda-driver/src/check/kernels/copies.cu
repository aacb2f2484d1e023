// architecture: sm_50
// Makes the copies that check mode runs a kernel on, and looks at what became of them.
// Each row of blocks works on one span. `tools.rs` has the same layout and flags.

typedef unsigned long long u64;
typedef long long i64;
typedef unsigned char u8;

enum : u64 { MOVED = 1, WRITABLE = 2, COPY_BACK = 4, DIGEST = 8, ADDRESSES = 16 };

struct Span {
  // The same modulo 8. `seen` is where the checked kernel finds the copy.
  u64 original, copy, seen;
  // The size of the slice, and of the canaries, which begin and end at multiples of 8.
  i64 bytes, before, after;
  // What the canaries before it and after it hold.
  u64 first, second, flags;
  // The results: the lowest address of the copy that has wrongly changed, and a hash of the writable bytes.
  u64 stray, digest;
};

// An address in an original as one in its copy. Any other word stays.
__device__ static u64 inward(const Span* spans, u64 word) {
#pragma nounroll
  for (const Span* it = spans; it != spans + gridDim.y; ++it)
    if (word - it->original < (u64)it->bytes && (it->flags & MOVED)) return word - it->original + it->seen;
  return word;
}

// The reverse. Copies lie apart, so the end of one counts too.
__device__ static u64 outward(const Span* spans, u64 word) {
#pragma nounroll
  for (const Span* it = spans; it != spans + gridDim.y; ++it)
    if (word - it->seen <= (u64)it->bytes && (it->flags & MOVED)) return word - it->seen + it->original;
  return word;
}

// Spares nearly all data the search: `low` and `extent` cover every original and copy.
struct Addresses {
  u64 low, extent;
  __device__ bool have(u64 word) const { return word - low <= extent; }
};

// The word at `at` if the slice had no bytes there. The two kinds meet within a word only around a very short one.
__device__ static u64 canary(const Span& span, i64 at) {
  if (at >= 0) return span.second;
  if (at <= -8) return span.first;
  u64 later = ~0ull << 8 * -at;
  return (span.first & ~later) | (span.second & later);
}

// What the word at `at` holds before the kernel runs.
__device__ static u64 staged(const Span* spans, const Span& span, Addresses addresses, i64 at) {
  if (at >= 0 && at + 8 <= span.bytes) {
    u64 word = *(const u64*)(span.original + at);
    return addresses.have(word) && (span.flags & ADDRESSES) ? inward(spans, word) : word;
  }
  u64 word = canary(span, at);
  if (at > -8 && at < span.bytes) {
#pragma nounroll
    for (i64 i = 0; i < 8; ++i)
      if (at + i >= 0 && at + i < span.bytes)
        word = (word & ~(0xffull << 8 * i)) | (u64) * (const u8*)(span.original + at + i) << 8 * i;
  }
  return word;
}

__device__ static u64 mix(u64 word, i64 at) {
  word = (word + at * 0x9e3779b97f4a7c15ull) * 0xbf58476d1ce4e5b9ull;
  return (word ^ word >> 31) * 0x94d049bb133111ebull;
}

#define EACH_WORD(at, span)                                                       \
  _Pragma("nounroll") for (i64 at = 8ll * (blockIdx.x * blockDim.x + threadIdx.x) - span.before; \
                           at < span.bytes + span.after; at += 8ll * gridDim.x * blockDim.x)

extern "C" __global__ void check_mode_stage(const Span* spans, u64 low, u64 extent) {
  const Span span = spans[blockIdx.y];
  EACH_WORD(at, span) *(u64*)(span.copy + at) = staged(spans, span, {low, extent}, at);
}

extern "C" __global__ void check_mode_compare(Span* spans, u64 low, u64 extent) {
  const Span& shared = spans[blockIdx.y];
  // Other threads are writing the results.
  const Span span = {shared.original, shared.copy,  shared.seen,   shared.bytes, shared.before,
                     shared.after,    shared.first, shared.second, shared.flags};
  const Addresses addresses = {low, extent};
  u64 digest = 0, stray = ~0ull;
  EACH_WORD(at, span) {
    u64 word = *(const u64*)(span.copy + at), changed = 0;
    if (!(span.flags & WRITABLE)) {
      changed = word ^ staged(spans, span, addresses, at);
    } else if (at >= 0 && at + 8 <= span.bytes) {
      if (addresses.have(word) && (span.flags & ADDRESSES)) word = outward(spans, word);
      if (span.flags & COPY_BACK) *(u64*)(span.original + at) = word;
      digest += mix(word, at);
    } else {
      changed = word ^ canary(span, at);
      if (at > -8 && at < span.bytes) {
#pragma nounroll
        for (i64 i = 0; i < 8; ++i) {
          if (at + i < 0 || at + i >= span.bytes) continue;
          u8 byte = word >> 8 * i;
          changed &= ~(0xffull << 8 * i);
          if (span.flags & COPY_BACK) *(u8*)(span.original + at + i) = byte;
          digest += mix(byte, at + i);
        }
      }
    }
    if (changed && stray == ~0ull)
      for (stray = span.copy + at; !(changed & 0xff); changed >>= 8) ++stray;
  }
  if (stray != ~0ull) atomicMin(&spans[blockIdx.y].stray, stray);
  if (digest && (span.flags & DIGEST)) atomicAdd(&spans[blockIdx.y].digest, digest);
}
