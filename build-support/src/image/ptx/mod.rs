//! Reads the declarations of a PTX file. Function bodies are skipped, not checked.
//!
//! Nothing here recurses or backtracks, so the time is linear in the size of the text.

mod parse;
mod tokens;

use std::path::Path;

use super::{Signatures, text};
use crate::error::{Result, bail};

/// A PTX file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ptx {
    /// The text as the driver accepts it: ASCII with LF line ends and no NUL. Lines keep their
    /// numbers.
    pub text: String,
    /// The major and minor number of `.version`.
    pub version: (u32, u32),
    /// The architecture that `.target` names, such as `sm_70`.
    pub target: String,
    /// The kernels and variables that it defines.
    pub signatures: Signatures,
}

impl Ptx {
    /// Reads a PTX file.
    ///
    /// # Errors
    /// If the file cannot be read, is over 1 GiB, or [`Ptx::parse`] refuses it.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&text::read(path)?)
            .map_err(|error| error.context(format!("cannot read `{}` as PTX", path.display())))
    }

    /// Reads PTX in any of the encodings and line ends that editors save.
    ///
    /// # Errors
    /// If it is not PTX, is cut short, or has a malformed declaration.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        match bytes {
            [0x7F, b'E', b'L', b'F', ..] => bail!("it is a cubin; build it with `nvcc --ptx`"),
            [0x50, 0xED, 0x55, 0xBA, ..] => bail!("it is a fatbin; build it with `nvcc --ptx`"),
            _ => parse::module(Self::clean(bytes)?),
        }
    }

    /// Only turns the text into what [`Ptx::text`] would be, without reading its declarations.
    ///
    /// # Errors
    /// If it has a byte outside ASCII that is not in a comment or a string.
    pub fn clean(bytes: &[u8]) -> Result<String> {
        tokens::to_ascii(&text::normalize(bytes))
    }
}
