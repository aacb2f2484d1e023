typedef struct CUstream_st* cudaStream_t;
typedef struct Plan* plan_t;

struct Extent {
  float width, height;
};
struct Owner {
  void* memory;
  ~Owner();
};

extern "C" {
Extent measure();
void adopt(Owner owner);
int attend(int n, const float* q, float* out, cudaStream_t stream);
void transform(plan_t plan, const float* factor, void* data, void* stream);
const char* describe(int status);
}
