//! A `#[kernels]` block, parsed.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Ident, LitStr, Type, Visibility};

pub(crate) struct Block {
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) vis: Visibility,
    pub(crate) name: Ident,
    /// `None` if the image comes at run time.
    pub(crate) source: Option<Source>,
    /// The user's `unsafe extern "C"`, with nothing in the braces.
    pub(crate) promise: TokenStream,
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) variables: Vec<Variable>,
}

pub(crate) enum Source {
    /// `file = "..."`: built by the build script.
    File(LitStr),
    /// `ptx = "..."`.
    Ptx(LitStr),
}

/// What kernels and variables have in common.
pub(crate) struct Item {
    /// Passed on to the method, `cfg` included.
    pub(crate) attrs: Vec<Attribute>,
    /// The predicates of its `cfg` attributes.
    pub(crate) cfgs: Vec<TokenStream>,
    pub(crate) vis: Visibility,
    pub(crate) name: Ident,
    pub(crate) link_name: Option<LitStr>,
    /// The name that the driver knows, which `check` corrects if it has an image.
    pub(crate) symbol: String,
    /// Whether the method is safe to call.
    pub(crate) safe: bool,
}

impl Item {
    /// An error about the name that is looked up in the image.
    pub(crate) fn name_error(&self, message: String) -> syn::Error {
        let span = self
            .link_name
            .as_ref()
            .map_or(self.name.span(), LitStr::span);
        syn::Error::new(span, message)
    }
}

pub(crate) struct Kernel {
    pub(crate) item: Item,
    pub(crate) params: Vec<Param>,
    pub(crate) launch: Launch,
    pub(crate) requires: Vec<Expression>,
    /// What C++ types ask of the addresses at a parameter and offset, which `check` fills in.
    pub(crate) alignments: Vec<(usize, usize, usize)>,
}

pub(crate) struct Param {
    pub(crate) name: Ident,
    /// As written.
    pub(crate) ty: Type,
    pub(crate) passing: Passing,
    /// The buffers of `#[len]`. If there are any, the launcher fills this parameter in.
    pub(crate) len_of: Vec<Operand>,
    pub(crate) pointer: PointerAttributes,
    /// `#[unchecked_fields]`.
    pub(crate) is_unchecked: bool,
}

