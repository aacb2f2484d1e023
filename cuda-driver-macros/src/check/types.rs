//! Decides whether a Rust type can stand for a C++ one.

use cuda_driver_image::{self as cpp, Class, Kind, fp8_format};
use proc_macro2::{Literal, TokenStream};
use quote::quote;
use syn::Type;

use super::members::is_compound;
use crate::source::Image;
use crate::syntax::{Scalar, last_name};

pub(super) enum Verdict {
    Right,
    Wrong,
    /// Right if this constant expression is true.
    RightIf(TokenStream),
}

impl From<bool> for Verdict {
    fn from(right: bool) -> Self {
        if right { Self::Right } else { Self::Wrong }
    }
}

/// What a Rust type has to be like.
pub(super) struct Wanted {
    size: u64,
    align: u64,
    /// The built-in types that will do. Of any other type, only the layout is judged here.
    scalars: &'static [Scalar],
    /// The format, if it is one of CUDA's 8-bit floats.
    fp8: Option<&'static str>,
}

impl Wanted {
    pub(super) fn from_cpp(ty: &cpp::Type, image: &Image) -> Self {
        use Scalar::{BFloat16, Bool, Float, Half, Signed, Unsigned};
        let scalars: &[_] = match ty.kind {
            // It is left to the comparison of members, where `f32` passes for a struct of one `float`.
            _ if is_compound(ty) && image.expects_types => {
                &[Signed, Unsigned, Bool, Float, Half, BFloat16]
            }
            // Buffers cannot hold `bool`, so a byte stands in for it.
            Kind::Bool => &[Bool, Unsigned],
            Kind::Char | Kind::Enum => &[Signed, Unsigned],
            Kind::Signed => &[Signed],
            Kind::Unsigned | Kind::Pointer(_) => &[Unsigned],
            Kind::Float => &[Float],
            Kind::Half => &[Half],
            Kind::BFloat16 => &[BFloat16],
            Kind::Void | Kind::Struct | Kind::Array(_) | Kind::Other => &[],
        };
        Self {
            size: ty.size,
            align: ty.align,
            scalars,
            fp8: fp8_format(&ty.spelling),
        }
    }

    pub(super) fn from_ptx(size: u64, align: u64, class: Class) -> Self {
        use Scalar::{BFloat16, Bool, Float, Half, Signed, Unsigned};
        let scalars: &[_] = match class {
            Class::Float => &[Float, Half, BFloat16],
            Class::Integer | Class::Pointer => &[Signed, Unsigned, Bool],
            Class::Bits | Class::Bytes => &[Signed, Unsigned, Bool, Float, Half, BFloat16],
        };
        Self {
            size,
            align,
            scalars,
            fp8: None,
        }
    }

    /// For a type that is passed by value.
    pub(super) fn value(&self, ty: &Type, layout: &TokenStream) -> Verdict {
        let (size, align) = (number(self.size), number(self.align));
        self.judge(ty, || quote!(#layout.is(#size, #align)))
    }

    /// For a type that is pointed at. The alignment of its address is checked at each launch.
    pub(super) fn element(&self, ty: &Type) -> Verdict {
        let size = number(self.size);
        self.judge(ty, || quote!(::core::mem::size_of::<#ty>() == #size))
    }

    fn judge(&self, ty: &Type, layout: impl FnOnce() -> TokenStream) -> Verdict {
        if let Some((scalar, size)) = Scalar::of(ty) {
            return (self.scalars.contains(&scalar) && size == self.size && size >= self.align)
                .into();
        }
        // These two come from a crate, so the name can refuse them but not vouch for them.
        let half = match last_name(ty).as_deref() {
            Some("f16") => Some(Scalar::Half),
            Some("bf16") => Some(Scalar::BFloat16),
            _ => None,
        };
        let lane = match ty {
            Type::Array(array) => &*array.elem,
            _ => ty,
        };
        let formats = (self.fp8).zip(last_name(lane).and_then(|name| fp8_format(&name)));
        if half.is_some_and(|half| !self.scalars.contains(&half))
            || formats.is_some_and(|(theirs, ours)| theirs != ours)
        {
            return Verdict::Wrong;
        }
        let (layout, scalars) = (layout(), self.scalars);
        Verdict::RightIf(quote! {
            #layout && ::core::matches!(
                __cuda::Probe::<#ty>::SCALAR,
                ::core::option::Option::None #(| ::core::option::Option::Some(__cuda::Scalar::#scalars))*
            )
        })
    }
}

pub(super) fn number(value: u64) -> Literal {
    Literal::u64_unsuffixed(value)
}
