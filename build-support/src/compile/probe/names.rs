//! From a symbol to the ways that C++ source can name it.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// How deep a mangled name may nest. Threads have 2 MiB of stack, and this is not optimised code.
const MAX_NESTING: u32 = 256;
/// The longest demangled name; back-references let a short symbol expand without bound.
const MAX_LENGTH: usize = 1 << 20;

/// The whole demangled symbol, less its return type.
pub(super) fn signature(symbol: &str) -> Option<String> {
    demangle(symbol, DemangleOptions::new())
}

/// The qualified name with its template arguments; `None` if the symbol is not mangled.
pub(super) fn name(symbol: &str) -> Option<String> {
    demangle(symbol, DemangleOptions::new().no_params())
}

fn demangle(symbol: &str, options: DemangleOptions) -> Option<String> {
    // Without the prefix a C name such as `f` would be taken for a type.
    if !symbol.starts_with("_Z") {
        return None;
    }
    let limit = ParseOptions::default().recursion_limit(MAX_NESTING);
    let parsed = Symbol::new_with_options(symbol, &limit).ok()?;
    let mut text = Bounded(String::new());
    parsed
        .structured_demangle(
            &mut text,
            &options.no_return_type().recursion_limit(MAX_NESTING),
        )
        .ok()?;
    Some(without_hidden_scopes(&text.0))
}

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0 += text;
        if self.0.len() > MAX_LENGTH {
            Err(std::fmt::Error)
        } else {
            Ok(())
        }
    }
}

/// Removes the scopes that source code does not write: anonymous namespaces, and the one that nvcc
/// invents for `static` names.
fn without_hidden_scopes(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let mut pieces = name.split("_INTERNAL_");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |name, piece| match piece.split_once("::") {
        Some((_, rest)) if !name.ends_with(|c: char| c.is_alphanumeric() || c == '_') => {
            name + rest
        }
        _ => name + "_INTERNAL_" + piece,
    })
}

/// Expressions for the address of a kernel with a mangled name, likeliest first.
///
/// The bare name fails for overloads. A cast picks among them, but needs the parameter types to
/// survive demangling, which those that depend on a template's arguments may not.
pub(super) fn addresses(symbol: &str, name: &str) -> Vec<String> {
    let bare = format!("&::{name}");
    let parameters = signature(symbol).and_then(|it| Some(it.strip_prefix(name)?.to_owned()));
    let cast = parameters.map(|parameters| format!("static_cast<void (*){parameters}>({bare})"));
    if name.ends_with('>') {
        [bare].into_iter().chain(cast).collect()
    } else {
        cast.into_iter().chain([bare]).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn names_are_as_source_code_writes_them() {
        for (symbol, expected) in [
            ("f", None),
            ("_ZN4blas5scaleIfLi4EEEvPT_", Some("blas::scale<float, 4>")),
            ("_ZN12_GLOBAL__N_14fillEPi", Some("fill")),
            ("_ZN16_INTERNAL_1_a_cu5tableE", Some("table")),
            ("_ZN13MY_INTERNAL_x5tableE", Some("MY_INTERNAL_x::table")),
        ] {
            assert_eq!(name(symbol).as_deref(), expected);
        }
    }

    #[test]
    fn a_name_that_nests_past_the_limit_is_left_mangled() {
        assert_eq!(signature(&format!("_Z1f{}i", "P".repeat(100_000))), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_symbol_is_read_without_panic(symbol in "_Z(N|I|E|P|K|L|J|T_|S_|Dp|1a|2ns|[vif0-9]){0,30}") {
            prop_assert!(!addresses(&symbol, &name(&symbol).unwrap_or_default()).is_empty());
        }
    }
}
