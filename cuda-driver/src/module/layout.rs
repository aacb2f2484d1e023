//! What a Rust type looks like to a kernel. It is all `const`, so that declarations can be checked as they compile.

use std::fmt;

use super::message::Message;

/// A Rust type as a kernel receives it.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Layout {
    pub(crate) size: usize,
    pub(crate) align: usize,
    pub(crate) sort: Sort,
    /// Whether it is, or contains, a raw pointer.
    pub(crate) raw: bool,
    pub(crate) refers: Refers,
}

/// Whether a value refers to buffers in a way that its fields do not show.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Refers {
    No,
    ForReading,
    Mutably,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Sort {
    Scalar(Scalar),
    /// An enum, a `char` or the like: an integer of either sign.
    Enum,
    /// With what it points at, unless that is open, and whether that may be written.
    Pointer {
        element: Option<&'static Layout>,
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

/// A parameter or a field, with what its declaration says of it.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Named {
    pub(crate) name: &'static str,
    /// A field's name, as it is compared with those of C++ members.
    pub(crate) keys: [u64; 3],
    pub(crate) layout: Layout,
    /// Where it starts in the struct or array around it.
    pub(crate) offset: usize,
    pub(crate) read_only: bool,
    pub(crate) aligned: Option<usize>,
    /// Whether it has `#[unchecked_fields]`, or lies in a field that does.
    pub(crate) is_unchecked: bool,
    /// Whether it is a generic field whose type is not known, or an element of one.
    pub(crate) is_generic: bool,
    /// Whether it is what a slice or a pointer of this name points at.
    pub(crate) is_pointee: bool,
    /// For a slice whose layout leaves its elements open, their size, which messages count in. Zero if it is not known.
    pub(crate) element_size: usize,
}

#[doc(hidden)]
impl Layout {
    /// A pointer that fits any pointer parameter.
    pub const POINTER: Self = Self::pointer(true);

    pub const fn pointer(mutable: bool) -> Self {
        Self::new::<u64>(Sort::Pointer {
            element: None,
            mutable,
        })
    }

    pub(crate) const fn pointer_to(element: &'static Self, mutable: bool) -> Self {
        Self::new::<u64>(Sort::Pointer {
            element: Some(element),
            mutable,
        })
    }

    /// A pointer to a type that does not show what is in it.
    pub(crate) const fn slice<T>(mutable: bool) -> Self {
        Self::pointer_to(&const { Self::opaque::<T>() }, mutable)
    }

    pub(crate) const fn raw_pointer(element: &'static Self, mutable: bool) -> Self {
        // `c_void` is an enum of one byte, and stands for anything.
        let pointer = match (element.size, element.sort) {
            (0, _) | (1, Sort::Enum) => Self::pointer(mutable),
            _ => Self::pointer_to(element, mutable),
        };
        Self {
            raw: true,
            ..pointer
        }
    }

    /// A pointer to pointers, which are never written, to elements that may be if `mutable`.
    pub(crate) const fn table<T>(mutable: bool) -> Self {
        let row = if mutable {
            &const { Self::slice::<T>(true) }
        } else {
            &const { Self::slice::<T>(false) }
        };
        Self::pointer_to(row, false)
    }

    /// A slice as rustc passes it.
    pub const fn slice_and_length(mutable: bool) -> Self {
        const fn fields(mutable: bool) -> [Named; 2] {
            let len = Layout::new::<usize>(Sort::Scalar(Scalar::Unsigned));
            Named::in_order([Layout::pointer(mutable).named("ptr"), len.named("len")])
        }
        Self::record(
            if mutable {
                &const { fields(true) }
            } else {
                &const { fields(false) }
            },
            8,
        )
    }

    /// For a value whose buffers are all declared, so that its raw pointers are accounted for.
    pub(crate) const fn referring(self, refers: Refers) -> Self {
        Self {
            raw: false,
            refers,
            ..self
        }
    }

    /// A type that does not show what is in it.
    pub(crate) const fn opaque<T>() -> Self {
        // Every bit pattern is a float, so a single word with patterns to spare for `None` is an integer.
        let is_enum = size_of::<Option<T>>() == size_of::<T>() && size_of::<T>() == align_of::<T>();
        Self::new::<T>(if is_enum { Sort::Enum } else { Sort::Bytes })
    }

    pub(crate) const fn new<T>(sort: Sort) -> Self {
        Self {
            size: size_of::<T>(),
            align: align_of::<T>(),
            sort,
            raw: false,
            refers: Refers::No,
        }
    }

    /// An element of a buffer: the first of its descriptions that there is.
    pub const fn element<T>(described: [Option<Self>; 2]) -> Self {
        match described {
            [Some(layout), _] | [_, Some(layout)] => layout,
            _ => Self::opaque::<T>(),
        }
    }

    pub(crate) const fn array(element: &'static Self, len: usize) -> Self {
        Self {
            size: element.size * len,
            sort: Sort::Array(element),
            ..*element
        }
    }

    /// A C struct with at least this alignment, and fields that are [in order](Named::in_order).
    pub const fn record(fields: &'static [Named], align: usize) -> Self {
        let mut record = Self {
            size: 0,
            align,
            sort: Sort::Struct(fields),
            raw: false,
            refers: Refers::No,
        };
        let mut rest = fields;
        while let [Named { offset, layout, .. }, later @ ..] = rest {
            record.size = *offset + layout.size;
            if layout.align > record.align {
                record.align = layout.align;
            }
            record.raw |= layout.raw;
            rest = later;
        }
        record.size = record.size.next_multiple_of(record.align);
        record
    }

    pub const fn named(self, name: &'static str) -> Named {
        Named {
            name,
            keys: [0; 3],
            layout: self,
            offset: 0,
            read_only: false,
            aligned: None,
            is_unchecked: false,
            is_generic: false,
            is_pointee: false,
            element_size: 0,
        }
    }

    pub const fn field(self, name: &'static str, keys: [u64; 3]) -> Named {
        Named {
            keys,
            ..self.named(name)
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
    /// Gives a struct's fields their offsets, as C lays them out.
    pub const fn in_order<const N: usize>(mut fields: [Self; N]) -> [Self; N] {
        let (mut index, mut end) = (0, 0_usize);
        while index < N {
            let field = &mut fields[index];
            field.offset = end.next_multiple_of(field.layout.align);
            (index, end) = (index + 1, field.offset + field.layout.size);
        }
        fields
    }

    /// What this pointer points at.
    pub const fn pointee(self, element: Layout) -> Self {
        Self {
            layout: element,
            is_pointee: true,
            ..self
        }
    }

    pub const fn of_elements<T>(self) -> Self {
        Self {
            element_size: size_of::<T>(),
            ..self
        }
    }

    pub const fn unchecked(self) -> Self {
        Self {
            is_unchecked: true,
            ..self
        }
    }

    pub const fn generic(self) -> Self {
        Self {
            is_generic: true,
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

    /// The field or element that holds all `size` bytes at `offset`.
    pub(crate) const fn part(&self, offset: usize, size: usize) -> Option<Self> {
        let part = match self.layout.sort {
            _ if size == 0 || offset >= self.layout.size => return None,
            Sort::Array(&layout) => Self {
                layout,
                offset: offset - offset % layout.size,
                ..*self
            },
            Sort::Struct(mut fields) => {
                // Searching by halves keeps a struct of hundreds of fields quick to compile.
                while fields.len() > 1 {
                    let (low, high) = fields.split_at(fields.len() / 2);
                    fields = if offset < high[0].offset { low } else { high };
                }
                fields[0]
            }
            _ => return None,
        };
        if offset < part.offset || offset + size > part.offset + part.layout.size {
            return None;
        }
        Some(Self {
            is_unchecked: part.is_unchecked || self.is_unchecked,
            is_generic: part.is_generic
                || self.is_generic && matches!(self.layout.sort, Sort::Array(_)),
            is_pointee: false,
            ..part
        })
    }

    /// The innermost part that holds all `size` bytes at `offset`, and where in that part they start.
    pub(crate) const fn innermost(mut self, mut offset: usize, size: usize) -> (Self, usize) {
        while let Some(part) = self.part(offset, size) {
            (self, offset) = (part, offset - part.offset);
        }
        (self, offset)
    }

    /// How Rust code gets to that part: `job.steps[1].factor`.
    pub(crate) const fn path(self, offset: usize, size: usize) -> Message {
        let mut path = Message::new(&[self.name]);
        self.extend_path(offset, size, &mut path);
        path
    }

    pub(crate) const fn extend_path(mut self, mut offset: usize, size: usize, path: &mut Message) {
        while let Some(part) = self.part(offset, size) {
            if self.is_pointee {
                path.push(&["[0]"]);
            }
            if let Sort::Array(element) = self.layout.sort {
                path.push(&["["]).number(offset / element.size).push(&["]"]);
            } else {
                part.join_to(path);
            }
            (self, offset) = (part, offset - part.offset);
        }
    }

    /// Adds a field to the path of its struct.
    pub(crate) const fn join_to(&self, path: &mut Message) {
        let dot = if path.text().is_empty() { "" } else { "." };
        path.push(&[dot, self.name]);
    }

    /// Whether it is a pointer or a tensor map that the kernel must not write through, and that nobody has vouched for.
    pub(crate) const fn forbids_writing(&self) -> bool {
        let is_shared = matches!(self.layout.sort, Sort::Pointer { mutable: false, .. });
        (is_shared || matches!(self.layout.refers, Refers::ForReading)) && !self.read_only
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
                for field in fields {
                    let aligned = field.aligned.or(self.aligned);
                    Self { aligned, ..*field }.visit_aligned(start + field.offset, visit);
                }
            }
            Sort::Scalar(_) | Sort::Enum | Sort::Bytes => {}
        }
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
            Sort::Pointer { element: None, .. } => f.write_str("a pointer"),
            Sort::Pointer {
                element: Some(Self { size: element, .. }),
                mutable,
            } => {
                let access = if mutable { "mutable" } else { "read-only" };
                write!(f, "a {access} slice of {element}-byte elements")
            }
            _ => write!(f, "a value of {size} bytes"),
        }
    }
}
