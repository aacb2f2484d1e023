//! The names of GPU architectures, as nvcc, CMake and PyTorch write them.

use std::{fmt, str::FromStr};

use crate::{Error, Result};

/// A compute capability, such as `90a`. Any number is accepted, since compilers will learn more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Architecture {
    pub(super) number: u16,
    pub(super) suffix: Option<char>,
}

impl Architecture {
    /// The default: the first with independent thread scheduling.
    pub(super) const PORTABLE: Self = Self::plain(70);

    pub(super) const fn plain(number: u16) -> Self {
        Self {
            number,
            suffix: None,
        }
    }

    /// Whether a GPU of the `other` architecture runs PTX for this one.
    pub(super) fn covers(self, other: Self) -> bool {
        match self.suffix {
            None => self.number <= other.number,
            Some('f') => self.number <= other.number && self.number / 10 == other.number / 10,
            Some(_) => self.number == other.number,
        }
    }

    /// The oldest PTX version, from 7.0 up, that has this architecture, unless it is too new to be listed.
    pub(super) fn ptx_version(self) -> Option<(u32, u32)> {
        Some(match (self.number, self.suffix) {
            (..=80, _) => (7, 0),
            (86, _) => (7, 1),
            (87, _) => (7, 4),
            (89 | 90, None) => (7, 8),
            (90, _) => (8, 0),
            (100 | 101, None | Some('a')) => (8, 6),
            (120, None | Some('a')) => (8, 7),
            (100 | 101 | 103 | 120 | 121, _) => (8, 8),
            (88 | 110, _) => (9, 0),
            _ => return None,
        })
    }
}

/// What an image holds for one architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Code {
    pub(super) architecture: Architecture,
    pub(super) has_machine_code: bool,
    pub(super) has_ptx: bool,
}

impl Code {
    pub(super) const fn both(architecture: Architecture) -> Self {
        Self {
            architecture,
            has_machine_code: true,
            has_ptx: true,
        }
    }
}

/// One item of a list of architectures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Request {
    One(Code),
    /// Those of this machine's GPUs.
    Native,
    /// All that the compiler knows.
    All,
    /// The first of each generation that it knows.
    AllMajor,
}

impl Request {
    /// Each text may itself be a list, as `TORCH_CUDA_ARCH_LIST` is. The result is sorted, with no repeats.
    pub(super) fn list<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Vec<Self>> {
        let items = texts.into_iter().flat_map(|it| it.split([',', ';', ' ']));
        let items = items.filter(|item| !item.is_empty());
        let mut list = items.map(str::parse).collect::<Result<Vec<_>>>()?;
        list.sort();
        list.dedup();
        Ok(list)
    }
}

impl FromStr for Request {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let (name, ending) = lower.split_at(lower.find(['-', '+']).unwrap_or(lower.len()));
        let (has_machine_code, has_ptx) = match (name, ending) {
            ("native", "") => return Ok(Self::Native),
            ("all", "") => return Ok(Self::All),
            ("all", "-major") => return Ok(Self::AllMajor),
            (_, "" | "+ptx") => (true, true),
            (_, "-real") => (true, false),
            (_, "-virtual") => (false, true),
            _ => return Err(not_an_architecture(text)),
        };
        Ok(Self::One(Code {
            architecture: name.parse().map_err(|_| not_an_architecture(text))?,
            has_machine_code,
            has_ptx,
        }))
    }
}

/// Committed signature files hold a hash of this text.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(it) if !it.has_ptx => write!(f, "{}-real", it.architecture),
            Self::One(it) if !it.has_machine_code => write!(f, "{}-virtual", it.architecture),
            Self::One(it) => it.architecture.fmt(f),
            Self::Native => f.write_str("native"),
            Self::All => f.write_str("all"),
            Self::AllMajor => f.write_str("all-major"),
        }
    }
}

fn not_an_architecture(text: &str) -> Error {
    Error::new(format!(
        "`{text}` is not an architecture; write one as `80`, `8.0`, `sm_80`, `90a`, `8.6+PTX`, `80-real` or \
         `80-virtual`, or ask for `native`, `all-major` or `all`"
    ))
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let name = lower
            .trim_start_matches("sm_")
            .trim_start_matches("compute_");
        let suffix = name.chars().last().filter(char::is_ascii_lowercase);
        let digits = &name[..name.len() - usize::from(suffix.is_some())];
        let digits = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
            _ => digits.to_owned(),
        };
        match digits.parse() {
            Ok(number @ 30..) => Ok(Self { number, suffix }),
            _ => Err(not_an_architecture(text)),
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.number)?;
        self.suffix.map_or(Ok(()), |suffix| write!(f, "{suffix}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_read() {
        for (text, name) in [
            ("80", "80"),
            ("8.6", "86"),
            (" SM_90a ", "90a"),
            ("compute_100f", "100f"),
            ("12.0", "120"),
            ("990", "990"),
            ("8.6+PTX", "86"),
            ("9.0a+PTX", "90a"),
            ("80-real", "80-real"),
            ("90a-virtual", "90a-virtual"),
            ("native", "native"),
            ("All", "all"),
            ("all-major", "all-major"),
        ] {
            assert_eq!(text.parse::<Request>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn anything_else_is_refused_by_name() {
        for text in [
            "",
            "8",
            "80-major",
            "native+PTX",
            "80,90",
            "8.",
            "8.10",
            "é",
            "90$(x)",
        ] {
            let error = text.parse::<Request>().unwrap_err().to_string();
            assert!(error.contains(&format!("`{text}`")), "{error}");
        }
    }
}
