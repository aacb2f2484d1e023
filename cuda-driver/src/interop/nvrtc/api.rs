//! Loads NVRTC and calls it.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::Arc;

use libloading::Library;

use super::inputs::stamp;
use super::source::{DEFINES, Source};
use crate::Version;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::locks::LeafMutex;

type Status = c_int;
type Raw = *mut c_void;
type Strings = *const *const c_char;
type GetSize = unsafe extern "C" fn(Raw, *mut usize) -> Status;
type GetBytes = unsafe extern "C" fn(Raw, *mut c_char) -> Status;

/// The statuses that a source is to blame for: `NVRTC_ERROR_INVALID_OPTION` and `NVRTC_ERROR_COMPILATION`.
const SOURCE_IS_WRONG: [Status; 2] = [5, 6];

macro_rules! functions {
    ($($field:ident = $symbol:literal: $type:ty;)*) => {
        /// As `nvrtc.h` has them since 12.0.
        struct Functions {
            $($field: $type,)*
        }

        impl Functions {
            /// # Safety
            /// The library is NVRTC, and is never unloaded.
            unsafe fn of(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: each symbol has this type in NVRTC.
                Ok(unsafe { Self { $($field: *library.get($symbol)?,)* } })
            }
        }
    };
}

functions! {
    describe = "nvrtcGetErrorString": unsafe extern "C" fn(Status) -> *const c_char;
    version = "nvrtcVersion": unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status;
    architecture_count = "nvrtcGetNumSupportedArchs": unsafe extern "C" fn(*mut c_int) -> Status;
    architectures = "nvrtcGetSupportedArchs": unsafe extern "C" fn(*mut c_int) -> Status;
    create = "nvrtcCreateProgram":
        unsafe extern "C" fn(*mut Raw, *const c_char, *const c_char, c_int, Strings, Strings) -> Status;
    destroy = "nvrtcDestroyProgram": unsafe extern "C" fn(*mut Raw) -> Status;
    add_name = "nvrtcAddNameExpression": unsafe extern "C" fn(Raw, *const c_char) -> Status;
    compile = "nvrtcCompileProgram": unsafe extern "C" fn(Raw, c_int, Strings) -> Status;
    log_size = "nvrtcGetProgramLogSize": GetSize;
    log = "nvrtcGetProgramLog": GetBytes;
    ptx_size = "nvrtcGetPTXSize": GetSize;
    ptx = "nvrtcGetPTX": GetBytes;
    cubin_size = "nvrtcGetCUBINSize": GetSize;
    cubin = "nvrtcGetCUBIN": GetBytes;
}

/// A library that stays loaded for the rest of the process.
pub(super) struct Nvrtc {
    functions: Functions,
    /// `nvrtcInstallBundledHeaders`, from 13.3.
    install_headers:
        Option<unsafe extern "C" fn(*const c_char, c_uint, *mut *const c_char) -> Status>,
    path: PathBuf,
    /// Of the file when it was loaded. An upgrade may replace it while the program runs.
    pub(super) stamp: String,
    pub(super) version: Version,
}

impl Nvrtc {
    /// # Safety
    /// The file is NVRTC.
    pub(super) unsafe fn load(path: &Path) -> Result<Arc<Self>> {
        static LOADED: LeafMutex<Vec<Arc<Nvrtc>>> = LeafMutex::new(Vec::new());
        let known = |all: &[Arc<Self>]| all.iter().find(|it| it.path == path).cloned();
        if let Some(nvrtc) = known(&LOADED.lock()) {
            return Ok(nvrtc);
        }
        // SAFETY: passed on from the caller.
        let new = Arc::new(unsafe { Self::open(path) }?);
        let mut all = LOADED.lock();
        Ok(known(&all).unwrap_or_else(|| {
            all.push(new.clone());
            new
        }))
    }

