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
/// | a number, `bool`, a [`NoUninit`](bytemuck::NoUninit) or [`Param`](trait@crate::Param) type | the same | the same, by value |
/// | `&[T]` | `&impl` [`AsView<T>`](crate::AsView) | `const T*` or `const void*` |
/// | `&mut [T]` | `&mut impl` [`AsViewMut<T>`](crate::AsViewMut) | `T*` or `void*` |
/// | `Option<&[T]>`, `Option<&mut [T]>` | an `Option` of those | a nullable pointer |
/// | `*const T`, `*mut T` | the same, and is `unsafe` | any pointer to `T` |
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
/// returns it as a buffer. Doc comments and `cfg` carry over.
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
pub use cuda_driver_macros::Param;
