//! A `#[kernels]` or `#[functions]` block, parsed.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, Ident, LitStr, Type, Visibility};

pub(crate) struct Block {
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) vis: Visibility,
    pub(crate) name: Ident,
    /// `None` if the image comes at run time.
    pub(crate) source: Option<Source>,
    /// `None` for a block of kernels.
    pub(crate) library: Option<Library>,
    /// The option `crate`.
    pub(crate) crate_path: Option<syn::Path>,
    /// Whether there is nothing in the braces, not even a mistake.
    pub(crate) is_empty: bool,
    /// The user's `unsafe extern "C"`, with nothing in the braces.
    pub(crate) promise: TokenStream,
    pub(crate) callees: Vec<Callee>,
    pub(crate) variables: Vec<Variable>,
}

pub(crate) enum Source {
    /// `file = "..."`: built by the build script.
    File(LitStr),
    /// `ptx = "..."`.
    Ptx(LitStr),
    /// `file` or `header` of a block of functions: read by the build script.
    Interface(LitStr),
}

/// The options that only `#[functions]` has.
#[derive(Default)]
pub(crate) struct Library {
    /// Empty if the functions are linked.
    pub(crate) names: Vec<LitStr>,
    pub(crate) status: Option<Type>,
    /// The function that describes a status.
    pub(crate) message: Option<Ident>,
}

impl Library {
    pub(crate) fn is_status(&self, ty: &Type) -> bool {
        (self.status.as_ref()).is_some_and(|status| spelling(status) == spelling(ty))
    }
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

/// A kernel or a function.
pub(crate) struct Callee {
    pub(crate) item: Item,
    pub(crate) params: Vec<Param>,
    pub(crate) launch: Launch,
    pub(crate) requires: Vec<Expression>,
    /// What C++ types ask of the addresses at a parameter and offset, which `check` fills in.
    pub(crate) alignments: Vec<(usize, usize, usize)>,
    /// `None` for a kernel.
    pub(crate) function: Option<Function>,
}

/// What only a function has.
pub(crate) struct Function {
    pub(crate) output: Option<Type>,
    /// `#[grouped]`.
    pub(crate) is_grouped: bool,
}

impl Callee {
    /// What the address of a slice, or of each row of a table, has to be a multiple of.
    pub(crate) fn alignment_of(&self, index: usize) -> usize {
        let declared = self.params[index].pointer.aligned.as_ref().map(|it| it.1);
        let needs = self.alignments.iter().filter(|it| it.0 == index);
        declared.or(needs.map(|it| it.2).max()).unwrap_or(1).max(1)
    }

    pub(crate) fn noun(&self) -> &'static str {
        self.function.as_ref().map_or("kernel", |_| "function")
    }

    /// Whether a function is given a stream, or a handle that may have one.
    pub(crate) fn queues_work(&self) -> bool {
        (self.params.iter()).any(|it| matches!(it.role, Role::Stream | Role::Handle { .. }))
    }
}

/// What a parameter is for. Its [`Passing`] says what C++ sees of it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// Any parameter of a kernel.
    Kernel,
    /// A function's value, raw pointer or device memory.
    Plain,
    /// `#[stream]`, a value.
    Stream,
    /// A value, whose type is the `T` of `&Handle<T>`.
    Handle { mutable: bool },
    /// A host reference, which is a pointer.
    Reference { nullable: bool },
    /// `#[pinned]`, a slice.
    Pinned,
    /// `#[host]`, a slice.
    Host,
}

pub(crate) struct Param {
    pub(crate) name: Ident,
    /// As written.
    pub(crate) ty: Type,
    pub(crate) passing: Passing,
    pub(crate) form: Form,
    /// The buffers of `#[len]`. If there are any, the launcher fills this parameter in.
    pub(crate) len_of: Vec<Operand>,
    pub(crate) pointer: PointerAttributes,
    /// `#[unchecked_fields]`.
    pub(crate) is_unchecked: bool,
    pub(crate) role: Role,
    /// `#[value]`. If there is one, the method fills this parameter in.
    pub(crate) fixed: Option<Fixed>,
}

