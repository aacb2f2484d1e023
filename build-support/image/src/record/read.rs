//! Reads a signature file of any version.

use std::{iter::Peekable, path::Path, str::FromStr};

use super::{
    ANSWERS, AXES, CLASSES, CONSTNESS, FORMATS, FUNCTIONS_MAGIC, MAGIC, PLAIN_KINDS, REACHES,
    Record, SPACES, Words,
};
use crate::behaviour::{Behaviour, PointerUse};
use crate::error::{Error, Result, bail};
use crate::index_limits::Extents;
use crate::signatures::{
    Function, Kernel, Kind, Member, Param, Signatures, Struct, Type, Variable,
};
use crate::text;

/// How many levels of pointer and array one type may have.
const MAX_TYPE_DEPTH: usize = 32;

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
        let lines = &mut lines_of(&text);
        let version: u32 = line_starting(lines, MAGIC)?.number()?;
        if !(1..=Self::VERSION).contains(&version) {
            bail!(
                "it has format version {version} and this release reads up to {}; \
                 update `cuda-driver` and `cuda-driver-build`, or build it again",
                Self::VERSION
            );
        }
        let mut record = Self {
            version,
            source: line_starting(lines, "source")?.rest(),
            format: line_starting(lines, "format")?.one_of(FORMATS)?,
            image_hash: line_starting(lines, "image")?.rest(),
            options_hash: line_starting(lines, "options")?.rest(),
            inputs: Vec::new(),
            signatures: Signatures::default(),
        };
        record.signatures = read_signatures(lines, &mut record.inputs)?;
        Ok(record)
    }
}

/// Reads a file of functions: the name of their source, and their signatures.
pub(crate) fn read_functions(text: &str) -> Result<(String, Signatures)> {
    let lines = &mut lines_of(text);
    let source = line_starting(lines, FUNCTIONS_MAGIC)?.rest();
    Ok((source, read_signatures(lines, &mut Vec::new())?))
}

fn lines_of(text: &str) -> Peekable<impl Iterator<Item = Line<'_>>> {
    let numbered = text
        .lines()
        .zip(1..)
        .map(|(rest, number)| Line { rest, number });
    numbered
        .filter(|line| !line.rest.trim().is_empty())
        .peekable()
}

/// All that follows a file's heading.
fn read_signatures<'a>(
    lines: &mut Peekable<impl Iterator<Item = Line<'a>>>,
    inputs: &mut Vec<(String, String)>,
) -> Result<Signatures> {
    let mut signatures = Signatures::default();
    let Signatures {
        kernels,
        variables,
        functions,
        structs,
    } = &mut signatures;
    while let Some(mut line) = lines.next() {
        match (line.word(), kernels.last_mut()) {
            ("input", _) => inputs.push((line.word().to_owned(), line.rest())),
            ("kernel", _) => {
                let symbol = line.word().to_owned();
                kernels.push(Kernel {
                    symbol,
                    name: line.rest(),
                    ..Kernel::default()
                });
            }
            ("alias", Some(kernel)) => kernel.aliases.push(line.rest()),
            ("names", Some(kernel)) => {
                kernel.param_names = line.rest.split_whitespace().map(str::to_owned).collect();
            }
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
                escapes: false,
            }),
            ("escapes", _) => variables.last_mut().ok_or_else(|| line.damaged())?.escapes = true,
            ("code", Some(kernel)) => kernel.behaviours.push(Behaviour {
                architecture: line.number()?,
                ..Behaviour::default()
            }),
            ("function", _) => functions.push(Function {
                name: line.rest(),
                params: Vec::new(),
                result: read_type(lines, 0)?.ok_or_else(|| line.damaged())?,
            }),
            ("takes", _) => {
                let ty = read_type(lines, 0)?.ok_or_else(|| line.damaged())?;
                let function = functions.last_mut().ok_or_else(|| line.damaged())?;
                function.params.push(ty.into());
            }
            ("struct", _) => structs.push(Struct {
                name: line.rest(),
                ..Struct::default()
            }),
            ("hidden", _) => {
                structs.last_mut().ok_or_else(|| line.damaged())?.hidden = Some(line.rest())
            }
            ("member", _) => structs
                .last_mut()
                .ok_or_else(|| line.damaged())?
                .members
                .push(Member {
                    offset: line.number()?,
                    name: line.rest(),
                    ty: read_type(lines, 0)?.ok_or_else(|| line.damaged())?,
                }),
            ("end", _) => return Ok(signatures),
            ("param" | "type" | "<<<<<<<", _) => return Err(line.damaged()),
            (word, kernel) => {
                if let Some(behaviour) = kernel.and_then(|it| it.behaviours.last_mut()) {
                    read_fact(behaviour, word, line)?;
                }
            }
        }
    }
    bail!("it is cut short; build it again")
}

/// One of the lines under `code`.
fn read_fact(it: &mut Behaviour, word: &str, mut line: Line<'_>) -> Result<()> {
    match word {
        "block" => it.shape.block = line.shape()?,
        "grid-counts-clusters" => it.shape.grid_counts_clusters = true,
        "pointer" => it.pointers.push(PointerUse {
            param: line.number()?,
            offset: match line.word() {
                "any" => None,
                offset => Some(offset.parse().map_err(|_| line.damaged())?),
            },
            stores: line.one_of(ANSWERS)?,
            align: Some(line.number()?)
                .filter(|it: &u32| it.count_ones() <= 1)
                .ok_or_else(|| line.damaged())?,
        }),
        "uses" => {
            let writes = line.one_of(ANSWERS)?;
            it.variables.push((line.rest(), writes));
        }
        "follows-pointers" => it.follows_pointers = line.one_of(REACHES)?,
        "waits" => it.waits = line.one_of(ANSWERS)?,
        "has-effects" => it.has_effects = true,
        "dynamic-shared" => it.dynamic_shared = line.one_of(ANSWERS)?,
        "thread-index" => {
            let axis = line.one_of(AXES)?;
            it.reads_thread_index[axis] = line.one_of(ANSWERS)?;
        }
        "block-index" => {
            let axis = line.one_of(AXES)?;
            it.reads_block_index[axis] = line.one_of(ANSWERS)?;
        }
        "index-limit" => {
            let (most, extents) = (line.number()?, Extents::parse(line.word()));
            it.index_limits
                .insert(extents.ok_or_else(|| line.damaged())?, most);
        }
        _ => {}
    }
    Ok(())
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
