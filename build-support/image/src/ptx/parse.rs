//! Parses the top level of a PTX module.

use std::collections::{HashMap, HashSet};

use super::analysis::Analysis;
use super::body::{Function, Name};
use super::tokens::{Tokens, is_name};
use crate::behaviour::{Behaviour, RequiredShape};
use crate::error::{Result, bail};
use crate::signatures::{Class, Kernel, Param, Signatures, Space, Variable};

/// How the names of the constants that compilers make up begin: string literals, initialisers and virtual tables.
const LITERALS: [&str; 8] = [
    "$str",
    "_$_str",
    "__unnamed_",
    "__const_$_",
    "__PRETTY_FUNCTION__",
    "__FUNCTION__",
    "__func__",
    "_ZTV",
];

/// The declarations of a module.
#[derive(Default)]
pub(super) struct Module<'a> {
    pub(super) version: (u32, u32),
    pub(super) target: &'a str,
    pub(super) functions: Vec<Function<'a>>,
    /// Each variable, or alias, with a symbol that it holds the address of.
    pub(super) addresses: Vec<(&'a str, &'a str)>,
    kernels: Vec<(Kernel, RequiredShape)>,
    variables: Vec<Variable>,
    names: HashMap<&'a str, Name<'a>>,
    /// The functions that have a body.
    defined: HashSet<&'a str>,
}

