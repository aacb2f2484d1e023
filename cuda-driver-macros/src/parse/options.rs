//! Parses what is between the attribute's parentheses.

use proc_macro2::TokenStream;
use syn::parse::{ParseStream, Parser};
use syn::{Ident, LitStr, Token, Visibility, bracketed, parse_quote};

use crate::errors::bail;
use crate::syntax::{Library, Source};

/// Which of the two attributes it is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Kernels,
    Functions,
}

impl Kind {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Kernels => "kernel",
            Self::Functions => "function",
        }
    }
}

pub(super) struct Options {
    pub(super) vis: Visibility,
    pub(super) name: Ident,
    pub(super) source: Option<Source>,
    pub(super) library: Option<Library>,
    pub(super) crate_path: Option<syn::Path>,
}

pub(super) fn parse(kind: Kind, options: TokenStream) -> syn::Result<Options> {
    (|input: ParseStream<'_>| all(kind, input)).parse2(options)
}

fn all(kind: Kind, input: ParseStream<'_>) -> syn::Result<Options> {
    let vis = match input.parse()? {
        Visibility::Inherited => parse_quote!(pub),
        vis => vis,
    };
    if !input.peek(Ident) || input.peek2(Token![=]) {
        let noun = kind.noun();
        return Err(input.error(format!(
            "name the type to generate first: `#[{noun}s(Blas, file = \"kernels/blas.cu\")]`"
        )));
    }
    let (name, mut source, mut library) = (input.parse()?, None, Library::default());
    let (mut seen, mut crate_path) = (Vec::<Ident>::new(), None);
    while !input.is_empty() {
        input.parse::<Token![,]>()?;
        if input.parse::<Option<Token![crate]>>()?.is_some() {
            input.parse::<Token![=]>()?;
            crate_path = Some(input.parse()?);
            continue;
        }
        let Some(key) = input.parse::<Option<Ident>>()? else {
            continue;
        };
        check_key(kind, &key, &seen)?;
        input.parse::<Token![=]>()?;
        match (kind, key.to_string().as_str()) {
            (Kind::Kernels, "file") => source = Some(Source::File(input.parse()?)),
            (_, "ptx") => source = Some(Source::Ptx(input.parse()?)),
            (_, "library") => library.names = names(input)?,
            (_, "status") => library.status = Some(input.parse()?),
            (_, "message") => library.message = Some(input.parse()?),
            _ => source = Some(Source::Interface(input.parse()?)),
        }
        seen.push(key);
    }
    Ok(Options {
        vis,
        name,
        source,
        library: (kind == Kind::Functions).then_some(library),
        crate_path,
    })
}

fn check_key(kind: Kind, key: &Ident, earlier: &[Ident]) -> syn::Result<()> {
    let clashes = |other: &str| earlier.iter().any(|it| it == other);
    match (kind, key.to_string().as_str()) {
        (Kind::Kernels, "file" | "ptx") if earlier.is_empty() => Ok(()),
        (Kind::Kernels, "file" | "ptx") => bail!(
            key,
            "a block has one image; give either `file` or `ptx`, once"
        ),
        (Kind::Kernels, _) => bail!(
            key,
            "unknown option `{key}`; expected `file`, `ptx` or `crate`"
        ),
        (_, name) if clashes(name) => bail!(key, "`{key}` is given twice"),
        (_, name @ ("file" | "header" | "library"))
            if clashes("file") || name == "file" && (clashes("header") || clashes("library")) =>
        {
            bail!(
                key,
                "a `file` is compiled, linked and checked, so it goes with neither `header` nor `library`"
            )
        }
        (_, "file" | "header" | "library" | "status" | "message") => Ok(()),
        _ => bail!(
            key,
            "unknown option `{key}`; expected `file`, `header`, `library`, `status`, `message` or `crate`"
        ),
    }
}

/// One string, or a list of them.
fn names(input: ParseStream<'_>) -> syn::Result<Vec<LitStr>> {
    if input.peek(LitStr) {
        return Ok(vec![input.parse()?]);
    }
    let list;
    bracketed!(list in input);
    if list.is_empty() {
        return Err(list.error("name at least one library"));
    }
    Ok(list
        .parse_terminated(|name| name.parse::<LitStr>(), Token![,])?
        .into_iter()
        .collect())
}
