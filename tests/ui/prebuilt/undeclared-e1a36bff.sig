cuda-driver-signatures 2
source kernels/undeclared.cu
format ptx
image 47e13110dbc244f81effa044857d9704
options 99aa06d3014798d86001c324468d497f
input 1a584d40e4b6ac18d327b00adc90a1ba ./kernels/undeclared.cu
kernel blend blend
  names n weight in out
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
kernel draw draw
  names scene origin colours bits _
  param 48 16 bytes
    type struct 48 16 mut Scene
  param 8 8 bytes
    type struct 8 8 mut float2
  param 8 8 integer
    type pointer 8 8 mut const float4*
    type struct 16 16 const const float4
  param 4 4 bytes
    type struct 4 4 mut Bits
  param 4 4 integer
    type signed 4 4 mut int
  code 70
kernel gather gather
  names rows results more
  param 8 8 integer
    type pointer 8 8 mut const float* const*
    type pointer 8 8 const const float* const
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut float* const*
    type pointer 8 8 const float* const
    type float 4 4 mut float
  param 8 8 integer
    type pointer 8 8 mut float**
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
kernel _ZN3ops4fillIiEEvT_PS1_ ops::fill<int>
  names value to
  param 4 4 integer
    type signed 4 4 mut int
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
  code 70
kernel _Z4loadPi load
  names ints
  param 8 8 integer
    type pointer 8 8 mut int*
    type signed 4 4 mut int
  code 70
kernel _Z4loadPf load
  names floats
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
struct Bits
  hidden is a union
struct Particle
  member 0 x
    type float 4 4 mut float
  member 8 mass
    type float 8 8 mut double
  member 16 alive
    type bool 1 1 mut bool
struct Scene
  member 0 particles
    type pointer 8 8 mut const Particle*
    type struct 24 8 const const Particle
  member 8 out
    type pointer 8 8 mut float*
    type float 4 4 mut float
  member 16 corner
    type struct 16 16 mut float4
  member 32 wrap
    type bool 1 1 mut bool
  member 36 type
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
