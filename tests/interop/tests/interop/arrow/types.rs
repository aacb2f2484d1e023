//! Every type of Arrow's, whole and sliced.

use std::sync::Arc;

use cuda_driver::arrow::arrow_array::builder::{
    Int32Builder, MapBuilder, StringBuilder, StringViewBuilder,
};
use cuda_driver::arrow::arrow_array::types::Int32Type;
use cuda_driver::arrow::arrow_array::{self as host, Array, ArrayRef, make_array};
use cuda_driver::arrow::arrow_schema::{
    DataType, Field, FieldRef, IntervalUnit, Schema, TimeUnit, UnionFields,
};
use cuda_driver::arrow::{ArrowDeviceArrayStream, DeviceArray};
use cuda_harness::{TestResult, cuda_test};

use super::{pass_on, sample};
use crate::common::{Gpu, assert_refused};

/// Twelve rows, of which two are null.
fn rows() -> impl Iterator<Item = Option<usize>> + Clone {
    (0..12).map(|i| (i % 5 != 4).then_some(i))
}

fn words() -> impl Iterator<Item = Option<String>> {
    rows().map(|i| Some(format!("é{}", i?).repeat(i?)))
}

/// Strings within their views, and in several data buffers.
pub fn views() -> host::StringViewArray {
    let mut builder = StringViewBuilder::new().with_fixed_block_size(48);
    builder.extend(words());
    builder.finish()
}

fn field(name: &str, array: &dyn Array) -> FieldRef {
    Arc::new(Field::new(name, array.data_type().clone(), true))
}

/// The types with values of a fixed size, each filled with a run of bytes.
fn fixed_size() -> TestResult<Vec<ArrayRef>> {
    use {DataType as D, IntervalUnit as I, TimeUnit as T};
    let mut types = vec![D::Int8, D::Int16, D::Int32, D::Int64, D::Date32, D::Date64];
    types.extend([D::UInt8, D::UInt16, D::UInt32, D::UInt64]);
    types.extend([D::Float16, D::Float32, D::Float64]);
    types.extend([D::Decimal32(9, 2), D::Decimal64(18, -1)]);
    types.extend([D::Decimal128(38, 0), D::Decimal256(76, 5)]);
    types.extend([D::Time32(T::Second), D::Time64(T::Nanosecond)]);
    types.extend([
        D::Duration(T::Millisecond),
        D::Timestamp(T::Second, Some("+01:00".into())),
    ]);
    types.extend([I::YearMonth, I::DayTime, I::MonthDayNano].map(D::Interval));
    types.extend([0, 3].map(D::FixedSizeBinary));
    let bytes = host::UInt8Array::from_iter_values((0..12 * 32).map(|i| (i % 101) as u8));
    let nulls: host::BooleanArray = rows().map(|i| i.map(|_| true)).collect();
    let fill = |data_type| {
        let data = bytes.to_data().into_builder().data_type(data_type).len(12);
        Ok(make_array(
            data.nulls(nulls.nulls().cloned())
                .align_buffers(true)
                .build()?,
        ))
    };
    types.into_iter().map(fill).collect()
}

/// The other types that have no children.
pub fn leaves() -> Vec<ArrayRef> {
    vec![
        Arc::new(host::NullArray::new(12)),
        Arc::new(host::BooleanArray::from_iter(
            rows().map(|i| Some(i? % 3 == 0)),
        )),
        Arc::new(host::StringArray::from(vec![""; 12])),
        Arc::new(host::StringArray::from_iter(words())),
        Arc::new(host::LargeStringArray::from_iter(words())),
        Arc::new(host::BinaryArray::from_iter(words())),
        Arc::new(host::LargeBinaryArray::from_iter(words())),
        Arc::new(host::StringViewArray::from(vec!["no buffer"; 12])),
        Arc::new(views()),
        Arc::new(views().to_binary_view()),
    ]
}

