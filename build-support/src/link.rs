//! Joins the PTX of several sources into one module.
//!
//! NVIDIA's linker only joins machine code, which runs on no later GPU and no older driver. Joined PTX does, it takes no
//! toolkit, and what a kernel does can be followed into the other sources.

use std::collections::{HashMap, HashSet};

use super::{preprocessed::offset, union::merge_structs};
use crate::{
    error::{Result, bail},
    image::{Ptx, Signatures},
};

/// With `-rdc=true`, nvcc puts `__nv_static_<length>_<hash>_` before each `static` name. That hides the C++ name, and
/// [`link`] keeps such names apart by itself.
pub(super) fn without_static_prefixes(ptx: Vec<u8>) -> Vec<u8> {
    const PREFIX: &str = "__nv_static_";
    let Some(text) = str::from_utf8(&ptx).ok().filter(|it| it.contains(PREFIX)) else {
        return ptx;
    };
    let mut pieces = text.split(PREFIX);
    let first = pieces.next().unwrap_or_default().to_owned();
    let joined = pieces.fold(first, |text, piece| {
        let name = piece
            .split_once('_')
            .and_then(|(length, rest)| rest.get(length.parse().ok()?..)?.strip_prefix('_'));
        text + if name.is_some() { "" } else { PREFIX } + name.unwrap_or(piece)
    });
    joined.into_bytes()
}

/// A symbol as C++ writes it.
pub(super) fn readable(symbol: &str) -> String {
    let parsed = symbol
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(symbol).ok());
    (parsed.flatten().and_then(|it| it.demangle().ok())).unwrap_or_else(|| symbol.to_owned())
}

/// Links the modules of the named sources, which are for one architecture and have their C++ signatures.
pub(super) fn link(mut modules: Vec<(&str, Ptx)>) -> Result<Ptx> {
    if modules.len() == 1 {
        return Ok(modules.remove(0).1);
    }
    let parts = Vec::from_iter(modules.iter().map(|(_, it)| statements(&it.text)));
    let renames = renames(&parts);
    let (mut files, mut all) = (String::new(), Vec::new());
    let mut first_file = 0;
    for (((source, module), statements), renames) in modules.iter().zip(&parts).zip(&renames) {
        let mut last_file = first_file;
        for line in module
            .text
            .lines()
            .map(str::trim)
            .filter(|it| it.starts_with(".file"))
        {
            let (number, line) = renumber(line, first_file);
            (files, last_file) = (files + &line + "\n", last_file.max(number));
        }
        all.extend(statements.iter().map(|it| Item {
            source,
            name: renames.get(it.name).map_or(it.name, String::as_str),
            text: rewrite(it.text, renames, first_file),
            statement: it,
        }));
        first_file = last_file;
    }
    let (major, minor) = modules
        .iter()
        .map(|(_, it)| it.version)
        .max()
        .unwrap_or_default();
    let target = &modules[0].1.target;
    let text = format!(
        ".version {major}.{minor}\n.target {target}\n.address_size 64\n\n{}{files}",
        arrange(&choose(&all)?)
    );
    let mut linked = Ptx::parse(text.as_bytes())?;
    for ((source, module), renames) in modules.iter().zip(&renames) {
        add_types(&mut linked.signatures, &module.signatures, renames);
        merge_structs(
            &mut linked.signatures.structs,
            module.signatures.structs.clone(),
            &format!("in `{source}`"),
        );
    }
    Ok(linked)
}

/// The symbols that a module declares and does not define.
pub(super) fn undefined(ptx: &str) -> Vec<&str> {
    // Compilers start each declaration on a line of its own, which saves reading the bodies.
    let declarations = ptx.split("\n.extern").skip(1);
    let statements =
        declarations.filter_map(|it| statements(it.split_inclusive(';').next()?).pop());
    statements
        .filter(|it| !it.is_shared)
        .map(|it| it.name)
        .collect()
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Linkage {
    Extern,
    /// Any one of several definitions will do, as for a template's instance.
    Weak,
    Visible,
    #[default]
    Local,
}

/// A function or a variable, declared or defined.
#[derive(Default)]
struct Statement<'a> {
    text: &'a str,
    name: &'a str,
    linkage: Linkage,
    is_function: bool,
    is_shared: bool,
    has_body: bool,
}

