cuda-driver-signatures 2
source kernels/blas.cu
format ptx
image dc839722b28e0dc4fd90aaceecabb94a
options a03cce884d844c67967f8020d3223156
input b341d77f26869f213a9f4801687913b8 ./kernels/blas.cu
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
  code 70
    pointer 2 0 no 4
    pointer 3 0 yes 4
    thread-index x yes
    block-index x yes
    index-limit 2147483648 gridDim.x*blockDim.x
end
