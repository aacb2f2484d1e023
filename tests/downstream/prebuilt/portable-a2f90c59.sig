cuda-driver-signatures 1
source kernels/portable.cu
format ptx
image 539dd33bcf4e02c2c5d5fbfd28c9c022
options 37b125e364b488a83871d6a4be349717
input 4e2e6185620749f8de9dbcc6dcd1aeb3 ./kernels/portable.cu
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
kernel sum sum
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
kernel reverse_in_shared reverse_in_shared
  param 4 4 integer
    type signed 4 4 mut int
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
kernel copy_bytes copy_bytes
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut const void*
    type void 0 0 const const void
  param 8 8 integer
    type pointer 8 8 mut void*
    type void 0 0 mut void
kernel fold fold
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 64 64 bytes
    type struct 64 64 mut FoldJob
kernel _ZN3ops10polynomialEjPf ops::polynomial
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
kernel _ZN3ops5firstEP6float4S0_ ops::first
  param 8 8 integer
    type pointer 8 8 mut float4*
    type struct 16 16 mut float4
  param 16 16 bytes
    type struct 16 16 mut float4
kernel _ZN3ops5firstEPii ops::first
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
  param 4 4 integer
    type signed 4 4 mut int
kernel _ZN3ops5scaleIfEEvmT_PS1_ ops::scale<float>
  param 8 8 integer
    type unsigned 8 8 mut unsigned long
  param 4 4 float
    type float 4 4 mut float
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
kernel _ZN3ops5scaleIxEEvmT_PS1_ ops::scale<long long>
  param 8 8 integer
    type unsigned 8 8 mut unsigned long
  param 8 8 integer
    type signed 8 8 mut long long
  param 8 8 integer
    type pointer 8 8 mut long long*
    type signed 8 8 mut long long
variable _ZN3ops12coefficientsE constant 12 4 bytes ops::coefficients
    type array 12 4 mut float[3]
    type float 4 4 mut float
end
