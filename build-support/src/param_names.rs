//! Reads the names of a kernel's parameters from the preprocessed text. They only serve suggestions.

use super::{
    declarations::{after_group, is_operator, is_word},
    outline::Outline,
    preprocessed::tokens,
};
use crate::image::Kernel;

/// Words that are no type by themselves, and no name.
const QUALIFIERS: [&str; 10] = [
    "const",
    "volatile",
    "__restrict",
    "__restrict__",
    "struct",
    "class",
    "union",
    "enum",
    "typename",
    "register",
];
const BUILT_IN: [&str; 9] = [
    "bool", "char", "double", "float", "int", "long", "short", "signed", "unsigned",
];

/// One for each parameter, with `_` for one that has none. Empty if no declaration fits.
pub(super) fn find(outline: &Outline, kernel: &Kernel) -> Vec<String> {
    let path = kernel.name.split('<').next().unwrap_or_default();
    let declarations = outline.declarations_of(path.rsplit("::").next().unwrap_or_default());
    let kernels =
        declarations.filter(|it| it.text.contains("global") && !is_instantiation(it.text));
    let lists = kernels.filter_map(|it| {
        Some((
            spread(split(it.params), kernel.params.len())?,
            it.has_lost_body,
        ))
    });
    // Among overloads, the one whose types are written most alike. A definition has the surest names.
    let likeness = |(list, is_definition): &(Vec<Vec<&str>>, bool)| {
        let types = kernel
            .params
            .iter()
            .map(|it| it.ty.as_ref().map_or("", |ty| &ty.spelling));
        let shared = types
            .zip(list)
            .map(|(ty, param)| tokens(ty).filter(|it| param.contains(it)).count());
        (shared.sum::<usize>(), *is_definition)
    };
    let best = lists
        .max_by_key(likeness)
        .map(|(list, _)| list)
        .unwrap_or_default();
    best.iter()
        .map(|it| name_in(it).unwrap_or("_").to_owned())
        .collect()
}

/// Whether it is like `template __global__ void k(int);`, which seldom repeats the names.
fn is_instantiation(declaration: &str) -> bool {
    let mut tokens = tokens(declaration).skip_while(|it| *it == "extern");
    tokens.next() == Some("template") && tokens.next() != Some("<")
}

/// The tokens of each parameter in `(a, b)`, less attributes, default values and the arguments of templates.
fn split(list: &str) -> Vec<Vec<&str>> {
    let all = Vec::from_iter(tokens(list));
    let (mut params, mut at, mut angles, mut in_default) = (vec![Vec::new()], 1, 0_usize, false);
    while at + 1 < all.len() {
        let end = after_group(&all, at + usize::from(is_operator(all[at])));
        match (all[at], params.last_mut()) {
            ("<", _) if !in_default => angles += 1,
            (">", _) => angles = angles.saturating_sub(1),
            _ if angles > 0 => {}
            (",", _) => {
                params.push(Vec::new());
                in_default = false;
            }
            ("=", _) => in_default = true,
            // It stands for a type.
            ("decltype", Some(param)) => param.push("int"),
            (token, Some(param)) if !in_default && token != "[" && !is_operator(token) => {
                param.extend(&all[at..end])
            }
            _ => {}
        }
        at = end;
    }
    params
}

/// Repeats a pack, such as `T... rest`, until there are `count` parameters.
fn spread(mut params: Vec<Vec<&str>>, count: usize) -> Option<Vec<Vec<&str>>> {
    if let Some(pack) = params.pop_if(|it| it.contains(&".")) {
        params.resize(count.max(params.len()), pack);
    }
    (params.len() == count).then_some(params)
}

fn name_in<'a>(param: &[&'a str]) -> Option<&'a str> {
    // In `float (*rows)[4]` and `void (*then)(int)` it ends at the first closing parenthesis.
    let declarator = param.split(|it| *it == ")").next()?;
    let declarator = Vec::from_iter(
        declarator
            .iter()
            .copied()
            .filter(|it| !QUALIFIERS.contains(it)),
    );
    match declarator[..] {
        [.., before, name] if before != ":" && is_word(name) && !BUILT_IN.contains(&name) => {
            Some(name)
        }
        _ => None,
    }
}
