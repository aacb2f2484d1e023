//! Splits PTX into words and punctuation.
//!
//! Build scripts and macros are not optimised, so the loops that see every byte are plain ones, which are many times as
//! fast there as iterators.

use crate::error::{Error, Result};

/// How deep brackets may nest in a body or an initialiser.
const MAX_NESTING: usize = 1024;

/// The length of the comment or string that `text` starts with, if it starts with one.
/// One that is never closed runs to the end of the text (a comment) or of the line (a string).
fn opaque_len(text: &[u8]) -> Option<usize> {
    let end = match text {
        [b'/', b'/', ..] => text.iter().position(|&byte| byte == b'\n'),
        [b'/', b'*', rest @ ..] => rest
            .windows(2)
            .position(|end| end == b"*/")
            .map(|at| at + 4),
        [b'"', rest @ ..] => {
            let mut escaped = false;
            let end = rest.iter().position(|&byte| {
                let ends = byte == b'\n' || (byte == b'"' && !escaped);
                escaped = byte == b'\\' && !escaped;
                ends
            });
            end.map(|at| at + 2)
        }
        _ => return None,
    };
    Some(end.unwrap_or(text.len()))
}

fn error_at(text: &[u8], at: usize, message: &str) -> Error {
    let line = 1 + text[..at].iter().filter(|&&byte| byte == b'\n').count();
    Error::new(format!("line {line}: {message}"))
}

/// Replaces what the driver's compiler refuses even in a comment or a string, and drops the
/// terminators that C programs and DOS editors leave at the end.
pub(super) fn to_ascii(text: &[u8]) -> Result<String> {
    let plain = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let end = text
        .iter()
        .rposition(|byte| !matches!(byte, 0 | 0x1A))
        .map_or(0, |last| last + 1);
    let text = &text[..end];
    let (mut at, len) = (0, text.len());
    while at < len && matches!(text[at], b' '..=b'~' | b'\t' | b'\n') {
        at += 1;
    }
    // A compiler's output needs no change.
    if at == len {
        return Ok(String::from_utf8_lossy(text).into_owned());
    }
    let (mut ascii, mut at) = (String::with_capacity(len), 0);
    while at < text.len() {
        let rest = &text[at..];
        at += if let Some(len) = opaque_len(rest) {
            ascii.extend(
                rest[..len]
                    .iter()
                    .map(|&b| if plain(b) { char::from(b) } else { '?' }),
            );
            len
        } else if plain(rest[0]) {
            ascii.push(char::from(rest[0]));
            1
        } else if rest.starts_with("\u{A0}".as_bytes()) {
            ascii.push(' ');
            2
        } else {
            let message = format!(
                "byte {:#04x} is outside a comment, and PTX is ASCII",
                rest[0]
            );
            return Err(error_at(text, at, &message));
        };
    }
    Ok(ascii)
}

pub(super) fn is_name(token: &str) -> bool {
    matches!(
        token.as_bytes(),
        [b'%' | b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$', ..]
    )
}

fn word_end(bytes: &[u8], mut at: usize) -> usize {
    let len = bytes.len();
    while at < len && matches!(bytes[at], b'a'..=b'z' | b'0'..=b'9' | b'_' | b'A'..=b'Z' | b'$') {
        at += 1;
    }
    at
}

/// A cursor over ASCII text. At the end every token is the empty string.
#[derive(Clone)]
pub(super) struct Tokens<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// A directive with its dot, a name, a number, a string, or one other character.
    ///
    /// The second half of a directive such as `.shared::cluster` or `.L2::128B` adds nothing that is asked here, and is skipped.
    pub(super) fn next(&mut self) -> &'a str {
        let bytes = self.text.as_bytes();
        let (mut start, len) = (self.at, bytes.len());
        while start < len {
            let mut end = start + 1;
            match bytes[start] {
                b' ' | b'\t' | b'\n' | b'\r' | b'\x0C' => {
                    start = end;
                    continue;
                }
                first @ (b'/' | b'"') => match opaque_len(&bytes[start..]) {
                    Some(comment) if first == b'/' => {
                        start += comment;
                        continue;
                    }
                    string => end = start + string.unwrap_or(1),
                },
                b'0'..=b'9' => {
                    end = word_end(bytes, end);
                    while end < len && bytes[end] == b'.' {
                        end = word_end(bytes, end + 1);
                    }
                }
                b'%' | b'.' | b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' => end = word_end(bytes, end),
                _ => {}
            }
            self.at = end;
            while bytes[start] == b'.'
                && self.at + 1 < len
                && bytes[self.at] == b':'
                && bytes[self.at + 1] == b':'
            {
                self.at = word_end(bytes, self.at + 2);
            }
            return &self.text[start..end];
        }
        self.at = len;
        ""
    }

    pub(super) fn peek(&self) -> &'a str {
        self.clone().next()
    }

    /// Takes the next token if it is `token`.
    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        if found {
            self.next();
        }
        found
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<()> {
        match self.next() {
            found if found == token => Ok(()),
            found => Err(self.unexpected(&format!("`{token}`"), found)),
        }
    }

    pub(super) fn name(&mut self) -> Result<&'a str> {
        let token = self.next();
        if is_name(token) {
            Ok(token)
        } else {
            Err(self.unexpected("a name", token))
        }
    }

    pub(super) fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let token = self.next();
        let value = Self::integer(token).and_then(|value| value.try_into().ok());
        value.ok_or_else(|| self.unexpected("a whole number in range", token))
    }

    pub(super) fn integer(token: &str) -> Option<u64> {
        let digits = token.trim_end_matches('U');
        let value = match digits.as_bytes() {
            [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
            [b'0', b'b' | b'B', ..] => u64::from_str_radix(&digits[2..], 2),
            [b'0', ..] => u64::from_str_radix(digits, 8),
            _ => digits.parse(),
        };
        value.ok()
    }

    /// The names between this cursor and a later one.
    pub(super) fn names_until(mut self, end: &Self) -> impl Iterator<Item = &'a str> + use<'a> {
        let end = end.at;
        std::iter::from_fn(move || (self.at < end).then(|| self.next())).filter(|it| is_name(it))
    }

    /// Skips to just after the `}` that closes a `{` already taken. Returns how many items stand
    /// directly inside, counted by their commas.
    pub(super) fn skip_braces(&mut self) -> Result<u64> {
        let (mut depth, mut items) = (1, 1);
        let bytes = self.text.as_bytes();
        let (mut at, len) = (self.at, bytes.len());
        while depth > 0 {
            if at >= len {
                self.at = len;
                return Err(self.unexpected("`}`", ""));
            }
            match bytes[at] {
                b'{' if depth == MAX_NESTING => {
                    return Err(error_at(
                        bytes,
                        at,
                        &format!("braces nest deeper than {MAX_NESTING}"),
                    ));
                }
                b'{' => depth += 1,
                b'}' => depth -= 1,
                b',' if depth == 1 => items += 1,
                b'/' | b'"' => at += opaque_len(&bytes[at..]).map_or(0, |len| len - 1),
                _ => {}
            }
            at += 1;
        }
        self.at = at;
        Ok(items)
    }

    pub(super) fn unexpected(&self, wanted: &str, found: &str) -> Error {
        self.error(&match found {
            "" => format!("expected {wanted}, but the text ends; is the file cut short?"),
            _ => format!("expected {wanted}, found `{found:.60}`"),
        })
    }

    pub(super) fn error(&self, message: &str) -> Error {
        error_at(self.text.as_bytes(), self.at, message)
    }
}
