// Kernel templates whose arguments are hard to spell, or cannot be spelt.

__device__ float negate(float x) { return -x; }
static __device__ float halve(float x) { return x / 2; }
template <class T> __device__ T twice(T x) { return x + x; }
struct Traits { typedef const short* Input; };

template <float (*F)(float)> __global__ void apply(const float* x, float* y) { y[0] = F(x[0]); }
template <auto F, class T> static __global__ void map(const T* x, T* y) { y[0] = F(x[0]); }
template <class F, class T> __global__ void each(typename T::Input x, float* y, F f) { y[0] = f(x[0]); }
template <class T> __global__ void copy(const T* x, T** y) { y[0] = (T*)x; }

void launch(float* y) {
  int add = 3;
  apply<halve><<<1, 1>>>(y, y);
  map<twice<float>, float><<<1, 1>>>(y, y);
  auto lambda = [=] __device__(short x) { return x + add; };
  each<decltype(lambda), Traits><<<1, 1>>>(nullptr, y, lambda);
  copy<decltype(lambda)><<<1, 1>>>(nullptr, nullptr);
}