impl Param {
    /// Its `Named`.
    pub(crate) fn named(&self) -> TokenStream {
        let Self {
            name,
            ty,
            passing,
            pointer,
            ..
        } = self;
        let layout = match passing {
            Passing::Value if Scalar::of(ty).is_some() => {
                quote!(<#ty as __cuda::Primitive>::LAYOUT)
            }
            Passing::Value => value_layout(ty),
            Passing::Slice { mutable, .. } | Passing::Pointer { mutable, .. } => {
                quote!(__cuda::Layout::pointer(#mutable))
            }
        };
        let name = name.unraw().to_string();
        quote!(#layout.named(#name) #pointer)
    }
}

/// `#[read_only]` and `#[aligned(n)]`, on a parameter or a field.
pub(crate) struct PointerAttributes {
    pub(crate) read_only: Option<Attribute>,
    pub(crate) aligned: Option<(Attribute, usize)>,
}

impl ToTokens for PointerAttributes {
    /// The calls that add them to a `Named`.
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.read_only.as_ref().map(|_| quote!(.read_only())));
        tokens.extend(
            self.aligned
                .as_ref()
                .map(|(_, bytes)| quote!(.aligned(#bytes))),
        );
    }
}

pub(crate) enum Passing {
    Value,
    /// `&[T]` or `&mut [T]`, perhaps in an `Option`.
    Slice {
        element: Type,
        mutable: bool,
        nullable: bool,
    },
    /// `*const T` or `*mut T`.
    Pointer {
        element: Type,
        mutable: bool,
    },
}

/// The keys of `#[launch]`.
#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) threads: Option<Vec<Expression>>,
    pub(crate) grid: Option<Vec<Expression>>,
    pub(crate) block: Option<Vec<Expression>>,
    pub(crate) cluster: Option<Vec<Expression>>,
    pub(crate) shared_bytes: Option<Expression>,
    pub(crate) cooperative: bool,
    pub(crate) programmatic: bool,
    pub(crate) wide_index: bool,
    /// The attribute, for errors.
    pub(crate) tokens: TokenStream,
}

impl Launch {
    /// Whether the launcher needs no `LaunchConfig`.
    pub(crate) fn is_complete(&self) -> bool {
        self.threads.is_some() || self.grid.is_some()
    }
}

/// An expression of `#[launch]` or `#[requires]`.
pub(crate) struct Expression {
    /// For error messages.
    pub(crate) text: String,
    /// Evaluates it to a `Wide`.
    pub(crate) code: TokenStream,
    /// The values that it is made of, literals aside.
    pub(crate) operands: Vec<Operand>,
}

#[derive(Clone)]
pub(crate) struct Operand {
    pub(crate) text: String,
    pub(crate) code: TokenStream,
    /// Whether it is an integer that the kernel receives, and so may compare its index with.
    pub(crate) is_argument: bool,
}

pub(crate) struct Variable {
    pub(crate) item: Item,
    /// As written.
    pub(crate) ty: Type,
    /// The type inside all array brackets.
    pub(crate) element: Type,
    pub(crate) mutable: bool,
    /// Whether launches count as writing it, which `check` corrects if it has an image.
    pub(crate) written: bool,
    /// Whether it is `const` in C++, which `check` fills in.
    pub(crate) is_const: bool,
    /// `#[unchecked_fields]`.
    pub(crate) is_unchecked: bool,
}

impl Variable {
    /// The name of the method that returns it.
    pub(crate) fn accessor(&self) -> Ident {
        let name = &self.item.name;
        let lower = name.unraw().to_string().to_lowercase();
        let mut accessor: Ident = syn::parse_str(&lower)
            .or_else(|_| syn::parse_str(&format!("r#{lower}")))
            .unwrap_or_else(|_| name.clone());
        accessor.set_span(name.span());
        accessor
    }
}

/// The `Layout` of a type that is passed by value. `__cuda` and the traits behind its `Probe` must be in scope.
pub(crate) fn value_layout(ty: &Type) -> TokenStream {
    layout_from(ty, &descriptions(ty))
}

/// The same, from the first of two `descriptions` that is `Some`.
pub(crate) fn layout_from(ty: &Type, descriptions: &TokenStream) -> TokenStream {
    quote_spanned!(ty.span()=> __cuda::Layout::of::<#ty, _>(__cuda::Probe::<#ty>::ROUTE, #descriptions))
}

/// The same for a type in device memory.
pub(crate) fn element_layout(ty: &Type) -> TokenStream {
    let descriptions = descriptions(ty);
    quote!(__cuda::Layout::element::<#ty>(#descriptions))
}

fn descriptions(ty: &Type) -> TokenStream {
    quote_spanned!(ty.span()=> [__cuda::Probe::<#ty>::DEEP, __cuda::Probe::<#ty>::SHALLOW])
}

/// What the code of [`value_layout`] needs.
pub(crate) fn imports() -> TokenStream {
    quote!(
        #[allow(unused_imports)]
        use ::cuda_driver::__private::{self as __cuda, AnyRoute as _, Opaque as _};
    )
}

/// A local of the generated code, which no parameter's name can clash with.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// A type or a path as people write it, without the spaces that printing tokens adds.
pub(crate) fn spelling(tokens: impl ToTokens) -> String {
    let text = tokens.into_token_stream().to_string();
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut result, mut follows_keyword) = (String::new(), false);
    for piece in text.split_whitespace() {
        if result.ends_with([',', ';'])
            || result.ends_with(is_word) && piece.starts_with(is_word)
            || follows_keyword && piece.starts_with('[')
        {
            result.push(' ');
        }
        result += piece;
        follows_keyword =
            piece.contains('\'') || matches!(piece.trim_start_matches(['&', '*']), "mut" | "const");
    }
    result
}

/// The sorts of built-in type. `cuda-driver` has an enum with the same variants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar {
    Signed,
    Unsigned,
    Bool,
    Float,
    Half,
    BFloat16,
}

impl Scalar {
    /// The sort and size of a primitive type. CUDA has only 64-bit hosts.
    pub(crate) fn of(ty: &Type) -> Option<(Self, u64)> {
        let Type::Path(path) = bare(ty) else {
            return None;
        };
        let name = path.path.get_ident()?.to_string();
        let (letter, bits) = name.split_at_checked(1)?;
        let sort = match letter {
            "i" => Self::Signed,
            "u" => Self::Unsigned,
            "f" if matches!(bits, "32" | "64") => Self::Float,
            _ => return (name == "bool").then_some((Self::Bool, 1)),
        };
        let size = match bits {
            "8" => 1,
            "16" => 2,
            "32" => 4,
            "64" | "size" => 8,
            "128" => 16,
            _ => return None,
        };
        Some((sort, size))
    }
}

impl ToTokens for Scalar {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        Ident::new(&format!("{self:?}"), Span::call_site()).to_tokens(tokens);
    }
}

/// The type without parentheses, visible or put there by a declarative macro.
pub(crate) fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        ty => ty,
    }
}
