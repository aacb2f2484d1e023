//! The driver's module: loading, unloading, and asking it for names.

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::Arc;

use cuda_driver_image::{Image, Space, near_matches};

use super::catalog::Catalog;
use super::declarations::DeclaredVariable;
use super::variables::Variables;
use crate::alloc::kinds;
use crate::buffer::variable::Variable;
use crate::error::{Error, ErrorKind, Result};
use crate::order::after_all_work;
use crate::runtime::background::{Lane, RELEASES};
use crate::runtime::sanitizer;
use crate::runtime::table::call;
use crate::sys::{self, CUjit_option, CUresult};
use crate::{Context, Driver, Version};

/// How much of the PTX compiler's log is kept.
const LOG_BYTES: usize = 16 << 10;

/// What a launch needs alive.
pub(crate) struct Code {
    handle: Arc<Handle>,
    /// How messages refer to the module.
    label: String,
    pub(super) catalog: Catalog,
    pub(super) variables: Variables,
}

/// Apart from `Code`, because the variables in there hold it too.
struct Handle {
    raw: sys::CUmodule,
    context: Context,
}

impl Code {
    /// # Safety
    /// The image is a compiler's output.
    pub(super) unsafe fn load(
        context: &Context,
        label: &str,
        image: &Image,
        catalog: Catalog,
        variables: &'static [Option<DeclaredVariable>],
    ) -> Result<Self> {
        let _current = context.make_current_relaxed()?;
        // SAFETY: the caller vouches for the image, and so for its PTX.
        let load = |image: &Image| unsafe { load_raw(context, image) };
        // A driver may refuse a whole fatbin because its machine code is from a newer toolkit.
        let raw = load(image).or_else(|error| {
            let ptx =
                (error.kind() == ErrorKind::InvalidImage).then(|| image.without_machine_code());
            let Some(ptx) = ptx.flatten() else {
                return Err(error);
            };
            log::warn!(
                "{label} is loaded from its PTX, since its machine code is refused: {error}"
            );
            load(&ptx).map_err(|later| match later.kind() {
                ErrorKind::InvalidImage => error,
                _ => later,
            })
        })?;

        let handle = Arc::new(Handle {
            raw,
            context: context.clone(),
        });
        context.prepare_waits();
        context.prepare_checks();
        let find = |declared: &_, symbol: &_, is_const| {
            find_variable(&handle, &catalog, declared, symbol, is_const)
        };
        let stand_in = || Variable::new(context, 0, 1, kinds::DEVICE, handle.clone());
        let variables = Variables::new(variables, &catalog, find, stand_in)?;
        Ok(Self {
            handle,
            label: label.into(),
            catalog,
            variables,
        })
    }

    #[inline]
    pub(crate) fn context(&self) -> &Context {
        &self.handle.context
    }

    pub(super) fn raw(&self) -> sys::CUmodule {
        self.handle.raw
    }

    /// The error for a kernel that the driver does not have. `symbol` is what `name` is known to
    /// stand for.
    #[cold]
    pub(super) fn missing_kernel(&self, name: &str, symbol: Option<&str>) -> Error {
        let label = &self.label;
        let problem = if self.catalog.kernel(symbol.unwrap_or(name)).is_some() {
            format!(
                "`{name}` is in {label}, but not in its code for this GPU; look for a guard on \
                 `__CUDA_ARCH__`, or build for this GPU's architecture"
            )
        } else {
            let names = self.catalog.names().map_or_else(|| self.symbols(), Ok);
            let hint = match &names {
                Ok(names) => near_matches(name, names.iter().map(String::as_str)),
                Err(_) => "C++ mangles a name that is not `extern \"C\"`".into(),
            };
            format!("{label} has no kernel `{name}` for this GPU; {hint}")
        };
        Error::new(ErrorKind::NotFound, problem)
    }

    /// The symbols of all kernels, which drivers from 12.4 on can list.
    fn symbols(&self) -> Result<Vec<String>> {
        let _current = self.context().make_current_relaxed()?;
        let mut count = 0;
        // SAFETY: the module is loaded, and `count` is valid for writing.
        unsafe { call!(cuModuleGetFunctionCount(&mut count, self.raw())) }?;
        let mut functions = vec![sys::CUfunction::default(); count as usize];
        // SAFETY: the module is loaded, and there is room for `count` functions.
        unsafe {
            call!(cuModuleEnumerateFunctions(
                functions.as_mut_ptr(),
                count,
                self.raw()
            ))
        }?;
        let symbol = |function| {
            let mut name = ptr::null();
            // SAFETY: the function is this module's, and `name` is valid for writing.
            unsafe { call!(cuFuncGetName(&mut name, function)) }?;
            // SAFETY: the driver returned a terminated string that lives as long as the module.
            Ok(unsafe { CStr::from_ptr(name) }
                .to_string_lossy()
                .into_owned())
        };
        functions.into_iter().map(symbol).collect()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if sanitizer::forbids_unloading() {
            return;
        }
        let (raw, context) = (self.raw, self.context.clone());
        // Unloading waits for running kernels, so it is not done here.
        after_all_work(&self.context, move || {
            // SAFETY: nothing refers to the module any more, and its launches have finished.
            let unload = move || unsafe { call!(cuModuleUnload(raw)) };
            RELEASES.soon_on(Lane::Destroy, context.id(), move || {
                context.raw().release_or_log("a module", unload)
            });
        });
    }
}

