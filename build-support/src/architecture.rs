//! The name of a GPU architecture.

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
            _ => Err(Error::new(format!(
                "`{text}` is not an architecture; write one as `80`, `8.0`, `sm_80` or `90a`"
            ))),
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
        ] {
            assert_eq!(text.parse::<Architecture>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn anything_else_is_refused_by_name() {
        for text in ["", "8", "native", "80,90", "8.", "8.10", "é", "90$(x)"] {
            let error = text.parse::<Architecture>().unwrap_err().to_string();
            assert!(error.contains(&format!("`{text}`")), "{error}");
        }
    }
}
