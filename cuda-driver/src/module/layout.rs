//! What a parameter looks like from Rust and from the kernel, and whether the two agree.

use std::fmt;

use cuda_driver_image::{self as recorded, Kind};

use crate::error::{Error, Result};

/// A Rust type as a kernel receives it.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Layout {
    pub(crate) size: usize,
    pub(crate) align: usize,
    pub(crate) sort: Sort,
    /// Whether it is, or contains, a raw pointer.
    pub(crate) raw: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sort {
    Integer,
    Float,
    /// With the size of the elements, or 0 if that is open, and whether they may be written.
    Pointer {
        element: usize,
        mutable: bool,
    },
    /// Only the size is known.
    Bytes,
}

#[doc(hidden)]
impl Layout {
    /// A pointer that fits any pointer parameter.
    pub const POINTER: Self = Self::new::<u64>(Sort::Pointer {
        element: 0,
        mutable: true,
    });

    pub(crate) const fn new<T>(sort: Sort) -> Self {
        Self {
            size: size_of::<T>(),
            align: align_of::<T>(),
            sort,
            raw: false,
        }
    }

    /// A C struct with these fields and at least this alignment.
    pub const fn record(fields: &[Self], align: usize) -> Self {
        let mut record = Self {
            size: 0,
            align,
            sort: Sort::Bytes,
            raw: false,
        };
        let mut rest = fields;
        while let [field, later @ ..] = rest {
            record.size = record.size.next_multiple_of(field.align) + field.size;
            if field.align > record.align {
                record.align = field.align;
            }
            record.raw |= field.raw;
            rest = later;
        }
        record.size = record.size.next_multiple_of(record.align);
        record
    }

    pub const fn is(self, size: usize, align: usize) -> bool {
        self.size == size && self.align == align
    }

    pub const fn has_raw_pointer(self) -> bool {
        self.raw
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.size;
        match self.sort {
            Sort::Integer => write!(f, "an integer of {size} bytes"),
            Sort::Float => write!(f, "a float of {size} bytes"),
            Sort::Bytes => write!(f, "a value of {size} bytes"),
            Sort::Pointer { element: 0, .. } => f.write_str("a pointer"),
            Sort::Pointer { element, mutable } => {
                let access = if mutable { "mutable" } else { "read-only" };
                write!(f, "a {access} slice of {element}-byte elements")
            }
        }
    }
}

/// One parameter of a loaded kernel, in as much detail as there is.
#[derive(Debug)]
pub(crate) struct Expected {
    size: usize,
    recorded: Option<recorded::Param>,
}

impl Expected {
    pub(super) fn sized(size: usize) -> Self {
        Self {
            size,
            recorded: None,
        }
    }

    pub(super) fn recorded(param: &recorded::Param) -> Self {
        Self {
            size: param.size as usize,
            recorded: Some(param.clone()),
        }
    }

    #[inline]
    fn accepts(&self, given: &Layout) -> bool {
        use recorded::Class;
        let Some(param) = self.recorded.as_ref().filter(|_| given.sort != Sort::Bytes) else {
            return given.size == self.size;
        };
        given.size == self.size
            && match (given.sort, param.ty.as_ref().map(|ty| &ty.kind)) {
                (Sort::Pointer { element, mutable }, Some(Kind::Pointer(pointee))) => {
                    let sizes = [element as u64, pointee.size];
                    (mutable || pointee.is_const) && (sizes[0] == sizes[1] || sizes.contains(&0))
                }
                (Sort::Pointer { .. }, Some(_)) | (_, Some(Kind::Pointer(_))) => false,
                (sort, Some(kind)) => (sort == Sort::Float) == (*kind == Kind::Float),
                (Sort::Float, None) => !matches!(param.class, Class::Integer | Class::Pointer),
                (_, None) => param.class != Class::Float,
            }
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.recorded {
            Some(param) => write!(f, "`{param}`"),
            None => write!(f, "{} bytes", self.size),
        }
    }
}

/// Compares arguments with a kernel's parameters. `names` are the arguments', with spaces between.
#[inline]
pub(crate) fn compare(
    given: impl ExactSizeIterator<Item = Layout>,
    expected: &[Expected],
    names: &str,
) -> Result<()> {
    if given.len() != expected.len() {
        return Err(wrong_count(given.len(), expected));
    }
    let mut pairs = given.zip(expected).enumerate();
    match pairs.find(|(_, (given, expected))| !expected.accepts(given)) {
        Some((index, (given, expected))) => Err(wrong_type(index, names, &given, expected)),
        None => Ok(()),
    }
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
fn wrong_type(index: usize, names: &str, given: &Layout, expected: &Expected) -> Error {
    let name = names.split_whitespace().nth(index);
    let name = name.map(|name| format!(" (`{name}`)")).unwrap_or_default();
    let problem = format!(
        "argument {}{name} is {given}, but the kernel takes {expected}",
        index + 1
    );
    Error::invalid(problem)
}
