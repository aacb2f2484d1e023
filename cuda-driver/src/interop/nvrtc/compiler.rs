//! An installation of NVRTC, and the cache in front of it.

use std::env;
use std::path::{Path, PathBuf};

use cuda_driver_image::Record;
use etcetera::BaseStrategy;

use super::api::Nvrtc;
use super::build::Job;
use super::cache::{Cache, Fields};
use super::compiled::Compiled;
use super::inputs::stamp;
use super::locate;
use super::source::Source;
use super::target::Wanted;
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::{Device, Version};

const CACHE_VARIABLE: &str = "CUDA_DRIVER_CACHE";
const DEFAULT_CACHE_BYTES: u64 = 256 << 20;

/// Compiles [`Source`]s, from any number of threads at once. NVRTC is loaded when the first one is not in the cache.
///
/// # The cache
///
/// Output is kept in `cuda-driver/nvrtc` under the user's cache folder, and those entries that were used longest ago
/// go when it holds over 256 MiB. The variable `CUDA_DRIVER_CACHE` names another folder, or is `off`.
///
/// An entry is used only if the source with all its settings, the architecture, NVRTC's file, this library's version
/// and every header that may have been read are as they were. NVRTC and CUDA's headers are compared by size and time,
/// and other headers by their contents. A source that uses `__TIME__` or `__DATE__`, or names a header through a
/// macro, is compiled every time.
///
/// Processes can share a cache, and be killed at any moment. A damaged entry is compiled again. A folder that cannot
/// be written, or that another user could write, is done without, and a warning is logged.
#[derive(Clone, Debug)]
pub struct Compiler {
    library: PathBuf,
    /// The folders of CUDA's headers, and whether those came with the library.
    headers: (Vec<PathBuf>, bool),
    cache: Option<PathBuf>,
    cache_bytes: u64,
}

impl Compiler {
    /// Finds NVRTC 13 or 12, whichever suits the driver and its devices. With no driver, either will do.
    ///
    /// It looks on the library path, in NVIDIA's Python wheels, in the toolkit or conda environment, and last in the
    /// system's folders.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`], with where it looked and what to install.
    pub fn new() -> Result<Self> {
        let library = locate::library().doing("find NVRTC")?;
        // SAFETY: the file has NVRTC's name, and lies where the user keeps libraries.
        unsafe { Self::from_library(library) }
    }

    /// Uses the NVRTC in this file.
    ///
    /// # Errors
    /// If there is no such file.
    ///
    /// # Safety
    /// It is NVRTC 12 or later.
    pub unsafe fn from_library(path: impl AsRef<Path>) -> Result<Self> {
        let library = locate::real_path(path.as_ref()).map_err(|error| {
            Error::new(ErrorKind::NotFound, error.to_string())
                .doing(format_args!("use `{}` as NVRTC", path.as_ref().display()))
        })?;
        let headers = match library.parent().and_then(locate::headers_beside) {
            Some(folders) => (folders, true),
            None => (locate::headers_elsewhere(), false),
        };
        let cache = match env::var_os(CACHE_VARIABLE).filter(|it| !it.is_empty()) {
            Some(off) if off == "off" => None,
            Some(folder) => Some(folder.into()),
            None => etcetera::choose_base_strategy()
                .ok()
                .map(|it| it.cache_dir().join("cuda-driver/nvrtc")),
        };
        Ok(Self {
            library,
            headers,
            cache,
            cache_bytes: DEFAULT_CACHE_BYTES,
        })
    }

