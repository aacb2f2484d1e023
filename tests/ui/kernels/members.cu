// Structs whose Rust counterparts are generic, aliased, nested or named otherwise.

#define KERNEL extern "C" __global__ void

struct Particle { float x, y; int id; };
struct Dims { int width, height; };
template <class T> struct Ax { T a; int n; };
template <class T> struct Span { T* data; size_t len; };

KERNEL ax(Ax<float>) {}
KERNEL ax_half(Ax<_Float16>) {}
KERNEL ax_array(Ax<float[4]>) {}
KERNEL floats(Span<const float>) {}
KERNEL particles(Span<const Particle>) {}
KERNEL spans(Ax<Span<const Particle>>) {}
KERNEL dims(Dims) {}
KERNEL step(Particle*) {}
KERNEL scalars(int, const float*, const float (*)[4]) {}

struct Node { float value; Node* next; void* data; };
KERNEL list(Node) {}

struct Two { struct { int a; float b; } p; struct { float a; int b; } q; };
struct Point { unsigned x, y; };
struct One { float v; };
KERNEL two(Two) {}
KERNEL lookalikes(Point, One) {}
KERNEL vectors(float4, const float4*, float2*) {}

enum class Act : int { None, Relu };
struct Conv { Dims in, out; char pad; Act act; double alpha; };
struct Prefixed { int m_width, mHeight; };
struct Window { int size, pad; double alpha; int stride; };
struct Cased { int N, n; };
struct Deep : Dims { int depth; __device__ Deep() {} };
KERNEL act(Act) {}
KERNEL conv(Conv) {}
KERNEL prefixed(Prefixed) {}
KERNEL named(const Window*, Cased) {}
KERNEL deep(Deep) {}

struct Flexible { int n; float rest[]; };
struct Rows { const float (*__restrict__ rows)[4]; };
KERNEL unusual(const Flexible*, Rows) {}

struct Complex { float re, im; };
struct Wave { Complex amplitude; float frequency; int k; };
struct Tagged { int tag; union { float real; int whole; }; float* to; };
KERNEL wave(Wave) {}
KERNEL tagged(Tagged) {}

__device__ inline auto local() { struct Local { float a; int b; }; return Local{}; }
template <class T> __global__ void each(const T*, T) {}
template __global__ void each(const decltype(local())*, decltype(local()));

__constant__ float W[2][3];
__constant__ float4 CORNERS[2];

#define TEN(x) x##0, x##1, x##2, x##3, x##4, x##5, x##6, x##7, x##8, x##9
#define HUNDRED(x) TEN(x##0), TEN(x##1), TEN(x##2), TEN(x##3), TEN(x##4), TEN(x##5), TEN(x##6), TEN(x##7), TEN(x##8), TEN(x##9)
#define JOIN(a, b) a##b
#define TWICE(x) JOIN(x, x)
struct Large {
  float HUNDRED(memberNumber0), HUNDRED(memberNumber1), HUNDRED(memberNumber2);
  int TWICE(TWICE(TWICE(TWICE(long_name_))));
  float image[1 << 20];
};
KERNEL large(const Large*) {}
