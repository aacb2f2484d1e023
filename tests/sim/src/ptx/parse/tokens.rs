//! Splits text into tokens and walks through them.

use crate::ptx::ParseError;
use crate::ptx::types::Literal;

#[derive(Clone, Copy, Debug)]
struct Token<'a> {
    text: &'a str,
    line: usize,
}

/// A cursor over the tokens. Past the last one it yields the empty string.
#[derive(Debug)]
pub struct Tokens<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Result<Self, ParseError> {
        let mut rest = text.trim_end_matches('\0');
        let (mut tokens, mut line) = (Vec::new(), 1);
        while !rest.is_empty() {
            let (length, keep) = measure(rest).map_err(|why| ParseError::new(line, why))?;
            let text;
            (text, rest) = rest.split_at(length);
            if keep {
                tokens.push(Token { text, line });
            } else {
                line += text.bytes().filter(|&byte| byte == b'\n').count();
            }
        }
        Ok(Self {
            tokens,
            position: 0,
        })
    }

    pub fn peek(&self) -> &'a str {
        self.tokens
            .get(self.position)
            .map_or("", |token| token.text)
    }

    pub fn advance(&mut self) -> &'a str {
        let text = self.peek();
        self.position += 1;
        text
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn seek(&mut self, position: usize) {
        self.position = position;
    }

    pub fn line(&self) -> usize {
        let token = self.tokens.get(self.position).or(self.tokens.last());
        token.map_or(1, |token| token.line)
    }

    pub fn error(&self, message: impl Into<String>) -> ParseError {
        ParseError::new(self.line(), message)
    }

    pub fn expected(&self, what: &str) -> ParseError {
        self.error(match self.peek() {
            "" => format!("syntax error: expected {what}, but the text ends"),
            found => format!("syntax error: expected {what}, found `{found:.80}`"),
        })
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        self.position += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<(), ParseError> {
        if self.eat(text) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{text}`")))
        }
    }

    /// Takes the next token if `read` makes something of it.
    pub fn take<T>(
        &mut self,
        what: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, ParseError> {
        let value = read(self.peek()).ok_or_else(|| self.expected(what))?;
        self.position += 1;
        Ok(value)
    }

    pub fn at_name(&self) -> bool {
        self.peek().bytes().next().is_some_and(starts_name)
    }

    pub fn name(&mut self) -> Result<&'a str, ParseError> {
        if self.at_name() {
            Ok(self.advance())
        } else {
            Err(self.expected("a name"))
        }
    }

    pub fn literal(&mut self) -> Result<Literal, ParseError> {
        let negative = self.eat("-");
        let literal = self.take("a number", Literal::parse)?;
        Ok(if negative { literal.negate() } else { literal })
    }

    pub fn count(&mut self) -> Result<u32, ParseError> {
        self.take("a whole number below 2^32", |text| {
            if text == "WARP_SZ" {
                return Some(32);
            }
            match Literal::parse(text)? {
                Literal::Integer(value) => value.try_into().ok(),
                _ => None,
            }
        })
    }

    /// Reads any `+ 4`, `+ -4` and `- 4` that follow an address.
    pub fn offset(&mut self) -> Result<u64, ParseError> {
        let mut sum = 0u64;
        while self.eat("+") || self.peek() == "-" {
            let Literal::Integer(term) = self.literal()? else {
                return Err(self.error("an offset must be a whole number"));
            };
            sum = sum.wrapping_add(term);
        }
        Ok(sum)
    }

    /// Reads items separated by commas, and then `close`.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T, ParseError>,
    ) -> Result<Vec<T>, ParseError> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn skip_past(&mut self, end: &str) -> Result<(), ParseError> {
        while self.peek() != end && !self.peek().is_empty() {
            self.advance();
        }
        self.expect(end)
    }

    /// Skips a directive that does not affect what the code computes, if one is next.
    pub fn skip_annotation(&mut self) -> Result<bool, ParseError> {
        match self.peek() {
            ".pragma" | ".callprototype" | ".calltargets" | ".branchtargets" | ".alias" => {
                self.skip_past(";")?;
            }
            ".section" => self.skip_past("}")?,
            ".loc" | ".file" => {
                let line = self.line();
                while self.line() == line && !self.advance().is_empty() {}
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'$' | b'%')
}

/// The length of what `text` starts with, and whether that is a token.
fn measure(text: &str) -> Result<(usize, bool), String> {
    let bytes = text.as_bytes();
    let in_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$');
    let span = |more: &dyn Fn(usize) -> bool| {
        (1..bytes.len())
            .find(|&at| !more(at))
            .unwrap_or(bytes.len())
    };
    let length = match bytes {
        [byte, ..] if byte.is_ascii_whitespace() => {
            return Ok((span(&|at| bytes[at].is_ascii_whitespace()), false));
        }
        [b'/', b'/', ..] => return Ok((span(&|at| bytes[at] != b'\n'), false)),
        [b'/', b'*', ..] => {
            let inside = text[2..].find("*/").ok_or("this comment is never closed")?;
            return Ok((inside + 4, false));
        }
        [b'"', ..] => string_length(bytes).ok_or("this string is never closed")?,
        [b'.', ..] => span(&|at| in_word(bytes[at])),
        [b'0'..=b'9', ..] => {
            let hexadecimal = bytes.get(1).is_some_and(|byte| b"xXfFdD".contains(byte));
            span(&|at| match bytes[at] {
                b'+' | b'-' => !hexadecimal && matches!(bytes[at - 1], b'e' | b'E'),
                byte => in_word(byte) || byte == b'.',
            })
        }
        // A name keeps its modifiers, as in `ld.global.L1::evict_last.f32` and `%tid.x`.
        [byte, ..] if starts_name(*byte) => span(&|at| match bytes[at] {
            b':' => bytes[at - 1] == b':' || bytes.get(at + 1) == Some(&b':'),
            byte => in_word(byte) || byte == b'.',
        }),
        [byte, ..] if byte.is_ascii_punctuation() => 1,
        _ => {
            let found = text.chars().next().unwrap_or_default();
            return Err(format!("syntax error: unexpected character {found:?}"));
        }
    };
    Ok((length, true))
}

fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        match bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\n' => return None,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}
