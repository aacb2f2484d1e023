use std::sync::Arc;

use cuda_driver::Context;
use cuda_driver::arrow::arrow_array::{self as host, RecordBatch, RecordBatchOptions};
use cuda_driver::arrow::arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use cuda_driver::arrow::{DeviceArray, DeviceBatch};
use cuda_harness::{TestResult, cuda_test, take_logs};

use super::{pass_on, sample};
use crate::common::{Gpu, assert_refused, in_foreign_callback};

#[cuda_test]
fn a_slice_beyond_the_rows_is_refused() -> TestResult {
    let gpu = Gpu::new()?;
    let whole = DeviceArray::upload(&gpu.ours, sample()?.column(0))?;
    assert_refused(whole.try_slice(12..=12), "12..13 is not within 12 rows");
    assert_refused(whole.try_slice(13..), "13..12 is not within 12 rows");
    assert_refused(whole.try_slice(..=usize::MAX), "is not within 12 rows");
    Ok(())
}

#[cuda_test]
fn a_batch_keeps_its_metadata_and_its_rows_with_no_column() -> TestResult {
    let gpu = Gpu::new()?;
    let schema = Arc::new(
        Schema::empty().with_metadata(
            [("source".to_owned(), "é".to_owned())]
                .into_iter()
                .collect::<std::collections::HashMap<_, _>>(),
        ),
    );
    let options = RecordBatchOptions::new().with_row_count(Some(5));
    let batch = RecordBatch::try_new_with_options(schema, Vec::new(), &options)?;
    let (array, schema) = DeviceBatch::upload(&gpu.ours, &batch)?.export(&gpu.ours)?;
    // SAFETY: the two structs belong together.
    let imported = unsafe { DeviceBatch::import(&gpu.theirs, array, &schema)? };
    assert_eq!(imported.download(&gpu.theirs)?, batch);
    Ok(())
}

#[cuda_test]
fn an_import_has_the_same_memory_and_cannot_be_written() -> TestResult {
    let gpu = Gpu::new()?;
    let values = gpu.late(&[1.0, 2.0, 3.0])?;
    let address = values.as_raw();
    let array = DeviceArray::from_values(DataType::Float32, values)?
        .with_validity(gpu.ours.upload(&[0b011u8])?)?;
    let imported = pass_on(&gpu, &array.slice(1..))?;
    drop(array);
    gpu.reuse_memory()?;
    let values = imported.values::<f32>()?;
    assert_eq!((values.as_raw(), imported.offset()), (address + 4, 1));
    assert_eq!(gpu.context.create_stream()?.download(&values)?, [2.0, 3.0]);
    // SAFETY: no other thread has it, and the write is refused.
    assert_refused(
        gpu.ours.fill(0.0, &mut unsafe { values.assume_mut() }),
        "read-only",
    );
    assert_refused(
        imported.values::<i32>(),
        "the values of Float32 are not `i32`",
    );
    assert_refused(imported.offsets::<i32>(), "Float32 has no offsets");
    Ok(())
}

#[cuda_test(simulator)]
fn strings_cross_the_interface_without_waiting_for_their_offsets() -> TestResult {
    let gpu = Gpu::new()?;
    let names = DeviceArray::upload(&gpu.ours, &host::StringArray::from(vec!["ab", "cde"]))?;
    gpu.delay(&gpu.ours)?;
    cuda_sim::reset_counts();
    let imported = pass_on(&gpu, &pass_on(&gpu, &names)?)?;
    assert_eq!(cuda_sim::counts().blocking, 0);
    let text = imported.text(&gpu.theirs)?;
    assert_eq!(
        (text.as_raw(), text.len()),
        (names.text(&gpu.ours)?.as_raw(), 5)
    );
    Ok(())
}

#[cuda_test]
fn an_array_crosses_the_interface_inside_the_hosts_capture() -> TestResult {
    let gpu = Gpu::new()?;
    let (x, mut y) = (gpu.late(&[1.0, 2.0])?, gpu.ours.zeros::<f32>(2)?);
    let replay = gpu.capture_as_host(|| {
        let column = DeviceArray::from_values(DataType::Float32, gpu.theirs.upload(&x)?)?;
        let (array, schema) = column.export(&gpu.theirs)?;
        // SAFETY: the two structs belong together.
        let column = unsafe { DeviceArray::import(&gpu.theirs, array, &schema)? };
        Ok(gpu
            .kernels
            .axpy(&gpu.theirs, 2.0, &column.values()?, &mut y)?)
    })?;
    gpu.reuse_memory()?;
    replay()?;
    assert_eq!(gpu.theirs.download(&y)?, [2.0, 4.0]);
    Ok(())
}

#[cuda_test]
fn an_export_can_be_released_in_a_callback_or_on_another_thread() -> TestResult {
    let gpu = Gpu::new()?;
    let export = || TestResult::Ok(DeviceBatch::upload(&gpu.ours, &sample()?)?.export(&gpu.ours)?);
    let (first, second) = (export()?, export()?);
    let views = DeviceArray::upload(&gpu.ours, &super::types::views())?.export(&gpu.ours)?;
    in_foreign_callback(&gpu.theirs, move || drop((first, views)))?;
    std::thread::spawn(move || drop(second))
        .join()
        .map_err(|_| "the release panicked")?;
    gpu.context.flush()?;
    assert_eq!(take_logs(), [] as [String; 0]);
    Ok(())
}

