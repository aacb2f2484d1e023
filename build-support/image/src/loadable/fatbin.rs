//! A fatbin: a header, then entries that each hold PTX or a cubin.

use std::ops::Range;

use super::binary::{Shapes, damaged, field, part};
use super::cubin;
use crate::error::Result;

pub(super) const MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();

const HEADER_SIZE: u64 = 16;
/// The part of an entry's header that every version has.
const ENTRY_HEADER_SIZE: u64 = 48;

const PTX: u64 = 1;
const CUBIN: u64 = 2;
/// One flag for each compression method.
const COMPRESSED: u64 = 0xf000;

/// Checks that every entry lies inside `bytes`, and the contents of those not compressed.
pub(super) fn check(bytes: &[u8]) -> Result<Shapes<'_>, String> {
    let mut shapes = Shapes::new();
    entries(bytes, &mut shapes)?;
    Ok(shapes)
}

/// One fatbin with the entries of all these.
///
/// # Errors
/// If one is damaged.
pub fn join(fatbins: &[Vec<u8>]) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    for bytes in fatbins {
        let found =
            entries(bytes, &mut Shapes::new()).map_err(|fault| damaged("fatbin", &fault))?;
        all.extend(found.into_iter().map(|entry| &bytes[entry]));
    }
    Ok(from_entries(&all))
}

/// `None` unless `bytes` is a fatbin with both PTX and other entries.
pub(super) fn only_ptx(bytes: &[u8]) -> Option<Vec<u8>> {
    let all = entries(
        bytes.starts_with(MAGIC).then_some(bytes)?,
        &mut Shapes::new(),
    )
    .ok()?;
    let ptx = all.iter().map(|entry| &bytes[entry.clone()]);
    let ptx = Vec::from_iter(ptx.filter(|entry| field(entry, 0, 2) == PTX));
    (1..all.len())
        .contains(&ptx.len())
        .then(|| from_entries(&ptx))
}

/// Rewrites the uncompressed PTX of each fatbin that lies somewhere in `file`. `edit` returns a version, and text of
/// that version and the same length.
///
/// # Errors
/// Those of `edit`.
pub fn edit_ptx<E>(
    file: &mut [u8],
    edit: impl Fn(&str) -> Result<((u32, u32), String), E>,
) -> Result<(), E> {
    // A fatbin is aligned to eight bytes.
    for start in (0..file.len()).step_by(8) {
        if !file[start..].starts_with(MAGIC) {
            continue;
        }
        for entry in entries(&file[start..], &mut Shapes::new()).unwrap_or_default() {
            let entry = &mut file[start..][entry];
            let (header, code) = entry.split_at_mut(field(entry, 4, 4) as usize);
            let is_text = field(header, 0, 2) == PTX && field(header, 40, 8) & COMPRESSED == 0;
            if let (true, Ok(text)) = (is_text, str::from_utf8(code)) {
                let ((major, minor), text) = edit(text.trim_end_matches('\0'))?;
                code[..text.len()].copy_from_slice(text.as_bytes());
                header[24..28].copy_from_slice(&(major << 16 | minor).to_le_bytes());
            }
        }
    }
    Ok(())
}

fn from_entries(entries: &[&[u8]]) -> Vec<u8> {
    const VERSION: u16 = 1;
    let content = entries.concat();
    let size = (content.len() as u64).to_le_bytes();
    [
        MAGIC,
        &VERSION.to_le_bytes(),
        &(HEADER_SIZE as u16).to_le_bytes(),
        &size,
        &content,
    ]
    .concat()
}

/// Checks the entries, and returns where each is.
fn entries<'a>(bytes: &'a [u8], shapes: &mut Shapes<'a>) -> Result<Vec<Range<usize>>, String> {
    let header = part(bytes, 0, HEADER_SIZE, "its header")?;
    let header_size = field(header, 6, 2);
    if header_size < HEADER_SIZE {
        return Err(format!(
            "its header claims to be only {header_size} bytes long"
        ));
    }
    let mut rest = part(bytes, header_size, field(header, 8, 8), "its content")?;
    if rest.is_empty() {
        return Err("it has no entries".into());
    }
    let (mut start, mut found) = (header_size as usize, Vec::new());
    while !rest.is_empty() {
        let size = check_entry(rest, shapes)
            .map_err(|fault| format!("in entry {}, {fault}", found.len()))?;
        found.push(start..start + size);
        (start, rest) = (start + size, &rest[size..]);
    }
    Ok(found)
}

/// Checks the entry that `bytes` starts with, and returns its size.
fn check_entry<'a>(bytes: &'a [u8], shapes: &mut Shapes<'a>) -> Result<usize, String> {
    let header = part(bytes, 0, ENTRY_HEADER_SIZE, "the header")?;
    let header_size = field(header, 4, 4);
    if header_size < ENTRY_HEADER_SIZE {
        return Err(format!(
            "the header claims to be only {header_size} bytes long"
        ));
    }
    let code = part(bytes, header_size, field(header, 8, 8), "the code")?;
    let entry = &bytes[..header_size as usize + code.len()];

    part(
        entry,
        field(header, 32, 4),
        field(header, 36, 4),
        "the name",
    )?;
    let options = field(header, 20, 4);
    if field(header, 0, 2) == PTX && options != 0 {
        let place = part(entry, options, 8, "the place of the options")?;
        part(
            entry,
            field(place, 0, 4),
            field(place, 4, 4),
            "the text of the options",
        )?;
    }

    if field(header, 40, 8) & COMPRESSED != 0 {
        part(code, 0, field(header, 16, 4), "the compressed code")?;
    } else if field(header, 0, 2) == CUBIN {
        shapes.extend(cubin::check(code)?);
    }
    Ok(entry.len())
}
