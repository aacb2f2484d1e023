cuda-driver-signatures 2
source kernels/llama.cu
format ptx
image 3552e58ad28fd37ee51b18223af0e6b8
options 99aa06d3014798d86001c324468d497f
input c24c1dd6ba4dcbc0ecfd99f23649573a ./kernels/llama.cu
kernel embed embed
  names width tokens table_len table out
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut const Token*
    type struct 16 4 const const Token
  param 8 8 integer
    type unsigned 8 8 mut unsigned long long
  param 8 8 integer
    type pointer 8 8 mut const __bf16*
    type bfloat16 2 2 const const __bf16
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
    pointer 1 0 no 4
    pointer 3 0 no 2
    pointer 4 0 yes 4
    thread-index x yes
    block-index x yes
kernel add_and_normalize add_and_normalize
  names width epsilon weights update state out
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 4 4 float
    type float 4 4 mut float
  param 8 8 integer
    type pointer 8 8 mut const __bf16*
    type bfloat16 2 2 const const __bf16
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  param 8 8 integer
    type pointer 8 8 mut __bf16*
    type bfloat16 2 2 mut __bf16
  code 70
    pointer 2 0 no 2
    pointer 3 0 no 4
    pointer 4 0 yes 4
    pointer 5 0 yes 2
    thread-index x yes
    block-index x yes
kernel multiply multiply
  names inputs outputs weights x out
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut const __bf16*
    type bfloat16 2 2 const const __bf16
  param 8 8 integer
    type pointer 8 8 mut const __bf16*
    type bfloat16 2 2 const const __bf16
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  code 70
    pointer 2 0 no 16
    pointer 3 0 no 16
    pointer 4 0 yes 4
    thread-index x yes
    block-index x yes
    block-index y yes
kernel note_rows note_rows
  names count tokens positions rows_len rows
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut const Token*
    type struct 16 4 const const Token
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type unsigned 8 8 mut unsigned long long
  param 8 8 integer
    type pointer 8 8 mut unsigned int*
    type unsigned 4 4 mut unsigned int
  code 70
    pointer 1 0 no 4
    pointer 4 0 yes 4
    thread-index x yes
    block-index x yes
    index-limit 4294967296 gridDim.x*blockDim.x
kernel rotate_and_store rotate_and_store
  names layout tokens frequencies heads cache_len cache
  param 24 4 bytes
    type struct 24 4 mut Layout
  param 8 8 integer
    type pointer 8 8 mut const Token*
    type struct 16 4 const const Token
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut float*
    type float 4 4 mut float
  param 8 8 integer
    type unsigned 8 8 mut unsigned long long
  param 8 8 integer
    type pointer 8 8 mut __bf16*
    type bfloat16 2 2 mut __bf16
  code 70
    pointer 0 any unknown 0
    pointer 0 0 unknown 0
    pointer 0 8 unknown 0
    pointer 1 0 no 4
    pointer 2 0 no 4
    pointer 3 0 yes 4
    pointer 5 0 yes 2
    thread-index x yes
    block-index x yes
    block-index y yes
kernel attend attend
  names layout tokens heads rows_len rows cache_len cache out
  param 24 4 bytes
    type struct 24 4 mut Layout
  param 8 8 integer
    type pointer 8 8 mut const Token*
    type struct 16 4 const const Token
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 8 8 integer
    type unsigned 8 8 mut unsigned long long
  param 8 8 integer
    type pointer 8 8 mut const unsigned int*
    type unsigned 4 4 const const unsigned int
  param 8 8 integer
    type unsigned 8 8 mut unsigned long long
  param 8 8 integer
    type pointer 8 8 mut const __bf16*
    type bfloat16 2 2 const const __bf16
  param 8 8 integer
    type pointer 8 8 mut __bf16*
    type bfloat16 2 2 mut __bf16
  code 70
    pointer 0 any unknown 0
    pointer 0 8 unknown 0
    pointer 1 0 no 4
    pointer 2 0 no 4
    pointer 4 0 no 4
    pointer 6 0 no 2
    pointer 7 0 yes 2
    thread-index x yes
    block-index x yes
    block-index y yes
kernel gate gate
  names count width both out
  param 8 8 integer
    type unsigned 8 8 mut unsigned long long
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut __bf16*
    type bfloat16 2 2 mut __bf16
  code 70
    pointer 2 0 no 4
    pointer 3 0 yes 2
    thread-index x yes
    block-index x yes
kernel pick_largest pick_largest
  names width logits picks
  param 4 4 integer
    type unsigned 4 4 mut unsigned int
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut unsigned int*
    type unsigned 4 4 mut unsigned int
  code 70
    pointer 1 0 no 4
    pointer 2 0 yes 4
    thread-index x yes
    block-index x yes
struct Layout
  member 0 queries
    type unsigned 4 4 mut unsigned int
  member 4 keys
    type unsigned 4 4 mut unsigned int
  member 8 head_len
    type unsigned 4 4 mut unsigned int
  member 12 start
    type unsigned 4 4 mut unsigned int
  member 16 row_len
    type unsigned 4 4 mut unsigned int
  member 20 positions
    type unsigned 4 4 mut unsigned int
struct Token
  member 0 id
    type unsigned 4 4 mut unsigned int
  member 4 position
    type unsigned 4 4 mut unsigned int
  member 8 slot
    type unsigned 4 4 mut unsigned int
  member 12 row
    type unsigned 4 4 mut unsigned int
end
