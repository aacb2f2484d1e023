//! Guesses the names of a struct's data members from the preprocessed text.
//!
//! The compiler confirms each name, so a wrong guess only costs time, and the search can afford to know little C++.

use std::collections::{BTreeSet, HashMap};

use super::preprocessed;

/// Words that stand where a member's name could.
const KEYWORDS: &str = "bool char const default delete double enum false final float int long noexcept nullptr operator \
    override private protected public __restrict __restrict__ short signed true unsigned void volatile";

#[derive(Default)]
struct Definition<'a> {
    members: Vec<&'a str>,
    /// The words in its bases and its members' declarations, among which are the structs that it holds.
    mentions: Vec<&'a str>,
    /// Whether some of its members or bases may not be public.
    restricts: bool,
}

/// Every struct, class and union in a text, by its bare name.
pub(super) struct Definitions<'a> {
    all: Vec<Definition<'a>>,
    by_name: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Definitions<'a> {
    pub(super) fn find(text: &'a str) -> Self {
        let mut found = Self {
            all: Vec::new(),
            by_name: HashMap::new(),
        };
        // For each open brace, the definition that it began, if any.
        let mut open = Vec::<Option<usize>>::new();
        // The tokens since the last brace or semicolon, and the definition that ended just before them.
        let (mut statement, mut ended) = (Vec::new(), None);
        for token in preprocessed::tokens(text) {
            if !matches!(token, "{" | "}" | ";") {
                statement.push(token);
                continue;
            }
            let outer = open.last().copied().flatten();
            if let Some(outer) = outer {
                found.all[outer].restricts |= statement.iter().any(is_restriction);
            }
            // In `typedef struct { ... } Name;` the name comes last.
            if let Some(ended) = ended.take().filter(|_| token == ";") {
                found.name(ended, &statement);
            }
            match token {
                "{" => {
                    let inner = found.begin(&statement);
                    match (outer, inner) {
                        (Some(outer), None) => found.add_members(outer, &statement),
                        // The members of a struct with no name are asked for with those around it.
                        (Some(outer), Some(_)) if statement.last().is_some_and(is_class_key) => {
                            open.push(Some(outer));
                            statement.clear();
                            continue;
                        }
                        _ => {}
                    }
                    open.push(inner);
                }
                "}" => ended = open.pop().flatten(),
                _ => outer
                    .into_iter()
                    .for_each(|outer| found.add_members(outer, &statement)),
            }
            statement.clear();
        }
        found
    }

    /// The names that members may have in any struct that `spelling` mentions, and in the structs inside those.
    pub(super) fn members_in(&self, spelling: &str) -> BTreeSet<&'a str> {
        let members = self.reached_from(spelling).flat_map(|it| &it.members);
        members.copied().collect()
    }

    /// Whether none of those structs has anything private.
    pub(super) fn is_all_public(&self, spelling: &str) -> bool {
        self.reached_from(spelling).all(|it| !it.restricts)
    }

    fn reached_from(&self, spelling: &str) -> impl Iterator<Item = &Definition<'a>> {
        let named = |word: &str| self.by_name.get(word).into_iter().flatten().copied();
        let mut due: Vec<_> = preprocessed::tokens(spelling).flat_map(named).collect();
        let mut seen = BTreeSet::new();
        while let Some(index) = due.pop() {
            if seen.insert(index) {
                due.extend(self.all[index].mentions.iter().flat_map(|word| named(word)));
            }
        }
        seen.into_iter().map(|index| &self.all[index])
    }

    /// Starts a definition, if `head` is that of a struct.
    fn begin(&mut self, head: &[&'a str]) -> Option<usize> {
        let outside: Vec<_> = outside_brackets(head).collect();
        let key = outside.iter().position(is_class_key)?;
        if outside.contains(&"enum") {
            return None;
        }
        // What is left of `alignas(16)` would hide the name that follows it.
        let rest = Vec::from_iter(outside[key + 1..].iter().copied().filter(|it| *it != "("));
        let index = self.all.len();
        self.all.push(Definition {
            members: Vec::new(),
            mentions: rest.clone(),
            restricts: outside[key] == "class" || rest.iter().any(is_restriction),
        });
        // `struct a::b : c` is named `b`, and `a` does no harm.
        let is_colon = |at: usize| rest.get(at) == Some(&":");
        let bases = (0..rest.len())
            .find(|&at| is_colon(at) && !is_colon(at + 1) && !is_colon(at.wrapping_sub(1)));
        self.name(index, &rest[..bases.unwrap_or(rest.len())]);
        Some(index)
    }

    fn name(&mut self, index: usize, tokens: &[&'a str]) {
        for name in outside_brackets(tokens).filter(is_identifier) {
            self.by_name.entry(name).or_default().push(index);
        }
    }

    fn add_members(&mut self, index: usize, statement: &[&'a str]) {
        let is_no_member = |word: &&str| matches!(*word, "using" | "typedef" | "static" | "friend");
        let is_template = statement.windows(2).any(|pair| pair == ["template", "<"]);
        if is_template || statement.iter().any(is_no_member) {
            return;
        }
        let outside: Vec<_> = outside_brackets(statement).collect();
        let ends_name =
            |at: usize| matches!(outside.get(at + 1), None | Some(&("," | "[" | ":" | "=")));
        let plain = (0..outside.len())
            .filter(|&at| ends_name(at))
            .map(|at| outside[at]);
        // A pointer to a function or an array has its name in brackets: `(*const rows)[4]`.
        let pointers =
            (0..statement.len()).filter(|&at| matches!(statement[at..], ["(", "*" | "&", ..]));
        let bracketed = pointers.filter_map(|at| {
            let mut inside = statement[at..].iter().copied().take_while(|it| *it != ")");
            inside.find(is_identifier)
        });
        let Definition {
            members, mentions, ..
        } = &mut self.all[index];
        let before = members.len();
        members.extend(plain.chain(bracketed).filter(is_identifier));
        if members.len() > before {
            mentions.extend(statement.iter().copied().filter(is_identifier));
        }
    }
}

fn is_class_key(word: &&str) -> bool {
    matches!(*word, "struct" | "class" | "union")
}

fn is_restriction(word: &&str) -> bool {
    matches!(*word, "private" | "protected")
}

fn is_identifier(word: &&str) -> bool {
    let is_attribute = matches!(*word, "__attribute__" | "__declspec" | "alignas");
    word.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && !word.ends_with('"')
        && !is_attribute
        && !KEYWORDS.split(' ').any(|keyword| keyword == *word)
}

/// The tokens that are not in parentheses or a template's brackets, less attributes. An opening parenthesis stays.
fn outside_brackets<'a>(tokens: &[&'a str]) -> impl Iterator<Item = &'a str> {
    let (mut round, mut angle) = (0_usize, 0_usize);
    let last_closing = tokens.iter().rposition(|token| *token == ">");
    tokens.iter().enumerate().filter_map(move |(at, &token)| {
        let before = at.checked_sub(1).map_or("", |at| tokens[at]);
        let was_outside = round + angle == 0;
        // In `x = 1 << 2` and `x[N < 4]` no bracket opens.
        let opens = before.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && !matches!(tokens.get(at + 1), Some(&("<" | "=")))
            && last_closing > Some(at);
        match token {
            "(" => round += 1,
            ")" => round = round.saturating_sub(1),
            "<" if round == 0 && opens => angle += 1,
            ">" if round == 0 => angle = angle.saturating_sub(1),
            _ => {}
        }
        (was_outside && token != "<" && token != "__attribute__" && before != "__attribute__")
            .then_some(token)
    })
}

#[cfg(test)]
mod tests {
    use super::Definitions;

    #[test]
    fn a_struct_is_found_by_the_name_after_its_alignment() {
        for alignment in [
            "alignas(64)",
            "__align__(64)",
            "__attribute__((aligned(64)))",
        ] {
            let text = format!("struct {alignment} Job {{ bool negate; double* to; }};");
            let members = Definitions::find(&text).members_in("Job");
            assert_eq!(members, ["negate", "to"].into(), "{text}");
        }
    }
}