/// A statement with the names and file numbers that it has in the result.
struct Item<'a> {
    source: &'a str,
    name: &'a str,
    text: String,
    statement: &'a Statement<'a>,
}

fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || matches!(c, '_' | '$'))
}

/// All but the heading and the debug sections.
fn statements(text: &str) -> Vec<Statement<'_>> {
    let (mut found, mut open, mut depth) = (Vec::new(), None::<(usize, Statement)>, 0_usize);
    for token in Ptx::tokens(text) {
        let starts = || {
            let linkages = [".extern", ".weak", ".visible", ".common"];
            linkages.contains(&token)
                || [".func", ".entry", ".global", ".const", ".shared"].contains(&token)
        };
        if depth == 0 && open.is_none() && starts() {
            open = Some((offset(text, token), Statement::default()));
        }
        match token {
            "(" | "{" => depth += 1,
            ")" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        let Some((start, it)) = open.as_mut().filter(|_| depth == 0) else {
            continue;
        };
        match token {
            ".extern" => it.linkage = Linkage::Extern,
            ".weak" | ".common" => it.linkage = Linkage::Weak,
            ".visible" => it.linkage = Linkage::Visible,
            ".func" | ".entry" => it.is_function = true,
            ".shared" => it.is_shared = true,
            ";" | "}" if it.is_function == (token == "}") || token == ";" => {
                it.has_body = token == "}";
                it.text = &text[*start..=offset(text, token)];
                found.extend(open.take().map(|(_, it)| it));
            }
            _ if it.name.is_empty() && is_name(token) => it.name = token,
            _ => {}
        }
    }
    found
}

/// For each module, new names for those of its own that another module has too.
fn renames<'a>(modules: &[Vec<Statement<'a>>]) -> Vec<HashMap<&'a str, String>> {
    // Each module may give `extern __shared__` memory another type or alignment.
    let is_own = |it: &&Statement| {
        it.linkage == Linkage::Local || it.linkage == Linkage::Extern && it.is_shared
    };
    let shared = modules.iter().flatten().filter(|it| !is_own(it));
    let mut taken: HashSet<_> = shared.map(|it| it.name).collect();
    let rename = |(index, module): (usize, &Vec<Statement<'a>>)| {
        let own: HashSet<_> = module.iter().filter(is_own).map(|it| it.name).collect();
        let clashing = own.into_iter().filter(|name| !taken.insert(name));
        clashing
            .map(|name| (name, format!("{name}_in_{index}")))
            .collect()
    };
    modules.iter().enumerate().map(rename).collect()
}

/// Adds to the number that follows `.file` or `.loc`. Returns that number and the line.
fn renumber(line: &str, by: u32) -> (u32, String) {
    let (directive, rest) = line
        .trim()
        .split_once(char::is_whitespace)
        .unwrap_or_default();
    let (number, rest) = rest
        .trim()
        .split_once(char::is_whitespace)
        .unwrap_or_default();
    let number = number.parse().unwrap_or(0) + by;
    (number, format!("\t{directive}\t{number} {rest}"))
}

fn rewrite(text: &str, renames: &HashMap<&str, String>, first_file: u32) -> String {
    let (mut renamed, mut done) = (String::new(), 0);
    for token in Ptx::tokens(text) {
        let at = offset(text, token);
        // A variable may be called `min`, and the instruction `min.s32` stays.
        if let Some(new) = renames.get(token)
            && !text[at + token.len()..].starts_with('.')
        {
            renamed.extend([&text[done..at], new]);
            done = at + token.len();
        }
    }
    renamed += &text[done..];
    let line = |line: &str| match line.split_whitespace().next() {
        // What follows a comma refers to the debug sections, which cannot be joined.
        Some(".loc") => renumber(line.split(',').next().unwrap_or_default(), first_file).1 + "\n",
        _ => format!("{line}\n"),
    };
    renamed.lines().map(line).collect()
}

