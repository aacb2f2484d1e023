//! Reads the compiler's answers out of the names of the probe's functions.

use super::names;
use crate::{Kind, Type};

/// How many levels of pointer and array are understood; signature files hold no more.
const MAX_DEPTH: usize = 32;

/// One of the compiler's answers.
pub(super) enum Fact {
    /// The types of a kernel's parameters, or the one type of a variable.
    Item(usize, Vec<Type>),
    Struct(Type, Sort),
    /// A struct has a public data member, whose name is given by its number.
    Member {
        of: Type,
        name: usize,
        offset: u64,
        ty: Type,
    },
    /// A struct has a member that has no address.
    BitField {
        of: Type,
    },
}

/// What the compiler's traits tell of a struct.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sort {
    /// If one member is public, all are.
    Standard,
    /// Its own members are public, but those of a base may not be.
    Aggregate,
    Empty,
    Union,
    Opaque,
}

/// `None` if the symbol is not one of the probe's.
pub(super) fn read(symbol: &str) -> Option<Fact> {
    let is_fact = symbol.starts_with("_ZN") && symbol.contains("17cuda_driver_probe4factI");
    let name = names::name(is_fact.then_some(symbol)?)?;
    let mut nodes = name.split("cuda_driver_probe::node<").peekable();
    let mut numbers = nodes
        .next()?
        .split_once('<')?
        .1
        .split(", ")
        .map(number::<usize>);
    let (about, number, offset) = (numbers.next()??, numbers.next()??, numbers.next()?? as u64);
    let mut types = Vec::new();
    while nodes.peek().is_some() {
        types.push(read_type(&mut nodes, false, 0)?);
    }
    let sorts = [
        Sort::Standard,
        Sort::Aggregate,
        Sort::Empty,
        Sort::Union,
        Sort::Opaque,
    ];
    Some(match about {
        0 => Fact::Item(number, types),
        1 => Fact::Struct(types.pop()?, *sorts.get(number)?),
        2 => Fact::Member {
            ty: types.pop()?,
            of: types.pop()?,
            name: number,
            offset,
        },
        _ => Fact::BitField { of: types.pop()? },
    })
}

/// The number in `4`, `4ul` or `(unsigned long)4`.
fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.trim_matches(|c: char| !c.is_ascii_digit())
        .parse()
        .ok()
}

/// Reads one node and those inside it. The elements of a `const` array are `const`.
fn read_type<'a>(
    nodes: &mut impl Iterator<Item = &'a str>,
    in_const_array: bool,
    depth: usize,
) -> Option<Type> {
    let (node, _) = nodes
        .next()
        .filter(|_| depth < MAX_DEPTH)?
        .split_once(", cuda_driver_probe::end")?;
    let mut fields = node.splitn(5, ", ");
    let mut next = || number::<u64>(fields.next()?);
    let (shape, size, align, is_const) =
        (next()?, next()?, next()?, next()? == 1 || in_const_array);
    let name = fields.next()?;
    let (spelling, kind) = match shape {
        3 | 4 => {
            let pointee = read_type(nodes, false, depth + 1)?;
            let sign = if shape == 3 { "*" } else { "&" };
            let constness = if is_const { " const" } else { "" };
            let spelling = match pointee.spelling.split_once('[') {
                Some((element, extents)) => format!("{element}({sign}{constness})[{extents}"),
                None => format!("{}{sign}{constness}", pointee.spelling),
            };
            (spelling, Kind::Pointer(Box::new(pointee)))
        }
        5 => {
            let element = read_type(nodes, is_const, depth + 1)?;
            let (base, extents) = element
                .spelling
                .split_at(element.spelling.find('[').unwrap_or(element.spelling.len()));
            (
                format!("{base}[{}]{extents}", size.checked_div(element.size)?),
                Kind::Array(Box::new(element)),
            )
        }
        _ => (
            format!("{}{name}", if is_const { "const " } else { "" }),
            kind(shape, name),
        ),
    };
    Some(Type {
        spelling,
        size,
        align,
        is_const,
        kind,
    })
}

fn kind(shape: u64, name: &str) -> Kind {
    match (shape, name) {
        (_, "__half" | "_Float16") => Kind::Half,
        (_, "__nv_bfloat16" | "__bf16") => Kind::BFloat16,
        (1, _) => Kind::Enum,
        (2, _) => Kind::Struct,
        (_, "void") => Kind::Void,
        (_, "bool") => Kind::Bool,
        (_, "char") => Kind::Char,
        (_, "float" | "double") => Kind::Float,
        (_, "signed char" | "short" | "int" | "long" | "long long" | "__int128") => Kind::Signed,
        (_, "char8_t" | "char16_t" | "char32_t") => Kind::Unsigned,
        _ if name
            .strip_prefix("unsigned ")
            .is_some_and(|rest| !rest.contains(['(', '*', '['])) =>
        {
            Kind::Unsigned
        }
        _ => Kind::Other,
    }
}
