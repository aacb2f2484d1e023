//! The limits on a schema, and the Rust types of values.

use std::any::{TypeId, type_name};

use arrow_array::{ArrowPrimitiveType, downcast_primitive};
use arrow_schema::DataType;

use super::layout::Layout;
use crate::error::{Error, Result};

/// How many types with children can lie one inside another. A record batch counts as one.
const MAX_DEPTH: usize = 32;

/// The most fields that a schema can have, the children of nested types included.
const MAX_FIELDS: usize = 1 << 18;

/// Fails unless the C struct can hold this number of rows, and that of their offsets.
pub(super) fn check_len(rows: usize) -> Result<()> {
    let overflow = || Error::invalid(format!("its end at row {rows} overflows"));
    (rows < isize::MAX as usize)
        .then_some(())
        .ok_or_else(overflow)
}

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
    macro_rules! native {
        ($arrow:ty) => {
            Some(TypeId::of::<<$arrow as ArrowPrimitiveType>::Native>())
        };
    }
    if downcast_primitive!(data_type => (native), _ => None) == Some(TypeId::of::<T>()) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the values of {data_type} are not `{}`; use the matching type, or their bytes",
        type_name::<T>()
    )))
}
