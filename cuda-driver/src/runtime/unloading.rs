//! Staying mapped when a host unloads the plug-in that this crate is part of.
//!
//! Our threads, the callbacks that the driver holds, and the deleters that consumers hold all run our code at times
//! that the host does not know. An unload cannot wait for them: a graph or an export may never be destroyed, and the
//! unload holds the loader's lock. Nor can the last of them let go of the library, since it would return into unmapped
//! code. So the library stays, and the next load finds it again with the same threads.

/// Has the loader keep the library that holds this code until the process ends. Does nothing in a program.
pub(super) fn prevent() {
    // A private static cannot be taken for that of another plug-in which also contains this crate.
    static HERE: u8 = 0;
    if let Err(reason) = pin(std::ptr::from_ref(&HERE).cast()) {
        log::warn!("cannot keep this library loaded, so its host must not unload it: {reason}");
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn pin(address: *const std::ffi::c_void) -> Result<(), String> {
    use std::ffi::{CStr, c_char, c_int};
    use std::mem::MaybeUninit;

    const RTLD_DL_LINKMAP: c_int = 2;

    /// The start of `struct link_map`.
    #[repr(C)]
    struct LinkMap {
        base: usize,
        name: *const c_char,
    }

    let (mut info, mut map) = (MaybeUninit::uninit(), std::ptr::null::<LinkMap>());
    // SAFETY: both outputs are writable. The entry and its name live as long as this code is mapped.
    unsafe {
        let to_map = (&raw mut map).cast();
        let is_found = libc::dladdr1(address, info.as_mut_ptr(), to_map, RTLD_DL_LINKMAP) != 0;
        // A program that is linked statically has no entry, and any other has one with no name.
        if !is_found || *(*map).name == 0 {
            return Ok(());
        }
        // The loader compares this name with those of what it has loaded before it looks at any file. So the file may
        // have been replaced or deleted, and a relative name may have lost its meaning.
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        if !libc::dlopen((*map).name, flags).is_null() {
            return Ok(());
        }
        let name = CStr::from_ptr((*map).name);
        Err(format!("the loader does not know {name:?}"))
    }
}

#[cfg(windows)]
fn pin(address: *const std::ffi::c_void) -> std::io::Result<()> {
    use std::ffi::c_void;

    const PIN: u32 = 1;
    const FROM_ADDRESS: u32 = 4;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleHandleExW(flags: u32, name: *const u16, module: *mut *mut c_void) -> i32;
    }

    let mut module = std::ptr::null_mut();
    // SAFETY: with `FROM_ADDRESS` the name is an address that is not read, and `module` is writable.
    match unsafe { GetModuleHandleExW(PIN | FROM_ADDRESS, address.cast(), &mut module) } {
        0 => Err(std::io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// musl never unloads a library, and the driver exists for no other system.
#[cfg(not(any(windows, all(target_os = "linux", target_env = "gnu"))))]
fn pin(_address: *const std::ffi::c_void) -> Result<(), std::convert::Infallible> {
    Ok(())
}
