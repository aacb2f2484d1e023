cuda-driver-signatures 2
source kernels/members.cu
format ptx
image 26ec4eb7ff5c5acb5c05fa39a30254ce
options 99aa06d3014798d86001c324468d497f
input 72726ecff81e5ad84a121b8f03ae429b ./kernels/members.cu
kernel ax ax
  names _
  param 8 4 bytes
    type struct 8 4 mut Ax<float>
  code 70
kernel ax_half ax_half
  names _
  param 8 4 bytes
    type struct 8 4 mut Ax<_Float16>
  code 70
kernel ax_array ax_array
  names _
  param 20 4 bytes
    type struct 20 4 mut Ax<float [4]>
  code 70
kernel floats floats
  names _
  param 16 8 bytes
    type struct 16 8 mut Span<float const>
  code 70
kernel particles particles
  names _
  param 16 8 bytes
    type struct 16 8 mut Span<Particle const>
  code 70
kernel spans spans
  names _
  param 24 8 bytes
    type struct 24 8 mut Ax<Span<Particle const> >
  code 70
kernel dims dims
  names _
  param 8 4 bytes
    type struct 8 4 mut Dims
  code 70
kernel step step
  names _
  param 8 8 integer
    type pointer 8 8 mut Particle*
    type struct 12 4 mut Particle
  code 70
kernel scalars scalars
  names _ _ _
  param 4 4 integer
    type signed 4 4 mut int
  param 8 8 integer
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  param 8 8 integer
    type pointer 8 8 mut const float(*)[4]
    type array 16 4 const const float[4]
    type float 4 4 const const float
  code 70
kernel list list
  names _
  param 24 8 bytes
    type struct 24 8 mut Node
  code 70
kernel two two
  names _
  param 16 4 bytes
    type struct 16 4 mut Two
  code 70
kernel lookalikes lookalikes
  names _ _
  param 8 4 bytes
    type struct 8 4 mut Point
  param 4 4 bytes
    type struct 4 4 mut One
  code 70
kernel vectors vectors
  names _ _ _
  param 16 16 bytes
    type struct 16 16 mut float4
  param 8 8 integer
    type pointer 8 8 mut const float4*
    type struct 16 16 const const float4
  param 8 8 integer
    type pointer 8 8 mut float2*
    type struct 8 8 mut float2
  code 70
kernel act act
  names _
  param 4 4 integer
    type enum 4 4 mut Act
  code 70
kernel conv conv
  names _
  param 32 8 bytes
    type struct 32 8 mut Conv
  code 70
kernel prefixed prefixed
  names _
  param 8 4 bytes
    type struct 8 4 mut Prefixed
  code 70
kernel named named
  names _ _
  param 8 8 integer
    type pointer 8 8 mut const Window*
    type struct 24 8 const const Window
  param 8 4 bytes
    type struct 8 4 mut Cased
  code 70
kernel deep deep
  names _
  param 12 4 bytes
    type struct 12 4 mut Deep
  code 70
kernel unusual unusual
  names _ _
  param 8 8 integer
    type pointer 8 8 mut const Flexible*
    type struct 4 4 const const Flexible
  param 8 8 bytes
    type struct 8 8 mut Rows
  code 70
kernel wave wave
  names _
  param 16 4 bytes
    type struct 16 4 mut Wave
  code 70
kernel tagged tagged
  names _
  param 16 8 bytes
    type struct 16 8 mut Tagged
  code 70
kernel _Z4eachIZ5localvE5LocalEvPKT_S1_ each<local()::Local>
  names _ _
  param 8 8 integer
    type pointer 8 8 mut const local()::Local*
    type struct 0 0 const const local()::Local
  param 8 4 bytes
    type struct 8 4 mut local()::Local
  code 70
kernel large large
  names _
  param 8 8 integer
    type pointer 8 8 mut const Large*
    type struct 4195508 4 const const Large
  code 70
variable W constant 24 4 bytes W
    type array 24 4 mut float[2][3]
    type array 12 4 mut float[3]
    type float 4 4 mut float
variable CORNERS constant 32 16 bytes CORNERS
    type array 32 16 mut float4[2]
    type struct 16 16 mut float4
struct Ax<Span<Particle const> >
  member 0 a
    type struct 16 8 mut Span<Particle const>
  member 16 n
    type signed 4 4 mut int
struct Ax<_Float16>
  member 0 a
    type half 2 2 mut _Float16
  member 4 n
    type signed 4 4 mut int
