//! Arrays that are made of device buffers, children and a dictionary.

use std::sync::Arc;

use cuda_driver::arrow::DeviceArray;
use cuda_driver::arrow::arrow_array::{self as host, ArrayRef, make_array};
use cuda_driver::arrow::arrow_schema::{DataType, Field, UnionFields, UnionMode};
use cuda_driver::{Context, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use super::{pass_on, types};
use crate::common::{Gpu, assert_refused};

/// Uploads each part on its own.
fn rebuild(stream: &Stream, column: &ArrayRef) -> Result<DeviceArray> {
    let data = column.to_data();
    let buffers = data.buffers().iter().map(|it| stream.upload(&it[..]));
    let children =
        (data.child_data().iter()).map(|it| DeviceArray::upload(stream, &make_array(it.clone())));
    let (buffers, mut children) = (
        buffers.collect::<Result<_>>()?,
        children.collect::<Result<Vec<_>>>()?,
    );
    let data_type = data.data_type().clone();
    let dictionary = children.pop_if(|_| matches!(data_type, DataType::Dictionary(..)));
    // SAFETY: they are the parts of a valid array.
    let array =
        unsafe { DeviceArray::from_parts(data_type, data.len(), buffers, children, dictionary)? };
    match data.nulls() {
        Some(nulls) => array.with_validity(stream.upload(nulls.validity())?),
        None => Ok(array),
    }
}

#[cuda_test]
fn every_layout_can_be_made_of_its_parts() -> TestResult {
    let gpu = Gpu::new()?;
    let mut columns = types::leaves();
    columns.extend([
        Arc::new(types::maps()?) as ArrayRef,
        Arc::new(types::triples()),
    ]);
    columns.extend(types::around(&(Arc::new(types::views()) as ArrayRef))?);
    for column in columns {
        let made = pass_on(&gpu, &rebuild(&gpu.ours, &column)?)?;
        assert_eq!(&made.download(&gpu.theirs)?, &column);
    }
    Ok(())
}

/// Tries to make `len` rows of buffers with these sizes.
fn make(
    stream: &Stream,
    data_type: &DataType,
    len: usize,
    sizes: &[usize],
    children: &[&DeviceArray],
    dictionary: Option<&DeviceArray>,
) -> Result<DeviceArray> {
    let buffers = sizes
        .iter()
        .map(|&it| stream.zeros(it))
        .collect::<Result<_>>()?;
    let children = children.iter().copied().cloned().collect();
    // SAFETY: the array is never used.
    unsafe {
        DeviceArray::from_parts(
            data_type.clone(),
            len,
            buffers,
            children,
            dictionary.cloned(),
        )
    }
}

#[cuda_test]
fn parts_that_are_not_those_of_the_type_are_refused() -> TestResult {
    use DataType as D;
    let stream = Gpu::new()?.ours;
    let ints = &DeviceArray::upload(&stream, &host::Int32Array::from(vec![1, 2, 3]))?;
    let holes = &DeviceArray::upload(&stream, &host::Int32Array::from(vec![None, Some(2)]))?;
    let shorts = &DeviceArray::upload(&stream, &host::Int16Array::from(vec![1, 2, 3]))?;
    let field = |data_type| Arc::new(Field::new("it", data_type, false));
    let (list, pairs) = (
        D::List(field(D::Int32)),
        D::FixedSizeList(field(D::Int32), 2),
    );
    let keys = D::Dictionary(D::Int8.into(), D::Int32.into());
    let runs = D::RunEndEncoded(field(D::Int16), field(D::Int32));
    let (two, no_shorts, no_ints) = (&ints.slice(1..), &shorts.slice(3..), &ints.slice(3..));
    let refused = |data_type: &D, len, sizes: &[usize], children: &[&DeviceArray], reason| {
        assert_refused(make(&stream, data_type, len, sizes, children, None), reason);
    };
    refused(
        &D::Binary,
        1,
        &[8],
        &[],
        "1 buffer(s), where Binary needs 2",
    );
    refused(
        &D::Utf8View,
        1,
        &[],
        &[],
        "0 buffer(s), where Utf8View needs 1",
    );
    refused(&list, 1, &[8, 8], &[ints], "there are 2 buffer(s)");
    refused(
        &list,
        2,
        &[8],
        &[ints],
        "2 rows need 12 byte(s) of buffer 0, and it has 8",
    );
    refused(&list, usize::MAX, &[8], &[ints], "overflows");
    refused(&list, 1, &[8], &[], "1 field(s) and 0 column(s)");
    refused(
        &list,
        1,
        &[8],
        &[shorts],
        "in `it`, the column is Int16, not Int32",
    );
    refused(&list, 1, &[8], &[holes], "has 1 null(s)");
    refused(&pairs, 2, &[], &[ints], "has 3 rows, not 4");
    refused(&keys, 1, &[1], &[ints], "there is no dictionary");
    refused(&runs, 3, &[], &[shorts, two], "3 run end(s) and 2 value(s)");
    refused(&runs, 1, &[], &[no_shorts, no_ints], "cannot reach row 1");
    refused(
        &runs,
        40_000,
        &[],
        &[shorts, ints],
        "Int16 cannot reach row 40000",
    );
    refused(
        &D::Map(field(D::Int32), false),
        1,
        &[8],
        &[ints],
        "entries struct",
    );
    let union = D::Union(UnionFields::empty(), UnionMode::Sparse);
    refused(&union, 0, &[0], &[], "a union needs a member");
    let with_dictionary =
        |data_type, children, values| make(&stream, data_type, 1, &[8], children, Some(values));
    let child = [ints];
    assert_refused(
        with_dictionary(&list, &child, ints),
        "there is a dictionary",
    );
    assert_refused(
        with_dictionary(&keys, &child, ints),
        "not one with children",
    );
    assert_refused(with_dictionary(&keys, &[], shorts), "is Int16, not Int32");
    Ok(())
}

#[cuda_test(two_devices)]
fn parts_on_two_devices_are_refused() -> TestResult {
    let (first, second) = (
        Context::primary(0)?.create_stream()?,
        Context::primary(1)?.create_stream()?,
    );
    let items = DeviceArray::from_values(DataType::Int32, second.zeros::<i32>(1)?)?;
    let list = DataType::new_list(DataType::Int32, true);
    assert_refused(
        make(&first, &list, 1, &[8], &[&items], None),
        "in `item`, one buffer belongs to",
    );
    Ok(())
}
