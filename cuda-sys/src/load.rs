//! Finds and opens the driver's library.

use std::error::Error;
use std::ffi::{CStr, OsStr, c_void};
use std::path::{Path, PathBuf};
use std::{env, fmt, ptr};

use libloading::Library;

use crate::Driver;

const OVERRIDE: &str = "CUDA_DRIVER_LIBRARY";

const CANDIDATES: &[&str] = if cfg!(windows) {
    &["nvcuda.dll"]
} else {
    &[
        "libcuda.so.1",
        "/usr/lib/wsl/lib/libcuda.so.1",
        "/run/opengl-driver/lib/libcuda.so.1",
        // Last, because the toolkit's stub has this name.
        "libcuda.so",
    ]
};

impl Driver {
    /// Opens this machine's driver, without initialising it.
    ///
    /// If `CUDA_DRIVER_LIBRARY` is set and not empty, only the file that it names is tried.
    /// Otherwise Windows has `nvcuda.dll` in System32 alone, and elsewhere the order is `libcuda.so.1`
    /// on the system's search path, the folders of WSL and of NixOS, and `libcuda.so`.
    ///
    /// # Errors
    ///
    /// If no candidate is a driver. The error lists each, with the reason.
    ///
    /// # Safety
    ///
    /// The library found must be as [`open`](Self::open) requires.
    pub unsafe fn load() -> Result<Self, LoadError> {
        match env::var_os(OVERRIDE).filter(|path| !path.is_empty()) {
            // SAFETY: the caller vouches for the library.
            Some(path) => unsafe { open_first(&[path], Origin::Environment) },
            // SAFETY: the caller vouches for the library.
            None => unsafe { open_first(CANDIDATES, Origin::Search) },
        }
    }

    /// Opens the driver in a given file. A bare name is looked for on the system's search path.
    ///
    /// # Errors
    ///
    /// If the file cannot be loaded, or does not export `cuInit`.
    ///
    /// # Safety
    ///
    /// Loading runs the library's initialisers, which must be sound, and whatever it exports
    /// under a driver function's name must have that function's signature and behaviour.
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        // SAFETY: the caller vouches for the library.
        unsafe { open_first(&[path.as_ref()], Origin::Argument) }
    }
}

/// # Safety
///
/// As for [`Driver::open`], for each path.
unsafe fn open_first(paths: &[impl AsRef<OsStr>], origin: Origin) -> Result<Driver, LoadError> {
    let mut attempts = Vec::new();
    for path in paths.iter().map(Path::new) {
        // SAFETY: the caller vouches for the library.
        match unsafe { open(path, origin) } {
            Ok(driver) => return Ok(driver),
            Err(reason) => attempts.push((path.to_owned(), reason)),
        }
    }
    Err(LoadError { origin, attempts })
}

/// # Safety
///
/// As for [`Driver::open`].
unsafe fn open(path: &Path, origin: Origin) -> Result<Driver, String> {
    // SAFETY: the caller vouches for the initialisers.
    let library = unsafe { load_library(path, origin) }.map_err(|error| {
        // The system's own words, where there are any, often start with the path again.
        let reason = error.source().unwrap_or(&error).to_string();
        let prefix = format!("{}: ", path.display());
        reason.strip_prefix(&prefix).unwrap_or(&reason).to_owned()
    })?;
    let init = address(&library, c"cuInit");
    if init.is_null() {
        return Err("it does not export `cuInit`, so it is not a CUDA driver".into());
    }
    let source = file_containing(init).unwrap_or_else(|| path.to_owned());
    // The driver starts threads and registers exit handlers, so unloading it is never safe.
    let library = std::mem::ManuallyDrop::new(library);
    let lookup = move |name: &CStr| address(&library, name);
    // SAFETY: the caller vouches for the exports, and the library stays loaded.
    Ok(unsafe { Driver::from_lookup(source.display().to_string(), lookup) })
}

/// # Safety
///
/// As for [`Driver::open`].
unsafe fn load_library(path: &Path, origin: Origin) -> Result<Library, libloading::Error> {
    match origin {
        // By default Windows also looks beside the program, in the working folder and along `PATH`,
        // where anyone could leave a file of this name. The driver installs it in System32.
        #[cfg(windows)]
        Origin::Search => {
            use libloading::os::windows::{self, LOAD_LIBRARY_SEARCH_SYSTEM32};
            // SAFETY: the caller vouches for the initialisers.
            unsafe { windows::Library::load_with_flags(path, LOAD_LIBRARY_SEARCH_SYSTEM32) }
                .map(Library::from)
        }
        // SAFETY: the caller vouches for the initialisers.
        _ => unsafe { Library::new(path) },
    }
}

fn address(library: &Library, name: &CStr) -> *const c_void {
    // SAFETY: any symbol's address is a valid raw pointer.
    unsafe { library.get::<*const c_void>(name) }.map_or(ptr::null(), |symbol| *symbol)
}

#[cfg(unix)]
fn file_containing(address: *const c_void) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;

    // SAFETY: `Dl_info` holds only raw pointers.
    let mut info: libc::Dl_info = unsafe { std::mem::zeroed() };
    // SAFETY: `info` is valid for writing, and `address` is only compared.
    if unsafe { libc::dladdr(address, &mut info) } == 0 || info.dli_fname.is_null() {
        return None;
    }
    // SAFETY: the loader keeps this C string for as long as the library is loaded.
    let name = unsafe { CStr::from_ptr(info.dli_fname) };
    std::path::absolute(OsStr::from_bytes(name.to_bytes())).ok()
}

#[cfg(not(unix))]
fn file_containing(_: *const c_void) -> Option<PathBuf> {
    None
}

/// Who chose the files that were tried, which decides the advice, and on Windows where they are looked for.
#[derive(Clone, Copy, Debug)]
enum Origin {
    Search,
    Environment,
    Argument,
}

/// No driver library could be opened. The message lists every file tried, and why it failed.
#[derive(Clone, Debug)]
pub struct LoadError {
    origin: Origin,
    attempts: Vec<(PathBuf, String)>,
}

impl LoadError {
    /// Each file that was tried, in order, with the reason that it failed.
    pub fn attempts(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.attempts.iter().map(|(path, why)| (&**path, &**why))
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot load the CUDA driver: tried ")?;
        for (index, (path, reason)) in self.attempts().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(f, "{separator}`{}` ({reason})", path.display())?;
        }
        match self.origin {
            Origin::Search => write!(
                f,
                "; install NVIDIA's driver, or set {OVERRIDE} to its library"
            ),
            Origin::Environment => write!(
                f,
                "; correct {OVERRIDE}, or unset it to search the usual places"
            ),
            Origin::Argument => Ok(()),
        }
    }
}

impl Error for LoadError {}