    /// # Safety
    /// The file is NVRTC.
    unsafe fn open(path: &Path) -> Result<Self> {
        let unusable = |error: libloading::Error| {
            let cause = std::error::Error::source(&error)
                .map_or_else(|| error.to_string(), ToString::to_string);
            Error::new(
                ErrorKind::NotFound,
                format!("`{}` does not load as NVRTC: {cause}", path.display()),
            )
        };
        let stamp = stamp(path);
        // SAFETY: passed on from the caller.
        let library = std::mem::ManuallyDrop::new(unsafe { Library::new(path) }.map_err(unusable)?);
        // SAFETY: it is NVRTC, and is not dropped.
        let functions = unsafe { Functions::of(&library) }.map_err(unusable)?;
        // SAFETY: the field has the type of this symbol.
        let install_headers = unsafe { library.get("nvrtcInstallBundledHeaders") }
            .ok()
            .map(|it| *it);
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both are valid for writing, which is all that it can fail on.
        unsafe { (functions.version)(&mut major, &mut minor) };
        let version = Version {
            major: major as u32,
            minor: minor as u32,
        };
        // SAFETY: what lies beside NVRTC under that name is a part of it.
        unsafe { load_builtins(path, version) };
        Ok(Self {
            functions,
            install_headers,
            path: path.to_owned(),
            stamp,
            version,
        })
    }

    /// The compute capabilities that it supports, as in 90.
    pub(super) fn architectures(&self) -> Result<Vec<u32>> {
        let mut count = 0;
        // SAFETY: `count` is valid for writing.
        self.check(unsafe { (self.functions.architecture_count)(&mut count) })?;
        let mut all = vec![0_u32; count as usize];
        // SAFETY: there is room for as many as it has said.
        self.check(unsafe { (self.functions.architectures)(all.as_mut_ptr().cast()) })?;
        Ok(all)
    }

    pub(super) fn has_headers(&self) -> bool {
        self.install_headers.is_some()
    }

    /// Unpacks the headers that it has, if any.
    pub(super) fn install_headers(&self, folder: &Path) -> Result<()> {
        let Some(install) = self.install_headers else {
            return Ok(());
        };
        let name = c_string("the temporary folder", &folder.to_string_lossy())?;
        // SAFETY: the name is terminated, no flag is needed, and the message may be left out.
        self.check(unsafe { install(name.as_ptr(), 0, ptr::null_mut()) })
            .map_err(|error| {
                let folder = folder.display();
                error.explained(ErrorKind::Library, |it| {
                    format!("{it} while it unpacked CUDA's headers in `{folder}`")
                })
            })
    }

    /// Compiles the source, followed by the probe if there is one. `options` are all that NVRTC is given.
    pub(super) fn compile(
        &self,
        source: &Source,
        probe: Option<&str>,
        options: &[String],
    ) -> Result<Program<'_>> {
        // The blank line ends a last line that has a backslash or a comment.
        let text = c_string(
            "the text",
            &[&source.text, "\n\n", probe.unwrap_or_default()].concat(),
        )?;
        let name = c_string("its name", &source.name)?;
        let (defines_name, defines) = (DEFINES.to_owned(), source.defines_as_text());
        let (_names, names) = c_strings(
            "a header's name",
            source.headers.keys().chain([&defines_name]),
        )?;
        let (_headers, headers) = c_strings("a header", source.headers.values().chain([&defines]))?;
        // The probe names the instances itself, before it takes back the macros that their names may hold.
        let instances = source.instances.iter().filter(|_| probe.is_none());
        let (_instances, instances) = c_strings("an instance's name", instances)?;

        let (_options, options) = c_strings("an option", options)?;
        let (functions, mut raw) = (&self.functions, ptr::null_mut());
        // SAFETY: all strings are terminated and outlive the compilation, and the two lists have that length.
        self.check(unsafe {
            (functions.create)(
                &mut raw,
                text.as_ptr(),
                name.as_ptr(),
                names.len() as c_int,
                headers.as_ptr(),
                names.as_ptr(),
            )
        })?;
        let program = Program { nvrtc: self, raw };
        for instance in instances {
            // SAFETY: the program has not been compiled yet, and the name is terminated.
            self.check(unsafe { (functions.add_name)(raw, instance) })?;
        }
        // SAFETY: the program exists, and there are that many terminated options.
        let status = unsafe { (functions.compile)(raw, options.len() as c_int, options.as_ptr()) };
        let Err(error) = self.check(status) else {
            return Ok(program);
        };
        let log = program.log()?;
        Err(match SOURCE_IS_WRONG.contains(&status) {
            true => error.explained(ErrorKind::Compilation, |_| {
                format!("NVRTC {} says:\n{log}", self.version)
            }),
            false => error.explained(ErrorKind::Library, |it| format!("{it}\n{log}")),
        })
    }

    fn check(&self, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns a static string for every number.
        let name = unsafe { CStr::from_ptr((self.functions.describe)(status)) }.to_string_lossy();
        let reason = format!("`{}` returned {name}", self.path.display());
        Err(Error::new(ErrorKind::Library, reason).with_status(status.into()))
    }
}

