//! Matrix products by cuBLAS, which is loaded at run time.
//!
//! ```no_run
//! use cuda_driver::cublas::{Blas, Product};
//!
//! # fn f(context: cuda_driver::Context, stream: cuda_driver::Stream) -> cuda_driver::Result<()> {
//! let mut blas = Blas::new(&context)?;
//! let a = stream.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let mut c = stream.uninit::<f32>(4)?;
//! blas.gemm(&stream, &Product::row_major(2, 2, 3).transpose_b(), &a, &a, &mut c)?;
//! assert_eq!(stream.download(&c)?, [14.0, 32.0, 32.0, 77.0]);
//! # Ok(()) }
//! ```

mod api;
mod product;

use std::path::Path;

use cuda_driver::bytemuck::Pod;
use cuda_driver::{AsView, AsViewMut, Binding, Context, Driver, Error, Handle, Result, Stream};
use half::{bf16, f16};

use self::api::Api;
pub use self::api::RawHandle;
pub use self::product::Product;

/// A cuBLAS handle with a workspace of its own.
///
/// It works on any stream and in captures. Its products take turns, so make one for each stream that should overlap.
///
/// The workspace has 32 MiB, or 4 MiB before Hopper, so its graphs allocate nothing and can be nested.
#[doc(alias = "cublasHandle_t")]
#[derive(Debug)]
pub struct Blas {
    api: Api,
    handle: Handle<RawHandle>,
}

/// An element of a product's inputs, whose result has elements of type `C`. Sealed.
///
/// The result has the inputs' type, or `f32` for inputs of `f16` or `bf16`. Sums are computed in `f32`, or for `f64` in that.
pub trait Element<C>: Pod + sealed::Typed {}

mod sealed {
    pub trait Typed {
        /// Its `cudaDataType`.
        const TYPE: i32;
    }
}

macro_rules! elements {
    ($($type:ty = $code:literal: $($result:ty),*;)*) => {$(
        impl sealed::Typed for $type {
            const TYPE: i32 = $code;
        }
        $(impl Element<$result> for $type {})*
    )*};
}
elements! {
    f32 = 0: f32;
    f64 = 1: f64;
    f16 = 2: f16, f32;
    bf16 = 14: bf16, f32;
}

const COMPUTE_32F: i32 = 68;
const COMPUTE_64F: i32 = 70;

/// `CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION`. Without it, partial sums may be added in the result's type.
const FULL_PRECISION_SUMS: i32 = 16;

impl Blas {
    /// Loads cuBLAS 13 or 12, whichever the driver can run, from the system, the toolkit or NVIDIA's Python wheels.
    ///
    /// # Errors
    /// If there is none, with all that was tried, or it cannot start.
    #[doc(alias = "cublasCreate")]
    pub fn new(context: &Context) -> Result<Self> {
        let names = match cfg!(windows) {
            true => ["cublas64_13.dll", "cublas64_12.dll"],
            false => ["libcublas.so.13", "libcublas.so.12"],
        };
        let is_too_new = Driver::get()?.version().major < 13;
        // SAFETY: these are cuBLAS's names.
        unsafe { Self::load_from(context, &names[usize::from(is_too_new)..]) }
    }

    /// The same, with other names or paths to try in turn.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    ///
    /// # Safety
    /// The first that is found must be cuBLAS 12 or later.
    pub unsafe fn load_from(context: &Context, names: &[impl AsRef<Path>]) -> Result<Self> {
        // SAFETY: passed on from the caller.
        let api = unsafe { Api::load_from(context, names) }
            .map_err(|error| error.doing("load cuBLAS"))?;
        let handle = Self::make_handle(&api).map_err(|error| error.doing("start cuBLAS"))?;
        Ok(Self { api, handle })
    }

    fn make_handle(api: &Api) -> Result<Handle<RawHandle>> {
        let (context, binder) = (api.context(), api.clone());
        // What cuBLAS's manual recommends.
        let mebibytes = if context.device().compute_capability()?.major >= 9 {
            32
        } else {
            4
        };
        let create = || {
            let mut raw = RawHandle(std::ptr::null_mut());
            api.create(&mut raw).map(|()| raw)
        };
        // SAFETY: a handle works on any thread with its context current, and only this one has it. Its modes are set
        // back, whatever its last user did. Setting the stream makes cuBLAS forget the workspace, so that comes second.
        unsafe {
            let handle =
                Handle::pooled(context, api.library_path(), create, |context, path, raw| {
                    Api::load_from(context, &[path])?.destroy(raw)
                })?;
            api.set_pointer_mode(handle.as_raw(), 0)?;
            api.set_math_mode(handle.as_raw(), FULL_PRECISION_SUMS)?;
            handle.bind(mebibytes << 20, move |raw, to: Binding| {
                binder.set_stream(raw, to.stream)?;
                binder.set_workspace(raw, to.workspace as *mut _, to.workspace_bytes)
            })
        }
    }

    /// Queues a product, or a batch of them.
    ///
    /// # Errors
    /// If a buffer is too short for the product, results would overlap, anything is of another context, or cuBLAS fails.
    #[doc(alias("cublasGemmEx", "cublasGemmStridedBatchedEx", "cublasSgemm"))]
    pub fn gemm<T: Element<C>, C: Element<C>>(
        &mut self,
        stream: &Stream,
        product: &Product,
        a: &(impl AsView<T> + ?Sized),
        b: &(impl AsView<T> + ?Sized),
        c: &mut (impl AsViewMut<C> + ?Sized),
    ) -> Result<()> {
        let mut multiply = || {
            let Some(it) = product.check([a.len(), b.len(), c.len()])? else {
                return Ok(());
            };
            let (a, b): (&dyn AsView<T>, &dyn AsView<T>) =
                if it.is_swapped { (&b, &a) } else { (&a, &b) };
            // Each lies at the start of its word.
            let (compute, [alpha, beta]) = match size_of::<T>() {
                8 => (COMPUTE_64F, product.scale.map(f64::to_bits)),
                _ => (
                    COMPUTE_32F,
                    product.scale.map(|it| (it as f32).to_bits().into()),
                ),
            };
            let (Self { api, handle }, [m, n, k], [ta, tb]) = (&mut *self, it.sizes, it.transposed);
            let ([lda, ldb, ldc], [sa, sb, sc], (t, tc)) =
                (it.leading, it.strides, (T::TYPE, C::TYPE));
            // SAFETY: the sizes fit the buffers, the results do not overlap, and the types are those of the elements.
            unsafe {
                match it.count {
                    1 => api.gemm(
                        stream, handle, ta, tb, m, n, k, &alpha, a, t, lda, b, t, ldb, &beta, c,
                        tc, ldc, compute,
                    ),
                    count => api.gemm_strided_batched(
                        stream, handle, ta, tb, m, n, k, &alpha, a, t, lda, sa, b, t, ldb, sb,
                        &beta, c, tc, ldc, sc, count, compute,
                    ),
                }
            }
        };
        multiply().map_err(|error: Error| error.doing("multiply matrices"))
    }

    /// The handle, for other functions of cuBLAS that you [declare](cuda_driver::functions) and load from
    /// [`library_path`](Self::library_path). They must leave its stream, its workspace and its pointer mode as they are.
    pub fn handle(&mut self) -> &mut Handle<RawHandle> {
        &mut self.handle
    }

    /// The name or the path by which cuBLAS was loaded.
    #[must_use]
    pub fn library_path(&self) -> &Path {
        self.api.library_path()
    }
}
