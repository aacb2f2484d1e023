//! From a symbol to the ways that C++ source can name it.

use std::{fmt, thread};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::{Kernel, Kind, Param, Type};

/// The start of the names in probe.h that stand in for local types.
pub(super) const STAND_IN: &str = "cuda_driver_local_";
/// How deep a mangled name may nest, and the stack that unoptimised code needs to follow it.
const MAX_NESTING: u32 = 256;
const STACK_BYTES: usize = 16 << 20;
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

/// The demangler calls both the first and the second unnamed type of a scope `#1`. So each later one, `Ut<n>_`,
/// is moved up by one, unless those letters turn out to be part of a name.
fn demangle(symbol: &str, options: DemangleOptions) -> Option<String> {
    let skeleton = |text: &str| {
        let pieces = text.split("{unnamed type#");
        String::from_iter(pieces.map(|it| it.trim_start_matches(|c: char| c.is_ascii_digit())))
    };
    let (mut fixed, mut text) = (symbol.to_owned(), demangle_as_is(symbol, options)?);
    for (at, _) in symbol.rmatch_indices("Ut") {
        let digits = fixed[at + 2..].split('_').next().unwrap_or_default();
        let Ok(number) = digits.parse::<u16>() else {
            continue;
        };
        let mut moved = fixed.clone();
        moved.replace_range(
            at + 2..at + 2 + digits.len(),
            &(u32::from(number) + 1).to_string(),
        );
        if let Some(new) =
            demangle_as_is(&moved, options).filter(|it| skeleton(it) == skeleton(&text))
        {
            (fixed, text) = (moved, new);
        }
    }
    Some(text)
}

