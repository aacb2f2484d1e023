//! Which Arrow types are supported, and how their values lie in memory.

use std::any::{TypeId, type_name};

use arrow_schema::{DataType, Fields, IntervalUnit, TimeUnit};

use crate::error::{Error, ErrorKind, Result};

/// How many structs can lie one inside another. A record batch counts as one.
const MAX_DEPTH: usize = 32;

/// The most fields that a schema can have, those of nested structs included.
const MAX_FIELDS: usize = 1 << 18;

pub(super) enum Layout<'a> {
    /// Values of this many bytes.
    Fixed(usize),
    Bits,
    /// Offsets of this many bytes.
    Strings(usize),
    Struct(&'a Fields),
}

impl<'a> Layout<'a> {
    pub(super) fn of(data_type: &'a DataType) -> Result<Self> {
        match data_type {
            DataType::Boolean => Ok(Self::Bits),
            DataType::Utf8 => Ok(Self::Strings(4)),
            DataType::LargeUtf8 => Ok(Self::Strings(8)),
            DataType::Struct(fields) => Ok(Self::Struct(fields)),
            // arrow-rs can name these, but Arrow has no such types, and making a host array of one panics.
            DataType::Time32(TimeUnit::Microsecond | TimeUnit::Nanosecond)
            | DataType::Time64(TimeUnit::Second | TimeUnit::Millisecond) => {
                Err(Error::invalid(format!(
                    "Arrow has no type {data_type}; seconds and milliseconds are Time32, and finer units Time64"
                )))
            }
            other => (other.primitive_width())
                .map(Self::Fixed)
                .ok_or_else(|| unsupported(other)),
        }
    }
}

pub(super) fn unsupported(name: impl std::fmt::Display) -> Error {
    let reason = format!(
        "the type {name} is not supported; use primitive types, Boolean, Utf8, LargeUtf8 and structs of them"
    );
    Error::new(ErrorKind::Unsupported, reason)
}

/// Says which field an error is about.
pub(super) fn in_field(name: &str) -> impl Fn(Error) -> Error {
    move |error| {
        let kind = error.kind();
        error.explained(kind, |reason| format!("in `{name}`, {reason}"))
    }
}

/// Counts a schema's structs against the limits.
#[derive(Default)]
pub(super) struct Budget {
    fields: usize,
}

impl Budget {
    /// For a struct with `fields` fields that lies inside `depth` others.
    pub(super) fn spend(&mut self, depth: usize, fields: usize) -> Result<()> {
        self.fields = self.fields.saturating_add(fields);
        let reason = if depth >= MAX_DEPTH {
            format!("structs are nested more than {MAX_DEPTH} deep, which is the limit")
        } else if self.fields > MAX_FIELDS {
            format!("the schema has more than {MAX_FIELDS} fields, which is the limit")
        } else {
            return Ok(());
        };
        Err(Error::invalid(reason))
    }
}

/// Fails unless the type and all within it are supported. It bounds every later recursion.
pub(super) fn check_supported(data_type: &DataType) -> Result<()> {
    fn check(data_type: &DataType, depth: usize, budget: &mut Budget) -> Result<()> {
        let Layout::Struct(fields) = Layout::of(data_type)? else {
            return Ok(());
        };
        budget.spend(depth, fields.len())?;
        fields.iter().try_for_each(|field| {
            check(field.data_type(), depth + 1, budget).map_err(in_field(field.name()))
        })
    }
    check(data_type, 0, &mut Budget::default())
}

/// Fails unless the values of `data_type` are stored as `T`.
pub(super) fn check_native<T: 'static>(data_type: &DataType) -> Result<()> {
    use DataType as D;
    fn is<T: 'static, Native: 'static>() -> bool {
        TypeId::of::<T>() == TypeId::of::<Native>()
    }
    let matches = match data_type {
        D::Int8 => is::<T, i8>(),
        D::Int16 => is::<T, i16>(),
        D::Int32 | D::Date32 | D::Time32(_) | D::Decimal32(..) => is::<T, i32>(),
        D::Interval(IntervalUnit::YearMonth) => is::<T, i32>(),
        D::Int64 | D::Date64 | D::Time64(_) | D::Decimal64(..) => is::<T, i64>(),
        D::Timestamp(..) | D::Duration(_) => is::<T, i64>(),
        D::Decimal128(..) => is::<T, i128>(),
        D::UInt8 => is::<T, u8>(),
        D::UInt16 => is::<T, u16>(),
        D::UInt32 => is::<T, u32>(),
        D::UInt64 => is::<T, u64>(),
        #[cfg(feature = "half")]
        D::Float16 => is::<T, half::f16>(),
        D::Float32 => is::<T, f32>(),
        D::Float64 => is::<T, f64>(),
        _ => false,
    };
    if matches {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the values of {data_type} are not `{}`; use the matching type, or their bytes",
        type_name::<T>()
    )))
}
