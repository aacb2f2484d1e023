//! Bounds checks for a cubin, which is a 64-bit little-endian ELF file.

use super::binary::{Shapes, field, part};
use crate::behaviour::RequiredShape;

pub(super) const MAGIC: &[u8] = b"\x7fELF";

const MACHINE_CUDA: u64 = 190;
const HEADER_SIZE: u64 = 64;
const SECTION_SIZE: u64 = 64;
const SEGMENT_SIZE: u64 = 56;
const SYMBOL_SIZE: usize = 24;

const SYMBOL_TABLE: u64 = 2;
const STRING_TABLE: u64 = 3;
/// The kind of `.nv.info` sections, and two of the attributes in them, as ptxas writes `.reqntid` and `.blocksareclusters`.
const ATTRIBUTES: u64 = 0x7000_0000;
const REQUIRED_BLOCK: u8 = 0x10;
const BLOCKS_ARE_CLUSTERS: u8 = 0x5b;
/// Kinds of section that take no room in the file: ELF's null and no-bits, then CUDA's global,
/// local, shared and reserved shared memory.
const WITHOUT_DATA: [u64; 6] = [0, 8, 0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];
/// Section numbers from here up have special meanings.
const RESERVED_INDEX: u64 = 0xff00;
/// Says that the real section number is stored elsewhere.
const EXTENDED_INDEX: u64 = 0xffff;

struct Section<'a> {
    name: u64,
    kind: u64,
    link: u64,
    data: &'a [u8],
}

/// Checks that every table, section and name lies inside `bytes`, and reads the kernels' shapes.
pub(super) fn check(bytes: &[u8]) -> Result<Shapes<'_>, String> {
    let header = part(bytes, 0, HEADER_SIZE, "its header")?;
    let machine = field(header, 18, 2);
    if header[4..6] != [2, 1] || machine != MACHINE_CUDA {
        return Err(format!(
            "it is an ELF file for machine {machine}, not 64-bit CUDA ({MACHINE_CUDA})"
        ));
    }

    let sections = sections(bytes, header)?;
    let names = match field(header, 62, 2) {
        EXTENDED_INDEX => sections[0].link,
        index => index,
    };
    let names = strings(&sections, names)?;
    let mut symbol_bytes = 0;
    for (index, section) in sections.iter().enumerate().skip(1) {
        if section.name >= names.len() as u64 || section.link >= sections.len() as u64 {
            return Err(format!(
                "the name or link of section {index} points outside its table"
            ));
        }
        if section.kind == SYMBOL_TABLE {
            // Sections could all name the same bytes, which would make this loop quadratic.
            symbol_bytes += section.data.len();
            if symbol_bytes > bytes.len() {
                return Err("its symbol tables overlap".into());
            }
            check_symbols(section, &sections)?;
        }
    }

    let place = (field(header, 32, 8), field(header, 56, 2));
    for segment in table(
        bytes,
        place,
        field(header, 54, 2),
        SEGMENT_SIZE,
        "the segment table",
    )? {
        part(
            bytes,
            field(segment, 8, 8),
            field(segment, 32, 8),
            "a segment",
        )?;
    }
    let mut shapes = Shapes::new();
    let mut budget = bytes.len();
    for section in sections.iter().skip(1).filter(|it| it.kind == ATTRIBUTES) {
        let name = names[section.name as usize..]
            .split(|&byte| byte == 0)
            .next()
            .unwrap_or_default();
        budget = (budget.checked_sub(name.len() + section.data.len()))
            .ok_or("its attribute sections overlap")?;
        shapes.extend(
            name.strip_prefix(b".nv.info.")
                .zip(Some(required_shape(section.data))),
        );
    }
    Ok(shapes)
}

/// Reads a kernel's attributes. Each has a format, a kind and two more bytes, which in format 4 are the length of what follows.
fn required_shape(mut attributes: &[u8]) -> RequiredShape {
    let mut shape = RequiredShape::default();
    while let Some((&[format, kind, low, high], rest)) = attributes.split_first_chunk() {
        let len = if format == 4 {
            u16::from_le_bytes([low, high])
        } else {
            0
        };
        let Some((value, rest)) = rest.split_at_checked(len.into()) else {
            break;
        };
        match (kind, value.as_chunks().0) {
            (REQUIRED_BLOCK, &[x, y, z]) => shape.block = Some([x, y, z].map(u32::from_le_bytes)),
            (BLOCKS_ARE_CLUSTERS, _) => shape.grid_counts_clusters = true,
            _ => {}
        }
        attributes = rest;
    }
    shape
}

/// The entries of the table at `(offset, count)`.
fn table<'a>(
    bytes: &'a [u8],
    (offset, count): (u64, u64),
    stated_size: u64,
    size: u64,
    what: &str,
) -> Result<impl Iterator<Item = &'a [u8]> + use<'a>, String> {
    if count > 0 && stated_size != size {
        return Err(format!(
            "{what} has entries of {stated_size} bytes instead of {size}"
        ));
    }
    Ok(part(bytes, offset, count.saturating_mul(size), what)?.chunks_exact(size as usize))
}

/// The sections, of which there is at least one.
fn sections<'a>(bytes: &'a [u8], header: &[u8]) -> Result<Vec<Section<'a>>, String> {
    const WHAT: &str = "the section table";
    let offset = field(header, 40, 8);
    let count = match field(header, 60, 2) {
        // A count too large for the header is kept as the size of section 0.
        0 if offset != 0 => field(part(bytes, offset, SECTION_SIZE, WHAT)?, 32, 8),
        count => count,
    };
    if count == 0 {
        return Err("it has no sections".into());
    }
    table(
        bytes,
        (offset, count),
        field(header, 58, 2),
        SECTION_SIZE,
        WHAT,
    )?
    .map(|entry| {
        let kind = field(entry, 4, 4);
        let data = if WITHOUT_DATA.contains(&kind) {
            &[]
        } else {
            part(bytes, field(entry, 24, 8), field(entry, 32, 8), "a section")?
        };
        Ok(Section {
            name: field(entry, 0, 4),
            kind,
            link: field(entry, 40, 4),
            data,
        })
    })
    .collect()
}

/// The string table at `index`, in which every offset starts a terminated string.
fn strings<'a>(sections: &[Section<'a>], index: u64) -> Result<&'a [u8], String> {
    sections
        .get(index as usize)
        .filter(|section| section.kind == STRING_TABLE && section.data.last() == Some(&0))
        .map(|section| section.data)
        .ok_or_else(|| format!("section {index} should be a table of terminated names"))
}

fn check_symbols(symbols: &Section<'_>, sections: &[Section<'_>]) -> Result<(), String> {
    let names = strings(sections, symbols.link)?;
    if !symbols.data.len().is_multiple_of(SYMBOL_SIZE) {
        return Err("its symbol table ends inside a symbol".into());
    }
    let missing = sections.len() as u64..RESERVED_INDEX;
    let stray = symbols.data.chunks_exact(SYMBOL_SIZE).position(|symbol| {
        field(symbol, 0, 4) >= names.len() as u64 || missing.contains(&field(symbol, 6, 2))
    });
    match stray {
        Some(index) => Err(format!(
            "the name or section of symbol {index} does not exist"
        )),
        None => Ok(()),
    }
}
