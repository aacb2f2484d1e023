//! The signature file that stands beside each built image.
//!
//! It is text, one item to a line, with fields separated by spaces; only a line's last field may
//! hold spaces itself. Users commit these files, so a reader must go on accepting every version
//! that was ever written. Lines with an unknown first word are skipped, which lets a version grow.
//!
//! ```text
//! cuda-driver-signatures 2
//! source kernels/blas.cu
//! format ptx
//! image <hash>
//! options <hash>
//! input <hash> kernels/blas.cu
//! kernel _Z5scalePf scale
//!   names x
//!   max-threads 256 1 1
//!   param 8 8 integer
//!     type pointer 8 8 mut float*
//!     type float 4 4 mut float
//!   code 90
//!     pointer 0 0 yes 16
//!     uses no table
//!     waits yes
//!     thread-index x yes
//!     block-index x yes
//!     index-limit 4294967296 gridDim.x*blockDim.x
//! variable table constant 8 4 bytes table
//!     type struct 8 4 mut Range
//! struct Range
//!   member 0 low
//!     type float 4 4 mut float
//! end
//! ```
//!
//! Version 2 added `code` and the lines under it, `names`, `escapes` and `struct`. A fact whose answer is no has no line.
//!
//! The C functions of a source or a header are written alike, under a heading of one line. Those files are never
//! committed, so they have no version.
//!
//! ```text
//! cuda-driver-functions kernels/launchers.cu
//! function reset
//!     type void 0 0 mut void
//!   takes
//!     type signed 4 4 mut int
//! end
//! ```

mod read;
mod write;

pub(crate) use self::{read::read_functions, write::write_signatures};
use crate::behaviour::{Answer, Reach};
use crate::signatures::{Class, Kind, Signatures, Space};

const MAGIC: &str = "cuda-driver-signatures";
pub(crate) const FUNCTIONS_MAGIC: &str = "cuda-driver-functions";

/// The kind of image that is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Text that the driver compiles when it is loaded, for any GPU from one architecture up.
    Ptx,
    /// Machine code for each architecture, and PTX for later ones.
    Fatbin,
}

impl Format {
    /// The end of an image's file name. `cuda-driver-build` re-exports the type, but not to offer this.
    #[doc(hidden)]
    pub fn extension(self) -> &'static str {
        word_for(FORMATS, &self)
    }
}

/// The contents of a signature file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The format that the compiler's answers were recorded in.
    pub version: u32,
    /// The name that the build script and the macro know the source by.
    pub source: String,
    /// The kind of image beside this file.
    pub format: Format,
    /// The hash of the image.
    pub image_hash: String,
    /// The hash of the builder's settings.
    pub options_hash: String,
    /// The hash and the portable path of the source and of each of the project's headers.
    pub inputs: Vec<(String, String)>,
    /// The union over all architectures.
    pub signatures: Signatures,
}

impl Record {
    /// The format that is written now.
    pub const VERSION: u32 = 2;
}

type Words<T> = &'static [(&'static str, T)];
const FORMATS: Words<Format> = &[("ptx", Format::Ptx), ("fatbin", Format::Fatbin)];
const SPACES: Words<Space> = &[("global", Space::Global), ("constant", Space::Constant)];
const ANSWERS: Words<Answer> = &[
    ("no", Answer::No),
    ("unknown", Answer::Unknown),
    ("yes", Answer::Yes),
];
const REACHES: Words<Reach> = &[("reads", Reach::Reads), ("writes", Reach::Writes)];
const AXES: Words<usize> = &[("x", 0), ("y", 1), ("z", 2)];
const CONSTNESS: Words<bool> = &[("const", true), ("mut", false)];
const CLASSES: Words<Class> = &[
    ("float", Class::Float),
    ("integer", Class::Integer),
    ("pointer", Class::Pointer),
    ("bits", Class::Bits),
    ("bytes", Class::Bytes),
];
const PLAIN_KINDS: Words<Kind> = &[
    ("void", Kind::Void),
    ("bool", Kind::Bool),
    ("char", Kind::Char),
    ("signed", Kind::Signed),
    ("unsigned", Kind::Unsigned),
    ("float", Kind::Float),
    ("half", Kind::Half),
    ("bfloat16", Kind::BFloat16),
    ("enum", Kind::Enum),
    ("struct", Kind::Struct),
    ("other", Kind::Other),
];

fn word_for<T: PartialEq>(words: Words<T>, value: &T) -> &'static str {
    words
        .iter()
        .find(|(_, known)| known == value)
        .expect("every value has a word")
        .0
}
