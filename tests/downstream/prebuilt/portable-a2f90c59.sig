cuda-driver-signatures 2
source kernels/portable.cu
format ptx
image 9118eaf79333b1d7257e1eff879dbd83
options cb37f03cd45c85408087c25fae560793
input b02818a80d66b0d8ddedb50d0d50975b ./kernels/portable.cu
kernel matmul matmul
  param 4 4 integer
    type signed 4 4 mut int
  param 4 4 integer
    type signed 4 4 mut int
  param 4 4 integer
    type signed 4 4 mut int
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
    pointer 3 0 no 4
    pointer 4 0 no 4
    pointer 5 0 yes 4
    thread-index x yes
    thread-index y yes
    block-index x yes
    block-index y yes
    index-limit 268435456 gridDim.x
    index-limit 4294967296 gridDim.x*blockDim.x
kernel sum sum
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
  code 70
    pointer 1 0 no 4
    pointer 2 0 yes 4
    thread-index x yes
    block-index x yes
    index-limit 4294967296 gridDim.x*blockDim.x
kernel reverse_in_shared reverse_in_shared
  param 4 4 integer
    type signed 4 4 mut int
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
    pointer 1 0 yes 4
    dynamic-shared yes
    thread-index x yes
kernel copy_bytes copy_bytes
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut const void*
    type void 0 0 const const void
  param 8 8 integer
    type pointer 8 8 mut void*
    type void 0 0 mut void
  code 70
    pointer 1 0 no 1
    pointer 2 0 yes 1
    thread-index x yes
    block-index x yes
    index-limit 4294967296 gridDim.x*blockDim.x
kernel fold fold
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 64 64 bytes
    type struct 64 64 mut FoldJob
  code 70
    pointer 1 any unknown 0
    pointer 1 16 no 1
    pointer 1 24 yes 1
    thread-index x yes
    block-index x yes
    index-limit 4294967296 gridDim.x*blockDim.x
kernel _ZN3ops10polynomialEjPf ops::polynomial
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
    pointer 1 0 yes 4
    uses no _ZN3ops12coefficientsE
    thread-index x yes
    block-index x yes
    index-limit 4294967296 gridDim.x*blockDim.x
kernel _ZN3ops5firstEP6float4S0_ ops::first
  param 8 8 integer
    type pointer 8 8 mut float4*
    type struct 16 16 mut float4
  param 16 16 bytes
    type struct 16 16 mut float4
  code 70
    pointer 0 0 yes 16
    pointer 1 0 unknown 0
    pointer 1 8 unknown 0
kernel _ZN3ops5firstEPii ops::first
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
  param 4 4 integer
    type signed 4 4 mut int
  code 70
    pointer 0 0 yes 4
kernel apply_steps apply_steps
  param 32 8 bytes
    type struct 32 8 mut Batch
  code 70
    pointer 0 0 unknown 0
    pointer 0 8 unknown 0
    pointer 0 16 no 4
    pointer 0 24 yes 16
kernel power power
  param 8 8 float
    type float 8 8 mut double
  param 8 8 integer
    type pointer 8 8 mut double*
    type float 8 8 mut double
  code 70
    pointer 1 0 yes 8
kernel squares squares
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
  code 70
    pointer 0 0 yes 4
    uses no _ZL7SQUARES
    thread-index x yes
kernel gather gather
  param 24 8 bytes
    type struct 24 8 mut Gather<float4>
  param 8 8 integer
    type pointer 8 8 mut const float2*
    type struct 8 8 const const float2
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
    pointer 0 0 no 4
    pointer 0 8 no 4
    pointer 1 0 no 4
    pointer 2 0 yes 4
kernel _ZN3ops5scaleIfEEvmT_PS1_ ops::scale<float>
  param 8 8 integer
    type unsigned 8 8 mut unsigned long
  param 4 4 float
    type float 4 4 mut float
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
    pointer 2 0 yes 4
    thread-index x yes
    block-index x yes
kernel _ZN3ops5scaleIxEEvmT_PS1_ ops::scale<long long>
  param 8 8 integer
    type unsigned 8 8 mut unsigned long
  param 8 8 integer
    type signed 8 8 mut long long
  param 8 8 integer
    type pointer 8 8 mut long long*
    type signed 8 8 mut long long
  code 70
    pointer 1 0 unknown 0
    pointer 2 0 yes 8
    thread-index x yes
    block-index x yes
kernel _Z3mapIXadL_Z4sinefEEEvjPf map<&sine(float)>
  alias map<&sine>
  alias map<sine>
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
    pointer 1 0 yes 4
    thread-index x yes
    block-index x yes
    index-limit 4294967296 gridDim.x*blockDim.x
variable _ZN3ops12coefficientsE constant 12 4 bytes ops::coefficients
    type array 12 4 mut float[3]
    type float 4 4 mut float
variable _ZL7SQUARES constant 16 4 bytes SQUARES
    type array 16 4 const const int[4]
    type signed 4 4 const const int
struct Affine
  member 0 factor
    type float 4 4 mut float
  member 4 offset
    type unsigned 4 4 mut unsigned int
struct Batch
  member 0 steps
    type array 16 4 mut Affine[2]
    type struct 8 4 mut Affine
  member 16 last
    type pointer 8 8 mut const Affine*
    type struct 8 4 const const Affine
  member 24 x
    type pointer 8 8 mut float*
    type float 4 4 mut float
struct FoldJob
  member 0 negate
    type bool 1 1 mut bool
  member 1 fold
    type enum 1 1 mut Fold
  member 8 offset
    type float 8 8 mut double
  member 16 from
    type pointer 8 8 mut const float4*
    type struct 16 16 const const float4
  member 24 to
    type pointer 8 8 mut double*
    type float 8 8 mut double
struct Gather<float4>
  member 0 from
    type array 16 8 mut const float4*[2]
    type pointer 8 8 mut const float4*
    type struct 16 16 const const float4
  member 16 at
    type array 8 4 mut int[2]
    type signed 4 4 mut int
struct float2
  member 0 x
    type float 4 4 mut float
  member 4 y
    type float 4 4 mut float
struct float4
  member 0 x
    type float 4 4 mut float
  member 4 y
    type float 4 4 mut float
  member 8 z
    type float 4 4 mut float
  member 12 w
    type float 4 4 mut float
end
