//! The declarations in a preprocessed text by name, and excerpts that hold only those which some names depend on.
//!
//! It knows little C++, and goes by words alone: whatever mentions a word needs every declaration of that word, in any
//! namespace, so overloads and specialisations come along. What it gets wrong leaves an excerpt that does not compile.

mod mentions;
mod scan;
mod split;

use std::collections::HashMap;

use self::scan::Scanner;
use self::split::Piece;

pub(super) struct Outline<'a> {
    pieces: Vec<Piece<'a>>,
    by_name: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Outline<'a> {
    /// The file name that an excerpt's lines are given.
    pub(super) const FILE: &'static str = "cuda-driver-excerpt";

    pub(super) fn read(text: &'a str) -> Self {
        let (mut pieces, mut by_name) = (
            Vec::new(),
            HashMap::<_, Vec<_>>::with_capacity(text.len() / 256),
        );
        let (mut scanner, mut names) = (Scanner::new(text), Vec::new());
        while let Some(mut piece) = split::next(text, &mut scanner, &mut names) {
            let start = super::preprocessed::offset(text, piece.text);
            for (at, pragma) in scanner.pragmas.drain(..) {
                if at < start || at >= start + piece.text.len() {
                    pieces.push(Piece {
                        text: pragma,
                        is_frame: true,
                        ..Piece::default()
                    });
                } else {
                    piece.is_frame = true;
                }
            }
            while let Some(name) = names.pop() {
                by_name.entry(name).or_default().push(pieces.len());
            }
            pieces.push(piece);
        }
        Self { pieces, by_name }
    }

    /// What may declare `name`.
    pub(super) fn declarations_of(&self, name: &str) -> impl Iterator<Item = &Piece<'a>> {
        let indexes = self.by_name.get(name).into_iter().flatten();
        indexes.map(|&index| &self.pieces[index])
    }

    /// The declarations of these names and all that they mention, in their order and their namespaces. Functions are
    /// empty, unless they are `constexpr` or deduce their result.
    pub(super) fn excerpt<'n>(&self, names: impl Iterator<Item = &'n str>) -> String {
        let mut is_needed = Vec::from_iter(self.pieces.iter().map(|it| it.is_frame));
        let mut is_followed = std::collections::HashSet::new();
        let mut due: Vec<&str> = Vec::new();
        names.for_each(|it| due.push(it));
        // `using namespace` may name an alias, and a struct that holds a pragma anything.
        let statements = self
            .pieces
            .iter()
            .filter(|it| it.is_frame && it.text.ends_with(';'));
        statements.for_each(|it| mentions::add(it.text, &mut due));
        while let Some(name) = due.pop() {
            let Some(indexes) = self.by_name.get(name).filter(|_| is_followed.insert(name)) else {
                continue;
            };
            // An operator goes with its operands' types, and not with whatever its parameters are called.
            let is_type = indexes.iter().any(|&index| self.pieces[index].is_type);
            for &index in indexes {
                let piece = &self.pieces[index];
                if (is_type || !piece.is_operator)
                    && !std::mem::replace(&mut is_needed[index], true)
                {
                    mentions::add(piece.text, &mut due);
                }
            }
        }
        // As a system header, in which compilers allow more.
        let mut excerpt = format!("# 1 \"{}\" 3\n", Self::FILE);
        for (piece, _) in self
            .pieces
            .iter()
            .zip(is_needed)
            .filter(|(_, is_needed)| *is_needed)
        {
            for line in piece.text.split_inclusive('\n') {
                let is_marker = line.starts_with("# ") || line.starts_with("#line");
                excerpt += if is_marker { "" } else { line };
            }
            excerpt += if piece.has_lost_body { "{}\n" } else { "\n" };
        }
        excerpt
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Each line of `text` is one declaration. Those that start with `+` are expected, less any `{ gone }`.
    #[track_caller]
    fn assert_excerpt(text: &str) {
        let lines = || text.lines().map(str::trim).filter(|it| !it.is_empty());
        let source = String::from_iter(lines().flat_map(|it| [it.trim_start_matches('+'), "\n"]));
        let expected = Vec::from_iter(
            lines().filter_map(|it| Some(it.strip_prefix('+')?.replace("{ gone }", "{}"))),
        );
        let excerpt = Outline::read(&source).excerpt(["k"].into_iter());
        assert_eq!(Vec::from_iter(excerpt.lines().skip(1)), expected);
    }

    #[test]
    fn an_excerpt_has_what_a_type_can_depend_on_and_nothing_else() {
        assert_excerpt(
            r#"
            int gone(char c = '}', int n = 1'000) { return R"x( } )" )x"[1'0]; }
            +namespace a {
            +template <class T, int N = (1 > 0)> struct pick { typedef T type; };
            +template <> struct __attribute__((aligned(8))) pick<int> final : base<int>, other { typedef long type; };
            pick<int> returns_it();
            +}
            +using namespace a;
            +enum : int { FIRST, SIZE = 4 };
            +constexpr int count() { return SIZE; }
            +template <class T> constexpr bool flag = 1 < 2;
            +template <> constexpr bool flag<int> = false;
            +typedef void (*callback)(int);
            +int (parenthesised)(int);
            +typedef struct { int x[count()]; } plain, *pointer;
            +plain::plain() : x{1}, y(2) { gone }
            +bool operator<(plain, plain) { gone }
            bool operator<(unrelated, const unrelated&) { gone }
            +template <int N, bool = N < 3> struct unsure {};
            +extern "C" {
            +void k(pick<int>::type, pointer, plain, callback, unsure<flag<int>>, decltype(parenthesised(1))) { gone }
            int unrelated[2] = {1, 2};
            +}"#,
        );
    }

    #[test]
    fn packing_stays_in_force() {
        assert_excerpt(
            "+#pragma pack(push, 1)
            #pragma unroll
            struct unrelated {};
            +struct packed { char c; int n; };
            +#pragma pack(pop)
            +void k(packed) { gone }",
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_read_without_panic(text in r#"(namespace |extern "C"|enum |operator|#pragma pack|R"|[()<>]|k|[ {};:=*\[\]"'\\é\n1#-]){0,60}"#) {
            prop_assert!(Outline::read(&text).excerpt(["k"].into_iter()).contains(Outline::FILE));
        }
    }
}