/// Twelve rows of each type that has children, around the twelve of `item`.
pub fn around(item: &ArrayRef) -> TestResult<Vec<ArrayRef>> {
    let (item, it) = (|| Arc::clone(item), || field("item", item));
    let nulls = || Some(rows().map(|i| i.is_some()).collect());
    let lengths = [0, 2, 1, 0, 0, 3, 1, 1, 0, 1, 2, 1];
    let lists = lengths.map(|len| Some(vec![Some(0); len]));
    let small = host::ListArray::from_iter_primitive::<Int32Type, _, _>(lists.clone());
    let large = host::LargeListArray::from_iter_primitive::<Int32Type, _, _>(lists);
    let (small, large) = (small.offsets().clone(), large.offsets().clone());
    // The views go backwards, and overlap.
    let (starts, sizes) = ((0..12).map(|i| (11 - i) / 2), lengths.map(|it| it as i32));
    let wide = |it: i32| i64::from(it);
    let numbers: ArrayRef = Arc::new(host::Int32Array::from_iter_values(0..12));
    let members = UnionFields::try_new([7, 2], [field("n", &numbers), it()])?;
    let union = |offsets| {
        let ids = (0..12).map(|i| if i % 3 == 0 { 7 } else { 2 }).collect();
        host::UnionArray::try_new(
            members.clone(),
            ids,
            offsets,
            vec![Arc::clone(&numbers), item()],
        )
    };
    let keys = rows().map(|i| Some((i? * 7 % 12) as u8)).collect();
    let ends = host::Int16Array::from(vec![2, 3, 8, 12]);
    Ok(vec![
        Arc::new(host::ListArray::try_new(it(), small, item(), nulls())?),
        Arc::new(host::LargeListArray::try_new(it(), large, item(), nulls())?),
        Arc::new(host::ListViewArray::try_new(
            it(),
            starts.clone().collect(),
            sizes.to_vec().into(),
            item(),
            nulls(),
        )?),
        Arc::new(host::LargeListViewArray::try_new(
            it(),
            starts.map(wide).collect(),
            sizes.map(wide).to_vec().into(),
            item(),
            nulls(),
        )?),
        Arc::new(host::FixedSizeListArray::try_new(it(), 1, item(), nulls())?),
        Arc::new(host::StructArray::try_new(
            [it()].into(),
            vec![item()],
            nulls(),
        )?),
        Arc::new(union(None)?),
        Arc::new(union(Some((0..12).collect()))?),
        Arc::new(host::UInt8DictionaryArray::try_new(keys, item())?),
        Arc::new(host::Int16RunArray::try_new(&ends, &item().slice(3, 4))?),
    ])
}

pub fn triples() -> host::FixedSizeListArray {
    let triple = |i: usize| [Some(i as i32), None, Some(-1)];
    host::FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(
        rows().map(|i| i.map(triple)),
        3,
    )
}

pub fn maps() -> TestResult<host::MapArray> {
    let mut builder = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for row in rows() {
        for entry in 0..row.unwrap_or(0) % 4 {
            builder.keys().append_value(entry.to_string());
            builder.values().append_option(row.map(|it| it as i32));
        }
        builder.append(row.is_some())?;
    }
    Ok(builder.finish())
}

/// Slices on the host and on the device, before and after crossing the interface.
fn assert_comes_back(gpu: &Gpu, column: &ArrayRef) -> TestResult {
    let whole = DeviceArray::upload(&gpu.ours, column)?;
    let imported = pass_on(gpu, &whole)?;
    for (offset, len) in [(0, 12), (3, 7), (9, 3), (12, 0)] {
        let (expected, rows) = (column.slice(offset, len), offset..offset + len);
        let nulls = match column.data_type() {
            DataType::Null => len,
            _ => expected.null_count(),
        };
        for slice in [
            pass_on(gpu, &DeviceArray::upload(&gpu.ours, &expected)?)?,
            pass_on(gpu, &whole.slice(rows.clone()))?,
            imported.slice(rows),
        ] {
            assert!(slice.null_count().is_none_or(|it| it == nulls));
            assert_eq!(&slice.download(&gpu.ours)?, &expected, "{slice:?}");
        }
    }
    Ok(())
}

#[cuda_test]
fn every_type_without_children_comes_back_equal() -> TestResult {
    let gpu = Gpu::new()?;
    let mut columns = fixed_size()?.into_iter().chain(leaves());
    columns.try_for_each(|column| assert_comes_back(&gpu, &column))
}

