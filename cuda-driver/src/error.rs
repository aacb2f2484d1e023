//! The one error type.

use std::fmt;

use crate::sys::{self, CUresult};

/// The result of most calls in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the values involved and the way out.
///
/// Printing an error never calls the driver.
#[doc(alias("CUresult", "cuGetErrorName", "cuGetErrorString"))]
#[derive(Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, thiserror::Error)]
struct Details {
    kind: ErrorKind,
    code: Option<CUresult>,
    status: Option<i64>,
    action: Option<String>,
    reason: String,
    /// Sentences that follow the reason, and stay when that is reworded.
    notes: String,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No driver could be loaded and started, or it sees no device.
    NoDriver,
    /// The driver is too old to have a function that the call needs.
    MissingFunction,
    /// The driver refused a call; [`Error::code`] has its answer.
    Driver,
    /// Device or host memory ran out.
    OutOfMemory,
    /// An argument is out of range, or does not go with the others.
    InvalidArgument,
    /// PTX, a cubin or a fatbin is damaged, or does not match its declaration.
    InvalidImage,
    /// There is no such device, kernel, variable, library or function.
    NotFound,
    /// The device cannot do this.
    Unsupported,
    /// The call does not go with a graph capture that is open. The capture is intact.
    Capture,
    /// Another handle, a guard or a graph still has what the call needs.
    InUse,
    /// The driver cannot be called from here: in a host closure, after `fork`, or during exit.
    NotPermitted,
    /// Another library has failed; [`Error::status`] has its answer.
    Library,
    /// Source text does not compile; the message holds the compiler's log.
    Compilation,
    /// Check mode has found that a kernel or a function strays from its slices. The context is intact.
    BadAccess,
}

impl Error {
    /// An error of your own, for a safe wrapper around [declared functions](crate::functions).
    #[cold]
    pub fn new(kind: ErrorKind, reason: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            code: None,
            status: None,
            action: None,
            reason: reason.into(),
            notes: String::new(),
        }))
    }

    #[cold]
    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, reason)
    }

    #[cold]
    pub(crate) fn capture(reason: impl Into<String>) -> Self {
        Self::new(ErrorKind::Capture, reason)
    }

    #[cold]
    pub(crate) fn in_use(reason: impl Into<String>) -> Self {
        Self::new(ErrorKind::InUse, reason)
    }

    /// The error for a driver function that answered `code`.
    #[cold]
    pub(crate) fn driver(function: &str, code: CUresult, meaning: Option<&str>) -> Self {
        let name = code
            .name()
            .map_or_else(|| format!("status {}", code.0), str::to_owned);
        let (kind, advice) = match code {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => (ErrorKind::OutOfMemory, ""),
            CUresult::CUDA_ERROR_NOT_PERMITTED => (ErrorKind::NotPermitted, ""),
            CUresult::CUDA_ERROR_NOT_SUPPORTED => (ErrorKind::Unsupported, ""),
            _ if is_fatal(code) => (
                ErrorKind::Driver,
                "; the context is lost, so restart the process to use the GPU again",
            ),
            _ => (ErrorKind::Driver, ""),
        };
        let meaning = meaning.map(|it| format!("; {it}")).unwrap_or_default();
        let mut error = Self::new(kind, format!("{function} returned {name}{meaning}{advice}"));
        error.0.code = Some(code);
        error
    }

    /// Adds a sentence at the end.
    pub(crate) fn noting(mut self, sentence: &str) -> Self {
        self.0.notes.extend([". ", sentence]);
        self
    }

    /// Names what was being done, so that the message starts "cannot {action}: ".
    /// The outermost action wins, since it is the one that the user asked for.
    #[cold]
    #[must_use]
    pub fn doing(mut self, action: impl fmt::Display) -> Self {
        self.0.action = Some(action.to_string());
        self
    }

    /// Gives the error another kind and reason, and keeps the driver's code.
    #[cold]
    pub(crate) fn explained(
        mut self,
        kind: ErrorKind,
        reason: impl FnOnce(&str) -> String,
    ) -> Self {
        self.0.kind = kind;
        self.0.reason = reason(&self.0.reason);
        self
    }

    /// The broad cause.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The driver's status code, if the error came from the driver.
    #[must_use]
    pub fn code(&self) -> Option<CUresult> {
        self.0.code
    }

    /// The status code, if the error came from [a declared function](crate::functions) that returned one.
    #[must_use]
    pub fn status(&self) -> Option<i64> {
        self.0.status
    }

    /// Gives the error another library's status code.
    #[must_use]
    pub fn with_status(mut self, status: i64) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Whether the context is lost, as after a kernel fault. Only a new process can recover.
    #[must_use]
    pub fn is_fatal(&self) -> bool {
        self.0.code.is_some_and(is_fatal)
    }

    /// Whether the legacy stream refused a call because a blocking stream is being captured.
    pub(crate) fn is_implicit_capture(&self) -> bool {
        self.0.code == Some(CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
    }

    /// Whether memory ran out. The context is still usable.
    #[must_use]
    pub fn is_out_of_memory(&self) -> bool {
        self.0.kind == ErrorKind::OutOfMemory
    }
}

