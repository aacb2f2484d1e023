//! Loaded GPU code, and the kernels and variables in it.
//!
//! A [`Module`] caches its kernels, and each [`Kernel`] holds the `Code` that keeps the driver's
//! module loaded. Launches only read them, so any number of threads can launch at once.

mod alignment;
mod attributes;
mod catalog;
mod code;
pub(crate) mod declarations;
pub(crate) mod declared;
mod dim;
pub(crate) mod expected;
mod kernel;
pub(crate) mod layout;
mod limits;
pub(crate) mod members;
pub(crate) mod message;
mod variables;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};
use std::{fmt, fs};

use cuda_driver_image::Image;

pub use self::attributes::KernelAttributes;
use self::catalog::Catalog;
use self::code::Code;
use self::declarations::Declarations;
pub use self::dim::Dim;
pub use self::kernel::Kernel;
pub(crate) use self::limits::Limits;
use crate::error::{Error, ErrorKind, Result};
use crate::{Context, sys};

/// PTX, a cubin or a fatbin, loaded into a context.
///
/// Most programs declare their kernels with [`#[kernels]`](crate::kernels) and never name this
/// type. It is for images that arrive at run time, and for choosing among kernels by name.
///
/// Clones share one module. It is unloaded in the background, once no clone, kernel, variable or
/// graph needs it and the GPU has finished with it.
///
/// ```no_run
/// use cuda_driver::{Context, LaunchConfig, Module};
///
/// let context = Context::primary(0)?;
/// let stream = context.create_stream()?;
/// let mut x = stream.upload(&[1.0f32, 2.0])?;
///
/// // SAFETY: the file is a compiler's output.
/// let module = unsafe { Module::load_file(&context, "ops.ptx")? };
/// let scale = module.typed_kernel::<(u32, f32, &mut [f32])>(&format!("scale_{}", "f32"))?;
/// // SAFETY: the kernel touches only the first `n` elements, one for each thread.
/// unsafe { scale.launch(&stream, LaunchConfig::threads(2), (2, 0.5, &mut x))? };
/// # Ok::<(), cuda_driver::Error>(())
/// ```
#[doc(alias = "CUmodule")]
#[derive(Clone)]
pub struct Module(Arc<Inner>);

struct Inner {
    code: Arc<Code>,
    declared: &'static Declarations,
    /// By symbol, and by every other name that has been asked for.
    kernels: RwLock<HashMap<Box<str>, Kernel>>,
}

impl Module {
    /// Loads PTX, a cubin or a fatbin.
    ///
    /// PTX needs no NUL at its end, and may have any line ends, a byte-order mark and accents in
    /// its comments. The driver waits for running kernels while it loads a module.
    ///
    /// If the driver accepts PTX that this library cannot read, all its launches take turns, none starts early, and
    /// addresses, stores and axes are not checked.
    ///
    /// # Errors
    /// If the image is empty, truncated, of no known format or not for this GPU, or if its PTX
    /// does not compile, in which case the message holds the compiler's log.
    ///
    /// # Safety
    /// The image is a compiler's output. Its bounds are checked here, but the driver trusts the
    /// machine code and the compressed data inside.
    ///
    /// PTX shows what its kernels do, and a cubin or fatbin does not. For one of those you vouch further that
    /// - launches that use the same `__device__` variable are ordered by other means;
    /// - each argument is as aligned as its kernel's accesses need;
    /// - a kernel for compute capability 9.0 or later that is launched as `programmatic` waits for its predecessor;
    /// - if the fatbin is compressed, no kernel in it has a `__block_size__` with clusters.
    #[doc(alias("cuModuleLoadData", "cuModuleLoadDataEx", "cuModuleLoadFatBinary"))]
    pub unsafe fn load(context: &Context, image: &[u8]) -> Result<Self> {
        // SAFETY: the caller vouches for the image.
        unsafe { Self::new(context, "a module".into(), image, None, &Declarations::NONE) }
    }