impl<'a> Module<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        let tokens = &mut Tokens::new(text);
        let (version, target) = header(tokens)?;
        let mut module = Self {
            version,
            target,
            ..Self::default()
        };
        let mut is_extern = false;
        loop {
            let token = tokens.next();
            match token {
                "" => return Ok(module),
                ".address_size" if tokens.number::<u32>()? != 64 => {
                    return Err(
                        tokens.error("its addresses are not 64 bits wide; build with `-m64`")
                    );
                }
                ".entry" => module.entry(tokens)?,
                ".func" => module.function(tokens)?,
                ".global" => module.variables(tokens, Space::Global, is_extern)?,
                ".const" => module.variables(tokens, Space::Constant, is_extern)?,
                ".shared" | ".local" => {
                    let meaning = if is_extern {
                        Name::DynamicShared
                    } else {
                        Name::Private
                    };
                    module
                        .names
                        .extend(names_in_statement(tokens).map(|name| (name, meaning)));
                }
                ".alias" => module
                    .addresses
                    .extend(names_in_statement(tokens).map(|name| ("", name))),
                "{" => _ = tokens.skip_braces()?,
                "}" => return Err(tokens.error("this `}` closes nothing")),
                ".visible" | ".weak" | ".extern" if !tokens.peek().starts_with('.') => {
                    let found = tokens.next();
                    return Err(tokens.unexpected("a declaration", found));
                }
                _ => {}
            }
            is_extern = token == ".extern";
        }
    }

    /// Reads the bodies too.
    pub(super) fn signatures(self) -> Signatures {
        let in_initializers: HashSet<_> =
            self.addresses.iter().map(|&(_, symbol)| symbol).collect();
        let analysis = Analysis::new(&self.functions, &self.names, in_initializers);
        let digits = self.target.trim_matches(|c: char| !c.is_ascii_digit());
        let kernels = self.kernels.into_iter().map(|(mut kernel, shape)| {
            let mut behaviour = Behaviour {
                architecture: digits.parse().unwrap_or(0),
                shape,
                ..analysis.behaviour(&kernel.symbol)
            };
            // A parameter of less than eight bytes, or a `double`, is no pointer.
            let can_point = |param: &Param| param.size >= 8 && param.class != Class::Float;
            (behaviour.pointers).retain(|it| kernel.params.get(it.param).is_some_and(can_point));
            kernel.behaviours.push(behaviour);
            kernel
        });
        // libcu++ defines dozens of empty tags, which look just like a `static` variable of one byte.
        let used = analysis.used();
        let is_unused_tag = |it: &Variable| {
            it.symbol.contains("_INTERNAL_")
                && (it.size, it.class) == (1, Class::Bytes)
                && !used.contains(&*it.symbol)
        };
        let variables = self.variables.into_iter().filter(|it| !is_unused_tag(it));
        let variables = variables.map(|variable| Variable {
            escapes: analysis.escapes(&variable.symbol)
                || variable.align >= 8 && analysis.may_lend_address(&variable.symbol),
            ..variable
        });
        Signatures {
            kernels: kernels.collect(),
            variables: variables.collect(),
            ..Signatures::default()
        }
    }

    /// What follows `.entry`.
    fn entry(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let symbol = tokens.name()?;
        self.names.insert(symbol, Name::Function(symbol));
        let mut kernel = Kernel {
            name: symbol.to_owned(),
            symbol: symbol.to_owned(),
            ..Kernel::default()
        };
        let (mut params, mut grid_counts_clusters) = (Vec::new(), false);
        if tokens.eat("(") && !tokens.eat(")") {
            loop {
                tokens.expect(".param")?;
                let element = element(tokens)?;
                params.push((tokens.name()?, element.class == Class::Pointer));
                kernel.params.push(dimensions(tokens, &element)?.0);
                if !tokens.eat(",") {
                    break;
                }
            }
            tokens.expect(")")?;
        }
        // Compilers only number them.
        if params.iter().all(|(name, _)| !name.contains("_param_")) {
            kernel.param_names = params.iter().map(|&(name, _)| name.into()).collect();
        }
        loop {
            match tokens.next() {
                ".maxntid" => kernel.max_threads = Some(shape(tokens)?),
                ".reqntid" => kernel.required_threads = Some(shape(tokens)?),
                ".reqnctapercluster" => kernel.required_cluster = Some(shape(tokens)?),
                ".blocksareclusters" => grid_counts_clusters = true,
                ".pragma" => while !matches!(tokens.next(), ";" | "") {},
                ";" => return Ok(()),
                "{" => break,
                "" => return Err(tokens.unexpected("the function's body", "")),
                _ => {}
            }
        }
        let shape = RequiredShape {
            block: kernel.required_threads,
            grid_counts_clusters,
        };
        self.kernels.push((kernel, shape));
        self.body(tokens, symbol, Vec::new(), params)
    }

    /// What follows `.func`.
    fn function(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let (mut symbol, mut results, mut params, mut in_list) =
            (None, Vec::new(), Vec::new(), false);
        loop {
            match (tokens.next(), symbol) {
                ("", _) => return Err(tokens.unexpected("the function's body", "")),
                (";", _) => return Ok(()),
                ("{", _) => return self.body(tokens, symbol.unwrap_or_default(), results, params),
                (bracket @ ("(" | ")"), _) => in_list = bracket == "(",
                (name, None) if is_name(name) && in_list => results.push(name),
                (name, None) if is_name(name) => {
                    symbol = Some(name);
                    self.names.insert(name, Name::Function(name));
                }
                (name, Some(_)) if is_name(name) => params.push((name, false)),
                _ => {}
            }
        }
    }

    fn body(
        &mut self,
        tokens: &mut Tokens<'a>,
        symbol: &'a str,
        results: Vec<&'a str>,
        params: Vec<(&'a str, bool)>,
    ) -> Result<()> {
        if !self.defined.insert(symbol) {
            return Err(tokens.error(&format!("`{symbol:.60}` is defined twice")));
        }
        self.functions.push(Function {
            symbol,
            results,
            params,
            body: tokens.clone(),
        });
        tokens.skip_braces().map(drop)
    }

    /// What follows `.global` or `.const`, up to the semicolon.
    fn variables(&mut self, tokens: &mut Tokens<'a>, space: Space, is_extern: bool) -> Result<()> {
        let element = element(tokens)?;
        loop {
            let symbol = tokens.name()?;
            let (mut array, is_open) = dimensions(tokens, &element)?;
            // `x<3>` declares `x0` to `x2`, whose uses look like addresses of unknown origin.
            (self.addresses).extend((tokens.peek() == "<").then_some(("", symbol)));
            let initializer = tokens.clone();
            let end = loop {
                match tokens.next() {
                    "{" => {
                        let items = tokens.skip_braces()?;
                        if is_open {
                            array.size = times(tokens, array.size, items)?;
                        }
                    }
                    end @ ("," | ";") => break end,
                    found @ ("" | ".entry" | ".func") => {
                        return Err(tokens.unexpected("`;`", found));
                    }
                    _ => {}
                }
            };
            let held = initializer
                .names_until(tokens)
                .filter(|&name| name != "generic");
            self.addresses.extend(held.map(|name| (symbol, name)));
            let is_made_up = LITERALS.iter().any(|start| symbol.starts_with(start));
            self.names.insert(
                symbol,
                if is_made_up {
                    Name::Private
                } else {
                    Name::Variable(symbol)
                },
            );
            if !is_extern && !is_made_up {
                self.variables.push(Variable {
                    name: symbol.to_owned(),
                    symbol: symbol.to_owned(),
                    space,
                    size: array.size,
                    align: array.align,
                    class: array.class,
                    ty: None,
                    escapes: false,
                });
            }
            if end == ";" {
                return Ok(());
            }
        }
    }
}

