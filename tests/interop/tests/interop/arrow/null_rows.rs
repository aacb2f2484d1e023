//! What a producer may leave in null rows, and what it may not.

use cuda_driver::arrow::DeviceArray;
use cuda_driver::arrow::arrow_array::{self as host, Array, ArrayRef, types::Int32Type};
use cuda_harness::{TestResult, cuda_test};

use super::bad_contents::read;
use super::bad_input;
use crate::common::{Gpu, assert_refused};

/// Downloads `column` once buffer `index` of its C struct holds `bytes`, less its first `skip` rows.
fn with_buffer(
    gpu: &Gpu,
    column: &dyn Array,
    index: usize,
    bytes: &[u8],
    skip: i64,
) -> cuda_driver::Result<ArrayRef> {
    let buffer = gpu.ours.upload(bytes)?;
    let back = read(gpu, column, |it: &mut bad_input::Array| {
        // SAFETY: the list has that entry, and the buffer outlives the work on it.
        unsafe { *it.buffers.add(index) = buffer.as_raw() };
        (it.offset, it.length, it.null_count) = (skip, it.length - skip, -1);
    });
    gpu.context.flush().and(back)
}

fn assert_ignored(gpu: &Gpu, column: &dyn Array, index: usize, bytes: &[u8]) -> TestResult {
    for skip in [0, 1] {
        let back = with_buffer(gpu, column, index, bytes, skip as i64)?.to_data();
        back.validate_full()?;
        assert_eq!(back, column.slice(skip, column.len() - skip).to_data());
    }
    Ok(())
}

/// The array with its second row, of three, made null.
fn hide(array: &dyn Array) -> TestResult<ArrayRef> {
    let data = array.to_data().into_builder();
    Ok(host::make_array(
        data.nulls(Some(vec![true, false, true].into())).build()?,
    ))
}

#[cuda_test]
fn the_text_of_a_null_row_may_be_anything() -> TestResult {
    let gpu = Gpu::new()?;
    let rows = vec!["a", "bc", "d"];
    let (small, large) = (
        host::StringArray::from(rows.clone()),
        host::LargeStringArray::from(rows),
    );
    for column in [hide(&small)?, hide(&large)?] {
        assert_ignored(&gpu, &column, 2, b"a\xff\xc3d")?;
        assert_refused(with_buffer(&gpu, &column, 2, b"abc\xff", 0), "Invalid UTF8");
    }
    Ok(())
}

#[cuda_test]
fn the_view_or_key_of_a_null_row_may_be_anything() -> TestResult {
    let gpu = Gpu::new()?;
    let text = host::StringViewArray::from(vec![Some("more than twelve"), None, Some("few")]);
    let mut views = text.views().inner().to_vec();
    views[16..32].fill(0x7f);
    assert_ignored(&gpu, &text, 1, &views)?;
    assert_ignored(&gpu, &text.clone().to_binary_view(), 1, &views)?;
    assert_refused(
        DeviceArray::upload(&gpu.ours, &text)?.with_validity(gpu.ours.upload(&[0b111u8])?),
        "may point anywhere",
    );
    let keys: host::Int8DictionaryArray = [Some("a"), None, Some("b")].into_iter().collect();
    assert_ignored(&gpu, &keys, 1, &[0, 0x80, 1])
}

#[cuda_test]
fn the_offsets_and_sizes_of_a_null_row_must_be_valid() -> TestResult {
    let gpu = Gpu::new()?;
    let bytes = |words: &[i32]| {
        words
            .iter()
            .flat_map(|it| it.to_ne_bytes())
            .collect::<Vec<_>>()
    };
    let text = hide(&host::StringArray::from(vec!["a", "bc", "d"]))?;
    for (offsets, reason) in [
        ([0, 3, 1, 4], "non-monotonic"),
        ([0, 1, 9, 4], "9 > 4"),
        ([0, -1, 3, 4], "offset -1"),
    ] {
        assert_refused(with_buffer(&gpu, &text, 1, &bytes(&offsets), 0), reason);
    }
    let rows = [Some([Some(1)]), None, Some([Some(2)])];
    let lists = host::ListViewArray::from(host::ListArray::from_iter_primitive::<Int32Type, _, _>(
        rows,
    ));
    assert_refused(
        with_buffer(&gpu, &lists, 2, &bytes(&[1, 9, 1]), 0),
        "Size 9 at index 1",
    );
    Ok(())
}
