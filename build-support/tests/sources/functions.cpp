// Every way to define a function with C linkage, among things that are not one.
#include <cstdint>
#include <string>
#include <vector>

typedef struct CUstream_st* stream_t;
struct Range { float low, high; };
struct Job {
  Range range;
  const int* rows;
  enum { low };
  static const int high = 1;
  int bits() const { return 0; }
};
struct Flags { int bits : 3; };
enum Status { fine, bad };

extern "C" int attend(int n, const float* __restrict__ q, stream_t) { return n + (int)q[0]; }

#define SCALE(T) extern "C" void scale_##T(T* x, T by) noexcept { *x *= by; }
SCALE(float)
SCALE(double)

extern "C" {
static int hidden(int x) { return x; }
int elsewhere(int);
int counter = 0;
Status submit(const Job& job, Range&& range) { return job.range.low < range.low ? fine : bad; }
Range widen(Range range, bool both = true) { return {range.low - both, range.high + hidden(1)}; }
int log_all(const char*, ...) { return 0; }
__attribute__((visibility("default"))) unsigned char (parenthesised)(void) { return 1; }
void (*handler(int))(int) { return nullptr; }
auto deduced(short x) { return x; }
extern "C++" int mangled(int x) { return x; }
}

namespace a { inline namespace b {
struct Local { int value; Flags flags; };
extern "C" std::uint16_t nested(Local* local) { return std::to_string(local->value).size(); }
} }

long overloaded(long x) { return x; }
extern "C" int overloaded(int);
int overloaded(int x) { return x; }
template <class T> T overloaded(T x, T) { return x; }

extern "C" int labelled(char) __asm__("other_label");
int labelled(char) { return std::vector<int>(3).size(); }