/// How a slice gets to the other side.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// As one pointer. Every parameter that is no slice has this form too.
    Pointer,
    /// As a pointer and a length, which `check` finds out from a kernel that rustc compiled.
    WithLength,
    /// `&[&[T]]`: as a pointer to pointers. Its [`Passing`] is that of a row.
    Table,
}

pub(crate) enum Fixed {
    /// Any expression that uses no parameter.
    Plain(Expr),
    /// An integer or a `bool` that does.
    Computed(Expression),
}

impl Param {
    /// The type of a value as C++ gets it.
    pub(crate) fn value_type(&self) -> &Type {
        match self.role {
            Role::Handle { .. } => raw_handle(&self.ty).unwrap_or(&self.ty),
            _ => &self.ty,
        }
    }

    /// The `Layout` of a value. A function takes any type, and a kernel only what can be copied to the device.
    pub(crate) fn value_layout(&self) -> TokenStream {
        match self.role {
            Role::Kernel => value_layout(&self.ty),
            _ => element_layout(self.value_type()),
        }
    }

    /// Whether the method's caller gives it.
    pub(crate) fn is_input(&self) -> bool {
        self.len_of.is_empty() && self.fixed.is_none() && self.role != Role::Stream
    }

    /// Whether it is a raw pointer that the caller gives, who then has to vouch for it.
    pub(crate) fn is_raw_input(&self) -> bool {
        matches!(
            (&self.passing, self.role),
            (Passing::Pointer { .. }, Role::Kernel | Role::Plain)
        ) && self.is_input()
    }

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
            Passing::Value => self.value_layout(),
            Passing::Slice { mutable, .. } if self.form == Form::WithLength => {
                let mutable = *mutable || pointer.read_only.is_some();
                quote!(__cuda::Layout::slice_and_length(#mutable))
            }
            // `#[aligned]` is about the rows, and is checked apart.
            Passing::Slice { .. } if self.form == Form::Table => {
                let (name, vouched) = (
                    name.unraw().to_string(),
                    pointer.read_only.iter().map(|_| quote!(.read_only())),
                );
                return quote!(__cuda::Layout::pointer(false).named(#name) #(#vouched)*);
            }
            Passing::Slice { mutable, .. } | Passing::Pointer { mutable, .. } => {
                quote!(__cuda::Layout::pointer(#mutable))
            }
        };
        let name = name.unraw().to_string();
        let elements = match &self.passing {
            Passing::Slice { element, .. } => quote!(.of_elements::<#element>()),
            _ => quote!(),
        };
        quote!(#layout.named(#name) #elements #pointer)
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
    /// An expression of type `bool`.
    pub(crate) programmatic: Option<TokenStream>,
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

/// The `T` of a type whose last segment is `name<T>`.
pub(crate) fn inside<'a>(name: &str, ty: &'a Type) -> Option<&'a Type> {
    let Type::Path(path) = bare(ty) else {
        return None;
    };
    let last = path.path.segments.last().filter(|it| it.ident == name)?;
    let syn::PathArguments::AngleBracketed(arguments) = &last.arguments else {
        return None;
    };
    match arguments.args.first()? {
        syn::GenericArgument::Type(inner) => Some(bare(inner)),
        _ => None,
    }
}

/// The `T` of `&Handle<T>` or `&mut Handle<T>`.
pub(crate) fn raw_handle(ty: &Type) -> Option<&Type> {
    match bare(ty) {
        Type::Reference(reference) => inside("Handle", &reference.elem),
        _ => None,
    }
}

/// The `c` of `a::b::c<T>`.
pub(crate) fn last_name(ty: &Type) -> Option<String> {
    let Type::Path(path) = bare(ty) else {
        return None;
    };
    Some(path.path.segments.last()?.ident.to_string())
}

pub(crate) fn is_void(element: &Type) -> bool {
    last_name(element).as_deref() == Some("c_void")
}

/// The type without parentheses, visible or put there by a declarative macro.
pub(crate) fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        ty => ty,
    }
}
