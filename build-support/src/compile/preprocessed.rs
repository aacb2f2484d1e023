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

/// For each of `names`, the scopes (`""`, `"a::b::"`) that mention it outside any body.
///
/// A symbol with C linkage does not tell its namespace. This is only a list of guesses, which the
/// compiler then confirms, so it can afford to know very little C++.
pub(super) fn scopes<'a>(
    text: &[u8],
    names: impl Iterator<Item = &'a str>,
) -> HashMap<&'a str, BTreeSet<String>> {
    let mut found: HashMap<_, _> = names.map(|name| (name, BTreeSet::new())).collect();
    let text = String::from_utf8_lossy(text);
    let code = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let (mut open, mut bodies) = (Vec::<String>::new(), 0_usize);
    // What the next `{` adds to the scope, if it opens a namespace or an `extern "C"` block.
    let mut opening = None::<String>;
    let mut previous = "";
    for token in code.flat_map(tokens) {
        match token {
            "{" => match opening
                .take()
                .or_else(|| previous.starts_with('"').then(String::new))
            {
                Some(name) if bodies == 0 && open.len() < MAX_NESTING => open.push(name),
                _ => bodies += 1,
            },
            "}" if bodies > 0 => bodies -= 1,
            "}" => _ = open.pop(),
            _ if bodies > 0 => {}
            "namespace" => opening = Some(String::new()),
            ";" => opening = None,
            _ => match (&mut opening, found.get_mut(token)) {
                (Some(name), _) if matches!(previous, "namespace" | ":") && token != ":" => {
                    *name += token;
                    *name += "::";
                }
                (None, Some(scopes)) => _ = scopes.insert(open.concat()),
                _ => {}
            },
        }
        previous = token;
    }
    found
}

/// The words, literals and single characters of one line.
pub(super) fn tokens(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        line = line.trim_start();
        let first = line.chars().next()?;
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        let end = if matches!(first, '"' | '\'') {
            let mut escaped = false;
            let closes = |c| {
                let closes = c == first && !escaped;
                escaped = c == '\\' && !escaped;
                closes
            };
            line[1..].find(closes).map(|at| at + 2)
        } else if in_word(first) {
            line.find(|c| !(in_word(c) || (c == '\'' && first.is_ascii_digit())))
        } else {
            Some(first.len_utf8())
        };
        let token;
        (token, line) = line.split_at(end.unwrap_or(line.len()));
        Some(token)
    })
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
    fn a_name_is_found_in_its_namespace_and_not_in_bodies() {
        let text = br#"
            namespace other { void f() { char c = '}'; int n = 1'000; fill("{"); } }
            using namespace other;
            namespace a::b { namespace { extern "C" { void fill(int*) {} } } }"#;
        assert_eq!(
            scopes(text, ["fill"].into_iter())["fill"],
            BTreeSet::from(["a::b::".into()])
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_read_without_panic(text in r#"(namespace|k|# 1 "|\\[0-7]{3}|[ {};:"'\\é\n1]){0,60}"#) {
            prop_assert!(files(text.as_bytes()).is_empty());
            prop_assert_eq!(scopes(text.as_bytes(), ["k"].into_iter()).len(), 1);
        }
    }
}
