//! Printing a graph for Graphviz.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use super::Graph;
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::runtime::table::call;

impl Graph {
    /// The nodes and their dependencies in Graphviz's DOT language.
    ///
    /// # Errors
    /// If the driver fails, or the temporary folder cannot be written, since the driver only prints to a file.
    #[doc(alias = "cuGraphDebugDotPrint")]
    pub fn to_dot(&self) -> Result<String> {
        let print = || {
            let folder = Folder::create().map_err(io_error)?;
            let file = folder.0.join("graph.dot");
            let name = CString::new(file.as_os_str().as_encoded_bytes())
                .map_err(|error| io_error(error.into()))?;
            // SAFETY: the graph is ours alone during the call, and the name ends in a null.
            self.inspect(|graph| unsafe { call!(cuGraphDebugDotPrint(graph, name.as_ptr(), 0)) })?;
            Ok(String::from_utf8_lossy(&fs::read(file).map_err(io_error)?).into_owned())
        };
        print().doing("print a graph")
    }
}

fn io_error(error: io::Error) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format!(
            "a file in `{}` is needed: {error}",
            std::env::temp_dir().display()
        ),
    )
}

/// A new folder that is removed on drop.
struct Folder(PathBuf);

impl Folder {
    fn create() -> io::Result<Self> {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        loop {
            let name = format!(
                "cuda-driver-{}-{}",
                std::process::id(),
                NUMBERS.fetch_add(1, Ordering::Relaxed)
            );
            let path = std::env::temp_dir().join(name);
            match fs::create_dir(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                result => return result.map(|()| Self(path)),
            }
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(&self.0));
    }
}
