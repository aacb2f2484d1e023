//! Kernels on the parts of imported, sliced columns.

use std::sync::Arc;

use cuda_driver::arrow::DeviceArray;
use cuda_driver::arrow::arrow_array::{
    self as host, Array,
    types::{Float32Type, Int32Type},
};
use cuda_driver::arrow::arrow_schema::DataType;
use cuda_harness::{TestResult, cuda_test};

use super::{pass_on, types};
use crate::common::{Gpu, assert_refused};

#[cuda_driver::kernels(Columns, ptx = "kernels/columns.ptx")]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn sum_lists(
        #[len(offsets)] n_offsets: u32,
        offsets: &[i32],
        #[len(items)] n_items: u32,
        items: &[i32],
        #[len(sums)] n: u32,
        sums: &mut [i32],
    );

    #[launch(threads = n)]
    safe fn decode(
        #[len(keys, rows)] n: u32,
        keys: &[i32],
        #[len(values)] n_values: u32,
        values: &[f32],
        rows: &mut [f32],
    );

    #[launch(threads = n)]
    safe fn last_bytes(
        #[len(views)] n_words: u32,
        views: &[u32],
        index: u32,
        #[len(data)] n_bytes: u32,
        data: &[u8],
        #[len(last)] n: u32,
        last: &mut [u8],
    );
}

/// All rows but the first, as a consumer gets them.
fn imported(gpu: &Gpu, array: &dyn Array) -> TestResult<DeviceArray> {
    gpu.delay(&gpu.ours)?;
    Ok(pass_on(
        gpu,
        &DeviceArray::upload(&gpu.ours, array)?.slice(1..),
    )?)
}

#[cuda_test]
fn a_kernel_sums_the_child_of_a_list() -> TestResult {
    let gpu = Gpu::new()?;
    let (stream, kernels) = (gpu.context.create_stream()?, Columns::load(&gpu.context)?);
    let rows = [vec![100], vec![1, 2, 3], vec![], vec![40, 50]];
    let rows = rows.map(|row| Some(row.into_iter().map(Some)));
    let lists = imported(
        &gpu,
        &host::ListArray::from_iter_primitive::<Int32Type, _, _>(rows),
    )?;

    let items = &lists.children()[0];
    let mut sums = stream.zeros::<i32>(lists.len())?;
    kernels.sum_lists(&stream, &lists.offsets()?, &items.values()?, &mut sums)?;

    assert_eq!(stream.download(&sums)?, [6, 0, 90]);
    assert_refused(lists.offsets::<i64>(), "has no offsets of `i64`");
    assert_refused(lists.text(&stream), "has no text");
    assert_refused(lists.value_bytes(), "not one with values of a fixed size");
    Ok(())
}

#[cuda_test]
fn a_kernel_looks_up_the_values_of_a_dictionary() -> TestResult {
    let gpu = Gpu::new()?;
    let (stream, kernels) = (gpu.context.create_stream()?, Columns::load(&gpu.context)?);
    let values = Arc::new(host::Float32Array::from(vec![0.5, 1.5, 2.5]));
    let column = host::Int32DictionaryArray::try_new(vec![1, 2, 0, 2].into(), values)?;
    let column = imported(&gpu, &column)?;

    let values = column.dictionary().ok_or("no dictionary")?.values()?;
    let mut rows = stream.zeros::<f32>(column.len())?;
    kernels.decode(&stream, &column.buffer(0)?, &values, &mut rows)?;

    assert_eq!(stream.download(&rows)?, [2.5, 0.5, 2.5]);
    assert!(column.children().is_empty());
    assert_refused(column.buffer::<i64>(0), "has no buffer 0 of `i64`");
    assert_refused(column.buffer::<i32>(1), "has no buffer 1 of `i32`");
    Ok(())
}

