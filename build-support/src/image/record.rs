//! The signature file that stands beside each built image.
//!
//! It is text, one item to a line, with fields separated by spaces; only a line's last field may
//! hold spaces itself. Users commit these files, so a reader must go on accepting every version
//! that was ever written. Lines with an unknown first word are skipped, which lets a version grow.
//!
//! ```text
//! cuda-driver-signatures 1
//! source kernels/blas.cu
//! format ptx
//! image <hash>
//! options <hash>
//! input <hash> kernels/blas.cu
//! kernel _Z5scalePKf scale
//!   max-threads 256 1 1
//!   param 8 8 integer
//!     type pointer 8 8 mut const float*
//!     type float 4 4 const const float
//! variable table constant 64 4 bytes table
//! end
//! ```

use std::{fmt, iter::Peekable, path::Path, str::FromStr};

use super::{Class, Kernel, Kind, Param, Signatures, Space, Type, Variable, text};
use crate::error::{Error, Result, bail};

const MAGIC: &str = "cuda-driver-signatures";
const VERSION: u32 = 1;
/// How many levels of pointer and array one type may have.
const MAX_TYPE_DEPTH: usize = 32;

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
    pub(crate) fn extension(self) -> &'static str {
        word_for(FORMATS, &self)
    }
}

/// The contents of a signature file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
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

type Words<T> = &'static [(&'static str, T)];
const FORMATS: Words<Format> = &[("ptx", Format::Ptx), ("fatbin", Format::Fatbin)];
const SPACES: Words<Space> = &[("global", Space::Global), ("constant", Space::Constant)];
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

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{MAGIC} {VERSION}")?;
        writeln!(f, "source {}", self.source)?;
        writeln!(f, "format {}", self.format.extension())?;
        writeln!(f, "image {}", self.image_hash)?;
        writeln!(f, "options {}", self.options_hash)?;
        for (hash, path) in &self.inputs {
            writeln!(f, "input {hash} {path}")?;
        }
        for kernel in &self.signatures.kernels {
            writeln!(f, "kernel {} {}", kernel.symbol, kernel.name)?;
            for alias in &kernel.aliases {
                writeln!(f, "  alias {alias}")?;
            }
            for (word, shape) in [
                ("max-threads", kernel.max_threads),
                ("required-threads", kernel.required_threads),
                ("required-cluster", kernel.required_cluster),
            ] {
                if let Some([x, y, z]) = shape {
                    writeln!(f, "  {word} {x} {y} {z}")?;
                }
            }
            for Param {
                size,
                align,
                class,
                ty,
            } in &kernel.params
            {
                writeln!(f, "  param {size} {align} {}", word_for(CLASSES, class))?;
                write_type(f, ty.as_ref())?;
            }
        }
        for Variable {
            symbol,
            name,
            space,
            size,
            align,
            class,
            ty,
        } in &self.signatures.variables
        {
            let (space, class) = (word_for(SPACES, space), word_for(CLASSES, class));
            writeln!(f, "variable {symbol} {space} {size} {align} {class} {name}")?;
            write_type(f, ty.as_ref())?;
        }
        writeln!(f, "end")
    }
}

fn write_type(f: &mut fmt::Formatter<'_>, mut next: Option<&Type>) -> fmt::Result {
    while let Some(Type {
        spelling,
        size,
        align,
        is_const,
        kind,
    }) = next
    {
        let word;
        (word, next) = match kind {
            Kind::Pointer(pointee) => ("pointer", Some(&**pointee)),
            Kind::Array(element) => ("array", Some(&**element)),
            plain => (word_for(PLAIN_KINDS, plain), None),
        };
        let constness = word_for(CONSTNESS, is_const);
        writeln!(f, "    type {word} {size} {align} {constness} {spelling}")?;
    }
    Ok(())
}

