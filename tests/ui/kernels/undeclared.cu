// Kernels whose declarations the macro writes. tests/suggested.rs holds what it offers.

struct Particle { float x; double mass; bool alive; };
struct Scene { const Particle* particles; float* out; float4 corner; bool wrap; int type; };
union Bits { float real; int whole; };

extern "C" __global__ void blend(int n, float weight, const float* in, float* out) {}
extern "C" __global__ void draw(Scene scene, float2 origin, const float4* colours, Bits bits, int) {}
extern "C" __global__ void gather(const float* const* rows, float* const* results, float** more) {}
namespace ops {
template <class T> __global__ void fill(T value, T* to) {}
template __global__ void fill(int, int*);
}
__global__ void load(int* ints) {}
__global__ void load(float* floats) {}