/// Loads an image into the current context.
///
/// # Safety
/// The image is a compiler's output.
unsafe fn load_raw(context: &Context, image: &Image) -> Result<sys::CUmodule> {
    let mut log = vec![0_u8; LOG_BYTES];
    let mut options = [
        CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
        CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
    ];
    let mut values: [*mut c_void; 2] = [
        log.as_mut_ptr().cast(),
        ptr::without_provenance_mut(LOG_BYTES - 1),
    ];
    let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
    let mut raw = sys::CUmodule::default();
    // SAFETY: the image's bounds are checked and the caller vouches for its content. There are
    // two options, and the log is as large as the second says.
    unsafe {
        call!(cuModuleLoadDataEx(
            &mut raw,
            image.as_ptr(),
            2,
            options,
            values
        ))
    }
    .map_err(|error| explain_refusal(error, context, image, &log))?;
    Ok(raw)
}

/// Runs a driver look-up for `symbol`, and says whether there is such a thing.
pub(super) fn exists(symbol: &str, look_up: impl FnOnce(&CStr) -> Result<()>) -> Result<bool> {
    let Some(symbol) = CString::new(symbol)
        .ok()
        .filter(|symbol| !symbol.is_empty())
    else {
        return Ok(false);
    };
    match look_up(&symbol) {
        Err(error) if error.code() == Some(CUresult::CUDA_ERROR_NOT_FOUND) => Ok(false),
        result => result.map(|()| true),
    }
}

fn find_variable(
    handle: &Arc<Handle>,
    catalog: &Catalog,
    declared: &DeclaredVariable,
    symbol: &str,
    is_const: bool,
) -> Result<Option<Variable>> {
    let (mut address, mut bytes) = (0, 0);
    let found = exists(symbol, |symbol| {
        // SAFETY: the module is loaded, the name is terminated, and the outputs are writable.
        unsafe {
            call!(cuModuleGetGlobal_v2(
                &mut address,
                &mut bytes,
                handle.raw,
                symbol.as_ptr()
            ))
        }
    })?;
    if found && bytes != declared.bytes {
        let DeclaredVariable {
            name,
            bytes: declared,
            ..
        } = declared;
        let problem = format!("`{name}` is declared with {declared} bytes, but it has {bytes}");
        return Err(Error::new(ErrorKind::InvalidImage, problem));
    }
    let mut recorded = catalog
        .signatures()
        .into_iter()
        .flat_map(|it| &it.variables);
    let kind = if is_const {
        kinds::CONST_VARIABLE
    } else if recorded.any(|it| it.symbol == symbol && it.space == Space::Constant) {
        kinds::CONSTANT_MEMORY
    } else {
        kinds::DEVICE
    };
    Ok(found.then(|| Variable::new(&handle.context, address, bytes, kind, handle.clone())))
}

/// Adds the cause, the way out and the compiler's log to an error from loading.
#[cold]
fn explain_refusal(error: Error, context: &Context, image: &Image, log: &[u8]) -> Error {
    let (Ok(driver), Ok(gpu)) = (Driver::get(), context.device().compute_capability()) else {
        return error;
    };
    let (driver, gpu) = (driver.version(), format!("sm_{}{}", gpu.major, gpu.minor));
    let version = image.ptx().and_then(ptx_version);
    let problem = match (error.code(), version) {
        (Some(CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION), _) => format!(
            "its PTX is {} and driver {driver} reads {}; update the driver or build for {gpu}",
            version.map_or("too new".into(), |version| format!("version {version}")),
            newest_ptx(driver)
        ),
        (Some(CUresult::CUDA_ERROR_INVALID_PTX), Some(version)) => {
            format!("its PTX is version {version} and driver {driver} cannot compile it for {gpu}")
        }
        (Some(CUresult::CUDA_ERROR_INVALID_PTX), None) => {
            format!("driver {driver} cannot compile its PTX for {gpu}")
        }
        (Some(CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU), _) => {
            format!("it has no code that runs on {gpu}; build for that, or include PTX")
        }
        (Some(CUresult::CUDA_ERROR_INVALID_IMAGE | CUresult::CUDA_ERROR_INVALID_SOURCE), _) => {
            format!("driver {driver} cannot read it; it is damaged, or from a newer toolkit")
        }
        _ => return error,
    };
    let log = CStr::from_bytes_until_nul(log)
        .unwrap_or_default()
        .to_string_lossy();
    error.explained(ErrorKind::InvalidImage, |_| match log.trim() {
        "" => problem,
        log => format!("{problem}\n{log}"),
    })
}

/// What follows `.version`.
fn ptx_version(text: &str) -> Option<&str> {
    let directive = text
        .lines()
        .find_map(|line| line.trim_start().strip_prefix(".version"))?;
    directive.split_whitespace().next()
}

/// The PTX versions that a driver can compile.
fn newest_ptx(Version { major, minor }: Version) -> String {
    match (major, minor) {
        (12, ..=5) => format!("up to 8.{minor}"),
        (12, _) => format!("up to 8.{}", minor - 1),
        (13, _) => format!("up to 9.{minor}"),
        _ => "only older ones".into(),
    }
}
