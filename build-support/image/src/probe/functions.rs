//! Learns the signatures of host functions with C linkage, from the host's C++ compiler.
//!
//! A C function may have C++ overloads, and then its name alone does not say which is meant. So the first guess repeats
//! its declaration under a name of the probe's own.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;

use super::c;
use super::declarations::{Declaration, Declarator};
use super::preprocessed::spell;
use super::questions::{ITEM_FILE, Questions, blamed, error_lines};
use super::structs::Structs;
use crate::{Function, Kind, Param, Result, Signatures, Type};

/// The start of the file name that each of a C file's types is given.
const TYPE_FILE: &str = "cuda-driver-type-";

/// Deduction, unlike a specialisation, sees through `noexcept`. C++ passes a class that has a destructor or a copy
/// constructor through a hidden pointer, which Rust cannot do, so its name is marked.
const FUNCTION: &str = "template <class T> class not_trivially_copyable { char bytes[sizeof(T)]; };
namespace cuda_driver_probe {
template <class T, bool IsTrivial> struct mark { typedef T type; };
template <class T> struct mark<T, false> { typedef not_trivially_copyable<T> type; };
template <class T, bool = (__is_class(T) || __is_union(T)) && (layout<T>::bytes > 0)> struct passed : mark<T, true> {};
template <class T> struct passed<T, true>
    : mark<T, __is_trivially_constructible(T, T) && __is_trivially_constructible(T, const T&)> {};
template <size Item, class R, class... A> void function(R (*)(A...)) {
  item<Item, typename passed<R>::type, typename passed<A>::type...>();
}
}\n";

/// The declarations of each function that is to be described, by its symbol.
pub type Wanted<'a> = BTreeMap<String, Vec<(&'a Declaration<'a>, Declarator)>>;

/// The text that the functions are declared in, preprocessed.
pub enum Subject<'a> {
    Cpp(&'a str),
    /// With all its declarations.
    C(&'a str, &'a [Declaration<'a>]),
}

/// Describes those functions that can be. `compile` returns the symbols of some preprocessed C++, which it puts after
/// the subject if that is C++ too.
///
/// # Errors
/// If `compile` fails with messages that blame no guess.
pub fn describe<E: Display>(
    subject: Subject,
    wanted: &Wanted,
    compile: impl Fn(&str) -> Result<Vec<String>, E>,
) -> Result<Signatures> {
    let (mut types, is_c) = match subject {
        Subject::Cpp(_) => (Vec::new(), false),
        Subject::C(text, declarations) => (c::types(text, declarations), true),
    };
    let all_types = types.join("\n");
    let mut structs = Structs::new(match subject {
        Subject::Cpp(text) => text,
        Subject::C(..) => &all_types,
    });
    let guesses = (wanted.values().enumerate()).map(|(item, it)| guesses(item, it, is_c));
    let guesses: Vec<_> = guesses.collect();
    // Guessing from the types in the declarations often saves a second run of the compiler.
    structs.guess(&String::from_iter(
        guesses.iter().flat_map(VecDeque::front).cloned(),
    ));
    let mut questions = Questions::new(guesses, structs);
    let symbols: Vec<_> = wanted.keys().collect();
    let mut functions = BTreeMap::new();
    while !questions.is_done {
        match compile(&text(&types, &questions)) {
            Ok(found) => questions.learn(found.iter().map(String::as_str), |item, _, types| {
                functions.insert(item, function(symbols[item], types)?);
                Some(())
            }),
            Err(error) => {
                let messages = error.to_string();
                let at_fault = blamed(&error_lines(&messages), TYPE_FILE).into_iter();
                let dropped = at_fault.filter_map(|at| types.get_mut(at).map(std::mem::take));
                if String::from_iter(dropped).is_empty() {
                    questions.recover_from(&messages)?;
                }
            }
        }
    }
    let mut signatures = Signatures {
        functions: functions.into_values().collect(),
        structs: questions.structs.finish(Default::default()),
        ..Signatures::default()
    };
    c::restore_names(&mut signatures);
    Ok(signatures)
}

/// Lines that ask about one function, surest first.
fn guesses(
    item: usize,
    declarations: &[(&Declaration, Declarator)],
    is_c: bool,
) -> VecDeque<String> {
    // In C, `int f();` says nothing of the parameters, which a definition or a later declaration does.
    let surest = declarations.iter().max_by_key(|(it, _)| it.has_body);
    let Some((Declaration { scope, tokens, .. }, Declarator { name, .. })) = surest else {
        return VecDeque::new();
    };
    let ask = |name: &str| {
        format!(
            "void cuda_driver_item_{item}() {{ \
             cuda_driver_probe::function<{item}>(static_cast<decltype(&::{scope}{name})>(nullptr)); }}"
        )
    };
    let copy = format!("cuda_driver_function_{item}");
    if is_c {
        return [format!(
            "{};\n{}",
            c::prototype(tokens, *name, &copy),
            ask(&copy)
        )]
        .into();
    }
    let declaration = spell(tokens, |at| (at == *name).then(|| copy.clone()));
    let declaration = (scope.rsplit_terminator("::")).fold(declaration + ";", |inner, name| {
        format!("namespace {name} {{ {inner} }}")
    });
    [format!("{declaration}\n{}", ask(&copy)), ask(tokens[*name])].into()
}

fn text(types: &[String], questions: &Questions) -> String {
    let mut text = String::from("\n");
    for (number, ty) in types.iter().enumerate() {
        text += &format!("# 1 \"{TYPE_FILE}{number}\"\n{ty}\n");
    }
    let common = [
        include_str!("probe.h"),
        FUNCTION,
        &questions.structs.text(true),
    ]
    .concat();
    text += "# 1 \"cuda-driver-probe.h\"\n";
    text += &common
        .replace("#line ", "# ")
        .replace("__device__", "")
        .replace("__noinline__", "__attribute__((noinline, used))");
    for (number, item) in questions.items.iter().enumerate() {
        if let Some(guess) = item.guesses.front() {
            text += &format!("# 1 \"{ITEM_FILE}{number}\"\n{guess}\n");
        }
    }
    text
}

/// `types` are the result and then the parameters. `None` if one is passed by value and has no known layout.
fn function(symbol: &str, types: Vec<Type>) -> Option<Function> {
    let mut types = types.into_iter();
    let result = types
        .next()
        .filter(|it| it.size > 0 || it.kind == Kind::Void)?;
    let params = types.map(|ty| (ty.size > 0).then(|| Param::from(ty)));
    Some(Function {
        name: symbol.to_owned(),
        params: params.collect::<Option<_>>()?,
        result,
    })
}
