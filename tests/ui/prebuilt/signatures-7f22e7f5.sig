cuda-driver-signatures 2
source kernels/signatures.cu
format ptx
image 3eed38b0d2c882bead3492dcff9bdc2a
options 6950e865e8bd843923ef8bee643b0e7c
input d90e785b863800a9aa889e96d27f00d0 ./kernels/signatures.cu
kernel saxpy saxpy
  names n a x y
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
  code 70
kernel pairs pairs
  names first rest
  param 16 16 bytes
    type struct 16 16 mut Pair
  param 8 8 integer
    type pointer 8 8 mut const Pair*
    type struct 16 16 const const Pair
  code 70
kernel halves halves
  names x flag
  param 8 8 integer
    type pointer 8 8 mut _Float16*
    type half 2 2 mut _Float16
  param 1 1 integer
    type bool 1 1 mut bool
  code 70
kernel run run
  names job
  param 16 8 bytes
    type struct 16 8 mut Job
  code 70
kernel _Z4fillPi fill
  names x
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
  code 70
kernel _Z4fillPf fill
  names x
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
kernel affine affine
  names step steps
  param 8 4 bytes
    type struct 8 4 mut Affine
  param 8 8 integer
    type pointer 8 8 mut const Affine*
    type struct 8 4 const const Affine
  code 70
kernel sized sized
  names size
  param 8 4 bytes
    type struct 8 4 mut Size
  code 70
kernel outer outer
  names job
  param 40 8 bytes
    type struct 40 8 mut Outer
  code 70
kernel hidden hidden
  names either flags
  param 4 4 bytes
    type struct 4 4 mut Either
  param 8 8 integer
    type pointer 8 8 mut const Flags*
    type struct 4 4 const const Flags
  code 70
kernel sneaky sneaky
  names x job
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 16 8 bytes
    type struct 16 8 mut Job
  code 70
    pointer 0 0 yes 4
    pointer 1 0 yes 4
kernel tiled tiled
  names v
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
  code 70
    pointer 0 0 yes 4
    dynamic-shared yes
    thread-index x yes
kernel twin twin
  names n
  param 8 8 integer
  code 70
kernel _Z4twini twin
  names n
  param 4 4 integer
    type signed 4 4 mut int
  code 70
kernel tables tables
  names from to
  param 8 8 integer
    type pointer 8 8 mut const Affine* const*
    type pointer 8 8 const const Affine* const
    type struct 8 4 const const Affine
  param 8 8 integer
    type pointer 8 8 mut float* const*
    type pointer 8 8 const float* const
    type float 4 4 mut float
  code 70
kernel mapped mapped
  names map x
  param 128 64 bytes
    type struct 128 64 mut CUtensorMap_st
  param 8 8 integer
    type pointer 8 8 mut const __nv_fp8_e4m3*
    type struct 1 1 const const __nv_fp8_e4m3
  code 70
kernel _ZN3ops5scaleIfEEvmPT_ ops::scale<float>
  names n x
  param 8 8 integer
    type unsigned 8 8 mut unsigned long
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
kernel _Z5applyIXadL_Z6negatefEEEvPKfPf apply<&negate(float)>
  alias apply<&negate>
  alias apply<negate>
  names x y
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
    pointer 0 0 no 4
    pointer 1 0 yes 4
variable table constant 16 4 bytes table
    type array 16 4 mut float[4]
    type float 4 4 mut float
variable counter global 4 4 integer counter
    type unsigned 4 4 mut unsigned int
variable current global 8 4 bytes current
    type struct 8 4 mut Affine
struct Affine
  member 0 factor
    type float 4 4 mut float
  member 4 offset
    type unsigned 4 4 mut unsigned int
struct CUtensorMap_st
  member 0 opaque
    type array 128 8 mut unsigned long long[16]
    type unsigned 8 8 mut unsigned long long
struct Either
  hidden is a union
struct Flags
  hidden has a bit-field or a reference
struct Job
  member 0 from
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  member 8 to
    type pointer 8 8 mut float*
    type float 4 4 mut float
struct Outer
  member 0 tag
    type char 1 1 mut char
  member 4 steps
    type array 16 4 mut Affine[2]
    type struct 8 4 mut Affine
  member 24 more
    type pointer 8 8 mut const Affine*
    type struct 8 4 const const Affine
  member 32 to
    type pointer 8 8 mut float*
    type float 4 4 mut float
struct Pair
  member 0 a
    type float 4 4 mut float
  member 4 b
    type float 4 4 mut float
struct Size
  member 0 rows
    type signed 4 4 mut int
  member 4 columnCount
    type signed 4 4 mut int
struct __nv_fp8_e4m3
  member 0 __x
    type unsigned 1 1 mut unsigned char
struct 
  hidden is local to a function
end
