cuda-driver-signatures 2
source kernels/manual.cu
format ptx
image d6f7e2b4200eb1f22b189d94c25c9ba8
options 99aa06d3014798d86001c324468d497f
input 38f6e36f99352650f46dc394869c14ee ./kernels/manual.cu
kernel run run
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 24 8 bytes
    type struct 24 8 mut Job
  code 70
    pointer 1 any unknown 0
    pointer 1 8 no 1
    pointer 1 16 yes 1
    uses no COEFFICIENTS
    uses yes hits
    thread-index x yes
    block-index x yes
    index-limit 4294967296 gridDim.x*blockDim.x
kernel affine_f32 affine_f32
  param 8 8 integer
    type unsigned 8 8 mut unsigned long
  param 4 4 float
    type float 4 4 mut float
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
    pointer 2 0 no 4
    pointer 3 0 yes 4
    thread-index x yes
    block-index x yes
kernel firsts firsts
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut const float* const*
    type pointer 8 8 const const float* const
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
    pointer 1 0 no 8
    pointer 2 0 yes 4
    follows-pointers reads
    thread-index x yes
    block-index x yes
    index-limit 4294967296 gridDim.x*blockDim.x
variable COEFFICIENTS constant 12 4 bytes COEFFICIENTS
    type array 12 4 mut float[3]
    type float 4 4 mut float
variable hits global 4 4 integer hits
    type unsigned 4 4 mut unsigned int
struct Job
  member 0 scale
    type float 4 4 mut float
  member 8 from
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  member 16 to
    type pointer 8 8 mut float*
    type float 4 4 mut float
end
