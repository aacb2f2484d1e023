//! What a Rust type looks like to a kernel. It is all `const`, so that declarations can be checked as they compile.

use std::fmt;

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

#[derive(Clone, Copy, Debug)]
pub(crate) enum Sort {
    Scalar(Scalar),
    /// With the size of the elements, or 0 if that is open, and whether they may be written.
    Pointer {
        element: usize,
        mutable: bool,
    },
    /// A struct that derives `Param`.
    Struct(&'static [Named]),
    Array(&'static Layout),
    /// Only the size is known.
    Bytes,
}

/// The sorts of built-in type. The macro has an enum with the same variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Scalar {
    Signed,
    Unsigned,
    Bool,
    Float,
    Half,
    BFloat16,
}

/// A parameter or a field, with what its declaration says of the pointer or array of pointers that it is.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Named {
    pub(crate) name: &'static str,
    pub(crate) layout: Layout,
    /// What is pointed at, where the macro can name that type.
    pub(crate) element: Option<&'static Layout>,
    pub(crate) read_only: bool,
    pub(crate) aligned: Option<usize>,
}

#[doc(hidden)]
impl Layout {
    /// A pointer that fits any pointer parameter.
    pub const POINTER: Self = Self::pointer(0, true);

    pub const fn pointer(element: usize, mutable: bool) -> Self {
        Self::new::<u64>(Sort::Pointer { element, mutable })
    }

    pub(crate) const fn new<T>(sort: Sort) -> Self {
        Self {
            size: size_of::<T>(),
            align: align_of::<T>(),
            sort,
            raw: false,
        }
    }

    /// An element of a buffer, which is `described` if it is built in or derives `Param`.
    pub const fn element<T>(described: Option<Self>) -> Self {
        match described {
            Some(layout) => layout,
            None => Self::new::<T>(Sort::Bytes),
        }
    }

    pub(crate) const fn array(element: &'static Self, len: usize) -> Self {
        Self {
            size: element.size * len,
            sort: Sort::Array(element),
            ..*element
        }
    }

    /// A C struct with these fields and at least this alignment.
    pub const fn record(fields: &'static [Named], align: usize) -> Self {
        let mut record = Self {
            size: 0,
            align,
            sort: Sort::Struct(fields),
            raw: false,
        };
        let mut rest = Fields::new(fields);
        while let Some((offset, Named { layout, .. })) = rest.next() {
            record.size = offset + layout.size;
            if layout.align > record.align {
                record.align = layout.align;
            }
            record.raw |= layout.raw;
        }
        record.size = record.size.next_multiple_of(record.align);
        record
    }

    pub const fn named(self, name: &'static str) -> Named {
        Named {
            name,
            layout: self,
            element: None,
            read_only: false,
            aligned: None,
        }
    }

    /// Whether it can be passed as a value of this size and alignment.
    pub const fn is(self, size: usize, align: usize) -> bool {
        self.size == size && self.align >= align
    }

    pub const fn has_raw_pointer(self) -> bool {
        self.raw
    }
}

#[doc(hidden)]
impl Named {
    pub const fn pointing_at(self, element: &'static Layout) -> Self {
        Self {
            element: Some(element),
            ..self
        }
    }

    pub const fn read_only(self) -> Self {
        Self {
            read_only: true,
            ..self
        }
    }

    pub const fn aligned(self, bytes: usize) -> Self {
        Self {
            aligned: Some(bytes),
            ..self
        }
    }

    /// The innermost part that holds all `size` bytes at `offset`, and where in that part they start.
    pub(crate) const fn innermost(mut self, mut offset: usize, size: usize) -> (Self, usize) {
        loop {
            let (start, inner) = match self.layout.sort {
                Sort::Array(&layout) if layout.size > 0 => {
                    (offset - offset % layout.size, Self { layout, ..self })
                }
                Sort::Struct(fields) => match Fields::new(fields).holding(offset) {
                    Some(field) => field,
                    None => return (self, offset),
                },
                _ => return (self, offset),
            };
            if offset + size > start + inner.layout.size {
                return (self, offset);
            }
            (self, offset) = (inner, offset - start);
        }
    }

    /// Whether it is a pointer that the kernel must not write through, and that nobody has vouched for.
    pub(crate) const fn forbids_writing(&self) -> bool {
        matches!(self.layout.sort, Sort::Pointer { mutable: false, .. }) && !self.read_only
    }

    /// Visits the offset and the alignment of each pointer in it that has `#[aligned]`.
    pub(crate) fn visit_aligned(self, start: usize, visit: &mut impl FnMut(usize, usize)) {
        match self.layout.sort {
            Sort::Pointer { .. } => self
                .aligned
                .into_iter()
                .for_each(|bytes| visit(start, bytes)),
            Sort::Array(&layout) => {
                for offset in (0..self.layout.size).step_by(layout.size.max(1)) {
                    Self { layout, ..self }.visit_aligned(start + offset, visit);
                }
            }
            Sort::Struct(fields) => {
                let mut fields = Fields::new(fields);
                while let Some((offset, field)) = fields.next() {
                    field.visit_aligned(start + offset, visit);
                }
            }
            Sort::Scalar(_) | Sort::Bytes => {}
        }
    }
}

/// Goes through a struct's fields with their offsets, as C lays them out.
pub(crate) struct Fields {
    rest: &'static [Named],
    end: usize,
}

impl Fields {
    pub(crate) const fn new(fields: &'static [Named]) -> Self {
        Self {
            rest: fields,
            end: 0,
        }
    }

    pub(crate) const fn next(&mut self) -> Option<(usize, Named)> {
        let [field, rest @ ..] = self.rest else {
            return None;
        };
        let offset = self.end.next_multiple_of(field.layout.align);
        (self.rest, self.end) = (rest, offset + field.layout.size);
        Some((offset, *field))
    }

    /// The field that has the byte at `at`, unless that is padding.
    const fn holding(mut self, at: usize) -> Option<(usize, Named)> {
        while let Some((offset, field)) = self.next() {
            if at < self.end {
                return if offset <= at {
                    Some((offset, field))
                } else {
                    None
                };
            }
        }
        None
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.size;
        match self.sort {
            Sort::Scalar(Scalar::Signed | Scalar::Unsigned | Scalar::Bool) => {
                write!(f, "an integer of {size} bytes")
            }
            Sort::Scalar(Scalar::Float) => write!(f, "a float of {size} bytes"),
            Sort::Pointer { element: 0, .. } => f.write_str("a pointer"),
            Sort::Pointer { element, mutable } => {
                let access = if mutable { "mutable" } else { "read-only" };
                write!(f, "a {access} slice of {element}-byte elements")
            }
            _ => write!(f, "a value of {size} bytes"),
        }
    }
}
