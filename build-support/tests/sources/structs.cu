// One parameter for each way that a struct can show or hide its members.

struct Flat { float factor; unsigned offset; };
struct Nested { char tag; Flat pair[2]; const float* from; float* __restrict__ to; };
typedef struct { short a, b[3]; } Typedefed;
struct Unnamed { struct { int a; float b; } inner; int after; };
struct Derived : Flat { double more; };
struct Behind { const Typedefed* rows; Behind* next; void (*callback)(int); };
template <class T, int N> struct Array { T items[N]; };
typedef Array<Flat, 2> Alias;
struct ByAlias { Alias both; };
struct Spaced { char first; alignas(16) int second; };
struct Empty {};

struct Busy {
  enum { factor = 3 };
  static constexpr int offset = 4;
  int width = 1 << 2, height{2};
  __device__ Busy(int tag) : width(tag) {}
  __device__ int area() const { int after = width; return after * height; }
  __device__ bool operator<(const Busy& other) const;
};

struct Two { struct { int a; float b; } p; struct { float a; int b; } q; };
struct Trailing { int n; float none[0]; };
struct Flexible { int n; float rest[]; };
struct Rows { const float (*__restrict__ rows)[4]; int n; };
struct Constructed : Flat { char tag; double more; __device__ Constructed() {} };
constexpr int K = 3;
struct Shifts { long first; int a = K << 2, b = 3; };
template <class T> struct Rebind { template <class U> using To = U; };
template <class T> struct Dependent { long first; int a; typename Rebind<T>::template To<float> b; };
struct Twin { int a; };
namespace { struct Twin { float a; }; typedef Twin OtherTwin; }

union Union { int whole; float real; };
struct HoldsUnion { int kind; union { int whole; float real; }; };
struct Bits { double big; int small; unsigned flag : 1; };
class Private { int secret; public: int open; };
class AllPrivate { int secret; };
struct InPadding { int a; char b; private: char c; };
struct Virtual { int a; virtual __device__ void f() {} };

extern "C" __global__ void shown(Nested, Unnamed, Derived, Behind, const ByAlias*, Spaced, Empty, Busy) {}
extern "C" __global__ void hidden(Union, HoldsUnion, Bits, Private, AllPrivate, InPadding, const Virtual*) {}
extern "C" __global__ void awkward(Two, const Trailing*, const Flexible*, Rows, Constructed, Shifts, Dependent<int>) {}
struct Twins { ::Twin first; OtherTwin second; };
extern "C" __global__ void alike(Twins) {}
