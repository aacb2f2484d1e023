//! A block's functions in one context, and the library that has them.

use std::error::Error as _;
use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, ptr};

use libloading::Library;
#[cfg(unix)]
use libloading::os::unix::Library as System;
#[cfg(windows)]
use libloading::os::windows::Library as System;

use super::search;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::locks::LeafMutex;

#[derive(Debug)]
#[doc(hidden)]
pub struct DeclaredFunction {
    pub name: &'static str,
}

/// What a type from `#[functions]` holds.
#[derive(Clone)]
#[doc(hidden)]
pub struct Functions {
    pub(super) context: Context,
    /// `None` if the functions are linked.
    loaded: Option<Arc<Loaded>>,
}

struct Loaded {
    opened: &'static Opened,
    /// Of each function, once it has been called.
    addresses: Box<[AtomicPtr<c_void>]>,
}

/// A library of this process. It is never unloaded, since the GPU and its own threads may go on using it.
struct Opened {
    library: Library,
    /// The system's handle, which is the same by whatever name the library is opened.
    id: usize,
    /// The first of those names.
    path: PathBuf,
}

impl Opened {
    fn of(library: Library, path: PathBuf) -> &'static Self {
        static ALL: LeafMutex<Vec<&Opened>> = LeafMutex::new(Vec::new());
        let raw = System::from(library).into_raw();
        let mut all = ALL.lock();
        if let Some(known) = all.iter().find(|known| known.id == raw as usize) {
            return known;
        }
        // SAFETY: it has just come from `into_raw`.
        let (library, id) = (unsafe { System::from_raw(raw) }.into(), raw as usize);
        let new = Box::leak(Box::new(Self { library, id, path }));
        all.push(new);
        new
    }
}

#[doc(hidden)]
impl Functions {
    pub fn linked(context: &Context) -> Self {
        context.prepare_checks();
        Self {
            context: context.clone(),
            loaded: None,
        }
    }

    /// Loads the first of `names` that it can, for a block of `count` functions.
    ///
    /// # Safety
    /// That library must be safe to load.
    pub unsafe fn load(context: &Context, names: &[&Path], count: usize) -> Result<Self> {
        let mut tried = Vec::new();
        let mut open = |path: PathBuf| {
            // SAFETY: passed on from the caller.
            let opened = unsafe { Library::new(&path) };
            let reason = |error: libloading::Error| match error.source() {
                Some(source) => tried.push(format!("`{}` ({source})", path.display())),
                None => tried.push(format!("`{}` ({error})", path.display())),
            };
            opened.map_err(reason).ok().map(|library| (library, path))
        };
        let mut folders = None;
        let found = names.iter().find_map(|&name| {
            let is_bare = name.parent() == Some(Path::new(""));
            open(name.to_owned()).or_else(|| {
                let folders = is_bare.then(|| folders.get_or_insert_with(search::folders))?;
                let paths = folders.iter().map(|folder| folder.join(name));
                paths.filter(|path| path.exists()).find_map(&mut open)
            })
        });
        let Some((library, path)) = found else {
            return Err(not_found(&tried, &folders.unwrap_or_default()));
        };
        context.prepare_checks();
        let loaded = Loaded {
            opened: Opened::of(library, path),
            addresses: (0..count).map(|_| AtomicPtr::default()).collect(),
        };
        Ok(Self {
            context: context.clone(),
            loaded: Some(Arc::new(loaded)),
        })
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The name or the path that the library was first loaded by.
    pub fn path(&self) -> &Path {
        self.loaded
            .as_ref()
            .map_or(Path::new(""), |it| &it.opened.path)
    }

    /// Of the function with this index, which is looked up on first use.
    #[inline]
    pub fn address(&self, index: usize, symbol: &str) -> Result<*const c_void> {
        let loaded = self
            .loaded
            .as_ref()
            .expect("only a block with a library asks");
        match loaded.addresses[index].load(Relaxed) {
            address if address.is_null() => loaded.look_up(index, symbol),
            address => Ok(address),
        }
    }
}

impl Loaded {
    #[cold]
    fn look_up(&self, index: usize, symbol: &str) -> Result<*const c_void> {
        // SAFETY: any symbol is an address.
        let found = unsafe { self.opened.library.get::<*mut c_void>(symbol) };
        let address = found.map_or(ptr::null_mut(), |address| *address);
        if address.is_null() {
            let path = self.opened.path.display();
            let reason = format!(
                "`{path}` has no function `{symbol}`; it may be too old, or the name may lack a suffix such as `_v2`"
            );
            return Err(Error::new(ErrorKind::NotFound, reason));
        }
        self.addresses[index].store(address, Relaxed);
        Ok(address)
    }
}

#[cold]
fn not_found(tried: &[String], folders: &[PathBuf]) -> Error {
    let variable = search::LIBRARY_PATH;
    let mut reason = match tried {
        [] => "no library was named".to_owned(),
        _ => format!("none of these loads: {}", tried.join(", ")),
    };
    if !folders.is_empty() {
        let folders: Vec<_> = folders.iter().map(|it| it.display().to_string()).collect();
        reason += &format!("; also looked in {}", folders.join(", "));
    }
    let reason = format!("{reason}; install the library, or add its folder to `{variable}`");
    Error::new(ErrorKind::NotFound, reason)
}

impl fmt::Debug for Functions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Functions")
            .field("context", &self.context)
            .field("library", &self.loaded.as_ref().map(|it| &it.opened.path))
            .finish()
    }
}
