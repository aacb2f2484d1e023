//! Finds the declarations with C linkage in preprocessed text.
//!
//! What it finds are only guesses, which the compiler then confirms, so it can afford to know very little C++.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
};

use super::preprocessed::tokens;

/// How deep the namespaces that are searched may nest.
const MAX_NESTING: usize = 64;

/// Words whose parentheses hold no parameters.
const OPERATORS: &str = "__attribute__ __attribute __declspec alignas _Alignas _Atomic asm __asm __asm__ decltype \
    typeof __typeof __typeof__ noexcept throw static_assert _Static_assert";

/// One declaration outside any class or function, less a function's body and the closing semicolon.
pub struct Declaration<'a> {
    /// Its namespace: `""` or `"a::b::"`.
    pub scope: String,
    /// Never empty.
    pub tokens: Vec<&'a str>,
    pub has_body: bool,
}

/// A function that a declaration may declare.
pub struct Declarator {
    /// The index of its name among the tokens.
    pub name: usize,
    /// The name, unless `asm("...")` gives another.
    pub symbol: String,
    pub is_variadic: bool,
}

/// The declarations with C linkage, which in C are all of them.
pub fn with_c_linkage(text: &str, is_c: bool) -> Vec<Declaration<'_>> {
    let mut found = Vec::new();
    // The namespaces and `extern` blocks that are open: the scope in each, and whether it is C's.
    let mut open = Vec::<(String, bool)>::new();
    let (mut rest, mut head) = (tokens(text), Vec::new());
    while let Some(token) = rest.next() {
        if !matches!(token, "{" | "}" | ";") {
            head.push(token);
            continue;
        }
        let (scope, in_c) = open
            .last()
            .map_or(("", is_c), |(scope, in_c)| (scope, *in_c));
        let linkage = head
            .windows(2)
            .rfind(|pair| pair[0] == "extern" && pair[1].starts_with('"'));
        let in_c = linkage.map_or(in_c, |pair| pair[1] == "\"C\"");
        if token == "{" {
            let outside: Vec<_> = outline(&head).map(|at| head[at]).collect();
            let inner = match outside.iter().position(|it| *it == "namespace") {
                Some(at) if !is_c => {
                    let names = outside[at + 1..]
                        .iter()
                        .filter(|it| is_word(it) && **it != "inline");
                    Some(names.fold(scope.to_owned(), |scope, name| scope + name + "::"))
                }
                _ => head
                    .last()
                    .filter(|it| it.starts_with('"'))
                    .map(|_| scope.to_owned()),
            };
            if let Some(inner) = inner.filter(|_| open.len() < MAX_NESTING) {
                open.push((inner, in_c));
                head.clear();
                continue;
            }
            let mut depth = 1_usize;
            let body = rest.by_ref().take_while(|&it| {
                depth = depth + usize::from(it == "{") - usize::from(it == "}");
                depth > 0
            });
            // The declaration goes on after a struct's members and after an initializer.
            let is_type = outside.iter().any(is_type_key) && !outside.contains(&"(");
            if is_type || outside.last() == Some(&"=") {
                head.push(token);
                head.extend(body);
                head.push("}");
                continue;
            }
            body.for_each(drop);
        }
        let tokens = mem::take(&mut head);
        if in_c && !tokens.is_empty() {
            found.push(Declaration {
                scope: scope.to_owned(),
                tokens,
                has_body: token == "{",
            });
        }
        if token == "}" {
            open.pop();
        }
    }
    found
}

/// For each of `names`, the scopes that mention it in a declaration with C linkage. Such a symbol does not tell its
/// namespace.
pub fn c_scopes<'a>(
    text: &str,
    names: impl Iterator<Item = &'a str>,
) -> HashMap<&'a str, BTreeSet<String>> {
    let mut found: HashMap<_, _> = names.map(|name| (name, BTreeSet::new())).collect();
    for Declaration { scope, tokens, .. } in with_c_linkage(text, false) {
        for token in tokens {
            _ = found.get_mut(token).map(|it| it.insert(scope.clone()));
        }
    }
    found
}

