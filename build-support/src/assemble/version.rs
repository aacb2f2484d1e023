//! Gives PTX the oldest version that has all that it uses.
//!
//! nvcc writes its own version, and a driver refuses any that is newer than itself without reading further. But the
//! assembler holds each instruction against the version, so it can tell how old a one would do.

use crate::{Error, Result, architecture::Architecture, image::Ptx, preprocessed::offset};

/// That of CUDA 12.0, the oldest driver.
pub(super) const OLDEST: (u32, u32) = (8, 0);

/// Offers `attempt` the text with ever newer versions, up to its own, and returns the first that it accepts.
pub(super) fn lower<T>(
    text: &str,
    architecture: Architecture,
    attempt: impl Fn(&str) -> Result<T>,
) -> Result<((u32, u32), T)> {
    let own = number_in(text).and_then(parse).unwrap_or(OLDEST);
    let mut version = architecture
        .ptx_version()
        .map_or(own, |it| it.max(OLDEST).min(own));
    loop {
        match attempt(&with(text, version)) {
            Ok(result) => return Ok((version, result)),
            Err(error) if version == own => return Err(error),
            Err(error) => {
                version = demanded(&error)
                    .filter(|it| *it > version)
                    .map_or(own, |it| it.min(own))
            }
        }
    }
}

/// The text with another `.version`.
pub(super) fn with(text: &str, (major, minor): (u32, u32)) -> String {
    let Some(old) = number_in(text) else {
        return text.to_owned();
    };
    let at = offset(text, old);
    format!(
        "{}{:2$}{3}",
        &text[..at],
        format!("{major}.{minor}"),
        old.len(),
        &text[at + old.len()..]
    )
}

fn number_in(text: &str) -> Option<&str> {
    Ptx::tokens(text).nth(1)
}

fn parse(number: &str) -> Option<(u32, u32)> {
    let (major, minor) = number.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

/// The newest in messages such as `Feature 'x' requires PTX ISA .version 8.3 or later`.
fn demanded(error: &Error) -> Option<(u32, u32)> {
    let text = error.to_string();
    let numbers = text.split("version ").skip(1);
    numbers
        .filter_map(|it| parse(it.split_whitespace().next()?.trim_end_matches('.')))
        .max()
}
