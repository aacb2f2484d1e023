//! Reads a preprocessor's output: which files it came from, and its tokens.

use std::{collections::BTreeSet, io::BufRead, path::PathBuf};

/// The files that the line markers name. Those of a project are absolute, as they were given.
pub fn files(text: &[u8]) -> BTreeSet<PathBuf> {
    // Most lines are no directive, and this finds the others quickly even in a build script, which is not optimised.
    let (mut names, mut rest, mut last) = (BTreeSet::new(), text, None);
    while rest.skip_until(b'#').is_ok() && !rest.is_empty() {
        let start = text.len() - rest.len() - 1;
        _ = rest.skip_until(b'\n');
        let is_first = matches!(text[..start].trim_ascii_end().len(), end if end == 0 || text[end..start].contains(&b'\n'));
        let name = marker(&text[start..text.len() - rest.len()]).filter(|_| is_first);
        names.extend(name.filter(|_| std::mem::replace(&mut last, name) != name));
    }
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

/// A place where the text moves into a header, or back out of one.
pub enum Crossing {
    Enter {
        path: PathBuf,
        /// The file that holds the `#include`.
        from: PathBuf,
        /// Whether it was found in one of the system's folders.
        is_system: bool,
    },
    Leave,
}

/// The crossings that GCC and clang mark, each with its offset.
pub fn crossings(text: &str) -> Vec<(usize, Crossing)> {
    let (mut crossings, mut current) = (Vec::new(), &[][..]);
    for line in text.lines() {
        let Some(name) = marker(line.as_bytes()) else {
            continue;
        };
        let mut flags = line
            .rsplit('"')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        let crossing = match flags.next() {
            Some("1") => Some(Crossing::Enter {
                path: unescape(name),
                from: unescape(current),
                is_system: flags.next() == Some("3"),
            }),
            Some("2") => Some(Crossing::Leave),
            _ => None,
        };
        crossings.extend(crossing.map(|it| (offset(text, line), it)));
        current = name;
    }
    crossings
}

/// Where `part`, which is a slice of `text`, starts.
pub fn offset(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

/// Tokens of one text as text again, with a space only where there was a gap. `respell` is given each one's index.
pub fn spell(tokens: &[&str], mut respell: impl FnMut(usize) -> Option<String>) -> String {
    let (mut text, mut end) = (String::new(), None);
    for (at, token) in tokens.iter().enumerate() {
        let range = token.as_bytes().as_ptr_range();
        if end.replace(range.end) != Some(range.start) {
            text.push(' ');
        }
        text += respell(at).as_deref().unwrap_or(token);
    }
    text
}

/// The words, literals and single characters of C++ text, less its directives and `//` comments.
pub fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_read_without_panic(text in r#"(namespace|extern "C"|R"|[()]|k|# 1 "|\\[0-7]{3}|[ {};:"'\\é\n1]){0,60}"#) {
            prop_assert!(files(text.as_bytes()).is_empty());
            prop_assert!(crossings(&text).len() + tokens(&text).count() <= text.len());
        }
    }
}
