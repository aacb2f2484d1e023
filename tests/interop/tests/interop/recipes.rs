//! The recipes of `docs/interop.md` that no other test has.

use cuda_driver::arrow::arrow_array::{ArrayRef, Float32Array, RecordBatch};
use cuda_driver::arrow::arrow_schema::DataType;
use cuda_driver::arrow::{ArrowDeviceArrayStream, DeviceArray, DeviceBatch, DeviceBatchReader};
use cuda_harness::{TestResult, cuda_test};

use crate::common::Gpu;

fn prices(values: Vec<f32>) -> TestResult<RecordBatch> {
    let column: ArrayRef = std::sync::Arc::new(Float32Array::from(values));
    Ok(RecordBatch::try_from_iter([("price", column)])?)
}

#[cuda_test]
fn a_kernel_makes_a_column_from_a_column() -> TestResult {
    let Gpu {
        ours: stream,
        kernels,
        ..
    } = Gpu::new()?;
    let record_batch = prices(vec![1.0, 2.0])?;

    let batch = DeviceBatch::upload(&stream, &record_batch)?;
    let prices_in = batch.column_by_name("price")?.values::<f32>()?;
    let mut doubled = stream.zeros::<f32>(batch.num_rows())?;
    kernels.axpy(&stream, 2.0, &prices_in, &mut doubled)?;
    let column = DeviceArray::from_values(DataType::Float32, doubled)?;
    let batch = DeviceBatch::new(batch.schema().clone(), vec![column])?;

    assert_eq!(batch.download(&stream)?, prices(vec![2.0, 4.0])?);
    Ok(())
}

#[cuda_test]
fn batches_flow_through_a_stream() -> TestResult {
    let Gpu { ours, theirs, .. } = Gpu::new()?;
    let expected = vec![prices(vec![1.0, 2.0])?, prices(vec![3.0])?];
    let (schema, record_batches, mut received) =
        (expected[0].schema(), expected.clone(), Vec::new());

    let uploader = ours.clone();
    let upload = move |batch| DeviceBatch::upload(&uploader, &batch);
    let source =
        ArrowDeviceArrayStream::new(&ours, schema, record_batches.into_iter().map(upload))?;
    // SAFETY: the source follows the interface.
    for batch in unsafe { DeviceBatchReader::import(&theirs, source)? } {
        received.push(batch?.download(&theirs)?);
    }

    assert_eq!(received, expected);
    Ok(())
}
