// Each thread writes one row of results, which the interpreter's tests compare with Rust's.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

template <class U, class S> __device__ static void integers(const u64* in, u64* out) {
    const int bits = sizeof(U) * 8;
    U a = in[2 * threadIdx.x], b = in[2 * threadIdx.x + 1];
    S s = a, t = b;
    u32 by = b % bits;
    bool divides = t != 0 && t != -1;
    out += 20 * threadIdx.x;
    *out++ = U(a + b);
    *out++ = U(a - b);
    *out++ = U(u64(a) * b + a);
    *out++ = U((unsigned __int128)a * b >> bits);
    *out++ = U((__int128)s * t >> bits);
    *out++ = b ? a / b : 0;
    *out++ = divides ? U(s / t) : 0;
    *out++ = divides ? U(s % t) : 0;
    *out++ = U(s / 7);
    *out++ = U(s < t ? s : t);
    *out++ = a > b ? a : b;
    *out++ = U(s < 0 ? -a : a);
    *out++ = U(u64(a) << by);
    *out++ = U(s >> by);
    *out++ = U(u64(a) << by | a >> (-by % bits));
    *out++ = __builtin_popcountll(a);
    *out++ = a ? __builtin_clzll(a) : 64;
    *out++ = (a >> 3 & 15) ^ U(~b);
    *out++ = __builtin_bswap64(a);
    *out++ = ((unsigned __int128)in[0] * a + ((__int128)s << 40) - t) >> 64;
}

extern "C" __global__ void integers8(const u64* in, u64* out) { integers<u8, signed char>(in, out); }
extern "C" __global__ void integers16(const u64* in, u64* out) { integers<u16, short>(in, out); }
extern "C" __global__ void integers32(const u64* in, u64* out) { integers<u32, int>(in, out); }
extern "C" __global__ void integers64(const u64* in, u64* out) { integers<u64, long long>(in, out); }

extern "C" __global__ void floats(const float* __restrict__ in, double* __restrict__ out) {
    float a = in[3 * threadIdx.x], b = in[3 * threadIdx.x + 1], c = in[3 * threadIdx.x + 2];
    out += 14 * threadIdx.x;
    *out++ = a + b;
    *out++ = a * c;
    *out++ = a / b;
    *out++ = 1 / c;
    *out++ = __builtin_fmaf(a, b, c);
    *out++ = __builtin_sqrtf(__builtin_fabsf(a));
    *out++ = __builtin_fminf(a, -b);
    *out++ = __builtin_fmaxf(a, c);
    *out++ = __builtin_floorf(a);
    *out++ = __builtin_rintf(b);
    *out++ = __builtin_copysignf(b, c);
    *out++ = !(a >= b) ? 1 : 2;
    *out++ = __builtin_fabsf(a) < 1e9f ? int(a) : 0;
    *out++ = float(__builtin_fma(double(a), 0.1, double(b)));
}