impl Record {
    /// Reads a signature file.
    ///
    /// # Errors
    /// If the file cannot be read or [`Record::parse`] refuses it.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&text::read(path)?)
            .map_err(|error| error.context(format!("cannot read `{}`", path.display())))
    }

    /// Reads the contents of a signature file, whatever its line ends.
    ///
    /// # Errors
    /// If it is not a signature file, is damaged, or is of a newer version.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = text::normalize(bytes);
        let text = String::from_utf8_lossy(&text);
        let numbered = text
            .lines()
            .zip(1..)
            .map(|(rest, number)| Line { rest, number });
        let lines = &mut numbered
            .filter(|line| !line.rest.trim().is_empty())
            .peekable();
        let version: u32 = line_starting(lines, MAGIC)?.number()?;
        if version != VERSION {
            bail!(
                "it has format version {version} and this `cuda-driver-build` reads {VERSION}; \
                 update `cuda-driver` and `cuda-driver-build`, or build it again"
            );
        }
        let mut record = Self {
            source: line_starting(lines, "source")?.rest(),
            format: line_starting(lines, "format")?.one_of(FORMATS)?,
            image_hash: line_starting(lines, "image")?.rest(),
            options_hash: line_starting(lines, "options")?.rest(),
            inputs: Vec::new(),
            signatures: Signatures::default(),
        };
        let Signatures { kernels, variables } = &mut record.signatures;
        while let Some(mut line) = lines.next() {
            match (line.word(), kernels.last_mut()) {
                ("input", _) => record.inputs.push((line.word().to_owned(), line.rest())),
                ("kernel", _) => {
                    let symbol = line.word().to_owned();
                    kernels.push(Kernel {
                        symbol,
                        name: line.rest(),
                        ..Kernel::default()
                    });
                }
                ("alias", Some(kernel)) => kernel.aliases.push(line.rest()),
                ("max-threads", Some(kernel)) => kernel.max_threads = line.shape()?,
                ("required-threads", Some(kernel)) => kernel.required_threads = line.shape()?,
                ("required-cluster", Some(kernel)) => kernel.required_cluster = line.shape()?,
                ("param", Some(kernel)) => kernel.params.push(Param {
                    size: line.number()?,
                    align: line.number()?,
                    class: line.one_of(CLASSES)?,
                    ty: read_type(lines, 0)?,
                }),
                ("variable", _) => variables.push(Variable {
                    symbol: line.word().to_owned(),
                    space: line.one_of(SPACES)?,
                    size: line.number()?,
                    align: line.number()?,
                    class: line.one_of(CLASSES)?,
                    name: line.rest(),
                    ty: read_type(lines, 0)?,
                }),
                ("end", _) => return Ok(record),
                ("param" | "type" | "<<<<<<<", _) => return Err(line.damaged()),
                _ => {}
            }
        }
        bail!("it is cut short; build it again")
    }
}

fn line_starting<'a>(lines: &mut impl Iterator<Item = Line<'a>>, word: &str) -> Result<Line<'a>> {
    let Some(mut line) = lines.next() else {
        bail!("it is cut short; build it again")
    };
    if line.word() == word {
        Ok(line)
    } else {
        Err(line.damaged())
    }
}

fn read_type<'a>(
    lines: &mut Peekable<impl Iterator<Item = Line<'a>>>,
    depth: usize,
) -> Result<Option<Type>> {
    let Some(mut line) = lines.next_if(|line| line.clone().word() == "type") else {
        return Ok(None);
    };
    if depth == MAX_TYPE_DEPTH {
        bail!(
            "line {}: types nest deeper than {MAX_TYPE_DEPTH}",
            line.number
        );
    }
    line.word();
    let mut inner = || {
        read_type(lines, depth + 1)?
            .map(Box::new)
            .ok_or_else(|| line.damaged())
    };
    let word = line.clone().word();
    let kind = match word {
        "pointer" => Kind::Pointer(inner()?),
        "array" => Kind::Array(inner()?),
        _ => line.clone().one_of(PLAIN_KINDS)?,
    };
    line.word();
    let (size, align, is_const) = (line.number()?, line.number()?, line.one_of(CONSTNESS)?);
    Ok(Some(Type {
        spelling: line.rest(),
        size,
        align,
        is_const,
        kind,
    }))
}

/// The fields of one line that are still to be read.
#[derive(Clone)]
struct Line<'a> {
    rest: &'a str,
    number: usize,
}

impl<'a> Line<'a> {
    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        word
    }

    fn rest(&self) -> String {
        self.rest.trim().to_owned()
    }

    fn number<T: FromStr>(&mut self) -> Result<T> {
        self.word().parse().map_err(|_| self.damaged())
    }

    fn shape(&mut self) -> Result<Option<[u32; 3]>> {
        Ok(Some([self.number()?, self.number()?, self.number()?]))
    }

    fn one_of<T: Clone>(&mut self, words: Words<T>) -> Result<T> {
        let word = self.word();
        let known = words.iter().find(|(known, _)| *known == word);
        known
            .map(|(_, value)| value.clone())
            .ok_or_else(|| self.damaged())
    }

    fn damaged(&self) -> Error {
        let number = self.number;
        Error::new(format!(
            "line {number} does not belong in a signature file; build it again"
        ))
    }
}
