//! The path by which the user's crate reaches `cuda-driver`. The expansions write `::cuda_driver`, which is replaced.

use std::{env, fs, path::Path};

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;

const NAME: &str = "cuda_driver";

/// Puts the right path in an expansion. `given` is the option `crate`.
pub(crate) fn apply(output: TokenStream, given: Option<&syn::Path>) -> TokenStream {
    match given.map(ToTokens::to_token_stream).or_else(find) {
        Some(path) => replace(output, &path),
        None => output,
    }
}

/// `None` if the usual name will do, or no other is known.
fn find() -> Option<TokenStream> {
    // A macro runs inside rustc, which is told each dependency's name and file: `--extern gpu=libcuda_driver-1f0c.rlib`.
    // Unlike `Cargo.toml`, that is right for workspaces, targets and other build systems.
    let arguments = env::args_os().map(|it| it.to_string_lossy().into_owned());
    let arguments = Vec::from_iter(arguments.map(|it| match it.strip_prefix('@') {
        Some(file) => fs::read_to_string(file).unwrap_or_default(),
        None => it,
    }));
    let arguments = Vec::from_iter(arguments.iter().flat_map(|it| it.lines()));
    let externs = arguments.windows(2).filter(|pair| pair[0] == "--extern");
    let externs = Vec::from_iter(externs.filter_map(|pair| pair[1].split_once('=')));
    let is_ours = |file: &str| {
        let stem = Path::new(file)
            .file_stem()
            .and_then(|it| it.to_str()?.split('-').next());
        stem.and_then(|it| it.strip_prefix("lib")) == Some(NAME)
    };
    if externs.is_empty()
        || externs
            .iter()
            .any(|(name, _)| name.rsplit(':').next() == Some(NAME))
    {
        return None;
    }
    match externs.iter().find(|(_, file)| is_ours(file)) {
        Some((name, _)) => format!("::{}", name.rsplit(':').next()?).parse().ok(),
        None => written(),
    }
}

/// The path before the macro's own name, as in `#[engine::cuda_driver::kernels(...)]`.
fn written() -> Option<TokenStream> {
    let text = Span::call_site().source_text()?;
    let path = text.trim_start_matches(['#', '[']).split('(').next()?;
    let path: syn::Path = syn::parse_str(path.rsplit_once("::")?.0).ok()?;
    Some(path.into_token_stream())
}

fn replace(tokens: TokenStream, path: &TokenStream) -> TokenStream {
    let mut done = Vec::<TokenTree>::new();
    for token in tokens {
        match token {
            TokenTree::Group(group) => {
                let mut new = Group::new(group.delimiter(), replace(group.stream(), path));
                new.set_span(group.span());
                done.push(new.into());
            }
            TokenTree::Ident(name) if name == NAME && starts_path(&done) => {
                done.truncate(done.len() - 2);
                done.extend(path.clone());
            }
            other => done.push(other),
        }
    }
    done.into_iter().collect()
}

/// Whether the tokens end in a `::` that follows no name, unlike that in the user's own `engine::cuda_driver::View`.
fn starts_path(tokens: &[TokenTree]) -> bool {
    let is_colon = |it: &TokenTree| matches!(it, TokenTree::Punct(it) if it.as_char() == ':');
    let is_keyword = |it: &Ident| ["as", "impl", "mut", "use"].iter().any(|word| it == word);
    match tokens {
        [.., TokenTree::Ident(before), _, _] if !is_keyword(before) => false,
        [.., first, second] => is_colon(first) && is_colon(second),
        _ => false,
    }
}
