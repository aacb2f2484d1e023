//! Takes our attributes off an item.

use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, Token};

use crate::errors::bail;

/// Removes the attributes with this name.
pub(super) fn take(attrs: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    attrs
        .extract_if(.., |attr| attr.path().is_ident(name))
        .collect()
}

/// Removes the attribute with this name, which may not be repeated.
pub(super) fn take_one(attrs: &mut Vec<Attribute>, name: &str) -> syn::Result<Option<Attribute>> {
    let mut found = take(attrs, name).into_iter();
    match (found.next(), found.next()) {
        (_, Some(second)) => bail!(second, "`#[{name}]` is given twice"),
        (first, None) => Ok(first),
    }
}

pub(super) fn comma_separated(attr: &Attribute) -> syn::Result<Punctuated<Expr, Token![,]>> {
    attr.parse_args_with(Punctuated::parse_terminated)
}

/// The same, for an attribute that has no arguments.
pub(crate) fn take_flag(attrs: &mut Vec<Attribute>, name: &str) -> syn::Result<Option<Attribute>> {
    let attr = take_one(attrs, name)?;
    attr.iter()
        .try_for_each(|attr| attr.meta.require_path_only().map(drop))?;
    Ok(attr)
}
