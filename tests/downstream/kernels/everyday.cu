// Names that clang takes from the prelude. The inputs come from memory, so that the GPU computes the results.
extern "C" __global__ void everyday(const float* x, const unsigned* u, float* reals, int* integers) {
  reals[0] = max(x[0], 0.0);
  reals[1] = pow(x[0], 2.0);
  reals[2] = fmodf(x[0], 2);
  reals[3] = atan2f(x[0], 1);
  sincosf(x[0], reals + 4, reals + 5);
  reals[6] = hypotf(x[0], 6);
  reals[7] = __fadd_rn(__fmul_rn(x[0], x[0]), 1);
  integers[0] = __float2int_rn(x[0]);
  integers[1] = __float2int_ru(x[0]);
  integers[2] = __float2int_rd(-x[0]);
  integers[3] = __dp4a(int(u[0]), int(u[1]), 3);
  integers[4] = __dp4a(u[0], u[1], 3u);
  integers[5] = __byte_perm(u[0], u[1], u[2]);
  integers[6] = __funnelshift_l(u[0], u[1], u[2]);
  integers[7] = x == NULL;
}
