//! Whether arguments fit the parameters of a loaded kernel.

use std::fmt;

use cuda_driver_image::{self as recorded, Answer, Behaviour, Class, Kind, Signatures};

use super::layout::{Layout, Named, Scalar, Sort};
use super::members::{Comparison, compare_stores};
use crate::error::{Error, Result};

/// One parameter of a loaded kernel, in as much detail as there is.
#[derive(Debug)]
pub(crate) struct Expected {
    size: usize,
    recorded: Option<recorded::Param>,
    /// The offsets in it of the pointers that the kernel is certain to store through.
    stores: Vec<usize>,
}

impl Expected {
    pub(super) fn sized(size: usize) -> Self {
        Self {
            size,
            recorded: None,
            stores: Vec::new(),
        }
    }

    pub(crate) fn recorded(kernel: &recorded::Kernel, behaviour: Option<&Behaviour>) -> Vec<Self> {
        let expected = |(index, param): (usize, &recorded::Param)| {
            let pointers = behaviour.iter().flat_map(|it| &it.pointers);
            let stored = pointers.filter(|it| it.param == index && it.stores == Answer::Yes);
            Self {
                size: param.size as usize,
                recorded: Some(param.clone()),
                stores: stored.filter_map(|it| Some(it.offset? as usize)).collect(),
            }
        };
        kernel.params.iter().enumerate().map(expected).collect()
    }

    pub(super) fn has_word_at(&self, offset: usize) -> bool {
        offset.is_multiple_of(8) && offset.saturating_add(8) <= self.size
    }

    fn accepts(&self, given: &Layout) -> bool {
        let is_float = match given.sort {
            Sort::Scalar(Scalar::Float) => true,
            Sort::Scalar(Scalar::Signed | Scalar::Unsigned | Scalar::Bool)
            | Sort::Pointer { .. } => false,
            _ => return given.size == self.size,
        };
        let fits =
            |param: &recorded::Param| match (given.sort, param.ty.as_ref().map(|ty| &ty.kind)) {
                (Sort::Pointer { element, mutable }, Some(Kind::Pointer(pointee))) => {
                    points_alike(element, mutable, pointee)
                }
                (Sort::Pointer { .. }, Some(_)) | (_, Some(Kind::Pointer(_))) => false,
                (_, Some(kind)) => is_float == (*kind == Kind::Float),
                (_, None) if is_float => !matches!(param.class, Class::Integer | Class::Pointer),
                (_, None) => param.class != Class::Float,
            };
        given.size == self.size && self.recorded.as_ref().is_none_or(fits)
    }
}

/// Whether a pointer to `element` can stand for one to `pointee`. For a table that goes for the rows too.
fn points_alike(element: Option<&Layout>, mutable: bool, pointee: &recorded::Type) -> bool {
    let sizes = [element.map_or(0, |it| it.size as u64), pointee.size];
    let rows_fit = match (element.map(|it| it.sort), &pointee.kind) {
        (Some(Sort::Pointer { element, mutable }), Kind::Pointer(inner)) => {
            points_alike(element, mutable, inner)
        }
        (Some(Sort::Pointer { .. }), _) => false,
        _ => true,
    };
    rows_fit && (mutable || pointee.is_const) && (sizes[0] == sizes[1] || sizes.contains(&0))
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.recorded {
            Some(param) => write!(f, "`{param}`"),
            None => write!(f, "{} bytes", self.size),
        }
    }
}

/// Compares the number and sizes of arguments with a kernel's parameters.
#[inline]
pub(crate) fn compare_sizes(given: &[usize], expected: &[Expected]) -> Result<()> {
    if given.len() != expected.len() {
        return Err(wrong_count(given.len(), expected));
    }
    match given
        .iter()
        .zip(expected)
        .position(|(&size, expected)| size != expected.size)
    {
        Some(index) => {
            let layout = Layout {
                size: given[index],
                ..Layout::new::<u8>(Sort::Bytes)
            };
            Err(wrong_type(index, &layout.named(""), &expected[index]))
        }
        None => Ok(()),
    }
}

/// Compares all that is known of a signature with a kernel's parameters.
pub(crate) fn compare(given: &[Named], expected: &[Expected]) -> Result<()> {
    if given.len() != expected.len() {
        return Err(wrong_count(given.len(), expected));
    }
    for (index, (given, expected)) in given.iter().zip(expected).enumerate() {
        if !expected.accepts(&given.layout) {
            return Err(wrong_type(index, given, expected));
        }
        match compare_stores(*given, &expected.stores) {
            Some(message) if matches!(given.layout.sort, Sort::Struct(_)) => {
                return Err(in_argument(index, message.text()));
            }
            Some(_) if given.name.is_empty() => {
                let problem = format!(
                    "argument {} is read-only, but the kernel stores through it",
                    index + 1
                );
                return Err(Error::invalid(problem));
            }
            Some(message) => return Err(Error::invalid(message.text())),
            None => {}
        }
    }
    Ok(())
}

/// Compares the fields of each struct among `given` with the C++ members, where those are recorded.
pub(crate) fn compare_members(
    given: &[Named],
    params: &[Expected],
    signatures: &Signatures,
) -> Result<()> {
    for (index, (given, expected)) in given.iter().zip(params).enumerate() {
        if let Sort::Struct(_) = given.layout.sort
            && let Some(ty) = expected.recorded.as_ref().and_then(|it| it.ty.as_ref())
        {
            let parts = signatures.parts(ty, true);
            if let Some(message) = Comparison::new(*given, &parts, false)
                .where_seen()
                .problem()
            {
                return Err(in_argument(index, message.text()));
            }
        }
    }
    Ok(())
}

#[cold]
fn in_argument(index: usize, problem: &str) -> Error {
    Error::invalid(format!("in argument {}, {problem}", index + 1))
}

#[cold]
fn wrong_count(given: usize, expected: &[Expected]) -> Error {
    let (count, list): (_, Vec<_>) = (
        expected.len(),
        expected.iter().map(Expected::to_string).collect(),
    );
    let problem = format!(
        "the kernel takes {count} arguments ({}), not {given}",
        list.join(", ")
    );
    Error::invalid(problem)
}

#[cold]
fn wrong_type(index: usize, given: &Named, expected: &Expected) -> Error {
    let (name, given) = match given.name {
        "" => (String::new(), given.layout),
        name => (format!(" (`{name}`)"), given.layout),
    };
    let problem = format!(
        "argument {}{name} is {given}, but the kernel takes {expected}",
        index + 1
    );
    Error::invalid(problem)
}