/// For each name, its definition, or else one declaration.
fn choose<'a>(all: &'a [Item<'a>]) -> Result<Vec<&'a Item<'a>>> {
    let (mut chosen, mut places) = (Vec::<&Item>::new(), HashMap::new());
    for item in all {
        let rank = |it: &Item| {
            (it.statement.has_body == it.statement.is_function).then_some(it.statement.linkage)
        };
        let place = *places.entry(item.name).or_insert(chosen.len());
        match chosen.get_mut(place) {
            None => chosen.push(item),
            Some(known) if [rank(known), rank(item)] == [Some(Linkage::Visible); 2] => bail!(
                "`{}` is defined in both `{}` and `{}`; make it `static` or `inline`, or remove one",
                readable(item.name),
                known.source,
                item.source
            ),
            Some(known) if rank(item) > rank(known) => *known = item,
            Some(_) => {}
        }
    }
    Ok(chosen)
}

/// PTX wants each name declared before it is used: so prototypes, then variables after those whose address they hold,
/// then bodies.
fn arrange(items: &[&Item]) -> String {
    let (functions, variables): (Vec<&Item>, Vec<_>) =
        items.iter().partition(|it| it.statement.is_function);
    let mut text = String::new();
    for Item {
        text: whole,
        statement,
        ..
    } in &functions
    {
        // A kernel's prototype ends with its parameters, and has none of the directives after them.
        let head = Ptx::tokens(whole).take_while(|it| *it != "{");
        let end = head
            .filter(|it| matches!(*it, ")" | ".noreturn") || is_name(it))
            .last();
        match end.filter(|_| statement.has_body) {
            Some(end) => text.extend([&whole[..offset(whole, end) + end.len()], ";\n"]),
            None => text += whole,
        }
    }
    let mut unwritten: HashMap<_, _> = variables.iter().map(|it| (it.name, *it)).collect();
    for variable in &variables {
        let start = |item: &'_ Item<'_>| {
            Vec::from_iter(
                Ptx::tokens(&item.text)
                    .filter(|it| is_name(it))
                    .map(str::to_owned),
            )
        };
        let mut waiting = Vec::from_iter(unwritten.remove(variable.name).map(|it| (it, start(it))));
        while let Some((item, names)) = waiting.last_mut() {
            match names.pop() {
                Some(name) => waiting.extend(unwritten.remove(&*name).map(|it| (it, start(it)))),
                None => {
                    text += &item.text;
                    waiting.pop();
                }
            }
        }
    }
    text.extend(
        functions
            .iter()
            .filter(|it| it.statement.has_body)
            .map(|it| &*it.text),
    );
    text
}

/// Gives the linked module's kernels and variables what C++ told of them in one source.
fn add_types(linked: &mut Signatures, source: &Signatures, renames: &HashMap<&str, String>) {
    let symbol = |old: &String| renames.get(&**old).unwrap_or(old).clone();
    let kernels: HashMap<_, _> = source
        .kernels
        .iter()
        .map(|it| (symbol(&it.symbol), it))
        .collect();
    for kernel in &mut linked.kernels {
        if let Some(known) = kernels.get(&kernel.symbol) {
            kernel.name.clone_from(&known.name);
            kernel.aliases.extend_from_slice(&known.aliases);
            kernel.params.clone_from(&known.params);
            kernel.param_names.clone_from(&known.param_names);
        }
    }
    let variables: HashMap<_, _> = source
        .variables
        .iter()
        .map(|it| (symbol(&it.symbol), it))
        .collect();
    for variable in &mut linked.variables {
        if let Some(known) = variables.get(&variable.symbol) {
            variable.name.clone_from(&known.name);
            variable.ty.clone_from(&known.ty);
        }
    }
}