#[cuda_test]
fn our_own_graphs_cannot_write_an_exported_array() -> TestResult {
    let gpu = Gpu::new()?;
    let mut x = gpu.ours.zeros::<i32>(4)?;
    let (graph, ()) = gpu.ours.capture(|stream| stream.fill(1, &mut x))?;
    let exported = DeviceArray::from_values(DataType::Date32, x)?.export(&gpu.ours)?;
    assert_refused(graph.launch(&gpu.ours), "let go of that first");
    drop(exported);
    Ok(graph.launch(&gpu.ours)?)
}

#[cuda_test]
fn a_time_whose_unit_does_not_go_with_its_width_is_refused() -> TestResult {
    let gpu = Gpu::new()?;
    let (narrow, wide) = (
        DataType::Time32(TimeUnit::Nanosecond),
        DataType::Time64(TimeUnit::Second),
    );
    let column = DeviceArray::from_values(narrow, gpu.ours.zeros::<i32>(1)?);
    assert_refused(
        column.and_then(|it| it.download(&gpu.ours)),
        "Arrow has no type Time32",
    );
    assert_refused(
        DeviceArray::from_bytes(wide, 1, gpu.ours.zeros(8)?),
        "Arrow has no type Time64",
    );
    Ok(())
}

#[cuda_test]
fn the_interface_is_refused_in_our_own_capture_and_leaves_it_intact() -> TestResult {
    let gpu = Gpu::new()?;
    let column = DeviceArray::from_values(DataType::Float32, gpu.late(&[1.0, 2.0])?)?;
    let (array, schema) = column.export(&gpu.ours)?;
    let (graph, copy) = gpu.theirs.capture(|stream| {
        assert_refused(column.export(stream), "export after launching the graph");
        // SAFETY: the two structs belong together.
        let imported = unsafe { DeviceArray::import(stream, array, &schema) };
        assert_refused(imported, "the stream is being captured");
        stream.upload(&column.values::<f32>()?)
    })?;
    graph.launch(&gpu.theirs)?;
    assert_eq!(gpu.theirs.download(&copy)?, [1.0, 2.0]);
    Ok(())
}

#[cuda_test(two_devices)]
fn a_column_of_another_device_is_not_exported() -> TestResult {
    let (first, second) = (
        Context::primary(0)?.create_stream()?,
        Context::primary(1)?.create_stream()?,
    );
    let column = DeviceArray::from_values(DataType::Int32, second.zeros::<i32>(1)?)?;
    assert_refused(column.export(&first), "an array is on one device");
    let (array, schema) = column.export(&second)?;
    // SAFETY: the two structs belong together.
    assert_refused(
        unsafe { DeviceArray::import(&first, array, &schema) },
        "it is on device 1",
    );
    Ok(())
}

#[cuda_test]
fn parts_that_do_not_fit_together_are_refused() -> TestResult {
    let gpu = Gpu::new()?;
    let ints = |len| DeviceArray::from_values(DataType::Int32, gpu.ours.zeros::<i32>(len)?);
    let field = |name, data_type| Field::new(name, data_type, false);
    let schema = Arc::new(Schema::new(vec![
        field("a", DataType::Int32),
        field("b", DataType::Int32),
    ]));
    assert_refused(
        DeviceBatch::new(schema.clone(), vec![ints(2)?]),
        "2 field(s) and 1 column(s)",
    );
    assert_refused(
        DeviceBatch::new(schema.clone(), vec![ints(2)?, ints(3)?]),
        "in `b`, the column has 3 rows",
    );
    assert_refused(
        DeviceBatch::new(schema, vec![ints(2)?, ints(2)?])?.column_by_name("c"),
        r#"["a", "b"]"#,
    );
    assert_refused(
        ints(9)?.with_validity(gpu.ours.zeros(1)?),
        "9 rows need 2 byte(s) of validity",
    );
    assert_refused(
        DeviceArray::from_bytes(DataType::Boolean, 9, gpu.ours.zeros(1)?),
        "need 2 byte(s)",
    );
    assert_refused(
        DeviceArray::from_bytes(DataType::Int64, usize::MAX, gpu.ours.zeros(1)?),
        "overflows",
    );
    assert_refused(
        DeviceArray::from_children(Fields::empty(), usize::MAX, Vec::new()),
        "overflows",
    );
    assert_refused(
        DeviceArray::from_bytes(DataType::Utf8View, 1, gpu.ours.zeros(16)?),
        "not one with values of a fixed size",
    );

    let nest = |inner: DeviceArray| {
        DeviceArray::from_children(
            vec![field("s", inner.data_type().clone())].into(),
            1,
            vec![inner],
        )
    };
    let deepest = (0..32).try_fold(ints(1)?, |inner, _| nest(inner))?;
    assert_eq!(pass_on(&gpu, &deepest)?.data_type(), deepest.data_type());
    assert_refused(nest(deepest), "nested more than 32 deep");
    Ok(())
}