#[cuda_test]
fn a_kernel_follows_views_into_each_data_buffer() -> TestResult {
    let gpu = Gpu::new()?;
    let (stream, kernels) = (gpu.context.create_stream()?, Columns::load(&gpu.context)?);
    let words = types::views();
    let column = imported(&gpu, &words)?;

    let (views, buffers) = (column.buffer::<u32>(0)?, column.data_buffers(&stream)?);
    let mut last = stream.zeros::<u8>(column.len())?;
    for (index, data) in (0..).zip(&buffers) {
        kernels.last_bytes(&stream, &views, index, data, &mut last)?;
    }

    let end = |word: Option<&str>| word.and_then(|it| it.bytes().last()).unwrap_or(0);
    let expected: Vec<_> = words.iter().skip(1).map(end).collect();
    assert_eq!(stream.download(&last)?, expected);
    assert!(buffers.len() > 1);
    let lengths = words.data_buffers().iter().map(|it| it.len());
    assert!(buffers.iter().map(|it| it.len()).eq(lengths));
    // The C struct's buffer of sizes is not one of the array's.
    assert_refused(column.buffer::<i64>(1), "has no buffer 1");
    Ok(())
}

#[cuda_test]
fn a_kernel_makes_a_list() -> TestResult {
    let gpu = Gpu::new()?;
    let (stream, kernels) = (gpu.context.create_stream()?, Columns::load(&gpu.context)?);
    let rows = [vec![2, 0], vec![], vec![1]].map(|row| Some(row.into_iter().map(Some)));
    let lists = host::ListArray::from_iter_primitive::<Int32Type, _, _>(rows);
    let lists = DeviceArray::upload(&stream, &lists)?;
    let table = stream.upload(&[0.5f32, 1.5, 2.5])?;
    gpu.delay(&stream)?;

    let codes = &lists.children()[0];
    let mut items = stream.zeros::<f32>(codes.len())?;
    kernels.decode(&stream, &codes.values()?, &table, &mut items)?;
    let items = DeviceArray::from_values(DataType::Float32, items)?;
    let offsets = stream.upload(&lists.offsets::<i32>()?)?.into_cast()?;
    let list = DataType::new_list(DataType::Float32, true);
    // SAFETY: the offsets are those of a list with as many items.
    let column =
        unsafe { DeviceArray::from_parts(list, lists.len(), vec![offsets], vec![items], None)? };

    let rows = [vec![2.5, 0.5], vec![], vec![1.5]].map(|row| Some(row.into_iter().map(Some)));
    let expected = host::ListArray::from_iter_primitive::<Float32Type, _, _>(rows);
    let back = pass_on(&gpu, &column)?.download(&gpu.theirs)?;
    assert_eq!(back.to_data(), expected.to_data());
    Ok(())
}

#[cuda_test]
fn a_kernel_makes_the_keys_of_a_dictionary() -> TestResult {
    let gpu = Gpu::new()?;
    let (stream, kernels) = (gpu.context.create_stream()?, Columns::load(&gpu.context)?);
    let (offsets, items) = (stream.upload(&[0, 2, 2, 3])?, stream.upload(&[1, 1, 99])?);
    let words = host::StringArray::from(vec!["none", "one", "two"]);
    let values = Some(DeviceArray::upload(&stream, &words)?);
    let mut keys = stream.zeros::<i32>(3)?;
    gpu.delay(&stream)?;
    kernels.sum_lists(&stream, &offsets, &items, &mut keys)?;

    let data_type = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
    let (keys, validity) = (vec![keys.into_cast()?], stream.upload(&[0b011u8])?);
    // SAFETY: the keys are 2, 0 and 99, and the last row is null.
    let column = unsafe { DeviceArray::from_parts(data_type, 3, keys, Vec::new(), values)? };
    let column = column.with_validity(validity)?;

    let expected: host::Int32DictionaryArray =
        [Some("two"), Some("none"), None].into_iter().collect();
    let back = pass_on(&gpu, &column)?.download(&gpu.theirs)?;
    assert_eq!(back.to_data(), expected.to_data());
    assert_refused(
        column.with_validity(stream.upload(&[0b111u8])?),
        "may point anywhere",
    );
    Ok(())
}