fn demangle_as_is(symbol: &str, options: DemangleOptions) -> Option<String> {
    // Without the prefix a C name such as `f` would be taken for a type.
    if !symbol.starts_with("_Z") {
        return None;
    }
    let demangle = || {
        let limit = ParseOptions::default().recursion_limit(MAX_NESTING);
        let options = options.no_return_type().recursion_limit(MAX_NESTING);
        let mut text = Bounded(String::new());
        Symbol::new_with_options(symbol, &limit)
            .ok()?
            .structured_demangle(&mut text, &options)
            .ok()?;
        Some(text.0)
    };
    let text = thread::scope(|scope| {
        let thread = thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, demangle);
        thread.expect("cannot start a thread").join().ok()?
    })?;
    // The standard's name for the type needs a header and C++23.
    Some(without_hidden_scopes(&text).replace("std::bfloat16_t", "__bf16"))
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text;
        if self.0.len() > MAX_LENGTH {
            Err(fmt::Error)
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

/// Expressions that have the type of a kernel with a mangled name, likeliest first.
///
/// The bare name fails for overloads. A cast picks among them, but needs the parameter types to
/// survive demangling, which those that depend on a template's arguments may not. Where another
/// kernel shares the name, the bare name could mean that one, so it is not tried. The last resort does without the
/// kernel, whose template arguments may have no name at all, and names only the types in its symbol.
pub(super) fn addresses(kernel: &Kernel, is_shared: bool) -> Vec<String> {
    let bare = format!("&::{}", without_function_types(&kernel.name));
    let parameters = parameters(kernel);
    let cast = (parameters.as_ref())
        .map(|parameters| format!("static_cast<void (*){parameters}>({bare})"));
    let mut guesses: Vec<_> = if is_local(&kernel.name) {
        Vec::new()
    } else if is_shared {
        cast.into_iter().collect()
    } else if kernel.name.ends_with('>') {
        [bare].into_iter().chain(cast).collect()
    } else {
        cast.into_iter().chain([bare]).collect()
    };
    guesses.extend(parameters.map(|list| {
        format!(
            "static_cast<void (*)({})>(nullptr)",
            nameable(&list, kernel)
        )
    }));
    guesses
}

/// Whether a name holds a lambda, or a type that is unnamed or belongs to a function.
fn is_local(name: &str) -> bool {
    name.contains('{') || name.contains(")::")
}

/// The `(a, b)` of a kernel's mangled name.
fn parameters(kernel: &Kernel) -> Option<String> {
    Some(
        signature(&kernel.symbol)?
            .strip_prefix(&kernel.name)?
            .to_owned(),
    )
}

/// Each type in `(a, b)`, split into its name and what follows that: `float` and ` const*`.
fn types_in(list: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut depth = 0_i32;
    let inside = list
        .get(1..list.len().saturating_sub(1))
        .unwrap_or_default();
    let types = inside.split(move |c| {
        depth += i32::from("<([{".contains(c)) - i32::from(">)]}".contains(c));
        c == ',' && depth == 0
    });
    types.map(str::trim).map(|ty| {
        let mut name = ty;
        while let Some(rest) = ["*", "&", " const", " volatile", " restrict"]
            .iter()
            .find_map(|it| name.strip_suffix(it))
        {
            name = rest;
        }
        ty.split_at(name.len())
    })
}

/// The types in `(a, b)`, with a stand-in for each that is local.
fn nameable(list: &str, kernel: &Kernel) -> String {
    let types = types_in(list)
        .zip(&kernel.params)
        .map(|(ty, param)| match ty {
            (name, rest) if !is_local(name) => format!("{name}{rest}"),
            (_, rest) if rest.contains(['*', '&']) => {
                format!("{STAND_IN}pointee{}", rest.replace(" restrict", ""))
            }
            _ => format!("{STAND_IN}type<{}, {}>", param.size, param.align),
        });
    types.collect::<Vec<_>>().join(", ")
}

/// Gives each stand-in among a kernel's parameters the name of the type that it stands for, and returns those names.
pub(super) fn restore_local_types(kernel: &mut Kernel) -> Vec<String> {
    let has_stand_in = |param: &Param| {
        param
            .ty
            .as_ref()
            .is_some_and(|ty| ty.spelling.contains(STAND_IN))
    };
    let list = (kernel.params.iter().any(has_stand_in)).then(|| parameters(kernel));
    let list = list.flatten().unwrap_or_default();
    let pairs = types_in(&list).zip(&mut kernel.params);
    let restore = |((name, _), param): ((&str, &str), &mut Param)| {
        let mut next = param.ty.as_mut();
        while let Some(Type { spelling, kind, .. }) = next {
            let start = spelling.find(STAND_IN)?;
            let end = spelling.find(['*', '&']).unwrap_or(spelling.len());
            spelling.replace_range(start..end, name);
            next = match kind {
                Kind::Pointer(pointee) => Some(pointee),
                _ => None,
            };
        }
        Some(name.to_owned())
    };
    pairs.filter_map(restore).collect()
}

/// `apply<&negate>` for `apply<&negate(float)>`: a function that is a template's argument is demangled with its
/// parameters, and written without.
fn without_function_types(name: &str) -> String {
    let (mut result, mut skipped) = (String::new(), 0_usize);
    for c in name.chars() {
        let follows_name =
            result.ends_with(|last: char| last.is_alphanumeric() || matches!(last, '_' | '>'));
        match c {
            '(' if skipped > 0 || follows_name => skipped += 1,
            ')' if skipped > 0 => skipped -= 1,
            _ if skipped == 0 => result.push(c),
            _ => {}
        }
    }
    result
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
            (
                "_Z1fIN1AUt_ENS0_Ut0_EEvv",
                Some("f<A::{unnamed type#1}, A::{unnamed type#2}>"),
            ),
            ("_Z1fIN5AUt9_Ut9_EEvv", Some("f<AUt9_::{unnamed type#11}>")),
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
            let kernel = Kernel { name: name(&symbol).unwrap_or_default(), symbol, ..Kernel::default() };
            prop_assert!(addresses(&kernel, false).len() <= 3);
        }
    }
}