/// The names up to the next semicolon.
fn names_in_statement<'a>(tokens: &mut Tokens<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let start = tokens.clone();
    while !matches!(tokens.next(), ";" | "") {}
    start.names_until(tokens)
}

fn header<'a>(tokens: &mut Tokens<'a>) -> Result<((u32, u32), &'a str)> {
    match tokens.next() {
        ".version" => {}
        "" => bail!("it is empty"),
        found => return Err(tokens.unexpected("`.version`, which PTX starts with", found)),
    }
    let number = tokens.next();
    let version = number
        .split_once('.')
        .and_then(|(major, minor)| Some((major.parse().ok()?, minor.parse().ok()?)))
        .ok_or_else(|| tokens.unexpected("a version such as `7.0`", number))?;
    tokens.expect(".target")?;
    let mut target = tokens.name()?;
    while tokens.eat(",") {
        let option = tokens.name()?;
        if option.starts_with("sm_") {
            target = option;
        }
    }
    Ok((version, target))
}

/// The one to three extents of a directive.
fn shape(tokens: &mut Tokens) -> Result<[u32; 3]> {
    let mut shape = [tokens.number()?, 1, 1];
    for extent in &mut shape[1..] {
        if tokens.eat(",") {
            *extent = tokens.number()?;
        }
    }
    Ok(shape)
}

/// The directives before a name: its type, vector width and alignment.
fn element(tokens: &mut Tokens) -> Result<Param> {
    let (mut scalar, mut lanes, mut align, mut is_pointer) = (None, 1, None, false);
    while tokens.peek().starts_with('.') {
        match tokens.next() {
            ".align" => {
                let value: u64 = tokens.number()?;
                if !value.is_power_of_two() {
                    return Err(tokens.error(&format!("alignment {value} is not a power of two")));
                }
                // After `.ptr` it describes what is pointed to.
                if !is_pointer {
                    align = Some(value);
                }
            }
            ".ptr" => is_pointer = true,
            ".global" | ".const" | ".shared" | ".local" if is_pointer => {}
            ".v2" => lanes = 2,
            ".v4" => lanes = 4,
            ".v8" => lanes = 8,
            ".attribute" => skip_attribute(tokens)?,
            other => {
                scalar = Some(scalar_type(other).ok_or_else(|| tokens.unexpected("a type", other))?)
            }
        }
    }
    let (size, class) = scalar.ok_or_else(|| tokens.unexpected("a type", tokens.peek()))?;
    let class = match (is_pointer, lanes) {
        (true, _) => Class::Pointer,
        (false, 1) => class,
        (false, _) => Class::Bytes,
    };
    let size = size * lanes;
    Ok(Param {
        size,
        align: align.unwrap_or(size),
        class,
        ty: None,
    })
}

fn skip_attribute(tokens: &mut Tokens) -> Result<()> {
    tokens.expect("(")?;
    let mut depth = 1_usize;
    while depth > 0 {
        match tokens.next() {
            "(" => depth += 1,
            ")" => depth -= 1,
            "" => return Err(tokens.unexpected("`)`", "")),
            _ => {}
        }
    }
    Ok(())
}

fn scalar_type(directive: &str) -> Option<(u64, Class)> {
    Some(match directive {
        ".u8" | ".s8" => (1, Class::Integer),
        ".u16" | ".s16" => (2, Class::Integer),
        ".u32" | ".s32" => (4, Class::Integer),
        ".u64" | ".s64" => (8, Class::Integer),
        ".f16" | ".bf16" => (2, Class::Float),
        ".f32" => (4, Class::Float),
        ".f64" => (8, Class::Float),
        ".b8" => (1, Class::Bits),
        ".b16" => (2, Class::Bits),
        ".b32" | ".f16x2" | ".bf16x2" => (4, Class::Bits),
        ".b64" | ".texref" | ".samplerref" | ".surfref" => (8, Class::Bits),
        ".b128" => (16, Class::Bits),
        _ => return None,
    })
}

/// Applies the `[n]`s after a name. The flag tells that one was left empty, and counted as 1.
fn dimensions(tokens: &mut Tokens, element: &Param) -> Result<(Param, bool)> {
    let (mut array, mut is_open) = (element.clone(), false);
    while tokens.eat("[") {
        array.class = Class::Bytes;
        if tokens.eat("]") {
            is_open = true;
        } else {
            let len = tokens.number()?;
            array.size = times(tokens, array.size, len)?;
            tokens.expect("]")?;
        }
    }
    Ok((array, is_open))
}

fn times(tokens: &Tokens, size: u64, len: u64) -> Result<u64> {
    size.checked_mul(len)
        .ok_or_else(|| tokens.error("the size of this array overflows 64 bits"))
}
