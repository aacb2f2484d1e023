//! Rewrites the declarations of a C file as C++, which the probe is written in.
//!
//! A function's body may be far from valid C++, but its prototype and the types that it uses nearly are. A type that
//! still does not compile is dropped, and with it the functions that need it.

use super::declarations::{Declaration, after_group, is_operator, is_word, outline};
use super::preprocessed::{offset, spell};
use crate::{Kind, Signatures, Type};

/// Put before the names that would mean something else in C++: its keywords, and the tags of structs, which in C do
/// not clash with typedefs.
const ESCAPE: &str = "cuda_driver_c_";

const CPP_KEYWORDS: &str = "and and_eq bitand bitor catch char8_t char16_t char32_t class compl concept const_cast \
    consteval constinit co_await co_return co_yield decltype delete dynamic_cast explicit export false friend mutable \
    namespace new noexcept not not_eq operator or or_eq private protected public reinterpret_cast requires static_cast \
    template this throw true try typeid typename using virtual wchar_t xor xor_eq";

/// The declarations that define types, and the pragmas that change their layout, in order.
pub(super) fn types(text: &str, declarations: &[Declaration]) -> Vec<String> {
    let is_pack = |line: &&str| {
        line.strip_prefix("#pragma ")
            .is_some_and(|it| it.trim_start().starts_with("pack"))
    };
    let pragmas = text.lines().filter(is_pack);
    let mut pieces: Vec<_> = pragmas
        .map(|it| (offset(text, it), it.to_owned()))
        .collect();
    for declaration @ Declaration { tokens, .. } in declarations {
        let is_typedef = declaration.says(&["typedef"]);
        // `struct point { int x; } origin = { 0 };` defines a type too, and `origin` may as well be another.
        let end = outline(tokens).find(|&at| tokens[at] == "=");
        let tokens = &tokens[..end.unwrap_or(tokens.len())];
        if is_typedef || tokens.contains(&"{") {
            let start = if is_typedef { "" } else { "typedef" };
            let rest = spell(tokens, |at| respell(tokens, at));
            pieces.push((offset(text, tokens[0]), format!("{start}{rest};")));
        }
    }
    pieces.sort();
    // Before C23 a file may have a `bool` of its own, of any size.
    let own_bool = format!("{ESCAPE}bool");
    if !pieces
        .iter()
        .any(|(_, it)| it.ends_with(&format!(" {own_bool};")))
    {
        pieces.insert(0, (0, format!("typedef bool {own_bool};")));
    }
    pieces.into_iter().map(|(_, piece)| piece).collect()
}

/// A function's declaration, with `new_name` for the token at `name`.
pub(super) fn prototype(tokens: &[&str], name: usize, new_name: &str) -> String {
    // C++ has no `float x[static 4]` or `float x[n]`, and either is a pointer.
    let mut bound = 0..0;
    spell(tokens, |at| {
        if tokens[at] == "["
            && at > name
            && !matches!(tokens[at - 1], "]" | ")")
            && !bound.contains(&at)
        {
            bound = at + 1..after_group(tokens, at) - 1;
        }
        if at == name {
            Some(new_name.to_owned())
        } else if bound.contains(&at) {
            Some(String::new())
        } else {
            respell(tokens, at)
        }
    })
}

fn respell(tokens: &[&str], at: usize) -> Option<String> {
    let word = tokens[at];
    let replacement = match word {
        "_Bool" => "bool",
        "restrict" => "__restrict__",
        "_Alignas" => "alignas",
        "_Alignof" => "alignof",
        "_Static_assert" => "static_assert",
        "typeof" => "__typeof__",
        "_Atomic" if tokens.get(at + 1) == Some(&"(") => "__typeof__",
        "_Atomic" | "_Noreturn" | "register" | "static" | "extern" | "inline" => "",
        _ if word == "bool"
            || is_tag(tokens, at)
            || CPP_KEYWORDS.split(' ').any(|it| it == word) =>
        {
            return Some(format!("{ESCAPE}{word}"));
        }
        _ => return None,
    };
    Some(replacement.to_owned())
}

/// Whether this is the name after `struct`, `union` or `enum`, and any attributes.
fn is_tag(tokens: &[&str], at: usize) -> bool {
    let is_key = |it: &&str| matches!(*it, "struct" | "union" | "enum");
    let after_key = || Some(tokens[..at].iter().rposition(is_key)? + 1);
    is_word(tokens[at])
        && !is_operator(tokens[at])
        && after_key().is_some_and(|start| outline(&tokens[start..]).next() == Some(at - start))
}

/// Gives types and members the names that they have in C.
pub(super) fn restore_names(signatures: &mut Signatures) {
    fn restore(name: &mut String) {
        *name = name.replace(ESCAPE, "");
    }
    fn restore_type(ty: &mut Type) {
        restore(&mut ty.spelling);
        if let Kind::Pointer(inner) | Kind::Array(inner) = &mut ty.kind {
            restore_type(inner);
        }
    }
    for function in &mut signatures.functions {
        let params = function.params.iter_mut().flat_map(|it| &mut it.ty);
        params.chain([&mut function.result]).for_each(restore_type);
    }
    for it in &mut signatures.structs {
        restore(&mut it.name);
        for member in &mut it.members {
            restore(&mut member.name);
            restore_type(&mut member.ty);
        }
    }
}
