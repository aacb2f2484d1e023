typedef struct CUstream_st* cudaStream_t;
typedef struct Plan* plan_t;

extern "C" {
int attend(int n, const float* q, float* out, cudaStream_t stream);
void transform(plan_t plan, const float* factor, void* data, void* stream);
const char* describe(int status);
}
