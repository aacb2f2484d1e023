//! Expands a source's own macros, roughly, so that the probe can guess the members and namespaces that they write.
//!
//! The compiler confirms each guess, so a macro with several definitions simply stands for all of them.

use std::collections::HashMap;

use cuda_driver_image::probe::declarations::after_group;
use cuda_driver_image::probe::preprocessed::tokens;

/// How deep macros may nest, and how much text they may give in all. What lies beyond is left as it is.
const MAX_DEPTH: usize = 16;
const MAX_BYTES: usize = 4 << 20;

/// Stands for `##`, since the tokens end at a `#`.
const PASTE: &str = "@";

struct Macro<'a> {
    /// `None` if it has no parentheses.
    params: Option<Vec<&'a str>>,
    body: Vec<&'a str>,
}

struct Expansion<'a> {
    macros: &'a HashMap<&'a str, Vec<Macro<'a>>>,
    /// The macros that are being expanded, which do not expand again.
    open: Vec<String>,
    bytes_left: usize,
}

/// `text` has no comments or continued lines.
pub(super) fn expand(text: &str) -> String {
    let definitions = text.lines().filter_map(|line| {
        line.trim_start()
            .strip_prefix('#')?
            .trim_start()
            .strip_prefix("define")
    });
    let definitions =
        Vec::from_iter(definitions.map(|it| it.replace("##", PASTE).replace('#', "")));
    let mut macros = HashMap::<_, Vec<_>>::new();
    for (name, definition) in definitions.iter().filter_map(|it| parse(it.trim_start())) {
        macros.entry(name).or_default().push(definition);
    }
    let mut expansion = Expansion {
        macros: &macros,
        open: Vec::new(),
        bytes_left: MAX_BYTES,
    };
    expansion.expand(&Vec::from_iter(tokens(text)), 0)
}

fn parse(definition: &str) -> Option<(&str, Macro<'_>)> {
    let name = tokens(definition).next()?;
    let rest = definition.strip_prefix(name)?;
    let (params, body) = match rest.strip_prefix('(').and_then(|it| it.split_once(')')) {
        Some((params, body)) => (Some(params.split(',').map(str::trim).collect()), body),
        None => (None, rest),
    };
    Some((
        name,
        Macro {
            params,
            body: tokens(body).collect(),
        },
    ))
}

impl Expansion<'_> {
    fn expand(&mut self, mut rest: &[&str], depth: usize) -> String {
        let mut text = String::new();
        while let [word, after @ ..] = rest {
            rest = after;
            let may_expand =
                self.bytes_left > 0 && depth < MAX_DEPTH && !self.open.iter().any(|it| it == word);
            let Some(definitions) = self.macros.get(word).filter(|_| may_expand) else {
                text.extend([word, " "]);
                continue;
            };
            let mut arguments = Vec::new();
            if rest.first() == Some(&"(") && definitions.iter().any(|it| it.params.is_some()) {
                let list;
                (list, rest) = rest.split_at(after_group(rest, 0));
                arguments = split(list);
            }
            for definition in definitions {
                let body = self.fill(definition, &arguments, depth + 1);
                self.open.push((*word).into());
                text += &self.expand(&Vec::from_iter(tokens(&body)), depth + 1);
                self.open.pop();
            }
        }
        text
    }

    /// A macro's body with the arguments put in. Those that are not pasted are expanded first.
    fn fill(
        &mut self,
        Macro { params, body }: &Macro<'_>,
        arguments: &[&[&str]],
        depth: usize,
    ) -> String {
        let mut text = String::new();
        for (at, &token) in body.iter().enumerate() {
            if self.bytes_left == 0 {
                break;
            }
            let name = if token == "__VA_ARGS__" { "..." } else { token };
            let given =
                params
                    .iter()
                    .flatten()
                    .position(|it| *it == name)
                    .map(|param| match name {
                        "..." => arguments.get(param..).unwrap_or_default().join(&","),
                        _ => arguments.get(param).copied().unwrap_or_default().to_vec(),
                    });
            let is_pasted = body[..at].ends_with(&[PASTE]) || body[at + 1..].starts_with(&[PASTE]);
            let piece = match given {
                Some(given) if is_pasted => given.join(" "),
                Some(given) => self.expand(&given, depth),
                None => token.into(),
            };
            self.bytes_left = self.bytes_left.saturating_sub(piece.len() + 1);
            text.extend([piece.trim_end(), " "]);
        }
        text.replace(&format!(" {PASTE} "), "")
    }
}

/// The arguments in `(a, f(b, c))`.
fn split<'a>(list: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    let mut depth = 0;
    let inside = list.get(1..list.len() - 1).unwrap_or_default();
    Vec::from_iter(inside.split(|token| {
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        depth == 0 && *token == ","
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::expand;

    #[test]
    fn arguments_are_put_in_and_pasted() {
        let text =
            "#define M(T, n, ...) T n##_low, __VA_ARGS__;\n # define A A M(f(1, 2), x, y, z)\nA .";
        assert_eq!(expand(text), "A f ( 1 , 2 ) x_low , y , z ; . ");
        let text = "#define JOIN(a, b) a##b\n#define TWICE(x) JOIN(x, x)\nTWICE(TWICE(n))";
        assert_eq!(expand(text), "nnnn ");
    }

    #[test]
    fn macros_that_multiply_are_cut_short() {
        let lines =
            (0..12).map(|it| format!("#define M{it} {}\n", format!("M{} ", it + 1).repeat(10)));
        assert!(expand(&(String::from_iter(lines) + "M0")).len() < 8 << 20);
    }

    proptest! {
        #[test]
        fn any_text_is_read_without_panic(text in r#"(\n#define |A|B|##|\.\.\.|__VA_ARGS__|[ (),"é\n{}])*"#) {
            prop_assert!(!expand(&text).contains("\n#define"));
        }
    }
}
