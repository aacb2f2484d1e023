//! A cursor over preprocessed text.
//!
//! It crosses megabytes in a build script, which Cargo does not optimise. So it is written with plain loops over
//! bytes, which are ten times as fast there as iterators.

pub(super) struct Scanner<'a> {
    text: &'a str,
    bytes: &'a [u8],
    pub(super) at: usize,
    /// Each `#pragma` that it has passed and that changes the layout of structs, by its offset.
    pub(super) pragmas: Vec<(usize, &'a str)>,
}

/// What [`Scanner::next`] returns for a word, whatever its first letter.
pub(super) const WORD: u8 = b'a';
/// The same for a number, a character or a string.
pub(super) const LITERAL: u8 = b'0';
pub(super) const END: u8 = 0;

macro_rules! letter {
    () => { b'a'..=b'z' | b'_' | b'A'..=b'Z' | b'$' | 0x80.. };
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self {
            text,
            bytes: text.as_bytes(),
            at: 0,
            pragmas: Vec::new(),
        }
    }

    /// The byte at the cursor.
    pub(super) fn peek(&self) -> u8 {
        if self.at < self.bytes.len() {
            self.bytes[self.at]
        } else {
            END
        }
    }

    /// Takes a token, and returns its sort and where it starts. Punctuation is one byte, and its own sort.
    pub(super) fn next(&mut self) -> (u8, usize) {
        let (bytes, len) = (self.bytes, self.bytes.len());
        let mut at = self.at;
        while at < len {
            let start = at;
            at += 1;
            let sort = match bytes[start] {
                0..=b' ' => continue,
                b'#' => {
                    at = self.directive(start);
                    continue;
                }
                b'"' | b'\'' => {
                    at = self.quoted(start);
                    LITERAL
                }
                b'0'..=b'9' => {
                    while at < len && matches!(bytes[at], letter!() | b'0'..=b'9' | b'\'') {
                        at += 1;
                    }
                    LITERAL
                }
                letter!() => {
                    while at < len && matches!(bytes[at], letter!() | b'0'..=b'9') {
                        at += 1;
                    }
                    WORD
                }
                other => other,
            };
            self.at = at;
            return (sort, start);
        }
        self.at = len;
        (END, len)
    }

    /// Moves past the partner of a bracket that was just taken.
    pub(super) fn skip_group(&mut self) {
        let (bytes, len) = (self.bytes, self.bytes.len());
        let (mut at, mut depth) = (self.at, 1_usize);
        while at < len && depth > 0 {
            match bytes[at] {
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' => depth -= 1,
                b'#' => at = self.directive(at) - 1,
                // Not the separator in `1'000`.
                b'\'' if self.follows_number(at) => {}
                b'"' | b'\'' => at = self.quoted(at) - 1,
                _ => {}
            }
            at += 1;
        }
        self.at = at;
    }

    fn follows_number(&self, at: usize) -> bool {
        let mut start = at;
        while start > 0
            && at - start < 80
            && matches!(self.bytes[start - 1], letter!() | b'0'..=b'9' | b'\'')
        {
            start -= 1;
        }
        self.bytes[start].is_ascii_digit()
    }

    /// The end of the line.
    fn directive(&mut self, start: usize) -> usize {
        let (bytes, len) = (self.bytes, self.bytes.len());
        let mut at = start + 1;
        while at < len && bytes[at] != b'\n' {
            at += 1;
        }
        if start + 1 < len && bytes[start + 1] == b'p' {
            let line = &self.text[start..at];
            let name = line.trim_start_matches("#pragma").trim_start();
            if ["pack", "ms_struct", "scalar_storage_order"]
                .iter()
                .any(|it| name.starts_with(it))
            {
                self.pragmas.push((start, line));
            }
        }
        at
    }

    /// The end of the literal whose quote is at `start`.
    fn quoted(&self, start: usize) -> usize {
        let (bytes, len) = (self.bytes, self.bytes.len());
        if bytes[start] == b'"' && start > 0 && bytes[start - 1] == b'R' {
            let rest = &self.text[start + 1..];
            let delimiter = rest.bytes().take(17).position(|it| it == b'(');
            if let Some(end) = delimiter.map(|it| format!("){}\"", &rest[..it])) {
                return rest.find(&end).map_or(len, |at| start + 1 + at + end.len());
            }
        }
        let mut at = start + 1;
        while at < len && bytes[at] != bytes[start] && bytes[at] != b'\n' {
            at += if bytes[at] == b'\\' { 2 } else { 1 };
        }
        len.min(at + 1)
    }
}