struct Ax<float [4]>
  member 0 a
    type array 16 4 mut float[4]
    type float 4 4 mut float
  member 16 n
    type signed 4 4 mut int
struct Ax<float>
  member 0 a
    type float 4 4 mut float
  member 4 n
    type signed 4 4 mut int
struct Cased
  member 0 N
    type signed 4 4 mut int
  member 4 n
    type signed 4 4 mut int
struct Complex
  member 0 re
    type float 4 4 mut float
  member 4 im
    type float 4 4 mut float
struct Conv
  member 0 in
    type struct 8 4 mut Dims
  member 8 out
    type struct 8 4 mut Dims
  member 16 pad
    type char 1 1 mut char
  member 20 act
    type enum 4 4 mut Act
  member 24 alpha
    type float 8 8 mut double
struct Deep
  member 0 width
    type signed 4 4 mut int
  member 4 height
    type signed 4 4 mut int
  member 8 depth
    type signed 4 4 mut int
struct Dims
  member 0 width
    type signed 4 4 mut int
  member 4 height
    type signed 4 4 mut int
struct Flexible
  member 0 n
    type signed 4 4 mut int
  member 4 rest
    type other 0 0 mut float []
struct Large
  member 0 memberNumber000
    type float 4 4 mut float
  member 4 memberNumber001
    type float 4 4 mut float
  member 8 memberNumber002
    type float 4 4 mut float
  member 12 memberNumber003
    type float 4 4 mut float
  member 16 memberNumber004
    type float 4 4 mut float
  member 20 memberNumber005
    type float 4 4 mut float
  member 24 memberNumber006
    type float 4 4 mut float
  member 28 memberNumber007
    type float 4 4 mut float
  member 32 memberNumber008
    type float 4 4 mut float
  member 36 memberNumber009
    type float 4 4 mut float
  member 40 memberNumber010
    type float 4 4 mut float
  member 44 memberNumber011
    type float 4 4 mut float
  member 48 memberNumber012
    type float 4 4 mut float
  member 52 memberNumber013
    type float 4 4 mut float
  member 56 memberNumber014
    type float 4 4 mut float
  member 60 memberNumber015
    type float 4 4 mut float
  member 64 memberNumber016
    type float 4 4 mut float
  member 68 memberNumber017
    type float 4 4 mut float
  member 72 memberNumber018
    type float 4 4 mut float
  member 76 memberNumber019
    type float 4 4 mut float
  member 80 memberNumber020
    type float 4 4 mut float
  member 84 memberNumber021
    type float 4 4 mut float
  member 88 memberNumber022
    type float 4 4 mut float
  member 92 memberNumber023
    type float 4 4 mut float
  member 96 memberNumber024
    type float 4 4 mut float
  member 100 memberNumber025
    type float 4 4 mut float
  member 104 memberNumber026
    type float 4 4 mut float
  member 108 memberNumber027
    type float 4 4 mut float
  member 112 memberNumber028
    type float 4 4 mut float
  member 116 memberNumber029
    type float 4 4 mut float
  member 120 memberNumber030
    type float 4 4 mut float
  member 124 memberNumber031
    type float 4 4 mut float
  member 128 memberNumber032
    type float 4 4 mut float
  member 132 memberNumber033
    type float 4 4 mut float
  member 136 memberNumber034
    type float 4 4 mut float
  member 140 memberNumber035
    type float 4 4 mut float
  member 144 memberNumber036
    type float 4 4 mut float
  member 148 memberNumber037
    type float 4 4 mut float
  member 152 memberNumber038
    type float 4 4 mut float
  member 156 memberNumber039
    type float 4 4 mut float
  member 160 memberNumber040
    type float 4 4 mut float
  member 164 memberNumber041
    type float 4 4 mut float
  member 168 memberNumber042
    type float 4 4 mut float
  member 172 memberNumber043
    type float 4 4 mut float
  member 176 memberNumber044
    type float 4 4 mut float
  member 180 memberNumber045
    type float 4 4 mut float
  member 184 memberNumber046
    type float 4 4 mut float
  member 188 memberNumber047
    type float 4 4 mut float
  member 192 memberNumber048
    type float 4 4 mut float
  member 196 memberNumber049
    type float 4 4 mut float
  member 200 memberNumber050
    type float 4 4 mut float
  member 204 memberNumber051
    type float 4 4 mut float
  member 208 memberNumber052
    type float 4 4 mut float
  member 212 memberNumber053
    type float 4 4 mut float
  member 216 memberNumber054
    type float 4 4 mut float
  member 220 memberNumber055
    type float 4 4 mut float
  member 224 memberNumber056
    type float 4 4 mut float
  member 228 memberNumber057
    type float 4 4 mut float
  member 232 memberNumber058
    type float 4 4 mut float
  member 236 memberNumber059
    type float 4 4 mut float
  member 240 memberNumber060
    type float 4 4 mut float
  member 244 memberNumber061
    type float 4 4 mut float
  member 248 memberNumber062
    type float 4 4 mut float
  member 252 memberNumber063
    type float 4 4 mut float
  member 256 memberNumber064
    type float 4 4 mut float
  member 260 memberNumber065
    type float 4 4 mut float
  member 264 memberNumber066
    type float 4 4 mut float
  member 268 memberNumber067
    type float 4 4 mut float
  member 272 memberNumber068
    type float 4 4 mut float
  member 276 memberNumber069
    type float 4 4 mut float
  member 280 memberNumber070
    type float 4 4 mut float
  member 284 memberNumber071
    type float 4 4 mut float
  member 288 memberNumber072
    type float 4 4 mut float
  member 292 memberNumber073
    type float 4 4 mut float
  member 296 memberNumber074
    type float 4 4 mut float
  member 300 memberNumber075
    type float 4 4 mut float
  member 304 memberNumber076
    type float 4 4 mut float
  member 308 memberNumber077
    type float 4 4 mut float
  member 312 memberNumber078
    type float 4 4 mut float
  member 316 memberNumber079
    type float 4 4 mut float
  member 320 memberNumber080
    type float 4 4 mut float
  member 324 memberNumber081
    type float 4 4 mut float
  member 328 memberNumber082
    type float 4 4 mut float
  member 332 memberNumber083
    type float 4 4 mut float
  member 336 memberNumber084
    type float 4 4 mut float
  member 340 memberNumber085
    type float 4 4 mut float
  member 344 memberNumber086
    type float 4 4 mut float
  member 348 memberNumber087
    type float 4 4 mut float
  member 352 memberNumber088
    type float 4 4 mut float
  member 356 memberNumber089
    type float 4 4 mut float
  member 360 memberNumber090
    type float 4 4 mut float
  member 364 memberNumber091
    type float 4 4 mut float
  member 368 memberNumber092
    type float 4 4 mut float
  member 372 memberNumber093
    type float 4 4 mut float
  member 376 memberNumber094
    type float 4 4 mut float
  member 380 memberNumber095
    type float 4 4 mut float
  member 384 memberNumber096
    type float 4 4 mut float
  member 388 memberNumber097
    type float 4 4 mut float
  member 392 memberNumber098
    type float 4 4 mut float
  member 396 memberNumber099
    type float 4 4 mut float
  member 400 memberNumber100
    type float 4 4 mut float
  member 404 memberNumber101
    type float 4 4 mut float
  member 408 memberNumber102
    type float 4 4 mut float
  member 412 memberNumber103
    type float 4 4 mut float
  member 416 memberNumber104
    type float 4 4 mut float
  member 420 memberNumber105
    type float 4 4 mut float
  member 424 memberNumber106
    type float 4 4 mut float
  member 428 memberNumber107
    type float 4 4 mut float
  member 432 memberNumber108
    type float 4 4 mut float
  member 436 memberNumber109
    type float 4 4 mut float
  member 440 memberNumber110
    type float 4 4 mut float
  member 444 memberNumber111
    type float 4 4 mut float
  member 448 memberNumber112
    type float 4 4 mut float
  member 452 memberNumber113
    type float 4 4 mut float
  member 456 memberNumber114
    type float 4 4 mut float
  member 460 memberNumber115
    type float 4 4 mut float
  member 464 memberNumber116
    type float 4 4 mut float
  member 468 memberNumber117
    type float 4 4 mut float
  member 472 memberNumber118
    type float 4 4 mut float
  member 476 memberNumber119
    type float 4 4 mut float
  member 480 memberNumber120
    type float 4 4 mut float
  member 484 memberNumber121
    type float 4 4 mut float
  member 488 memberNumber122
    type float 4 4 mut float
  member 492 memberNumber123
    type float 4 4 mut float
  member 496 memberNumber124
    type float 4 4 mut float
  member 500 memberNumber125
    type float 4 4 mut float
  member 504 memberNumber126
    type float 4 4 mut float
  member 508 memberNumber127
    type float 4 4 mut float
  member 512 memberNumber128
    type float 4 4 mut float
  member 516 memberNumber129
    type float 4 4 mut float
  member 520 memberNumber130
    type float 4 4 mut float
  member 524 memberNumber131
    type float 4 4 mut float
  member 528 memberNumber132
    type float 4 4 mut float
  member 532 memberNumber133
    type float 4 4 mut float
  member 536 memberNumber134
    type float 4 4 mut float
  member 540 memberNumber135
    type float 4 4 mut float
  member 544 memberNumber136
    type float 4 4 mut float
  member 548 memberNumber137
    type float 4 4 mut float
  member 552 memberNumber138
    type float 4 4 mut float
  member 556 memberNumber139
    type float 4 4 mut float
  member 560 memberNumber140
    type float 4 4 mut float
  member 564 memberNumber141
    type float 4 4 mut float
  member 568 memberNumber142
    type float 4 4 mut float
  member 572 memberNumber143
    type float 4 4 mut float
  member 576 memberNumber144
    type float 4 4 mut float
  member 580 memberNumber145
    type float 4 4 mut float
  member 584 memberNumber146
    type float 4 4 mut float
  member 588 memberNumber147
    type float 4 4 mut float
  member 592 memberNumber148
    type float 4 4 mut float
  member 596 memberNumber149
    type float 4 4 mut float
  member 600 memberNumber150
    type float 4 4 mut float
  member 604 memberNumber151
    type float 4 4 mut float
  member 608 memberNumber152
    type float 4 4 mut float
  member 612 memberNumber153
    type float 4 4 mut float
  member 616 memberNumber154
    type float 4 4 mut float
  member 620 memberNumber155
    type float 4 4 mut float
  member 624 memberNumber156
    type float 4 4 mut float
  member 628 memberNumber157
    type float 4 4 mut float
  member 632 memberNumber158
    type float 4 4 mut float
  member 636 memberNumber159
    type float 4 4 mut float
  member 640 memberNumber160
    type float 4 4 mut float
  member 644 memberNumber161
    type float 4 4 mut float
  member 648 memberNumber162
    type float 4 4 mut float
  member 652 memberNumber163
    type float 4 4 mut float
  member 656 memberNumber164
    type float 4 4 mut float
  member 660 memberNumber165
    type float 4 4 mut float
  member 664 memberNumber166
    type float 4 4 mut float
  member 668 memberNumber167
    type float 4 4 mut float
  member 672 memberNumber168
    type float 4 4 mut float
  member 676 memberNumber169
    type float 4 4 mut float
  member 680 memberNumber170
    type float 4 4 mut float
  member 684 memberNumber171
    type float 4 4 mut float
  member 688 memberNumber172
    type float 4 4 mut float
  member 692 memberNumber173
    type float 4 4 mut float
  member 696 memberNumber174
    type float 4 4 mut float
  member 700 memberNumber175
    type float 4 4 mut float
  member 704 memberNumber176
    type float 4 4 mut float
  member 708 memberNumber177
    type float 4 4 mut float
  member 712 memberNumber178
    type float 4 4 mut float
  member 716 memberNumber179
    type float 4 4 mut float
  member 720 memberNumber180
    type float 4 4 mut float
  member 724 memberNumber181
    type float 4 4 mut float
  member 728 memberNumber182
    type float 4 4 mut float
  member 732 memberNumber183
    type float 4 4 mut float
  member 736 memberNumber184
    type float 4 4 mut float
  member 740 memberNumber185
    type float 4 4 mut float
  member 744 memberNumber186
    type float 4 4 mut float
  member 748 memberNumber187
    type float 4 4 mut float
  member 752 memberNumber188
    type float 4 4 mut float
  member 756 memberNumber189
    type float 4 4 mut float
  member 760 memberNumber190
    type float 4 4 mut float
  member 764 memberNumber191
    type float 4 4 mut float
  member 768 memberNumber192
    type float 4 4 mut float
  member 772 memberNumber193
    type float 4 4 mut float
  member 776 memberNumber194
    type float 4 4 mut float
  member 780 memberNumber195
    type float 4 4 mut float
  member 784 memberNumber196
    type float 4 4 mut float
  member 788 memberNumber197
    type float 4 4 mut float
  member 792 memberNumber198
    type float 4 4 mut float
  member 796 memberNumber199
    type float 4 4 mut float
  member 800 memberNumber200
    type float 4 4 mut float
  member 804 memberNumber201
    type float 4 4 mut float
  member 808 memberNumber202
    type float 4 4 mut float
  member 812 memberNumber203
    type float 4 4 mut float
  member 816 memberNumber204
    type float 4 4 mut float
  member 820 memberNumber205
    type float 4 4 mut float
  member 824 memberNumber206
    type float 4 4 mut float
  member 828 memberNumber207
    type float 4 4 mut float
  member 832 memberNumber208
    type float 4 4 mut float
  member 836 memberNumber209
    type float 4 4 mut float
  member 840 memberNumber210
    type float 4 4 mut float
  member 844 memberNumber211
    type float 4 4 mut float
  member 848 memberNumber212
    type float 4 4 mut float
  member 852 memberNumber213
    type float 4 4 mut float
  member 856 memberNumber214
    type float 4 4 mut float
  member 860 memberNumber215
    type float 4 4 mut float
  member 864 memberNumber216
    type float 4 4 mut float
  member 868 memberNumber217
    type float 4 4 mut float
  member 872 memberNumber218
    type float 4 4 mut float
  member 876 memberNumber219
    type float 4 4 mut float
  member 880 memberNumber220
    type float 4 4 mut float
  member 884 memberNumber221
    type float 4 4 mut float
  member 888 memberNumber222
    type float 4 4 mut float
  member 892 memberNumber223
    type float 4 4 mut float
  member 896 memberNumber224
    type float 4 4 mut float
  member 900 memberNumber225
    type float 4 4 mut float
  member 904 memberNumber226
    type float 4 4 mut float
  member 908 memberNumber227
    type float 4 4 mut float
  member 912 memberNumber228
    type float 4 4 mut float
  member 916 memberNumber229
    type float 4 4 mut float
  member 920 memberNumber230
    type float 4 4 mut float
  member 924 memberNumber231
    type float 4 4 mut float
  member 928 memberNumber232
    type float 4 4 mut float
  member 932 memberNumber233
    type float 4 4 mut float
  member 936 memberNumber234
    type float 4 4 mut float
  member 940 memberNumber235
    type float 4 4 mut float
  member 944 memberNumber236
    type float 4 4 mut float
  member 948 memberNumber237
    type float 4 4 mut float
  member 952 memberNumber238
    type float 4 4 mut float
  member 956 memberNumber239
    type float 4 4 mut float
  member 960 memberNumber240
    type float 4 4 mut float
  member 964 memberNumber241
    type float 4 4 mut float
  member 968 memberNumber242
    type float 4 4 mut float
  member 972 memberNumber243
    type float 4 4 mut float
  member 976 memberNumber244
    type float 4 4 mut float
  member 980 memberNumber245
    type float 4 4 mut float
  member 984 memberNumber246
    type float 4 4 mut float
  member 988 memberNumber247
    type float 4 4 mut float
  member 992 memberNumber248
    type float 4 4 mut float
  member 996 memberNumber249
    type float 4 4 mut float
  member 1000 memberNumber250
    type float 4 4 mut float
  member 1004 memberNumber251
    type float 4 4 mut float
  member 1008 memberNumber252
    type float 4 4 mut float
  member 1012 memberNumber253
    type float 4 4 mut float
  member 1016 memberNumber254
    type float 4 4 mut float
  member 1020 memberNumber255
    type float 4 4 mut float
  member 1024 memberNumber256
    type float 4 4 mut float
  member 1028 memberNumber257
    type float 4 4 mut float
  member 1032 memberNumber258
    type float 4 4 mut float
  member 1036 memberNumber259
    type float 4 4 mut float
  member 1040 memberNumber260
    type float 4 4 mut float
  member 1044 memberNumber261
    type float 4 4 mut float
  member 1048 memberNumber262
    type float 4 4 mut float
  member 1052 memberNumber263
    type float 4 4 mut float
  member 1056 memberNumber264
    type float 4 4 mut float
  member 1060 memberNumber265
    type float 4 4 mut float
  member 1064 memberNumber266
    type float 4 4 mut float
  member 1068 memberNumber267
    type float 4 4 mut float
  member 1072 memberNumber268
    type float 4 4 mut float
  member 1076 memberNumber269
    type float 4 4 mut float
  member 1080 memberNumber270
    type float 4 4 mut float
  member 1084 memberNumber271
    type float 4 4 mut float
  member 1088 memberNumber272
    type float 4 4 mut float
  member 1092 memberNumber273
    type float 4 4 mut float
  member 1096 memberNumber274
    type float 4 4 mut float
  member 1100 memberNumber275
    type float 4 4 mut float
  member 1104 memberNumber276
    type float 4 4 mut float
  member 1108 memberNumber277
    type float 4 4 mut float
  member 1112 memberNumber278
    type float 4 4 mut float
  member 1116 memberNumber279
    type float 4 4 mut float
  member 1120 memberNumber280
    type float 4 4 mut float
  member 1124 memberNumber281
    type float 4 4 mut float
  member 1128 memberNumber282
    type float 4 4 mut float
  member 1132 memberNumber283
    type float 4 4 mut float
  member 1136 memberNumber284
    type float 4 4 mut float
  member 1140 memberNumber285
    type float 4 4 mut float
  member 1144 memberNumber286
    type float 4 4 mut float
  member 1148 memberNumber287
    type float 4 4 mut float
  member 1152 memberNumber288
    type float 4 4 mut float
  member 1156 memberNumber289
    type float 4 4 mut float
  member 1160 memberNumber290
    type float 4 4 mut float
  member 1164 memberNumber291
    type float 4 4 mut float
  member 1168 memberNumber292
    type float 4 4 mut float
  member 1172 memberNumber293
    type float 4 4 mut float
  member 1176 memberNumber294
    type float 4 4 mut float
  member 1180 memberNumber295
    type float 4 4 mut float
  member 1184 memberNumber296
    type float 4 4 mut float
  member 1188 memberNumber297
    type float 4 4 mut float
  member 1192 memberNumber298
    type float 4 4 mut float
  member 1196 memberNumber299
    type float 4 4 mut float
  member 1200 long_name_long_name_long_name_long_name_long_name_long_name_long_name_long_name_long_name_long_name_long_name_long_name_long_name_long_name_long_name_long_name_
    type signed 4 4 mut int
  member 1204 image
    type array 4194304 4 mut float[1048576]
    type float 4 4 mut float
