//! Arrow against arrow-rs and spoilt structs. `c_side` and `programs` have the independent parties.

mod bad_contents;
mod bad_input;
mod columns;
mod kernels;
mod null_rows;
mod parts;
mod types;
mod view_sizes;

use std::sync::Arc;

use cuda_driver::arrow::arrow_array::{
    ArrayRef, BooleanArray, Int32Array, RecordBatch, StringArray, StructArray,
};
use cuda_driver::arrow::arrow_schema::{DataType, Field};
use cuda_driver::{Result, arrow::DeviceArray};
use cuda_harness::TestResult;

use crate::common::Gpu;

/// Exports on one stream, and imports on the other.
fn pass_on(gpu: &Gpu, array: &DeviceArray) -> Result<DeviceArray> {
    let (array, schema) = array.export(&gpu.ours)?;
    // SAFETY: the two structs belong together.
    unsafe { DeviceArray::import(&gpu.theirs, array, &schema) }
}

/// Twelve rows of `id`, `name` and `inner`, a struct of `flag`, each with nulls.
pub fn sample() -> TestResult<RecordBatch> {
    let rows = |period| (0..12).map(move |i: i32| (i % period != 0).then_some(i));
    let flags: BooleanArray = rows(5).map(|i| Some(i? % 2 == 0)).collect();
    let names: StringArray = rows(4).map(|i| Some("é".repeat(i? as usize % 3))).collect();
    let inner = StructArray::try_new(
        vec![Field::new("flag", DataType::Boolean, true)].into(),
        vec![Arc::new(flags)],
        Some(rows(11).map(|i| i.is_some()).collect()),
    )?;
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(rows(3).collect::<Int32Array>())),
        ("name", Arc::new(names)),
        ("inner", Arc::new(inner)),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}
