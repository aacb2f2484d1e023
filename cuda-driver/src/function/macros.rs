//! The macro, documented here so that its examples can use this crate.

/// Declares C functions that queue work on a stream, and generates a method for each that orders the call like a launch.
///
/// ```no_run
/// use std::ffi::{c_char, c_void};
///
/// type Status = i32;
///
/// // int attend(int n, const float* q, float* out, float scale, cudaStream_t stream)
/// #[cuda_driver::functions(Attention, library = ["libattention.so.1", "attention.dll"], status = Status, message = describe)]
/// unsafe extern "C" {
///     #[requires(n % 64 == 0)]
///     safe fn attend(#[len(q, out)] n: i32, q: &[f32], out: &mut [f32], #[value(0.125)] scale: f32, #[stream] stream: *mut c_void) -> Status;
///
///     #[link_name = "attention_error_string"]
///     safe fn describe(status: Status) -> *const c_char;
/// }
///
/// # fn f(context: cuda_driver::Context, stream: cuda_driver::Stream) -> cuda_driver::Result<()> {
/// let (q, mut out) = (stream.zeros::<f32>(128)?, stream.uninit::<f32>(128)?);
/// Attention::load(&context)?.attend(&stream, &q, &mut out)?;
/// # Ok(()) }
/// ```
///
/// | Option | Meaning |
/// |---|---|
/// | none | The functions are linked. `#[link]` on the block works as usual. |
/// | `library = "..."` or a list | `load` opens the first that it finds, and each function is looked up on first use. |
/// | `file = "..."` | The build script compiles and links that source, and the declarations are checked against it. |
/// | `header = "..."` | The declarations are checked against that header, which the build script reads. |
/// | `status = Type` | A function that returns this [`Status`](crate::Status) gives `Result<()>`. Any other result comes back as it is. |
/// | `message = name` | The function of the block that turns a status into a C string. |
///
/// | Parameter | The method takes | The function gets |
/// |---|---|---|
/// | A number, enum or `repr(C)` struct, also one that derives [`Param`](macro@crate::Param) | it | it |
/// | `&[T]`, `&mut [T]`, or an `Option` of one | device memory; with `c_void` for `T`, of any element, and its length counts bytes | its address |
/// | The same with `#[pinned]` | pinned memory | its address |
/// | The same with `#[host]` | a slice, which is only used during the call | its address |
/// | `&T`, `&mut T`, or an `Option` of one; `&CStr` | a host reference, likewise; also for a C++ reference | its address |
/// | `&mut Handle<T>`, `&Handle<T>` | a [`Handle`](crate::Handle) | the `T` |
/// | `*const T`, `*mut T` | it; the method is then unsafe, and a barrier in a parallel capture unless it is null | it |
/// | `#[len(x, y)]` on an integer | nothing | the length of those slices |
/// | `#[value(expression)]` | nothing | that value; an integer or `bool` may be computed from other parameters, as in `#[requires]`, and must fit |
/// | `#[stream]` on a pointer or a 64-bit integer | nothing | the stream |
///
/// `#[requires]`, `#[aligned]`, `#[read_only]`, `#[unchecked_fields]`, `#[link_name]` and `#[cfg]` are as for [kernels](crate::kernels).
/// A method takes a [`Stream`](crate::Stream) first, unless its function has neither a stream nor a handle: that one is just
/// called, with the context current. With `#[grouped]`, it takes a [`Group`](crate::Group) before the stream.
///
/// # What a declaration promises
///
/// The function puts its work on that stream, or joins it back to that stream, before it returns. It does not use the stream
/// afterwards, begins or ends no capture, and does not call this library. Its work touches only its arguments, within their
/// bounds, and writes only the mutable ones. `safe fn` says that this holds for any arguments that meet `#[requires]`.
///
/// So a call records no event, and is no barrier in a parallel capture.
///
/// # Calls
///
/// No PTX shows what a function does, so its alignment is that of its C++ types unless you raise it. A struct with
/// views is passed in its C form, so C's changes to it are lost. Give the status an alias, so that other integer
/// results are left alone. Work that a failing call has queued is still ordered. Every call is made in relaxed capture
/// mode, so a library may allocate in it.
///
/// Some libraries queue nothing until a group of calls has ended. Mark their functions `#[grouped]`.
/// `send(&mut group, &stream, &x)?` then adds the call to a `Group`, which keeps its borrows.
/// `group.run(|calls| { begin()?; calls().and(end()) })` makes them all between the library's own begin and end.
///
/// # Where a library is looked for
///
/// A name is first left to the system's loader. Then it is sought in NVIDIA's Python wheels, and in the `lib` folders
/// of the toolkit and of conda. Those are found through `VIRTUAL_ENV`, `CONDA_PREFIX`, `CUDA_HOME`, `CUDA_PATH`,
/// `CUDA_ROOT`, `PYTHONPATH`, each Python on `PATH`, `~/.local` and `/usr/local`. If none loads, the error says what
/// was tried. `load_from` takes other names or paths. A library is never unloaded.
pub use cuda_driver_macros::functions;
