//! Finds NVRTC and CUDA's headers. Loading NVRTC takes far longer than a cache hit, so it is avoided where it can be.

use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Result};
use crate::function::search::{LIBRARY_PATH, inside, library_folders};
use crate::{Device, Driver, Version};

/// The oldest device that NVRTC 13 compiles for.
const OLDEST_OF_13: Version = Version { major: 7, minor: 5 };

/// From a library's folder to that of its headers: in a toolkit or a wheel of CUDA 13, in the wheels of CUDA 12, and
/// from `bin/x64` or Debian's `/usr/lib/x86_64-linux-gnu`.
const TO_HEADERS: [&str; 3] = ["../include", "../../cuda_runtime/include", "../../include"];

/// From there to the rest. CCCL comes first because it has most of the files, which saves looking for each elsewhere.
const TO_ALL_HEADERS: [&str; 4] = [
    "cccl",
    "../../cuda_cccl/include",
    "",
    "../../cuda_nvcc/include",
];

/// The newest NVRTC whose output the driver can load.
pub(super) fn library() -> Result<PathBuf> {
    let (majors, folders) = (majors(), library_folders());
    for &major in majors {
        let name = match cfg!(windows) {
            true => format!("nvrtc64_{major}0_0.dll"),
            false => format!("libnvrtc.so.{major}"),
        };
        let listed = folders
            .iter()
            .map(|it| it.join(&name))
            .find(|it| it.is_file());
        if let Some(path) = listed.or_else(|| by_system_loader(&name)) {
            return Ok(path);
        }
    }
    let wheels = match majors[0] {
        12 => "nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12",
        _ => "nvidia-cuda-nvrtc",
    };
    let majors = Vec::from_iter(majors.iter().map(u32::to_string)).join(" or ");
    let folders = String::from_iter(folders.iter().map(|it| format!(", {}", it.display())));
    Err(Error::new(
        ErrorKind::NotFound,
        format!(
            "there is no NVRTC {majors} (looked in the system's folders{folders}); run `pip install {wheels}`, install \
         the CUDA toolkit, or add the library's folder to `{LIBRARY_PATH}`"
        ),
    ))
}

/// Machine code loads on any driver of its compiler's major version, and on later ones.
fn majors() -> &'static [u32] {
    let is_old = |device: &Device| {
        device
            .compute_capability()
            .is_ok_and(|it| it < OLDEST_OF_13)
    };
    match Driver::get() {
        Ok(driver) if driver.version().major < 13 => &[12],
        Ok(_) if Device::all().is_ok_and(|all| all.iter().any(is_old)) => &[12, 13],
        _ => &[13, 12],
    }
}

/// Only loading the library tells where the system has it.
#[cfg(unix)]
fn by_system_loader(name: &str) -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr, c_void};
    use std::mem::{ManuallyDrop, MaybeUninit};
    use std::os::unix::ffi::OsStrExt;

    // SAFETY: this is NVRTC's name.
    let library = ManuallyDrop::new(unsafe { libloading::Library::new(name) }.ok()?);
    // SAFETY: any symbol is an address.
    let address = *unsafe { library.get::<*const c_void>("nvrtcVersion") }.ok()?;
    let mut info = MaybeUninit::uninit();
    // SAFETY: `info` is valid for writing.
    if unsafe { libc::dladdr(address, info.as_mut_ptr()) } == 0 {
        return None;
    }
    // SAFETY: the call has filled it in, with a name that lives as long as the library, which is never unloaded.
    let path = unsafe { CStr::from_ptr(info.assume_init().dli_fname) };
    Some(OsStr::from_bytes(path.to_bytes()).into())
}

/// Windows has NVRTC only in the folders that are searched anyway, or beside the program.
#[cfg(not(unix))]
fn by_system_loader(name: &str) -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.with_file_name(name)).filter(|it| it.is_file())
}

/// The folders of the headers that were installed with the libraries in `folder`.
pub(super) fn headers_beside(folder: &Path) -> Option<Vec<PathBuf>> {
    let in_conda = inside(&folder.join("../targets")).map(|it| it.join("include"));
    let mut candidates = TO_HEADERS.iter().map(|it| folder.join(it)).chain(in_conda);
    let main = candidates.find(|it| it.join("cuda_fp16.h").is_file())?;
    Some(
        TO_ALL_HEADERS
            .iter()
            .filter_map(|it| real_path(&main.join(it)).ok())
            .collect(),
    )
}

/// The folders of the headers of any toolkit.
pub(super) fn headers_elsewhere() -> Vec<PathBuf> {
    library_folders()
        .iter()
        .find_map(|it| headers_beside(it))
        .unwrap_or_default()
}

/// Without links or `..`. On Windows that would be a kind of path in which `/` separates nothing.
pub(super) fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    match cfg!(windows) {
        true => path.metadata().and_then(|_| std::path::absolute(path)),
        false => path.canonicalize(),
    }
}
