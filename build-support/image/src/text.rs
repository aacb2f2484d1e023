//! Reads text as editors save it.

use std::{borrow::Cow, fs::File, io::Read, path::Path};

use crate::error::{Error, Result, bail};

/// The largest file that is read.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// Reads a whole file, unless it is over the limit.
///
/// # Errors
/// If it cannot be read, or is over 1 GiB.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let len = file.metadata().map_err(Error::reading(path))?.len();
    let mut bytes = Vec::new();
    if len <= MAX_FILE_BYTES {
        let mut limited = file.take(MAX_FILE_BYTES + 1);
        limited
            .read_to_end(&mut bytes)
            .map_err(Error::reading(path))?;
    }
    if len.max(bytes.len() as u64) > MAX_FILE_BYTES {
        bail!(
            "cannot read `{}`: it is larger than the limit of 1 GiB",
            path.display()
        );
    }
    Ok(bytes)
}

/// The text with UTF-16 turned to UTF-8, no byte-order mark, and LF ending every line.
/// Other bytes are kept as they are, so Latin-1 stays Latin-1.
pub fn normalize(bytes: &[u8]) -> Cow<'_, [u8]> {
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => from_utf16(rest, u16::from_le_bytes).into(),
        [0xFE, 0xFF, rest @ ..] => from_utf16(rest, u16::from_be_bytes).into(),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => Cow::Borrowed(rest),
    };
    if !text.contains(&b'\r') {
        return text;
    }
    let mut unix = Vec::with_capacity(text.len());
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'\r' if text.get(at + 1) == Some(&b'\n') => {}
            b'\r' => unix.push(b'\n'),
            _ => unix.push(byte),
        }
    }
    unix.into()
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Vec<u8> {
    let units: Vec<_> = bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
    String::from_utf16_lossy(&units).into_bytes()
}
