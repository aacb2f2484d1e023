//! Parses the attributes that a parameter and a field can both have.

use syn::{Attribute, LitInt};

use super::attributes::{take_flag, take_one};
use crate::errors::bail;
use crate::syntax::PointerAttributes;

/// Removes them from `attrs`.
pub(crate) fn take(attrs: &mut Vec<Attribute>) -> syn::Result<PointerAttributes> {
    let aligned = |attr: Attribute| match attr
        .parse_args::<LitInt>()
        .and_then(|it| it.base10_parse::<usize>())
    {
        Ok(bytes) if bytes.is_power_of_two() && bytes <= 256 => Ok((attr, bytes)),
        _ => bail!(
            attr,
            "give the alignment in bytes, as a power of two up to 256: `#[aligned(16)]`"
        ),
    };
    Ok(PointerAttributes {
        read_only: take_flag(attrs, "read_only")?,
        aligned: take_one(attrs, "aligned")?.map(aligned).transpose()?,
    })
}
