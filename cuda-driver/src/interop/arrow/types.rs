//! The limits on a schema, and the Rust types of values.

use std::any::{TypeId, type_name};

use arrow_schema::{DataType, IntervalUnit};

use super::layout::Layout;
use crate::error::{Error, Result};

/// How many types with children can lie one inside another. A record batch counts as one.
const MAX_DEPTH: usize = 32;

/// The most fields that a schema can have, the children of nested types included.
const MAX_FIELDS: usize = 1 << 18;

/// Says which field an error is about.
pub(super) fn in_field(name: &str) -> impl Fn(Error) -> Error {
    move |error| {
        let kind = error.kind();
        error.explained(kind, |reason| format!("in `{name}`, {reason}"))
    }
}

/// Counts a schema's nested types against the limits.
#[derive(Default)]
pub(super) struct Budget {
    fields: usize,
}

impl Budget {
    /// For a type with `fields` children that lies inside `depth` others.
    pub(super) fn spend(&mut self, depth: usize, fields: usize) -> Result<()> {
        self.fields = self.fields.saturating_add(fields);
        let reason = if fields > 0 && depth >= MAX_DEPTH {
            format!("types are nested more than {MAX_DEPTH} deep, which is the limit")
        } else if self.fields > MAX_FIELDS {
            format!("the schema has more than {MAX_FIELDS} fields, which is the limit")
        } else {
            return Ok(());
        };
        Err(Error::invalid(reason))
    }
}

/// Fails unless the type and all within it exist in Arrow and are within the limits. It bounds every later recursion.
pub(super) fn check_supported(data_type: &DataType) -> Result<()> {
    fn check(data_type: &DataType, depth: usize, budget: &mut Budget) -> Result<()> {
        let fields = Layout::of(data_type)?.children;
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