#[cuda_test]
fn every_type_with_children_comes_back_equal() -> TestResult {
    let gpu = Gpu::new()?;
    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(triples()),
        Arc::new(maps()?),
        Arc::new(host::StructArray::from(sample()?)),
    ];
    columns.extend(around(&(Arc::new(views()) as ArrayRef))?);
    columns.extend(around(&(Arc::new(host::NullArray::new(12)) as ArrayRef))?);
    columns
        .iter()
        .try_for_each(|column| assert_comes_back(&gpu, column))
}

#[cuda_test]
fn every_nested_type_comes_back_equal_inside_every_other() -> TestResult {
    let gpu = Gpu::new()?;
    for inner in around(&(Arc::new(host::StringArray::from_iter(words())) as ArrayRef))? {
        for column in around(&inner)? {
            let slice = DeviceArray::upload(&gpu.ours, &column.slice(1, 11))?.slice(2..9);
            let back = pass_on(&gpu, &slice)?.download(&gpu.theirs)?;
            assert_eq!(&back, &column.slice(3, 7), "{slice:?}");
        }
    }
    Ok(())
}

#[cuda_test(simulator)]
fn no_type_blocks_to_cross_the_interface() -> TestResult {
    let gpu = Gpu::new()?;
    for column in leaves()
        .into_iter()
        .chain(around(&(Arc::new(views()) as ArrayRef))?)
    {
        let column = DeviceArray::upload(&gpu.ours, &column)?;
        gpu.delay(&gpu.ours)?;
        cuda_sim::reset_counts();
        let _imported = pass_on(&gpu, &pass_on(&gpu, &column)?)?;
        assert_eq!(cuda_sim::counts().blocking, 0, "{column:?}");
    }
    Ok(())
}

#[cuda_test]
fn children_are_cut_to_a_slice_unless_it_points_into_them() -> TestResult {
    let gpu = Gpu::new()?;
    let slice =
        |array: &dyn Array| TestResult::Ok(DeviceArray::upload(&gpu.ours, array)?.slice(2..5));
    let items = &slice(&triples())?.children()[0];
    assert_eq!(&items.download(&gpu.ours)?, triples().slice(2, 3).values());
    let mut lengths = Vec::new();
    for column in around(&(Arc::new(views()) as ArrayRef))? {
        lengths.push(slice(&column)?.children().last().map(DeviceArray::len));
    }
    let [whole, cut, runs] = [12, 3, 4].map(Some);
    assert_eq!(
        lengths,
        [whole, whole, whole, whole, cut, cut, cut, whole, None, runs]
    );
    Ok(())
}

#[cuda_test]
fn uploading_a_slice_of_a_list_leaves_out_the_other_items() -> TestResult {
    let gpu = Gpu::new()?;
    let maps = DeviceArray::upload(&gpu.ours, &maps()?.slice(2, 2))?;
    assert_eq!(gpu.ours.download(&maps.offsets::<i32>()?)?, [0, 2, 5]);
    assert_eq!(maps.children()[0].children()[0].text(&gpu.ours)?.len(), 5);
    Ok(())
}

#[cuda_test]
fn a_type_with_no_validity_bitmap_takes_none() -> TestResult {
    let gpu = Gpu::new()?;
    let nulls = DeviceArray::upload(&gpu.ours, &host::NullArray::new(3))?;
    assert_refused(
        nulls.with_validity(gpu.ours.zeros(1)?),
        "its type is Null, not one with a validity bitmap",
    );
    Ok(())
}

#[cuda_test]
fn nested_types_that_arrow_does_not_have_are_refused() -> TestResult {
    let gpu = Gpu::new()?;
    let text = || Arc::new(Field::new("text", DataType::Utf8, false));
    let keys = DataType::Dictionary(DataType::Utf8.into(), DataType::Utf8.into());
    for (data_type, reason) in [
        (keys, "keys are integers"),
        (
            DataType::RunEndEncoded(text(), text()),
            "run ends are Int16",
        ),
        (DataType::FixedSizeList(text(), -1), "negative size"),
    ] {
        let schema = Arc::new(Schema::new(vec![Field::new("c", data_type, true)]));
        let batches = std::iter::empty::<cuda_driver::Result<_>>();
        assert_refused(
            ArrowDeviceArrayStream::new(&gpu.ours, schema, batches),
            reason,
        );
    }
    Ok(())
}
