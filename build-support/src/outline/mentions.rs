//! Finds the words in a declaration that may refer to other declarations.
//!
//! Were all words followed, a parameter named `size` would bring in `std::size`, and with it most of the standard library.

use super::scan::{END, Scanner, WORD};

/// What a word says of the one after it.
#[derive(Clone, Copy, PartialEq)]
enum Before {
    Nothing,
    /// It is a type, so the next is being declared, even after `*` or `&`.
    Type,
    /// It is a type if a word follows directly. With `*` between, that may be a product.
    Name,
    /// The next is a member.
    Dot,
}

/// Adds the words of `text`, less keywords, members, and those that are being declared.
pub(super) fn add<'a>(text: &'a str, mentions: &mut Vec<&'a str>) {
    let (mut scanner, mut before) = (Scanner::new(text), Before::Nothing);
    loop {
        let (sort, start) = scanner.next();
        before = match sort {
            END => return,
            WORD => match &text.as_bytes()[start..scanner.at] {
                b"bool" | b"char" | b"double" | b"float" | b"int" | b"long" | b"short"
                | b"signed" | b"unsigned" | b"void" | b"auto" | b"__restrict" | b"__restrict__" => {
                    Before::Type
                }
                b"const" | b"volatile" => before,
                b"__attribute__" => Before::Nothing,
                b"case" | b"class" | b"constexpr" | b"consteval" | b"constinit" | b"delete"
                | b"do" | b"else" | b"enum" | b"explicit" | b"extern" | b"friend" | b"inline"
                | b"mutable" | b"namespace" | b"new" | b"operator" | b"private" | b"protected"
                | b"public" | b"register" | b"requires" | b"return" | b"sizeof" | b"static"
                | b"struct" | b"template" | b"thread_local" | b"throw" | b"typedef"
                | b"typename" | b"union" | b"using" | b"virtual" | b"and" | b"not" | b"or"
                | b"__extension__" | b"__inline" | b"__inline__" | b"__noinline__"
                | b"__thread" | b"__forceinline" => Before::Nothing,
                // In `int Outer::member` and `int Outer<T>::member` the first name is looked up all the same.
                _ if before != Before::Nothing && !matches!(scanner.peek(), b':' | b'<') => {
                    Before::Nothing
                }
                _ => {
                    mentions.push(&text[start..scanner.at]);
                    Before::Name
                }
            },
            b'*' | b'&' if before == Before::Type => before,
            b'.' if scanner.peek() != b'.' && !text[..start].ends_with('.') => Before::Dot,
            _ => Before::Nothing,
        };
    }
}
