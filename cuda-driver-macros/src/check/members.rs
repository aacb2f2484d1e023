//! Writes down a C++ struct for `cuda-driver`, which compares it with the Rust type as the declaration compiles.

use cuda_driver_image::{self as cpp, Kind, Signatures};
use proc_macro2::TokenStream;
use quote::quote;

use super::types::{Wanted, number};

/// How many types one parameter may be made of, and how deep they may nest.
const MAX_TYPES: usize = 1 << 14;
const MAX_DEPTH: usize = 32;

/// An expression for why `rust`, a `Named`, cannot stand for `ty`. `None` if that is no struct with recorded members.
pub(super) fn problem(
    rust: &TokenStream,
    ty: &cpp::Type,
    in_buffer: bool,
    signatures: &Signatures,
) -> Option<TokenStream> {
    signatures.struct_of(ty.innermost())?;
    let mut writer = Writer {
        signatures,
        types_left: MAX_TYPES,
    };
    let (cpp, _) = writer.write(ty, !in_buffer, 0);
    Some(quote!(__cuda::compare_members(#rust, &#cpp, #in_buffer)))
}

struct Writer<'a> {
    signatures: &'a Signatures,
    types_left: usize,
}

impl Writer<'_> {
    /// A `CppType`, and whether it is plain. Without `follow`, what pointers point at is left out.
    fn write(&mut self, ty: &cpp::Type, follow: bool, depth: usize) -> (TokenStream, bool) {
        self.types_left = self.types_left.saturating_sub(1);
        let (kind, is_plain) = match (&ty.kind, self.signatures.struct_of(ty)) {
            _ if self.types_left == 0 || depth == MAX_DEPTH => {
                (quote!(Hidden("is made of too many types")), false)
            }
            (Kind::Pointer(pointee), _) => {
                let is_const = pointee.is_const() || pointee.kind == Kind::Other;
                let pointee = match follow {
                    true => self.write(pointee, false, depth + 1).0,
                    false => cpp_type("", 0, &quote!(Scalar(&[])), true),
                };
                (
                    quote!(Pointer { pointee: &#pointee, is_const: #is_const }),
                    false,
                )
            }
            (Kind::Array(element), _) if element.size > 0 => {
                let (element, is_plain) = self.write(element, follow, depth + 1);
                (quote!(Array(&#element)), is_plain)
            }
            (
                Kind::Struct,
                Some(cpp::Struct {
                    hidden: Some(reason),
                    ..
                }),
            ) => (quote!(Hidden(#reason)), false),
            (Kind::Struct, Some(cpp::Struct { members, .. })) => {
                let mut is_plain = members.len() <= 1 || is_vector(members);
                let members = members.iter().map(|cpp::Member { name, offset, ty }| {
                    let (offset, (ty, plain)) =
                        (number(*offset), self.write(ty, follow, depth + 1));
                    is_plain &= plain;
                    quote!((#name, #offset, #ty))
                });
                (quote!(Struct(&[#(#members),*])), is_plain)
            }
            _ => {
                let scalars = Wanted::from_cpp(ty).scalars;
                (quote!(Scalar(&[#(__cuda::Scalar::#scalars),*])), true)
            }
        };
        (cpp_type(&ty.spelling, ty.size, &kind, is_plain), is_plain)
    }
}

fn cpp_type(spelling: &str, size: u64, kind: &TokenStream, is_plain: bool) -> TokenStream {
    let size = number(size);
    quote!(__cuda::CppType { spelling: #spelling, size: #size, is_plain: #is_plain, kind: __cuda::CppKind::#kind })
}

/// Whether they are like those of `float4`, `dim3` or `__half2`.
fn is_vector(members: &[cpp::Member]) -> bool {
    let mut lanes = members.iter().zip(["x", "y", "z", "w"]);
    members.len() <= 4
        && lanes.all(|(member, name)| member.name == name && member.ty == members[0].ty)
}
