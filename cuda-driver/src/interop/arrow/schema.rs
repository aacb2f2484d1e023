//! Schemas to and from their C struct. arrow-rs does the work, once what it would panic on has been refused.

use std::ffi::{CStr, c_char};

use arrow_schema::Field;
use arrow_schema::ffi::FFI_ArrowSchema;

use super::abi::{ArrowSchema, children, released};
use super::from_arrow;
use super::types::{Budget, check_supported, in_field};
use crate::error::{Error, Result};
use crate::interop::non_negative;

/// Reads a schema that has passed `check_supported`.
///
/// # Safety
/// Unless it is released, each pointer in `schema` must be null or valid.
pub(super) unsafe fn read(schema: &FFI_ArrowSchema) -> Result<Field> {
    // SAFETY: both are C's `struct ArrowSchema`, and the caller vouches for its pointers.
    unsafe {
        let raw = &*std::ptr::from_ref(schema).cast::<ArrowSchema>();
        check(raw, 0, &mut Budget::default())
    }?;
    let field = Field::try_from(schema).map_err(from_arrow)?;
    check_supported(field.data_type())?;
    Ok(field)
}

/// # Safety
/// As for [`read`].
unsafe fn check(schema: &ArrowSchema, depth: usize, budget: &mut Budget) -> Result<()> {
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
        budget.spend(depth, count + usize::from(!schema.dictionary.is_null()))?;
        // SAFETY: passed on from the caller.
        unsafe {
            (children(schema.children, count)?.into_iter())
                .chain(schema.dictionary.as_ref())
                .try_for_each(|child| check(child, depth + 1, budget))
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
    let decode = |text: &'a CStr| {
        text.to_str()
            .map_err(|_| Error::invalid(format!("the schema's {what} {text:?} is not UTF-8")))
    };
    text.map(decode).transpose()
}
