//! Record batches, which cross the interface as struct arrays.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, RecordBatchOptions, StructArray};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, Schema, SchemaRef};

use super::abi::ArrowDeviceArray;
use super::array::{DeviceArray, wrong_type};
use super::{export, from_arrow, import, schema};
use crate::error::{Doing, Error, Result};
use crate::stream::Stream;

/// A record batch in device memory: a schema, and a [`DeviceArray`] for each of its fields. Clones share them.
#[derive(Clone, Debug)]
pub struct DeviceBatch {
    schema: SchemaRef,
    /// A struct array with no nulls and no offset, which is all that some consumers take.
    pub(super) rows: DeviceArray,
}

impl DeviceBatch {
    /// A batch of these columns. With none, it has no rows.
    ///
    /// # Errors
    /// If they do not match the schema, or differ in length.
    pub fn new(schema: SchemaRef, columns: Vec<DeviceArray>) -> Result<Self> {
        let len = columns.first().map_or(0, DeviceArray::len);
        Self::with_len(schema, len, columns).doing("make a record batch")
    }

    fn with_len(schema: SchemaRef, len: usize, columns: Vec<DeviceArray>) -> Result<Self> {
        let rows = DeviceArray::from_children(schema.fields().clone(), len, columns)?;
        Ok(Self { schema, rows })
    }

    /// The fields and the metadata.
    #[must_use]
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The number of rows.
    #[must_use]
    pub fn num_rows(&self) -> usize {
        self.rows.len
    }

    /// The columns, in the order of the fields.
    #[must_use]
    pub fn columns(&self) -> &[DeviceArray] {
        &self.rows.body.children
    }

    /// The first column with this name.
    ///
    /// # Errors
    /// If there is none. The message lists the names.
    pub fn column_by_name(&self, name: &str) -> Result<&DeviceArray> {
        let index = self.schema.index_of(name).map_err(from_arrow);
        Ok(&self.columns()[index.doing("find a column")?])
    }

    /// Copies a batch to the device.
    ///
    /// # Errors
    /// As [`DeviceArray::upload`].
    pub fn upload(stream: &Stream, batch: &RecordBatch) -> Result<Self> {
        let rows = DeviceArray::upload(stream, &StructArray::from(batch.clone()));
        Ok(Self {
            schema: batch.schema(),
            rows: rows.doing("upload a record batch")?,
        })
    }

    /// Copies the batch to the host, and blocks until it is there.
    ///
    /// # Errors
    /// As [`DeviceArray::download`], or if a column has nulls that its field does not allow.
    pub fn download(&self, stream: &Stream) -> Result<RecordBatch> {
        let download = || {
            let columns = self.rows.download(stream)?.as_struct().columns().to_vec();
            let options = RecordBatchOptions::new().with_row_count(Some(self.num_rows()));
            RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)
                .map_err(from_arrow)
        };
        download().doing("download a record batch")
    }

    /// Shares the batch with someone else, as [`DeviceArray::export`] does.
    ///
    /// # Errors
    /// As [`DeviceArray::export`].
    pub fn export(&self, stream: &Stream) -> Result<(ArrowDeviceArray, FFI_ArrowSchema)> {
        let schema = FFI_ArrowSchema::try_from(&*self.schema).map_err(from_arrow);
        schema
            .and_then(|schema| Ok((export::export(&self.rows, stream)?, schema)))
            .doing("export a record batch")
    }

    /// Uses someone else's batch in place, as [`DeviceArray::import`] does.
    ///
    /// # Errors
    /// As [`DeviceArray::import`], or if the array is not a struct, or may have null rows.
    ///
    /// # Safety
    /// As for [`DeviceArray::import`].
    pub unsafe fn import(
        stream: &Stream,
        array: ArrowDeviceArray,
        schema: &FFI_ArrowSchema,
    ) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { read_schema(schema).and_then(|schema| Self::import_as(array, schema, stream)) }
            .doing("import a record batch")
    }

    /// # Safety
    /// As for [`DeviceArray::import`]. `schema` comes from [`read_schema`].
    pub(super) unsafe fn import_as(
        array: ArrowDeviceArray,
        schema: SchemaRef,
        stream: &Stream,
    ) -> Result<Self> {
        let data_type = DataType::Struct(schema.fields().clone());
        // SAFETY: passed on from the caller.
        let rows = unsafe { import::import(array, &data_type, stream) }?;
        if rows.null_count != Some(0) {
            return Err(Error::invalid(
                "whole rows may be null, which a batch cannot hold; import it as a struct array",
            ));
        }
        Self::with_len(schema, rows.len, rows.children())
    }
}

/// # Safety
/// As for [`schema::read`].
pub(super) unsafe fn read_schema(schema: &FFI_ArrowSchema) -> Result<SchemaRef> {
    // SAFETY: passed on from the caller.
    let field = unsafe { schema::read(schema) }?;
    match field.data_type() {
        DataType::Struct(fields) => Ok(Arc::new(
            Schema::new(fields.clone()).with_metadata(field.metadata().clone()),
        )),
        other => Err(wrong_type(other, "a struct of columns")),
    }
}
