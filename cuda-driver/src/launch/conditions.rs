//! `#[len]` and `#[requires]`, which kernels and functions share.

use super::wide::{Integer, Wide};
use crate::error::Error;

/// The length that all the slices have, null ones aside. If there is none that fits `T`, it calls `fail`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn length<T: Integer + TryFrom<usize> + Default>(
    name: &str,
    slices: &[&str],
    lengths: &[Option<usize>],
    mut fail: impl FnMut(Error),
) -> T {
    let mut lengths = slices
        .iter()
        .zip(lengths)
        .filter_map(|(slice, length)| Some((*slice, (*length)?)));
    let Some(first) = lengths.next() else {
        return T::default();
    };
    if let Some(other) = lengths.find(|other| other.1 != first.1) {
        fail(unequal(name, first, other));
    }
    let Ok(length) = T::try_from(first.1) else {
        fail(too_long(name, first, T::LIMIT));
        return T::default();
    };
    length
}

#[cold]
fn unequal(name: &str, (first, length): (&str, usize), (other, different): (&str, usize)) -> Error {
    Error::invalid(format!(
        "`{first}` has {length} elements and `{other}` has {different}, but both must have `{name}`"
    ))
}

#[cold]
fn too_long(name: &str, (slice, length): (&str, usize), most: u64) -> Error {
    Error::invalid(format!(
        "`{slice}` has {length} elements, but `{name}` holds at most {most}"
    ))
}

/// The error for a `condition` that does not hold with these `values`.
#[cold]
pub(crate) fn unmet(text: &str, condition: Wide, values: &[(&str, Wide)]) -> Error {
    let outcome = match condition.get() {
        Some(_) => "is false",
        None => "overflows or divides by zero",
    };
    Error::invalid(format!(
        "it requires `{text}`, which {outcome}{}",
        with(values)
    ))
}

/// The error for a `#[value]` that its parameter cannot hold.
#[cold]
pub(crate) fn unfit<T>(name: &str, text: &str, value: Wide, values: &[(&str, Wide)]) -> Error {
    let (ty, with) = (std::any::type_name::<T>(), with(values));
    Error::invalid(format!(
        "`{name}: {ty}` cannot hold `{text}`, which is {value}{with}"
    ))
}

fn with(values: &[(&str, Wide)]) -> String {
    let values: Vec<_> = values
        .iter()
        .map(|(name, value)| format!("{name} = {value}"))
        .collect();
    let with = if values.is_empty() { "" } else { " with " };
    format!("{with}{}", values.join(", "))
}
