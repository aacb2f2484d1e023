//! Reads a preprocessor's output: which files it came from, and which namespaces hold a name.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
};

/// The files that the line markers name. Those of a project are absolute, as they were given.
pub(super) fn files(text: &[u8]) -> BTreeSet<PathBuf> {
    let names: BTreeSet<_> = text
        .split(|&byte| byte == b'\n')
        .filter_map(marker)
        .collect();
    names
        .into_iter()
        .map(unescape)
        .filter(|path| path.is_absolute() && path.is_file())
        .collect()
}

/// The escaped name in `# 12 "name" 1` or `#line 12 "name"`.
fn marker(line: &[u8]) -> Option<&[u8]> {
    let rest = line.trim_ascii_start().strip_prefix(b"#")?;
    let rest = rest
        .strip_prefix(b"line")
        .unwrap_or(rest)
        .trim_ascii_start();
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let name = rest[digits..].strip_prefix(b" \"").filter(|_| digits > 0)?;
    Some(&name[..name.iter().rposition(|&byte| byte == b'"')?])
}

fn unescape(mut rest: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    loop {
        let byte;
        (byte, rest) = match rest {
            [] => return path_from(bytes),
            [
                b'\\',
                a @ b'0'..=b'3',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                rest @ ..,
            ] => ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
    }
}

fn path_from(bytes: Vec<u8>) -> PathBuf {
    #[cfg(unix)]
    let name: std::ffi::OsString = std::os::unix::ffi::OsStringExt::from_vec(bytes);
    #[cfg(not(unix))]
    let name = String::from_utf8_lossy(&bytes).into_owned();
    name.into()
}

/// How deep the namespaces that are searched may nest.
const MAX_NESTING: usize = 64;

/// For each of `names`, the scopes (`""`, `"a::b::"`) that mention it in a declaration with C linkage.
///
/// Such a symbol does not tell its namespace. These are only guesses, which the compiler then
/// confirms, so the search can afford to know very little C++.
pub(super) fn c_scopes<'a>(
    text: &str,
    names: impl Iterator<Item = &'a str>,
) -> HashMap<&'a str, BTreeSet<String>> {
    let mut found: HashMap<_, _> = names.map(|name| (name, BTreeSet::new())).collect();
    // The namespaces and `extern` blocks that are open: the scope in each, and whether it is C's.
    let mut open = Vec::<(String, bool)>::new();
    // The scope that the next `{` opens, if it is a namespace.
    let mut opening = None::<String>;
    let (mut bodies, mut says_c, mut previous) = (0_usize, false, "");
    for token in tokens(text) {
        let (scope, in_c) = open
            .last()
            .map_or(("", false), |(scope, in_c)| (scope, *in_c));
        match token {
            "{" => {
                let block = || {
                    previous
                        .starts_with('"')
                        .then(|| (scope.to_owned(), says_c))
                };
                match opening.take().map(|scope| (scope, in_c)).or_else(block) {
                    Some(entered) if bodies == 0 && open.len() < MAX_NESTING => open.push(entered),
                    _ => bodies += 1,
                }
                says_c = false;
            }
            "}" if bodies > 0 => bodies -= 1,
            "}" => _ = open.pop(),
            _ if bodies > 0 => {}
            "namespace" => opening = Some(scope.to_owned()),
            "\"C\"" if previous == "extern" => says_c = true,
            ";" => (opening, says_c) = (None, false),
            _ => match &mut opening {
                Some(inner) if matches!(previous, "namespace" | ":") && token != ":" => {
                    inner.extend([token, "::"])
                }
                None if in_c || says_c => {
                    _ = found.get_mut(token).map(|it| it.insert(scope.to_owned()))
                }
                _ => {}
            },
        }
        previous = token;
    }
    found
}

/// The words, literals and single characters of C++ text, less its directives and `//` comments.
pub(super) fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    let all = std::iter::from_fn(move || {
        text = text.trim_start();
        let token;
        (token, text) = text.split_at(token_len(text, text.chars().next()?).unwrap_or(text.len()));
        Some(token)
    });
    all.filter(|token| !token.starts_with('#') && !token.starts_with("//"))
}

/// `None` if the token runs to the end of the text.
fn token_len(text: &str, first: char) -> Option<usize> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    match first {
        '#' => text.find('\n'),
        '/' if text.starts_with("//") => text.find('\n'),
        '"' | '\'' => {
            let mut escaped = false;
            let closes = |c| {
                let closes = c == '\n' || (c == first && !escaped);
                escaped = c == '\\' && !escaped;
                closes
            };
            text[1..].find(closes).map(|at| at + 2)
        }
        _ if in_word(first) => {
            let len = text.find(|c| !(in_word(c) || (c == '\'' && first.is_ascii_digit())))?;
            match text[len..].strip_prefix('"') {
                Some(raw) if matches!(&text[..len], "R" | "LR" | "uR" | "UR" | "u8R") => {
                    let end = format!("){}\"", raw.split_once('(')?.0);
                    text.find(&end).map(|at| at + end.len())
                }
                _ => Some(len),
            }
        }
        _ => Some(first.len_utf8()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn markers_of_every_preprocessor_are_unescaped() {
        for (line, name) in [
            (&br#"# 1 "/a \"b\"/c.h" 1 3"#[..], r#"/a "b"/c.h"#),
            (br#"# 7 "/caf\303\251\t.h""#, "/café\t.h"),
            (b" #line 3 \"C:\\\\new\\\\x.h\"\r", r"C:\new\x.h"),
        ] {
            assert_eq!(marker(line).map(unescape), Some(name.into()));
        }
        assert_eq!(marker(br#"#pragma message "/etc""#), None);
    }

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
        fn any_text_is_read_without_panic(text in r#"(namespace|extern "C"|R"|[()]|k|# 1 "|\\[0-7]{3}|[ {};:"'\\é\n1]){0,60}"#) {
            prop_assert!(files(text.as_bytes()).is_empty());
            prop_assert_eq!(c_scopes(&text, ["k"].into_iter()).len(), 1);
        }
    }
}
