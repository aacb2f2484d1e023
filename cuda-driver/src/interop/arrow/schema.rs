//! Checking and reading schemas. arrow-rs reads the C struct, once what it would panic on has been refused.

use std::ffi::{CStr, c_char};

use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, Field};

use super::abi::{ArrowSchema, children, released};
use super::from_arrow;
use super::layout::Layout;
use crate::error::{Error, Result};
use crate::interop::protocols::non_negative;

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

/// Adds a type with `fields` children, which lies inside `depth` others, to the schema's `total`.
fn count_fields(total: &mut usize, depth: usize, fields: usize) -> Result<()> {
    *total = total.saturating_add(fields);
    let reason = if fields > 0 && depth >= MAX_DEPTH {
        format!("types are nested more than {MAX_DEPTH} deep, which is the limit")
    } else if *total > MAX_FIELDS {
        format!("the schema has more than {MAX_FIELDS} fields, which is the limit")
    } else {
        return Ok(());
    };
    Err(Error::invalid(reason))
}

/// Fails unless the type and all within it exist in Arrow and are within the limits. It bounds every later recursion.
pub(super) fn check_supported(data_type: &DataType) -> Result<()> {
    fn check(data_type: &DataType, depth: usize, total: &mut usize) -> Result<()> {
        let fields = Layout::of(data_type)?.children;
        count_fields(total, depth, fields.len())?;
        fields.iter().try_for_each(|field| {
            check(field.data_type(), depth + 1, total).map_err(in_field(field.name()))
        })
    }
    check(data_type, 0, &mut 0)
}

/// Reads a schema that passes `check_supported`.
///
/// # Safety
/// Unless it is released, each pointer in `schema` must be null or valid.
pub(super) unsafe fn read(schema: &FFI_ArrowSchema) -> Result<Field> {
    // SAFETY: both are C's `struct ArrowSchema`, and the caller vouches for its pointers.
    unsafe { check(&*std::ptr::from_ref(schema).cast(), 0, &mut 0) }?;
    let field = Field::try_from(schema).map_err(from_arrow)?;
    check_supported(field.data_type())?;
    Ok(field)
}

/// # Safety
/// As for [`read`].
unsafe fn check(schema: &ArrowSchema, depth: usize, total: &mut usize) -> Result<()> {
    if schema.release.is_none() {
        return Err(released("schema"));
    }
    // SAFETY: passed on from the caller.
    let (name, format) = unsafe { (text("name", schema.name)?, text("format", schema.format)?) };
    let mut check_type = || {
        let format = format.ok_or_else(|| Error::invalid("the schema's format is null"))?;
        let count = non_negative("schema's number of children", schema.n_children)?;
        let wanted = match format.split(':').next() {
            Some("+s" | "+ud" | "+us") => count,
            Some("+r") => 2,
            _ => usize::from(format.starts_with('+')),
        };
        if count != wanted {
            let reason = format!("the schema has {count} children, where {format:?} has {wanted}");
            return Err(Error::invalid(reason));
        }
        let has_dictionary = !schema.dictionary.is_null();
        count_fields(total, depth, count + usize::from(has_dictionary))?;
        // SAFETY: passed on from the caller.
        unsafe {
            (children(schema.children, count)?.into_iter())
                .chain(schema.dictionary.as_ref())
                .try_for_each(|child| check(child, depth + 1, total))
        }
    };
    match name {
        None | Some("") => check_type(),
        Some(name) => check_type().map_err(in_field(name)),
    }
}

/// # Safety
/// `raw` must be null or a C string that lives for `'a`.
unsafe fn text<'a>(what: &str, raw: *const c_char) -> Result<Option<&'a str>> {
    // SAFETY: passed on from the caller.
    let text = (!raw.is_null()).then(|| unsafe { CStr::from_ptr(raw) });
    let invalid = |it| Error::invalid(format!("the schema's {what} {it:?} is not UTF-8"));
    (text.map(|it| it.to_str().map_err(|_| invalid(it)))).transpose()
}