struct Node
  member 0 value
    type float 4 4 mut float
  member 8 next
    type pointer 8 8 mut Node*
    type struct 24 8 mut Node
  member 16 data
    type pointer 8 8 mut void*
    type void 0 0 mut void
struct One
  member 0 v
    type float 4 4 mut float
struct Particle
  member 0 x
    type float 4 4 mut float
  member 4 y
    type float 4 4 mut float
  member 8 id
    type signed 4 4 mut int
struct Point
  member 0 x
    type unsigned 4 4 mut unsigned int
  member 4 y
    type unsigned 4 4 mut unsigned int
struct Prefixed
  member 0 m_width
    type signed 4 4 mut int
  member 4 mHeight
    type signed 4 4 mut int
struct Rows
  member 0 rows
    type pointer 8 8 mut const float(*)[4]
    type array 16 4 const const float[4]
    type float 4 4 const const float
struct Span<Particle const>
  member 0 data
    type pointer 8 8 mut const Particle*
    type struct 12 4 const const Particle
  member 8 len
    type unsigned 8 8 mut unsigned long
struct Span<float const>
  member 0 data
    type pointer 8 8 mut const float*
    type float 4 4 const const float
  member 8 len
    type unsigned 8 8 mut unsigned long
struct Tagged
  member 0 tag
    type signed 4 4 mut int
  member 4 real
    type float 4 4 mut float
  member 4 whole
    type signed 4 4 mut int
  member 8 to
    type pointer 8 8 mut float*
    type float 4 4 mut float
struct Two
  member 0 p
    type struct 8 4 mut Two::{unnamed type#1}
  member 8 q
    type struct 8 4 mut Two::{unnamed type#2}
struct Two::{unnamed type#1}
  member 0 a
    type signed 4 4 mut int
  member 4 b
    type float 4 4 mut float
struct Two::{unnamed type#2}
  member 0 a
    type float 4 4 mut float
  member 4 b
    type signed 4 4 mut int
struct Wave
  member 0 amplitude
    type struct 8 4 mut Complex
  member 8 frequency
    type float 4 4 mut float
  member 12 k
    type signed 4 4 mut int
struct Window
  member 0 size
    type signed 4 4 mut int
  member 4 pad
    type signed 4 4 mut int
  member 8 alpha
    type float 8 8 mut double
  member 16 stride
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
struct local()::Local
  hidden is local to a function
end
