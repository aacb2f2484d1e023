// How threads work together: barriers, fences, votes, shuffles and atomics.
// __syncthreads is built into clang.
#pragma clang system_header

CUDA_DRIVER_FN int __syncthreads_count(int p) { return __nvvm_bar0_popc(p); }
CUDA_DRIVER_FN int __syncthreads_and(int p) { return __nvvm_bar0_and(p); }
CUDA_DRIVER_FN int __syncthreads_or(int p) { return __nvvm_bar0_or(p); }
CUDA_DRIVER_FN void __syncwarp(unsigned mask = ~0u) { __nvvm_bar_warp_sync(mask); }
CUDA_DRIVER_FN void __threadfence_block() { __nvvm_membar_cta(); }
CUDA_DRIVER_FN void __threadfence() { __nvvm_membar_gl(); }
CUDA_DRIVER_FN void __threadfence_system() { __nvvm_membar_sys(); }
CUDA_DRIVER_FN void __trap() { asm volatile("trap;"); }
CUDA_DRIVER_FN void __nanosleep(unsigned ns) { asm volatile("nanosleep.u32 %0;" ::"r"(ns)); }
CUDA_DRIVER_FN long long clock64() { return __nvvm_read_ptx_sreg_clock64(); }

CUDA_DRIVER_FN int __all_sync(unsigned mask, int p) { return __nvvm_vote_all_sync(mask, p); }
CUDA_DRIVER_FN int __any_sync(unsigned mask, int p) { return __nvvm_vote_any_sync(mask, p); }
CUDA_DRIVER_FN unsigned __ballot_sync(unsigned mask, int p) { return __nvvm_vote_ballot_sync(mask, p); }
CUDA_DRIVER_FN unsigned __activemask() {
  unsigned mask;
  asm volatile("activemask.b32 %0;" : "=r"(mask));
  return mask;
}

// A value is shuffled one 32-bit word at a time. The last operand packs the mask that splits the
// warp into groups of `width` with the lane at which a source is out of range.
#define CUDA_DRIVER_SHUFFLE(name, mode, last_lane)                                                   \
  template <class T> CUDA_DRIVER_FN T name(unsigned mask, T value, int lane, int width = 32) {       \
    int words[(sizeof(T) + 3) / 4] = {};                                                             \
    __builtin_memcpy(words, &value, sizeof(T));                                                      \
    for (int& word : words)                                                                          \
      word = __nvvm_shfl_sync_##mode##_i32(mask, word, lane, (32 - width) << 8 | last_lane);         \
    __builtin_memcpy(&value, words, sizeof(T));                                                      \
    return value;                                                                                    \
  }
CUDA_DRIVER_SHUFFLE(__shfl_sync, idx, 31)
CUDA_DRIVER_SHUFFLE(__shfl_up_sync, up, 0)
CUDA_DRIVER_SHUFFLE(__shfl_down_sync, down, 31)
CUDA_DRIVER_SHUFFLE(__shfl_xor_sync, bfly, 31)
#undef CUDA_DRIVER_SHUFFLE

#define CUDA_DRIVER_ATOMIC(name, builtin, T) \
  CUDA_DRIVER_FN T name(T* address, T value) { return builtin(address, value, __ATOMIC_RELAXED); }
#define CUDA_DRIVER_INTEGER_ATOMICS(T)                                                               \
  CUDA_DRIVER_ATOMIC(atomicAdd, __atomic_fetch_add, T)                                               \
  CUDA_DRIVER_ATOMIC(atomicMin, __atomic_fetch_min, T)                                               \
  CUDA_DRIVER_ATOMIC(atomicMax, __atomic_fetch_max, T)                                               \
  CUDA_DRIVER_ATOMIC(atomicAnd, __atomic_fetch_and, T)                                               \
  CUDA_DRIVER_ATOMIC(atomicOr, __atomic_fetch_or, T)                                                 \
  CUDA_DRIVER_ATOMIC(atomicXor, __atomic_fetch_xor, T)                                               \
  CUDA_DRIVER_ATOMIC(atomicExch, __atomic_exchange_n, T)                                             \
  CUDA_DRIVER_FN T atomicSub(T* address, T value) { return atomicAdd(address, (T)(0ull - value)); }  \
  CUDA_DRIVER_FN T atomicCAS(T* address, T expected, T value) {                                      \
    __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED); \
    return expected;                                                                                 \
  }
CUDA_DRIVER_INTEGER_ATOMICS(int)
CUDA_DRIVER_INTEGER_ATOMICS(unsigned)
CUDA_DRIVER_INTEGER_ATOMICS(long long)
CUDA_DRIVER_INTEGER_ATOMICS(unsigned long long)
CUDA_DRIVER_ATOMIC(atomicAdd, __atomic_fetch_add, float)
CUDA_DRIVER_ATOMIC(atomicAdd, __atomic_fetch_add, double)
#undef CUDA_DRIVER_INTEGER_ATOMICS
#undef CUDA_DRIVER_ATOMIC

CUDA_DRIVER_FN unsigned atomicInc(unsigned* address, unsigned limit) { return __nvvm_atom_inc_gen_ui(address, limit); }
CUDA_DRIVER_FN unsigned atomicDec(unsigned* address, unsigned limit) { return __nvvm_atom_dec_gen_ui(address, limit); }
CUDA_DRIVER_FN float atomicExch(float* address, float value) {
  return __builtin_bit_cast(float, atomicExch((int*)address, __builtin_bit_cast(int, value)));
}
