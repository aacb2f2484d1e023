// Uses each family of the functions that a source gets without including anything.
__constant__ float4 corner;

extern "C" __global__ void __launch_bounds__(256, 2) builtins(float* f, double* d, int* i, unsigned* u, unsigned long long* w) {
  __shared__ float tile[256];
  extern __shared__ unsigned char dynamic[];
  dim3 block = blockDim;
  uint3 thread = threadIdx;
  size_t at = blockIdx.x * block.x + thread.x + gridDim.y * warpSize;
  float x = tile[thread.x] = __ldg(f + at) + corner.w + make_float2(1, 2).y + dynamic[0];
  double y = d[at];
  __syncthreads();
  __syncwarp();
  __threadfence();

  x += __shfl_sync(~0u, x, 0) + __shfl_up_sync(~0u, x, 1) + __shfl_xor_sync(__activemask(), x, 1, 8);
  y += __shfl_down_sync(~0u, y, 16);
  i[1] = __ballot_sync(~0u, x > 0) + __any_sync(~0u, x > 1) + __all_sync(~0u, x > 2) + __syncthreads_count(x > 3);
  i[2] = __popc(*u) + __clz(*i) + __ffs(*i) + __brev(*u) + __umulhi(*u, *u) + min(*i, 3) + max(*u, 4u) + abs(*i);
  i[3] = __float_as_int(x) + isnan(x) + isinf(y) + int(clock64());

  x = sqrtf(x) + rsqrtf(x) + fabsf(x) + floorf(x) + ceilf(x) + roundf(x) + truncf(x) + fminf(x, 1) + fmaf(x, x, 1);
  x = expf(x) + exp2f(x) + logf(x) + log1pf(x) + tanhf(x) + sinf(x) + cosf(x) + erff(x) + powf(x, 1.5f);
  x = __expf(x) + __logf(x) + __sinf(x) + __fdividef(x, 3) + __saturatef(x) + copysignf(1, x) + max(x, -INFINITY);
  y = sqrt(y) + exp(y) + log(y) + pow(y, 2) + sin(y) + tanh(y) + fmax(y, 0.0) + round(y) + fma(y, y, y);
  x = max(x, 0.0) + pow(x, 2.0) + fmodf(x, 2) + atan2f(x, 1) + asinf(x) + coshf(x) + cbrtf(x) + hypotf(x, x) + ldexpf(x, *i);
  y = atan(y) + acos(y) + sinh(y) + fmod(y, M_PI) + nearbyint(y) + signbit(y);
  sincosf(x, f + 4, f + 5);
  x = __fadd_rn(x, __fmul_rd(x, __int2float_rz(*i))) + __frcp_rn(x) + __fdiv_rn(x, 3) + __fsqrt_ru(x) + __fmaf_rn(x, x, x);
  i[4] = __float2int_rn(x) + __float2uint_rd(x) + lrintf(x) + __dp4a(*i, 2, 3) + __byte_perm(*u, 2, 3) + (f == NULL);
  i[5] = __funnelshift_l(*u, 1, *u) + __umul64hi(*w, *w) % INT_MAX + uint(1);

  atomicAdd(f, x), atomicAdd(d, y), atomicAdd(w, 1ull), atomicSub(i, 1), atomicExch(f + 1, x);
  atomicMin(i, 1), atomicMax(u, 1u), atomicOr(u, 1u), atomicCAS(i, 0, 1), atomicInc(u, 9u);
  if (at == 0) printf("%d\n", *i);
}
