//! The macros, documented here so that their examples can use this crate.

/// Declares kernels, checks them against what the CUDA compiler saw, and generates their launchers.
///
/// ```no_run
/// // extern "C" __global__ void saxpy(int n, float a, const float* x, float* y)
/// #[cuda_driver::kernels(Blas, ptx = "examples/kernels/blas.ptx")]
/// unsafe extern "C" {
///     /// `y += a * x`
///     #[launch(threads = n)]
///     pub safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);
/// }
///
/// let context = cuda_driver::Context::primary(0)?;
/// let (stream, blas) = (context.create_stream()?, Blas::load(&context)?);
/// let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
/// let mut y = stream.zeros::<f32>(3)?;
/// blas.saxpy(&stream, 2.0, &x, &mut y)?;
/// assert_eq!(stream.download(&y)?, [2.0, 4.0, 6.0]);
/// # Ok::<(), cuda_driver::Error>(())
/// ```
///
/// The first option names a new type, which is `pub` unless a visibility comes before the name.
/// It has `load(&context)`, `unsafe load_image(&context, bytes)`, `module()`, and a method for
/// each item. The second option is the image:
///
/// | Option | Image | Checked |
/// |---|---|---|
/// | `file = "kernels/blas.cu"` | built by `cuda-driver-build` | the C++ types and members, and what the PTX does |
/// | `ptx = "kernels/blas.ptx"` | that file, from the folder of `Cargo.toml` | what the PTX declares and does |
/// | none | given to `load_image`, or compiled with the feature `nvrtc` | at load |
///
/// Leave the block empty, and a warning gives each kernel's declaration. If you reach this crate only through another,
/// name the macro by its whole path, or add the option `crate = engine::cuda_driver`. So it is for `#[functions]`, and
/// for `#[derive(Param)]` with `#[param(crate = ...)]`.
///
/// # Parameters
///
/// | Declared | The launcher takes | C++ |
/// |---|---|---|
/// | `i32`, `usize`, `f32`, `bool`, ... | the same | `int`, `size_t`, `float`, `bool`, ...; either sign for `char` and enums |
/// | `half::f16`, `half::bf16` (feature `half`) | the same | `__half`, `__nv_bfloat16` |
/// | an enum that derives `bytemuck::NoUninit` | the same | an enum or an integer of the size that its `repr` gives |
/// | `vector::Float4`, `vector::Half2`, `Vec2<i16>`, ... | the same | `float4`, `__half2`, `short2`, ... |
/// | any other `Pod` or `NoUninit` type, such as the `float8` crate's `F8E4M3` | the same | one of CUDA's own types, such as `__nv_fp8_e4m3` or `dim3`, of that size and alignment |
/// | a struct or newtype with [`#[derive(Param)]`](macro@crate::Param), or an array of any length | the same | a type with the same members |
/// | `&[T]` | `&impl` [`AsView<T>`](crate::AsView): a buffer or a view | `const T*`, `const void*` |
/// | `&mut [T]` | `&mut impl` [`AsViewMut<T>`](crate::AsViewMut) | `T*`, `void*` |
/// | `#[read_only] x: &[T]` | as `&[T]` | a pointer that you vouch is only read, whatever C++ and the PTX allow |
/// | `Option<&[T]>`, `Option<&mut [T]>` | `Some(&x)` or `None` | a pointer that may be null |
/// | `&[&[T]]`, `&mut [&mut [T]]` | a reference to a [`Table`](crate::Table) | `const T* const*`, `T* const*` |
/// | `&TensorMap<'_, T>`, `&mut TensorMapMut<'_, T>` | the same | a [`CUtensorMap`](crate::TensorMap) |
/// | `&mut WithBuffers<'_, T>` | the same | [another library's value](crate::WithBuffers) |
/// | `*const T`, `*mut T`, `sys::CUtensorMap` | the same | any pointer to `T`, or the map; the launcher is `unsafe`, and the memory is not ordered |
///
/// Elements are `bytemuck::Pod`, from any crate; use `u8` for a `bool*`. An empty buffer may arrive as a null pointer.
/// If `ptx = ...` shows that a kernel from rustc takes a slice, it gets the address and the length.
///
/// For a `float4*`, `&[[f32; 4]]` or another crate's type will do too; each launch checks that the address is aligned
/// as C++ has it. Where the kernel casts a `float*` to `float4*` itself, write `#[aligned(16)] x: &[f32]`. Compilers
/// differ in whether that becomes one wide load, so the PTX may not show it.
///
/// # Attributes
///
/// | Attribute | On | Meaning |
/// |---|---|---|
/// | `#[len(x, y)]` | an integer | Filled in with the length of these slices, which must be equal. |
/// | `#[read_only]` | `&[T]`, `static`, a field | The kernel does not write it, though C++ or the PTX would allow it. |
/// | `#[aligned(16)]` | a slice, a pointer, a field | Each launch checks its address. Without this, the widest access that the PTX makes through it decides. |
/// | `#[unchecked_fields]` | a parameter, `static`, a field | Its type has the members of the C++ one, where C++ or Rust does not show them. |
/// | `#[launch(threads = (w, h))]` | a kernel | The geometry. Other keys: `grid`, `block`, `cluster`, `shared_bytes`, `cooperative`, `programmatic`, `wide_index`. |
/// | `#[requires(a.len() >= m * k)]` | a kernel | Checked at each launch, in arithmetic that cannot wrap. |
/// | `#[link_name = "ops::scale<float>"]` | any item | Its C++ name or its symbol. |
///
/// Without `threads` or `grid`, the launcher takes a [`LaunchConfig`](crate::LaunchConfig) after
/// the stream. A `static` is a `__constant__` or `__device__` variable, and becomes a method that
/// returns it as a buffer. Doc comments and `cfg` carry over; `cfg_attr` cannot hold `cfg` or these attributes.
///
/// A `None` is left out of `#[len]`, and `#[requires]` is not checked for an empty grid. With neither `threads` nor
/// `grid`, the other keys of `#[launch]` are filled in or insisted on, and `shared_bytes` is a minimum. `programmatic`
/// stands alone, or is `= condition`. [`LaunchConfig::block`](crate::LaunchConfig::block) gives the default block. A
/// grid always counts blocks, also with clusters.
///
/// Expressions can use parameters, their fields, array elements at a constant index (`t.shape[0]`), constants,
/// `size_of::<T>()`, arithmetic, shifts, comparisons, `&&`, `||`, `!`, `min`, `max`, `div_ceil`, `next_multiple_of`
/// and `is_power_of_two`, and on slices `len`, `is_empty`, `is_some` and `is_none`. `#[requires]` also knows `grid.x`,
/// `block.y` and so on, and `shared_bytes`. Arithmetic is in 128 bits whatever the types, and an overflow refuses the
/// launch. Expressions nest up to 64 deep.
///
/// The launcher refuses more threads along an axis than fit the parameter that `threads` names, or else the widest
/// `#[len]` parameter. A launch with up to 48 arguments, of up to 1 KiB in all, allocates nothing.
///
/// # Names
///
/// The block is always `extern "C"`. A kernel with C++ linkage is found by its plain name; for a namespace, a template
/// or an overload, write `#[link_name = "ops::scale<float>"]` or `#[link_name = "fill(int*, int)"]`. With only PTX,
/// give the mangled symbol. Each kernel is looked up at its first launch, so one that this GPU's code lacks fails
/// alone. For Triton's PTX, a suggested declaration includes the scratch pointers that Triton adds after a kernel's
/// own parameters.
///
/// # What is checked
///
/// | Image | Comes from | Declarations are checked against |
/// |---|---|---|
/// | `file = "kernels/blas.cu"` | the build script | the C++ signature (count, type, sign, size, alignment, constness, the members of structs) and the code |
/// | `ptx = "kernels/blas.ptx"` | that file, relative to `Cargo.toml` | the PTX (count, size, alignment, usually float or integer) and the code. PTX has no element types or members, and no difference between a pointer and a 64-bit integer |
/// | neither | `unsafe { Blas::load_image(&context, bytes) }` | at load: for PTX, the same. For machine code, count and size, from driver 12.4 |
///
/// Each kernel's PTX is read, through the functions that it calls. Where that does not give a certain answer, as is
/// common with `debug(true)`, nothing is refused.
///
/// | The kernel | So | To overrule it |
/// |---|---|---|
/// | stores through a pointer or a tensor map | `&[T]` or `TensorMap` is a compile error | `#[read_only]` |
/// | loads or stores, say, 16 bytes at a time through a pointer | a launch with an address that is less aligned is refused. A pointer gets no such check if the kernel tests its low bits or adds a parameter to it | `#[aligned(n)]` raises or lowers it, up to 256 |
/// | uses `extern __shared__` | `shared_bytes` must be given | `shared_bytes = 0` |
/// | requires a block (`.reqntid`, `__block_size__`) | that is the default, and any other is refused | |
/// | never reads `threadIdx` along an axis | the default block is 1 along it, and a safe launcher refuses more along y or z | give `block`, for y or z without `safe` |
/// | never reads `blockIdx` along an axis | the default block grows to hold all the `threads` along it, and more than one block holds are refused. A safe launcher also refuses a `grid` of more than 1 along y or z | give `grid`, for y or z without `safe` |
/// | computes `blockIdx.x * blockDim.x` in 32 bits, as it does even beside a `size_t` | a grid in which that overflows is refused. Past 2^32 threads along x, so is any kernel that is not known to be wide | `#[launch(wide_index)]` |
/// | has no `cudaGridDependencySynchronize()`, as when a guard on `__CUDA_ARCH__` took it out | a `programmatic` launch is an ordinary one | |
/// | uses a variable | its launches are ordered by it | |
///
/// Threads can also tell themselves apart by `%laneid`, `%smid`, warp-wide instructions or an atomic counter, so a
/// kernel that uses those may keep the usual block and any grid along x.
///
/// # Variables
///
/// A `static` becomes a method, named in lower case, that returns the variable as a `DeviceBuffer`. One such buffer
/// exists at a time, and it keeps the module loaded. A block that declares one variable under two names is refused at
/// load. `safe` vouches that the kernels are sound whatever is written to it; without it the method is `unsafe`.
///
/// The host can write a `static` and a `static mut` alike. `mut` only says that kernels write it too, and is an error
/// on a `__constant__` or `const` variable. Kernels may have the value of a `const` variable compiled in, so its
/// buffer is read-only. PTX does not show `const`, so with only PTX, `safe` vouches that a variable is not. CUDA lets
/// only the host change a `__constant__` variable: copy to it or fill it, and giving it to a kernel as `&mut` is an
/// error.
///
/// A launch is ordered by the variables that its kernel uses, declared or not, as if they were arguments. Kernels that
/// only read a variable, or never touch it, overlap. Where the PTX does not show the use, as when the variable's
/// address is kept in memory, it counts as a write; `#[read_only]` on the `static` makes that a read. Memory that a
/// variable points to, such as a kernel's `malloc`, is ordered as part of that variable. A safe launcher refuses an
/// argument that would race with a variable that its kernel uses.
///
/// A kernel that is given a variable's address as an integer is ordered as a read or a write of each variable whose
/// address a kernel passes on.
///
/// # Machine code
///
/// A cubin or fatbin that did not come from the build script or `nvrtc` does not show what its kernels do. Whoever
/// loads one vouches for the rest:
///
/// - Launches are ordered by every variable that the block declares, and by no other.
/// - Addresses are checked only against `#[aligned(n)]`, and stores, shared memory and axes not at all.
/// - A `programmatic` kernel that was built for compute capability 9.0 or later has its wait.
/// - In a compressed fatbin a required block cannot be read, so give it, and no kernel has a `__block_size__` with
///   clusters.
///
/// # Safety
///
/// The block vouches that its declarations are true. A `safe fn` vouches further that the kernel
/// stays in bounds and has no data race, its module's variables included, for every argument and
/// every geometry that its launcher accepts. Without `safe`, each caller vouches for its own
/// launch, and the declared conditions are still checked.
pub use cuda_driver_macros::kernels;

