//! The crate's error.

use std::{fmt, io, path::Path};

/// The result of building or reading kernels.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why kernels could not be built or read.
///
/// `Debug` prints the same text as `Display`, so that a build script whose `main` returns this
/// error shows the compiler's messages line by line.
#[derive(Clone)]
pub struct Error {
    message: String,
    is_missing_compiler: bool,
}

impl Error {
    /// Whether the only trouble is that no compiler was found. A crate whose GPU support is
    /// optional can go on without its kernels then, and still fail on a mistake in them.
    #[must_use]
    pub fn is_missing_compiler(&self) -> bool {
        self.is_missing_compiler
    }

    pub(crate) fn missing_compiler(message: String) -> Self {
        Self {
            message,
            is_missing_compiler: true,
        }
    }

    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            is_missing_compiler: false,
        }
    }

    /// For `map_err`: names the action and the file that an I/O error came from.
    pub(crate) fn io(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::new(format!("cannot {action} `{}`: {error}", path.display()))
    }

    /// Puts what was being done in front of the cause.
    pub(crate) fn context(self, doing: impl fmt::Display) -> Self {
        Self {
            message: format!("{doing}: {self}"),
            ..self
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<cuda_driver_image::Error> for Error {
    fn from(error: cuda_driver_image::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Returns early with a formatted [`Error`].
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::Error::new(format!($($message)*))) };
}
pub(crate) use bail;
