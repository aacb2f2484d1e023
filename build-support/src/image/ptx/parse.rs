//! Parses the top level of a PTX module.

use super::{Ptx, tokens::Tokens};
use crate::{
    error::{Result, bail},
    image::{Class, Kernel, Param, Signatures, Space, Variable},
};

pub(super) fn module(text: String) -> Result<Ptx> {
    let tokens = &mut Tokens::new(&text);
    let (version, target) = header(tokens)?;
    let mut signatures = Signatures::default();
    let mut is_extern = false;
    loop {
        let token = tokens.next();
        match token {
            "" => break,
            ".address_size" if tokens.number::<u32>()? != 64 => {
                return Err(tokens.error("its addresses are not 64 bits wide; build with `-m64`"));
            }
            ".entry" => signatures.kernels.extend(entry(tokens)?),
            ".global" | ".const" => {
                let space = if token == ".const" {
                    Space::Constant
                } else {
                    Space::Global
                };
                let declared = variables(tokens, space)?;
                signatures
                    .variables
                    .extend(declared.into_iter().filter(|_| !is_extern));
            }
            ".func" => _ = skip_function(tokens)?,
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
    Ok(Ptx {
        text,
        version,
        target,
        signatures,
    })
}

fn header(tokens: &mut Tokens) -> Result<((u32, u32), String)> {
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
    Ok((version, target.to_owned()))
}

/// What follows `.entry`; `None` for a declaration with no body.
fn entry(tokens: &mut Tokens) -> Result<Option<Kernel>> {
    let symbol = tokens.name()?.to_owned();
    let mut kernel = Kernel {
        name: symbol.clone(),
        symbol,
        ..Kernel::default()
    };
    if tokens.eat("(") && !tokens.eat(")") {
        loop {
            tokens.expect(".param")?;
            let element = element(tokens)?;
            tokens.name()?;
            let (param, _) = dimensions(tokens, &element)?;
            kernel.params.push(param);
            if !tokens.eat(",") {
                break;
            }
        }
        tokens.expect(")")?;
    }
    loop {
        match tokens.peek() {
            ".maxntid" => kernel.max_threads = Some(shape(tokens)?),
            ".reqntid" => kernel.required_threads = Some(shape(tokens)?),
            ".reqnctapercluster" => kernel.required_cluster = Some(shape(tokens)?),
            ".pragma" => while !matches!(tokens.next(), ";" | "") {},
            "{" | ";" | "" => return Ok(skip_function(tokens)?.then_some(kernel)),
            _ => _ = tokens.next(),
        }
    }
}

/// A directive with one to three extents.
fn shape(tokens: &mut Tokens) -> Result<[u32; 3]> {
    tokens.next();
    let mut shape = [tokens.number()?, 1, 1];
    for extent in &mut shape[1..] {
        if tokens.eat(",") {
            *extent = tokens.number()?;
        }
    }
    Ok(shape)
}

/// Skips to the end of a function, and tells whether it had a body.
fn skip_function(tokens: &mut Tokens) -> Result<bool> {
    loop {
        match tokens.next() {
            "{" => return tokens.skip_braces().map(|_| true),
            ";" => return Ok(false),
            "" => return Err(tokens.unexpected("the function's body", "")),
            _ => {}
        }
    }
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

/// What follows `.global` or `.const`, up to the semicolon.
fn variables(tokens: &mut Tokens, space: Space) -> Result<Vec<Variable>> {
    let element = element(tokens)?;
    let mut declared = Vec::new();
    loop {
        let symbol = tokens.name()?.to_owned();
        let (
            Param {
                mut size,
                align,
                class,
                ty,
            },
            is_open,
        ) = dimensions(tokens, &element)?;
        let end = loop {
            match tokens.next() {
                "{" => {
                    let items = tokens.skip_braces()?;
                    if is_open {
                        size = times(tokens, size, items)?;
                    }
                }
                end @ ("," | ";") => break end,
                found @ ("" | ".entry" | ".func") => return Err(tokens.unexpected("`;`", found)),
                _ => {}
            }
        };
        declared.push(Variable {
            name: symbol.clone(),
            symbol,
            space,
            size,
            align,
            class,
            ty,
        });
        if end == ";" {
            return Ok(declared);
        }
    }
}