impl Declaration<'_> {
    /// Whether one of `words` stands outside all brackets.
    pub fn says(&self, words: &[&str]) -> bool {
        outline(&self.tokens).any(|at| words.contains(&self.tokens[at]))
    }

    /// Whether it is a kernel or a `__device__` function, for which nvcc leaves a stub among the host's symbols.
    pub fn is_for_gpu(&self) -> bool {
        let has = |space| {
            self.tokens
                .windows(4)
                .any(|it| it == ["__attribute__", "(", "(", space])
        };
        has("global") || has("device") && !has("host")
    }

    pub fn functions(&self) -> Vec<Declarator> {
        let (tokens, mut found) = (&self.tokens[..], Vec::<Declarator>::new());
        if self.says(&["typedef", "using", "template", "static"]) {
            return found;
        }
        let mut at = 0;
        while at < tokens.len() {
            let (name, params) = match tokens[at..] {
                ["asm" | "__asm" | "__asm__", "(", ..] => {
                    let label = &tokens[at..after_group(tokens, at + 1)];
                    let pieces = label
                        .iter()
                        .filter_map(|it| it.strip_prefix('"')?.strip_suffix('"'));
                    if let Some(last) = found.last_mut() {
                        last.symbol = pieces.collect();
                    }
                    (None, at + 1)
                }
                [word, "(", ..] if is_operator(word) => (None, at + 1),
                ["(", word, ")", "(", ..] if is_word(word) => (Some(at + 1), at + 3),
                // A result type, before the parentheses of `void (*handler(int))(int)` or `int (max)(int)`.
                [_, "(", "*" | "&", ..] | [_, "(", _, ")", "(", ..] if tokens[at] != ")" => {
                    at += 1;
                    continue;
                }
                [word, "(", ..] if is_word(word) => (Some(at), at + 1),
                [")", "(", ..] => (None, at + 1),
                ["{" | "[", ..] => (None, at),
                ["=", ..] => break,
                _ => {
                    at += 1;
                    continue;
                }
            };
            at = after_group(tokens, params);
            found.extend(name.map(|name| Declarator {
                name,
                symbol: tokens[name].to_owned(),
                is_variadic: tokens[..at].ends_with(&[".", ")"]),
            }));
        }
        found
    }
}

/// The indexes of the tokens that are in no brackets, less attributes. An opening bracket stays.
pub fn outline<'a>(tokens: &'a [&str]) -> impl Iterator<Item = usize> + 'a {
    let mut next = 0;
    std::iter::from_fn(move || {
        while let [word, "(", ..] = tokens[next..]
            && is_operator(word)
        {
            next = after_group(tokens, next + 1);
        }
        let at = (next < tokens.len()).then_some(next)?;
        next = after_group(tokens, at);
        Some(at)
    })
}

/// The index after the token at `start`, or after all up to its partner if it is an opening bracket.
pub fn after_group(tokens: &[&str], start: usize) -> usize {
    let mut depth = 0_isize;
    let len = tokens[start..].iter().position(|it| {
        depth += isize::from(matches!(*it, "(" | "[" | "{"))
            - isize::from(matches!(*it, ")" | "]" | "}"));
        depth <= 0
    });
    len.map_or(tokens.len(), |len| start + len + 1)
}

pub fn is_type_key(word: &&str) -> bool {
    matches!(*word, "struct" | "class" | "union" | "enum")
}

pub fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_') && !token.ends_with('"')
}

pub fn is_operator(word: &str) -> bool {
    is_word(word) && OPERATORS.split(' ').any(|it| it == word)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_name_is_found_only_where_it_has_c_linkage() {
        let text = r#"
            namespace other { void f() { char c = '}'; int n = 1'000; fill("{"); } }
            using namespace other;
            extern "C" void g() { asm(R"x(
                { )" )x" : "r"(0)); }
            void fill(float*);
            namespace a::b { namespace { extern "C" { void fill(int*) {} } } }"#;
        assert_eq!(
            c_scopes(text, ["fill"].into_iter())["fill"],
            BTreeSet::from(["a::b::".into()])
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_read_without_panic(text in r#"(namespace |extern "C"|struct |asm|R"|[()]|k|[ {};:=*\[\]"'\\é\n1]){0,60}"#) {
            prop_assert_eq!(c_scopes(&text, ["k"].into_iter()).len(), 1);
            for declaration in with_c_linkage(&text, true) {
                for function in declaration.functions() {
                    prop_assert!(is_word(declaration.tokens[function.name]));
                }
            }
        }
    }
}