    /// Keeps the cache in this folder, which is made if need be. Other files in it are left alone.
    #[must_use]
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache = Some(folder.into());
        self
    }

    /// Sets the most that the cache may hold.
    #[must_use]
    pub fn cache_bytes(mut self, bytes: u64) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// Compiles every time, and keeps nothing.
    #[must_use]
    pub fn without_cache(mut self) -> Self {
        self.cache = None;
        self
    }

    /// NVRTC's file.
    #[must_use]
    pub fn library_path(&self) -> &Path {
        &self.library
    }

    /// NVRTC's version. This loads it.
    ///
    /// # Errors
    /// If it does not load.
    pub fn version(&self) -> Result<Version> {
        // SAFETY: whoever made this compiler vouched for the file.
        unsafe { Nvrtc::load(&self.library) }.map(|it| it.version)
    }

    /// Compiles machine code for a device, with the instructions that only its architecture has, as in `sm_90a`.
    /// If the device is newer than NVRTC, the output is PTX, which the driver finishes.
    ///
    /// # Errors
    /// [`ErrorKind::Compilation`], with the compiler's log, if the source is wrong. Also if NVRTC does not load, or
    /// no longer supports the device.
    #[doc(alias = "nvrtcCompileProgram")]
    pub fn compile(&self, source: &Source, device: Device) -> Result<Compiled> {
        let capability = device.compute_capability();
        capability
            .and_then(|it| self.get(source, Wanted::Device(it)))
            .doing(format_args!("compile `{}`", source.name))
    }

    /// Compiles machine code for an architecture such as `80` or `90a`. This needs no GPU.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile).
    pub fn compile_for(&self, source: &Source, architecture: &str) -> Result<Compiled> {
        self.get(source, Wanted::Named(architecture))
            .doing(format_args!("compile `{}`", source.name))
    }

    fn get(&self, source: &Source, wanted: Wanted<'_>) -> Result<Compiled> {
        source.validate()?;
        let compiled = |output, is_from_cache| Compiled {
            name: source.name.clone(),
            output,
            is_from_cache,
        };
        let cache = self.cache.as_deref().and_then(|folder| {
            Cache::open(folder, self.cache_bytes)
                .inspect_err(|error| warn(folder, error))
                .ok()
        });
        let key = |library_stamp: &str| self.key(source, wanted, library_stamp);
        if let Some(output) = cache
            .as_ref()
            .and_then(|it| it.get(key(&stamp(&self.library))))
        {
            return Ok(compiled(output, true));
        }

        // SAFETY: whoever made this compiler vouched for the file.
        let nvrtc = unsafe { Nvrtc::load(&self.library) }?;
        let job = Job {
            nvrtc: &nvrtc,
            source,
            wanted,
            headers: (&self.headers.0, self.headers.1),
            cache: cache.as_ref().map(|it| it.folder),
        };
        let (output, inputs) = job.run()?;
        if let (Some(cache), Some(inputs)) = (cache, inputs)
            && let Err(error) = cache.put(key(&nvrtc.stamp), &inputs, &output)
        {
            warn(cache.folder, &error);
        }
        Ok(compiled(output, false))
    }

    /// All that affects the output, but for the headers on disk, which the entry lists.
    fn key(&self, source: &Source, wanted: Wanted<'_>, library_stamp: &str) -> u128 {
        fn bytes(path: &impl AsRef<Path>) -> &[u8] {
            path.as_ref().as_os_str().as_encoded_bytes()
        }
        let Source {
            name,
            text,
            headers,
            folders,
            defines,
            instances,
            options,
        } = source;
        let mut key = Fields::default();
        key.add(env!("CARGO_PKG_VERSION"))
            .add(Record::VERSION.to_le_bytes());
        key.add(bytes(&self.library))
            .add(library_stamp)
            .add_list(self.headers.0.iter().map(bytes));
        key.add(format!("{wanted:?}")).add(name).add(text);
        key.add_list(headers.keys()).add_list(headers.values());
        key.add_list(defines.keys()).add_list(defines.values());
        key.add_list(folders.iter().map(bytes))
            .add_list(instances.iter())
            .add_list(options.iter());
        key.hash()
    }
}

fn warn(folder: &Path, error: &std::io::Error) {
    log::warn!(
        "cannot keep compiled kernels in `{}`: {error}",
        folder.display()
    );
}
