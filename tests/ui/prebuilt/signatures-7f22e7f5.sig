cuda-driver-signatures 1
source kernels/signatures.cu
format ptx
image 15c69c5d5c9d1d327c5b14c8903f7226
options e4723ed74e06cb4ff699e50f01636e31
input 060c24301b51ae2bb8e24282e23f8d98 ./kernels/signatures.cu
kernel saxpy saxpy
  param 4 4 integer
    type signed 4 4 mut int
  param 4 4 float
    type float 4 4 mut float
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
kernel pairs pairs
  param 16 16 bytes
    type struct 16 16 mut Pair
  param 8 8 integer
    type pointer 8 8 mut const Pair*
    type struct 16 16 const const Pair
kernel halves halves
  param 8 8 integer
    type pointer 8 8 mut _Float16*
    type half 2 2 mut _Float16
  param 1 1 integer
    type bool 1 1 mut bool
kernel run run
  param 16 8 bytes
    type struct 16 8 mut Job
kernel _Z4fillPi fill
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
kernel _Z4fillPf fill
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
kernel _ZN3ops5scaleIfEEvmPT_ ops::scale<float>
  param 8 8 integer
    type unsigned 8 8 mut unsigned long
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
variable table constant 16 4 bytes table
    type array 16 4 mut float[4]
    type float 4 4 mut float
variable counter global 4 4 integer counter
    type unsigned 4 4 mut unsigned int
end
