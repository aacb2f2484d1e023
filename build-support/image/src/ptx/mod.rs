//! Reads a PTX file: its declarations, and what its kernels do. The syntax of function bodies is not checked.
//!
//! Nothing here recurses or backtracks, so the time is linear in the size of the text.

mod analysis;
mod body;
mod parse;
mod tokens;

use std::path::Path;

use self::parse::Module;
use crate::error::{Result, bail};
use crate::signatures::Signatures;
use crate::text;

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

/// The symbols of a PTX file, which are much quicker to read than what its kernels do.
#[derive(Debug)]
pub struct Symbols {
    /// The kernels and device functions that it defines.
    pub functions: Vec<String>,
    /// Each variable that is initialised with an address, and the symbol of that address.
    pub addresses: Vec<(String, String)>,
}

impl Symbols {
    /// Reads them from PTX.
    ///
    /// # Errors
    /// As for [`Ptx::parse`].
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = Ptx::clean(bytes)?;
        let module = Module::parse(&text)?;
        let addresses = module.addresses.iter();
        Ok(Self {
            functions: module
                .functions
                .iter()
                .map(|it| it.symbol.to_owned())
                .collect(),
            addresses: addresses
                .map(|&(variable, symbol)| (variable.into(), symbol.into()))
                .collect(),
        })
    }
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
            _ => {}
        }
        let text = Self::clean(bytes)?;
        let module = Module::parse(&text)?;
        let (version, target) = (module.version, module.target.to_owned());
        let signatures = module.signatures();
        Ok(Self {
            text,
            version,
            target,
            signatures,
        })
    }

    /// The directives, names, numbers, strings and punctuation of clean text.
    pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
        let mut tokens = tokens::Tokens::new(text);
        std::iter::from_fn(move || Some(tokens.next()).filter(|it| !it.is_empty()))
    }

    /// Only turns the text into what [`Ptx::text`] would be, without reading its declarations.
    ///
    /// # Errors
    /// If it has a byte outside ASCII that is not in a comment or a string.
    pub fn clean(bytes: &[u8]) -> Result<String> {
        tokens::to_ascii(&text::normalize(bytes))
    }
}
