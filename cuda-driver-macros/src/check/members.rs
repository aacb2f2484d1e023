//! Writes down a C++ type for `cuda-driver`, which compares it with the Rust type as the declaration compiles.

use cuda_driver_image::{self as cpp, Kind, Part, Shape};
use proc_macro2::TokenStream;
use quote::quote;
use syn::Type;

use crate::source::Image;
use crate::syntax::Scalar;

/// An expression for the `Comparison` of `rust`, a `Named` of the type `declared`, with `ty`.
///
/// `None` if the image records no members, or the types' names tell all there is to know.
pub(super) fn comparison(
    rust: &TokenStream,
    declared: &Type,
    ty: &cpp::Type,
    in_buffer: bool,
    image: &Image,
) -> Option<TokenStream> {
    let is_open = ty.size == 0 && image.signatures.struct_of(ty).is_none();
    if !image.expects_types || is_open || Scalar::of(declared).is_some() && !is_compound(ty) {
        return None;
    }
    let parts = image.signatures.parts(ty, !in_buffer);
    let parts = parts.iter().map(part);
    Some(quote!(__cuda::Comparison::new(#rust, &[#(#parts),*], #in_buffer)))
}

/// Whether it is no single number or pointer.
pub(super) fn is_compound(ty: &cpp::Type) -> bool {
    matches!(ty.kind, Kind::Struct | Kind::Array(_) | Kind::Other)
}

/// Whether C++ keeps back some of what is in it, so that any declaration has to vouch for that.
pub(super) fn is_hidden(ty: &cpp::Type, image: &Image) -> bool {
    let parts = image.signatures.parts(ty, true);
    image.expects_types && parts.iter().any(|it| hides_members(it, &parts))
}

/// Whether one of `parts` has members that are unknown, or overlap.
pub(super) fn hides_members(part: &Part<'_>, parts: &[Part<'_>]) -> bool {
    let mut neighbours = part.inside(parts).windows(2);
    matches!(part.shape, Shape::Hidden(_) | Shape::Other)
        || neighbours.any(|pair| pair[1].offset < pair[0].offset + pair[0].size)
}

fn part(part: &Part<'_>) -> TokenStream {
    let Part {
        name,
        keys,
        offset,
        spelling,
        size,
        align,
        shape,
        inner: (start, len),
    } = part;
    let shape: TokenStream =
        (format!("{shape:?}").parse()).expect("`Debug` writes a variant as Rust does");
    quote!(__cuda::Part {
        name: #name,
        keys: [#(#keys),*],
        offset: #offset,
        spelling: #spelling,
        size: #size,
        align: #align,
        shape: __cuda::Shape::#shape,
        inner: (#start, #len),
    })
}
