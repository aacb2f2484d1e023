//! Compares C++ names that people and demanglers write differently.

/// A name with the differences in spelling taken out: spacing, a leading `::`, which side of a type
/// `const` stands on, casts and suffixes on integers, and the several names of one type.
pub(super) fn comparable(name: &str) -> String {
    let mut result = String::new();
    // For each open bracket, whether a `const` has been seen and not yet written.
    let mut owes_const = vec![false];
    let mut previous = "";
    for token in tokens(name.trim().trim_start_matches("::")) {
        if matches!(token, "*" | "&" | "," | ">" | ")")
            && owes_const.last_mut().is_some_and(std::mem::take)
        {
            result += "const";
        }
        match (token, owes_const.last_mut()) {
            // A function as a template argument is written with or without it.
            ("&", _) if matches!(previous, "<" | ",") => {}
            ("const", Some(owed)) => *owed = true,
            ("int", _) if matches!(previous, "unsigned" | "short" | "long") => {}
            ("half" | "nv_bfloat16", _) => result.extend(["__", token]),
            _ if token.starts_with(|c: char| c.is_ascii_digit() || c == '-') => {
                if previous == ")" {
                    result.truncate(result.rfind('(').unwrap_or(0));
                }
                result += token.trim_end_matches(['u', 'U', 'l', 'L']);
            }
            _ => result += token,
        }
        match token {
            "<" | "(" => owes_const.push(false),
            ">" | ")" => _ = owes_const.pop(),
            _ => {}
        }
        previous = token;
    }
    result
}

/// Which 8-bit float a type's name says that it is. CUDA and the crates for them agree on these words.
pub fn fp8_format(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    ["e4m3", "e5m2", "e8m0"]
        .into_iter()
        .find(|format| name.ends_with(format))
}

/// Words and single punctuation marks.
fn tokens(name: &str) -> impl Iterator<Item = &str> {
    let is_mark = |c: char| !c.is_alphanumeric() && c != '_';
    let pairs = name.split_inclusive(is_mark).flat_map(move |piece| {
        let (word, mark) = piece.split_at(piece.trim_end_matches(is_mark).len());
        [word, mark.trim()]
    });
    pairs.filter(|token| !token.is_empty())
}
