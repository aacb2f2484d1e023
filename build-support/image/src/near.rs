//! Finds the names that a missing one was probably meant to be.

/// How many names are listed.
const SHOWN: usize = 5;
/// Longer names are not searched for typing mistakes, which takes quadratic time.
const MAX_COMPARED_BYTES: usize = 128;
/// The remoteness of a name that does not resemble the wanted one.
const UNRELATED: usize = usize::MAX;

/// A clause for an error message: the names in `known` that resemble `wanted`, or else the first few.
pub fn near_matches<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> String {
    match rank(wanted, known.collect()) {
        (all, _) if all.is_empty() => "it has none at all".into(),
        (all, false) => format!("it has {}", list(&all)),
        (near, true) => format!("did you mean {}?", list(&near)),
    }
}

/// The names that [`near_matches`] lists.
pub fn nearest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let (mut names, _) = rank(wanted, known.collect());
    names.truncate(SHOWN);
    names
}

/// The names that resemble `wanted`, or else all, and which of the two it is.
///
/// Is not generic, so that its sort is compiled once and not again in each crate that calls it.
fn rank<'a>(wanted: &str, known: Vec<&'a str>) -> (Vec<&'a str>, bool) {
    let wanted = wanted.to_lowercase();
    let mut ranked = Vec::new();
    for name in known {
        let remoteness = remoteness(&wanted, &name.to_lowercase());
        ranked.push((remoteness.unwrap_or(UNRELATED), name));
    }
    ranked.sort_unstable();
    ranked.dedup();
    let near = ranked.partition_point(|&(remoteness, _)| remoteness < UNRELATED);
    if near > 0 {
        ranked.truncate(near);
    }
    (ranked.iter().map(|&(_, name)| name).collect(), near > 0)
}

fn list(names: &[&str]) -> String {
    let shown = format!("`{}`", names[..names.len().min(SHOWN)].join("`, `"));
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Lower for likelier names, and `None` for unrelated ones.
fn remoteness(wanted: &str, name: &str) -> Option<usize> {
    let allowed = (wanted.len() / 3).clamp(1, 4);
    if wanted.len() <= MAX_COMPARED_BYTES && wanted.len().abs_diff(name.len()) <= allowed {
        let edits = edit_distance(wanted.as_bytes(), name.as_bytes());
        if edits <= allowed {
            return Some(edits);
        }
    }
    // Mangling, namespaces and template arguments all leave the bare name in one piece.
    let path = wanted.split(['<', '(']).next().unwrap_or(wanted);
    let bare = path.rsplit("::").next().unwrap_or(path).trim();
    (!bare.is_empty() && name.contains(bare)).then_some(allowed + name.len())
}

/// The fewest insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`.
fn edit_distance(a: &[u8], b: &[u8]) -> usize {
    let mut rows = [(); 3].map(|()| (0..=b.len()).collect::<Vec<_>>());
    for i in 0..a.len() {
        rows.rotate_left(1);
        let [older, old, row] = &mut rows;
        row[0] = i + 1;
        for j in 0..b.len() {
            row[j + 1] = (old[j] + usize::from(a[i] != b[j])).min(old[j + 1].min(row[j]) + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                row[j + 1] = row[j + 1].min(older[j - 1] + 1);
            }
        }
    }
    rows[2][b.len()]
}

#[cfg(test)]
mod tests {
    use super::near_matches;

    #[test]
    fn misspelt_mangled_and_templated_names_are_found() {
        let known = [
            "saxpy",
            "_Z4gemmPKfPf",
            "ops::scale<float>",
            "ops::scale<int>",
        ];
        let hint = |wanted| near_matches(wanted, known.into_iter());
        assert_eq!(hint("sapxy"), "did you mean `saxpy`?");
        assert_eq!(hint("SAXPY"), "did you mean `saxpy`?");
        assert_eq!(hint("gemm"), "did you mean `_Z4gemmPKfPf`?");
        assert_eq!(
            hint("scale<double>"),
            "did you mean `ops::scale<int>`, `ops::scale<float>`?"
        );
    }

    #[test]
    fn an_unrelated_name_gets_a_short_list() {
        let known = ["a1", "a2", "a3", "a4", "a5", "a6", "a7"];
        let hint = near_matches("softmax", known.into_iter());
        assert_eq!(hint, "it has `a1`, `a2`, `a3`, `a4`, `a5` and 2 more");
        assert_eq!(
            near_matches("softmax", [].into_iter()),
            "it has none at all"
        );
    }
}
