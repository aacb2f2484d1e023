//! Finds where one declaration ends, and which names it may declare.

use super::scan::{END, LITERAL, Scanner, WORD};

/// What stands outside all classes and functions.
#[derive(Default)]
pub(crate) struct Piece<'a> {
    /// Less the body, if that cannot matter to a type.
    pub(crate) text: &'a str,
    pub(crate) has_lost_body: bool,
    /// Whether every excerpt needs it: the start or the end of a namespace, or `using namespace`.
    pub(super) is_frame: bool,
    /// Whether it declares a struct, a class, a union or an enum.
    pub(super) is_type: bool,
    /// Whether it is an operator, whose names are the words among its parameters.
    pub(super) is_operator: bool,
    /// A function's parameters, with their parentheses.
    pub(crate) params: &'a str,
}

/// What has been seen of a declaration.
#[derive(Default)]
struct Head<'a> {
    /// The word that would be the name, if the declarator ended here.
    last: Option<&'a str>,
    /// How many of a template's brackets are open.
    angles: usize,
    /// Whether parentheses belong to a word such as `alignas`.
    in_attribute: bool,
    /// Whether no name can follow before the next comma: after parameters, a colon or `=`.
    is_named: bool,
    is_namespace: bool,
    is_using: bool,
    is_enum: bool,
    is_type: bool,
    is_operator: bool,
    /// Whether a type can depend on its body.
    needs_body: bool,
    has_initializer: bool,
    /// Whether a comma may be between the arguments of a template, in an initializer.
    may_be_in_template: bool,
    has_colon: bool,
    params: Option<&'a str>,
}

/// Reads the next piece, and adds the names by which something else could need it. A name too many does no harm.
pub(super) fn next<'a>(
    text: &'a str,
    scanner: &mut Scanner<'a>,
    names: &mut Vec<&'a str>,
) -> Option<Piece<'a>> {
    let mut head = Head::default();
    let (mut sort, mut at) = scanner.next();
    let (start, mut before) = (at, END);
    let piece = |end, head: &Head<'a>| Piece {
        text: &text[start..end],
        params: head.params.unwrap_or_default(),
        is_type: head.is_type && head.params.is_none(),
        is_operator: head.is_operator,
        ..Piece::default()
    };
    loop {
        let is_outside = head.angles == 0;
        match sort {
            END => return None,
            WORD => head.take_word(&text[at..scanner.at]),
            b':' if scanner.peek() == b':' => scanner.at += 1,
            b'-' if scanner.peek() == b'>' => scanner.at += 1,
            b'<' | b'>' | b'=' | b',' if head.is_operator && head.params.is_none() => {}
            b'<' | b'>' if head.has_initializer => head.may_be_in_template = true,
            b',' if head.may_be_in_template => {}
            b'<' if matches!(scanner.peek(), b'<' | b'=') => scanner.at += 1,
            b'<' => head.angles += usize::from(before == WORD),
            b'>' => head.angles = head.angles.saturating_sub(1),
            b'(' | b'[' => {
                scanner.skip_group();
                let group = &text[at..scanner.at];
                if !std::mem::take(&mut head.in_attribute) && is_outside && !group.starts_with("[[")
                {
                    head.take_group(group, names);
                }
            }
            b',' | b'=' | b':' if is_outside => {
                head.end_name(names);
                head.has_initializer |= sort == b'=';
                head.has_colon |= sort == b':';
                head.is_named = sort != b',' || head.has_colon;
            }
            b'{' if head.is_namespace
                || before == LITERAL && text[start..].starts_with("extern") =>
            {
                return Some(Piece {
                    is_frame: true,
                    ..piece(scanner.at, &head)
                });
            }
            b'}' => {
                return Some(Piece {
                    is_frame: true,
                    ..piece(scanner.at, &head)
                });
            }
            b'{' | b';' => {
                if !is_outside {
                    // A `<` was taken for a bracket, so the name could be any word.
                    names.extend(words(&text[start..at]));
                }
                head.end_name(names);
                if sort == b';' {
                    let is_frame = head.is_using && head.is_namespace;
                    return Some(Piece {
                        is_frame,
                        ..piece(scanner.at, &head)
                    });
                }
                scanner.skip_group();
                // In `A::A() : b{1} {}` only the last braces are the body.
                let initializes =
                    head.has_initializer || head.has_colon && matches!(before, WORD | b'>');
                if head.params.is_some() && !initializes || !is_outside && before == b')' {
                    let has_lost_body = !head.needs_body;
                    let end = if has_lost_body { at } else { scanner.at };
                    return Some(Piece {
                        has_lost_body,
                        ..piece(end, &head)
                    });
                }
                if head.is_enum {
                    names.extend(words(&text[at..scanner.at]));
                }
                (head.is_named, sort) = (head.has_initializer, b'}');
                head.has_colon &= head.params.is_some();
            }
            _ => {}
        }
        before = sort;
        (sort, at) = scanner.next();
    }
}

impl<'a> Head<'a> {
    fn take_word(&mut self, word: &'a str) {
        self.in_attribute = false;
        // Bytes are matched without a call, unlike strings.
        match word.as_bytes() {
            b"__attribute__" | b"__attribute" | b"__declspec" | b"alignas" | b"asm" | b"__asm"
            | b"__asm__" | b"decltype" | b"__decltype" | b"typeof" | b"__typeof"
            | b"__typeof__" | b"noexcept" | b"throw" | b"static_assert" | b"requires" => {
                self.in_attribute = true;
            }
            b"constexpr" | b"consteval" | b"auto" => self.needs_body = true,
            _ if self.angles > 0 => {}
            b"namespace" => self.is_namespace = true,
            b"using" => self.is_using = true,
            b"enum" => (self.is_enum, self.is_type) = (true, true),
            b"struct" | b"class" | b"union" => self.is_type = true,
            b"operator" => self.is_operator = true,
            b"final" | b"template" => {}
            _ => self.last = Some(word),
        }
    }

    fn end_name(&mut self, names: &mut Vec<&'a str>) {
        if let (Some(name), false) = (self.last.take(), self.is_named) {
            names.push(name);
        }
    }

    /// Parentheses or square brackets that are part of a declarator.
    fn take_group(&mut self, group: &'a str, names: &mut Vec<&'a str>) {
        if self.has_initializer {
            return;
        }
        let is_round = group.starts_with('(');
        // Nothing names an operator, so it goes with the types of its operands.
        if self.is_operator {
            names.extend(words(group));
        } else if let (Some(first), true) = (self.params, is_round && !self.has_colon) {
            // In `(*name)(int)` and `(name)(int)` the first parentheses held the name.
            names.extend(words(first));
        } else if is_round && group[1..].trim_start().starts_with(['*', '&']) {
            names.extend(words(group));
        }
        self.end_name(names);
        self.is_named = true;
        if is_round && !self.has_colon {
            self.params = Some(group);
        }
    }
}

/// The words in a text, keywords included.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut scanner = Scanner::new(text);
    std::iter::from_fn(move || {
        loop {
            match scanner.next() {
                (WORD, start) => return Some(&text[start..scanner.at]),
                (END, _) => return None,
                _ => {}
            }
        }
    })
}