/// Lets a `repr(C)` or `repr(transparent)` struct be passed to a kernel by value.
///
/// Its fields can be plain values, other such structs, raw pointers, and device memory:
/// [`View`](crate::View), [`ViewMut`](crate::ViewMut), references to buffers, and `Option`s and
/// arrays of those. The kernel sees each piece of device memory as one pointer, and it is ordered
/// like an argument. Padding is sent as zeros.
///
/// ```
/// use cuda_driver::{Param, View, ViewMut};
///
/// // struct Blend { float weight; const float* from; const float* mask; float* to; };
/// #[derive(Param)]
/// #[repr(C)]
/// struct Blend<'a> {
///     weight: f32,
///     from: View<'a, f32>,
///     mask: Option<View<'a, f32>>,
///     to: ViewMut<'a, f32>,
/// }
///
/// #[cuda_driver::kernels(Images)]
/// unsafe extern "C" {
///     #[launch(threads = n)]
///     #[requires(blend.from.len() >= n, blend.mask.is_none() || blend.mask.len() >= n)]
///     safe fn blend(#[len(blend.to)] n: u32, blend: Blend<'_>);
/// }
/// ```
///
/// With `file = ...`, the offset, type and constness of each field are checked against C++. A struct that is an element
/// of buffers derives this beside [`Pod`](bytemuck::Pod) to get that check. A field that is device memory can be
/// `#[read_only]` or `#[aligned(n)]`, like a parameter, and any field can be `#[unchecked_fields]`.
///
/// # How fields meet members
///
/// With `file = ...`, each C++ member must meet a field of its offset, type and constness, through nesting, arrays,
/// aliases, type arguments and pointers. The same goes for a struct in a slice or a `static`, which derives `Param`
/// beside `Pod`, and so holds an integer where C++ has an enum or a `bool`.
///
/// - **Names** may differ, but a field that has a member's name must be where that member is. If none has it exactly,
///   case, underscores and the `m` of `m_rows` or `mRows` are ignored.
/// - **Padding** may be filled with fields, as `Pod` requires. A C++ member needs a field of its type even if it is
///   only called `pad`.
/// - **Arrays** may join dimensions, as `[f32; 6]` does for `float[2][3]`, but not reorder them.
///
/// Write `#[unchecked_fields]` where C++ does not tell the members (a union, a bit-field, a private member, a lambda)
/// or Rust does not (another crate's type). It goes on a parameter, a `static` or a single field, vouches for what is
/// inside, and leaves the checks of size and alignment. A struct's generic fields are seen only when all of them are
/// built in, derive `Param` or have this attribute.
pub use cuda_driver_macros::Param;
