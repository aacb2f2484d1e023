// What the probe asks about kernels and variables. It follows probe.h.

namespace cuda_driver_probe {

template <size Item, class Function> struct kernel;
template <size Item, class... A> struct kernel<Item, void (*)(A...)> { static __device__ void run() { item<Item, A...>(); } };
#ifdef __cpp_noexcept_function_type
template <size Item, class... A> struct kernel<Item, void (*)(A...) noexcept> : kernel<Item, void (*)(A...)> {};
#endif

// nvcc gives the type of a __managed__ variable only as a reference.
template <size Item, class Reference> struct variable;
template <size Item, class T> struct variable<Item, T&> { static __device__ void run() { item<Item, T>(); } };

}
