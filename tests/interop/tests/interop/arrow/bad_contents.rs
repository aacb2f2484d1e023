//! Nested and view types whose producer got a buffer or a count wrong.

use std::ptr::{self, null_mut};
use std::sync::Arc;

use cuda_driver::Result;
use cuda_driver::arrow::DeviceArray;
use cuda_driver::arrow::arrow_array::{self as host, Array as _, ArrayRef, types::Int32Type};
use cuda_driver::arrow::arrow_schema::{DataType, Field, UnionFields};
use cuda_harness::{TestResult, cuda_test};

use super::bad_input::Array;
use crate::common::{Gpu, assert_refused};

/// Exports `column`, and imports and downloads it after `spoil`.
pub fn read(
    gpu: &Gpu,
    column: &dyn host::Array,
    spoil: impl FnOnce(&mut Array),
) -> Result<ArrayRef> {
    let (mut array, schema) = DeviceArray::upload(&gpu.ours, column)?.export(&gpu.ours)?;
    // SAFETY: the struct begins with an `Array`, and `spoil` leaves each pointer valid or null.
    unsafe {
        spoil(&mut *ptr::from_mut(&mut array).cast());
        DeviceArray::import(&gpu.theirs, array, &schema)?.download(&gpu.theirs)
    }
}

/// Checks that `column` is refused once buffer `index` of its C struct holds `words`.
#[track_caller]
fn refused(
    gpu: &Gpu,
    column: &dyn host::Array,
    index: usize,
    words: &[i32],
    reason: &str,
) -> TestResult {
    let buffer = gpu.ours.upload(words)?;
    // SAFETY: the list has that entry, and the buffer outlives the work on it.
    let spoil = |it: &mut Array| unsafe { *it.buffers.add(index) = buffer.as_raw() };
    assert_refused(read(gpu, column, spoil), reason);
    Ok(gpu.context.flush()?)
}

fn numbers() -> ArrayRef {
    Arc::new(host::Int32Array::from(vec![1, 2, 3]))
}

#[cuda_test]
fn rows_that_point_outside_a_child_are_refused() -> TestResult {
    let gpu = Gpu::new()?;
    let rows = [vec![Some(1)], vec![Some(2), Some(3)]].map(Some);
    let list = host::ListArray::from_iter_primitive::<Int32Type, _, _>(rows);
    refused(&gpu, &list, 1, &[0, 1, 4], "0..4 is not within 3 rows")?;
    refused(&gpu, &list, 1, &[0, 9, 3], "out of bounds: 9 > 3")?;
    refused(&gpu, &list, 1, &[2, 1, 3], "negative or decrease")?;
    refused(&gpu, &list, 1, &[i32::MIN, 1, 3], "negative or decrease")?;
    let view = host::ListViewArray::from(list);
    refused(&gpu, &view, 1, &[0, -1], "offset[1] (-1)")?;
    refused(&gpu, &view, 2, &[1, 3], "Size 3 at index 1")?;
    let dictionary = host::Int32DictionaryArray::try_new(vec![0, 2].into(), numbers())?;
    refused(&gpu, &dictionary, 1, &[0, 3], "out of bounds: 3")?;
    let members = UnionFields::try_new([0], [Field::new("n", DataType::Int32, true)])?;
    let union = host::UnionArray::try_new(
        members,
        vec![0].into(),
        Some(vec![2].into()),
        vec![numbers()],
    )?;
    refused(&gpu, &union, 0, &[5], "got 5 at index 0")?;
    refused(&gpu, &union, 1, &[3], "within the length of the child")
}

#[cuda_test]
fn views_and_sizes_that_do_not_fit_the_data_are_refused() -> TestResult {
    let gpu = Gpu::new()?;
    let text = host::StringViewArray::from(vec!["more than twelve"]);
    let prefix = i32::from_le_bytes(*b"more");
    refused(
        &gpu,
        &text,
        1,
        &[16, prefix, 1, 0],
        "got index 1 but only has 1",
    )?;
    refused(&gpu, &text, 1, &[17, prefix, 0, 0], "got 0..17")?;
    refused(&gpu, &text, 2, &[prefix, -1, -1, -1], "non-UTF-8")?;
    refused(&gpu, &text, 3, &[15, 0], "has length 15")?;
    refused(&gpu, &text, 3, &[-1, -1], "its data buffer's size is -1")?;
    refused(&gpu, &text, 3, &[0, 1 << 20], "where the allocation has")
}

#[cuda_test]
fn counts_that_do_not_fit_the_type_are_refused() -> TestResult {
    let gpu = Gpu::new()?;
    let text = host::StringViewArray::from(vec!["more than twelve"]);
    let dictionary = host::Int32DictionaryArray::try_new(vec![0, 2].into(), numbers())?;
    let item = Arc::new(Field::new("item", DataType::Int32, true));
    let triple = host::FixedSizeListArray::try_new(item, 3, numbers(), None)?;
    let runs = host::Int32RunArray::try_new(&vec![1, 2, 5].into(), &numbers())?;
    type Case<'a> = (&'a dyn host::Array, fn(&mut Array), &'a str);
    let cases: &[Case<'_>] = &[
        (&text, |it| it.n_buffers = 2, "Utf8View has at least 3"),
        (&text, |it| it.n_buffers = 1 << 40, "has at most 1048579"),
        (
            &dictionary,
            |it| it.dictionary = null_mut(),
            "it has no dictionary",
        ),
        (&dictionary, |it| it.n_children = 1, "it has 1 children"),
        (
            &triple,
            |it| it.offset = 1,
            "3 rows, and its parent needs 6",
        ),
        (&triple, |it| it.length = i64::MAX - 1, "overflows"),
        (&runs, |it| it.n_buffers = 1, "has at most 0"),
        (&runs, |it| it.null_count = 1, "no validity bitmap"),
        (&runs, |it| it.offset = 1, "offset + length of array is 6"),
    ];
    for (column, spoil, reason) in cases {
        assert_refused(read(&gpu, *column, spoil), reason);
    }
    assert_eq!(
        read(&gpu, &runs, |it| it.buffers = null_mut())?.len(),
        runs.len()
    );
    Ok(())
}
