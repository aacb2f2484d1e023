//! What the checks of cubins and of fatbins share.

use crate::behaviour::RequiredShape;
use crate::error::Error;

/// Kernels' symbols, each with what its machine code demands of a launch.
pub(super) type Shapes<'a> = Vec<(&'a [u8], RequiredShape)>;

/// The `len` bytes at `offset`, or a complaint that names them as `what`.
pub(super) fn part<'a>(
    bytes: &'a [u8],
    offset: u64,
    len: u64,
    what: &str,
) -> Result<&'a [u8], String> {
    let end = u128::from(offset) + u128::from(len);
    if end > bytes.len() as u128 {
        let size = bytes.len();
        return Err(format!(
            "{what} ends at byte {end}, but there are only {size}"
        ));
    }
    Ok(&bytes[offset as usize..end as usize])
}

/// The little-endian number of `width` bytes at `offset`, in a header of checked length.
pub(super) fn field(header: &[u8], offset: usize, width: usize) -> u64 {
    let mut bytes = [0; 8];
    bytes[..width].copy_from_slice(&header[offset..offset + width]);
    u64::from_le_bytes(bytes)
}

pub(super) fn damaged(format: &str, fault: &str) -> Error {
    Error::new(format!(
        "the {format} is truncated or damaged: {fault}; build or copy it again"
    ))
}