/// The codes after which no more work runs in the context.
fn is_fatal(code: CUresult) -> bool {
    matches!(
        code,
        CUresult::CUDA_ERROR_DEINITIALIZED
            | CUresult::CUDA_ERROR_ECC_UNCORRECTABLE
            | CUresult::CUDA_ERROR_NVLINK_UNCORRECTABLE
            | CUresult::CUDA_ERROR_CONTAINED
            | CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
            | CUresult::CUDA_ERROR_LAUNCH_TIMEOUT
            | CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED
            | CUresult::CUDA_ERROR_ASSERT
            | CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR
            | CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION
            | CUresult::CUDA_ERROR_MISALIGNED_ADDRESS
            | CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE
            | CUresult::CUDA_ERROR_INVALID_PC
            | CUresult::CUDA_ERROR_LAUNCH_FAILED
            | CUresult::CUDA_ERROR_TENSOR_MEMORY_LEAK
            | CUresult::CUDA_ERROR_MPS_CLIENT_TERMINATED
            | CUresult::CUDA_ERROR_EXTERNAL_DEVICE
    )
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(action) = &self.action {
            write!(f, "cannot {action}: ")?;
        }
        write!(f, "{}{}", self.reason, self.notes)
    }
}

/// Shows the message, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.0.kind)
    }
}

impl From<sys::MissingFunction> for Error {
    #[cold]
    fn from(missing: sys::MissingFunction) -> Self {
        Self::new(ErrorKind::MissingFunction, missing.to_string())
    }
}

/// Names the action on a failed result.
pub(crate) trait Doing {
    fn doing(self, action: impl fmt::Display) -> Self;
}

impl<T> Doing for Result<T> {
    #[inline]
    fn doing(self, action: impl fmt::Display) -> Self {
        self.map_err(|error| error.doing(action))
    }
}

/// A refused `into_raw` or `into_parts`, which gives the handle back.
#[derive(thiserror::Error)]
#[error("{error}")]
pub struct IntoRawError<T> {
    handle: T,
    error: Error,
}

impl<T> IntoRawError<T> {
    pub(crate) fn new(handle: T, error: Error) -> Self {
        Self::doing(handle, error, "give up the raw handle")
    }

    pub(crate) fn doing(handle: T, error: Error, action: &str) -> Self {
        Self {
            handle,
            error: error.doing(action),
        }
    }

    /// Why it was refused.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The handle, as it was.
    pub fn into_inner(self) -> T {
        self.handle
    }
}

impl<T> fmt::Debug for IntoRawError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<T> From<IntoRawError<T>> for Error {
    fn from(refused: IntoRawError<T>) -> Self {
        refused.error
    }
}
