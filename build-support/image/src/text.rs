//! Reads text as editors save it.

use std::{fs::File, io::Read, path::Path};

use encoding_rs_io::DecodeReaderBytesBuilder;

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

/// The text with UTF-16 turned to UTF-8, and no byte-order mark.
///
/// Other bytes are kept as they are, so Latin-1 stays Latin-1. Committed hashes depend on that.
pub fn decode(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(bytes.len());
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
        .read_to_end(&mut text)
        .expect("a slice can always be read, and bad UTF-16 is replaced");
    text
}

/// The text as [`decode`] gives it, with LF ending every line.
pub fn normalize(bytes: &[u8]) -> Vec<u8> {
    let text = decode(bytes);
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
    unix
}