    /// Reads a file and [loads](Self::load) it.
    ///
    /// # Errors
    /// If the file cannot be read, and as for [`load`](Self::load).
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    #[doc(alias = "cuModuleLoad")]
    pub unsafe fn load_file(context: &Context, path: impl AsRef<Path>) -> Result<Self> {
        let label = format!("`{}`", path.as_ref().display());
        let image = fs::read(path).map_err(|error| {
            let kind = match error.kind() {
                std::io::ErrorKind::NotFound => ErrorKind::NotFound,
                _ => ErrorKind::InvalidArgument,
            };
            Error::new(kind, error.to_string()).doing(format_args!("load {label}"))
        })?;
        // SAFETY: the caller vouches for the image.
        unsafe { Self::new(context, label, &image, None, &Declarations::NONE) }
    }

    /// `record` is the signature file of an image that a build script or NVRTC made.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    pub(crate) unsafe fn new(
        context: &Context,
        label: String,
        image: &[u8],
        record: Option<&str>,
        declared: &'static Declarations,
    ) -> Result<Self> {
        let image = Image::new(image)
            .map_err(|error| Error::new(ErrorKind::InvalidImage, error.to_string()));
        let code = image.and_then(|image| {
            let catalog = Catalog::new(&image, record)?;
            // SAFETY: the caller vouches for the image.
            unsafe { Code::load(context, &label, &image, catalog, declared.variables) }
        });
        let code = Arc::new(code.map_err(|error| error.doing(format_args!("load {label}")))?);
        Ok(Self(Arc::new(Inner {
            code,
            declared,
            kernels: RwLock::default(),
        })))
    }

    /// The kernel with this name. After the first time, this is a look-up in a hash table.
    ///
    /// The name is the symbol, which for an `extern "C"` kernel is the name in the source. In the
    /// module of a [`#[kernels]`](crate::kernels) type it can also be the name of a launcher, or
    /// with `file = ...` a C++ name such as `ops::scale<float>`.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`], with the names that come close, if the code for this GPU has no
    /// such kernel.
    #[doc(alias = "cuModuleGetFunction")]
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        if let Some(kernel) = self.by_symbol(name)? {
            return Ok(kernel);
        }
        let mut declared = self.0.declared.kernels.iter().flatten();
        let symbol = match declared.find(|declared| declared.name == name) {
            Some(declared) => Some(self.0.code.catalog.declared_symbol(declared.symbol)),
            None => self.0.code.catalog.symbol_of(name),
        };
        match symbol
            .map(|symbol| self.by_symbol(symbol))
            .transpose()?
            .flatten()
        {
            Some(kernel) => Ok(self.remember(name, kernel)),
            None => Err(self.0.code.missing_kernel(name, symbol)),
        }
    }

    /// The kernel that is cached under this name or has it as its symbol.
    fn by_symbol(&self, symbol: &str) -> Result<Option<Kernel>> {
        let kernels = self
            .0
            .kernels
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = kernels.get(symbol) {
            return Ok(Some(kernel.clone()));
        }
        drop(kernels);
        let kernel = Kernel::find(&self.0.code, symbol)
            .map_err(|error| error.doing(format_args!("look up `{symbol}`")))?;
        Ok(kernel.map(|kernel| self.remember(symbol, kernel)))
    }

    /// Caches a kernel, unless another thread was first. There is one `Kernel` for each function,
    /// because it guards the function's limit on shared memory.
    fn remember(&self, name: &str, kernel: Kernel) -> Kernel {
        let mut kernels = self
            .0
            .kernels
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        kernels.entry(name.into()).or_insert(kernel).clone()
    }

    /// The context that the module is loaded into.
    #[must_use]
    pub fn context(&self) -> &Context {
        self.0.code.context()
    }

    /// The driver's handle, valid while this module lives.
    #[must_use]
    pub fn as_raw(&self) -> sys::CUmodule {
        self.0.code.raw()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module")
            .field("raw", &self.as_raw())
            .finish_non_exhaustive()
    }
}
