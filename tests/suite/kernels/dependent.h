// Programmatic dependent launch, guarded as it has to be for code that also builds for older GPUs.

extern "C" __global__ void trigger_then_fill(unsigned cycles, unsigned value, unsigned* x) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  for (long long start = clock64(); clock64() - start < cycles;) {}
  *x = value;
}

extern "C" __global__ void wait_then_copy(const unsigned* x, unsigned* y) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  *y = *(const volatile unsigned*)x;
}