/// NVRTC loads its second half by its bare name, which the system does not find in a wheel's folder unless it is
/// loaded already. If this fails too, NVRTC's log says so.
///
/// # Safety
/// The library of that name beside `nvrtc` is safe to load.
unsafe fn load_builtins(nvrtc: &Path, Version { major, minor }: Version) {
    let name = match cfg!(windows) {
        true => format!("nvrtc-builtins64_{major}{minor}.dll"),
        false => format!("libnvrtc-builtins.so.{major}.{minor}"),
    };
    // SAFETY: passed on from the caller.
    std::mem::forget(unsafe { Library::new(nvrtc.with_file_name(name)) });
}

/// A compilation that has ended.
pub(super) struct Program<'a> {
    nvrtc: &'a Nvrtc,
    raw: Raw,
}

impl Program<'_> {
    pub(super) fn log(&self) -> Result<String> {
        let Functions { log_size, log, .. } = self.nvrtc.functions;
        // SAFETY: they are a pair.
        let text = unsafe { self.text(log_size, log) }?;
        Ok(text
            .trim_end()
            .replace("__nv_name_map", "Source::instantiate"))
    }

    pub(super) fn ptx(&self) -> Result<String> {
        let Functions { ptx_size, ptx, .. } = self.nvrtc.functions;
        // SAFETY: they are a pair.
        unsafe { self.text(ptx_size, ptx) }
    }

    pub(super) fn cubin(&self) -> Result<Vec<u8>> {
        let Functions {
            cubin_size, cubin, ..
        } = self.nvrtc.functions;
        // SAFETY: they are a pair.
        unsafe { self.bytes(cubin_size, cubin) }
    }

    /// # Safety
    /// As for [`bytes`](Self::bytes).
    unsafe fn text(&self, size: GetSize, get: GetBytes) -> Result<String> {
        // SAFETY: passed on from the caller.
        let bytes = unsafe { self.bytes(size, get) }?;
        Ok(String::from_utf8_lossy(&bytes)
            .trim_end_matches('\0')
            .to_owned())
    }

    /// # Safety
    /// `size` tells how much `get` writes.
    unsafe fn bytes(&self, size: GetSize, get: GetBytes) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: the program exists, and `len` is valid for writing.
        self.nvrtc.check(unsafe { size(self.raw, &mut len) })?;
        let mut bytes = vec![0_u8; len];
        if len > 0 {
            // SAFETY: there is as much room as it has asked for.
            let status = unsafe { get(self.raw, bytes.as_mut_ptr().cast()) };
            self.nvrtc.check(status)?;
        }
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program exists, and is not used again.
        unsafe { (self.nvrtc.functions.destroy)(&mut self.raw) };
    }
}

fn c_string(what: &str, text: &str) -> Result<CString> {
    CString::new(text).map_err(|error| {
        Error::invalid(format!("{what} has a NUL at byte {}", error.nul_position()))
    })
}

/// The strings, and pointers that are valid while they live.
fn c_strings<'a>(
    what: &str,
    all: impl IntoIterator<Item = &'a String>,
) -> Result<(Vec<CString>, Vec<*const c_char>)> {
    let strings = all
        .into_iter()
        .map(|it| c_string(what, it))
        .collect::<Result<Vec<_>>>()?;
    let pointers = strings.iter().map(|it| it.as_ptr()).collect();
    Ok((strings, pointers))
}
