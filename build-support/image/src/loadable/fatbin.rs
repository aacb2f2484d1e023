//! Bounds checks for a fatbin: a header, then entries that each hold PTX or a cubin.

use super::binary::{Shapes, field, part};
use super::cubin;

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
    let (mut index, mut shapes) = (0, Shapes::new());
    while !rest.is_empty() {
        let size =
            check_entry(rest, &mut shapes).map_err(|fault| format!("in entry {index}, {fault}"))?;
        rest = &rest[size..];
        index += 1;
    }
    Ok(shapes)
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
