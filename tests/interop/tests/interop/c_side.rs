//! The C code in `hosts`, in this process, where the simulator sees both sides.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::{Arc, LazyLock};

use cuda_driver::arrow::arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use cuda_driver::arrow::arrow_schema::{DataType, Field, Schema};
use cuda_driver::arrow::{
    ArrowDeviceArray, ArrowDeviceArrayStream, DeviceArray, DeviceBatch, DeviceBatchReader,
    FFI_ArrowSchema,
};
use cuda_driver::{Driver, Result};
use cuda_harness::{TestResult, cuda_test, on_simulator};

use crate::arrow::sample;
use crate::common::{Gpu, assert_refused};

// The harness runs one test at a time in a process, which is all that the C side's globals need.
unsafe extern "C" {
    fn gpu_open(lookup: unsafe extern "C" fn(*const c_char) -> *const c_void, ptx: *const c_char);
    safe fn gpu_close();
    safe fn pool_host_run() -> c_int;
    safe fn party_consume(
        array: &mut ArrowDeviceArray,
        schema: &mut FFI_ArrowSchema,
        column: c_int,
    ) -> *const c_char;
    safe fn party_consume_stream(stream: &mut ArrowDeviceArrayStream) -> *const c_char;
    safe fn party_produce(array: &mut ArrowDeviceArray, schema: &mut FFI_ArrowSchema);
    safe fn party_produce_stream(
        out: &mut ArrowDeviceArrayStream,
        device_type: i32,
        batches: c_int,
        fails: c_int,
    );
    safe fn party_take_releases() -> c_int;
}

/// # Safety
/// `name` must be a C string.
unsafe extern "C" fn lookup(name: *const c_char) -> *const c_void {
    static DRIVER: LazyLock<libloading::Library> = LazyLock::new(|| {
        // SAFETY: the driver is loaded already.
        unsafe { libloading::Library::new("libcuda.so.1") }.expect("there is a driver")
    });
    // SAFETY: passed on from the caller. The symbol is only read as an address.
    unsafe {
        match CStr::from_ptr(name) {
            name if on_simulator() => cuda_sim::lookup(name),
            name => DRIVER
                .get(name.to_bytes_with_nul())
                .map_or(std::ptr::null(), |it| *it),
        }
    }
}

/// Opens the C side for the length of `test`.
fn with_c_side(test: impl FnOnce(&Gpu) -> TestResult) -> TestResult {
    let (gpu, ptx) = (
        Gpu::new()?,
        CString::new(include_str!("../../kernels/interop.ptx"))?,
    );
    // SAFETY: `lookup` gives the driver's functions, and the PTX is a C string.
    unsafe { gpu_open(lookup, ptx.as_ptr()) };
    party_take_releases();
    let result = test(&gpu);
    Driver::get()?.flush()?;
    gpu_close();
    result
}

fn printed(text: *const c_char) -> String {
    // SAFETY: it is the C side's buffer, which always holds a string.
    unsafe { CStr::from_ptr(text) }
        .to_string_lossy()
        .into_owned()
}

fn consume((mut array, mut schema): (ArrowDeviceArray, FFI_ArrowSchema), column: c_int) -> String {
    printed(party_consume(&mut array, &mut schema, column))
}

fn late_batch(gpu: &Gpu, values: &[f32]) -> Result<DeviceBatch> {
    let schema = Schema::new(vec![Field::new("x", DataType::Float32, false)]);
    DeviceBatch::new(
        schema.into(),
        vec![DeviceArray::from_values(
            DataType::Float32,
            gpu.late(values)?,
        )?],
    )
}

/// What the C producer's rows are.
fn produced() -> TestResult<RecordBatch> {
    let ids: ArrayRef = Arc::new(Int32Array::from(vec![Some(12), None, Some(14)]));
    let names: ArrayRef = Arc::new(StringArray::from(vec!["ccc", "", "é"]));
    Ok(RecordBatch::try_from_iter([("id", ids), ("name", names)])?)
}

#[cuda_test]
fn a_host_lends_its_pools_streams_from_several_threads_and_in_a_capture() -> TestResult {
    with_c_side(|_| {
        let hosts_own = pool_host_run();
        if on_simulator() {
            let counts = cuda_sim::counts();
            // Allocating in a capture may wait for a stream that has nothing else on it, and there are two captures.
            assert!(counts.of("cuStreamSynchronize") <= hosts_own as u64 + 2);
            assert_eq!(
                counts.of("cuEventSynchronize") + counts.of("cuCtxSynchronize"),
                0
            );
            assert_eq!(counts.default_stream, 0);
        }
        Ok(())
    })
}

#[cuda_test]
fn c_moves_a_batch_exported_behind_slow_work_and_waits_for_its_event() -> TestResult {
    with_c_side(|gpu| {
        let exported = late_batch(gpu, &[1.5, 2.5])?.export(&gpu.theirs)?;
        gpu.reuse_memory()?;
        assert_eq!(consume(exported, -1), "{x=1.5};{x=2.5};");
        Ok(())
    })
}

#[cuda_test]
fn c_reads_nulls_offsets_strings_and_structs() -> TestResult {
    with_c_side(|gpu| {
        let batch = DeviceBatch::upload(&gpu.ours, &sample()?)?;
        let cut = |column: &DeviceArray| column.try_slice(8..12);
        let columns = batch.columns().iter().map(cut).collect::<Result<_>>()?;
        let exported = DeviceBatch::new(batch.schema().clone(), columns)?.export(&gpu.ours)?;
        let expected = "{id=8 name=null inner={flag=true}};{id=null name='' inner={flag=false}};\
            {id=10 name='é' inner={flag=null}};{id=11 name='éé' inner=null};";
        assert_eq!(consume(exported, -1), expected);
        Ok(())
    })
}

#[cuda_test]
fn a_child_that_c_moves_out_outlives_its_parent() -> TestResult {
    with_c_side(|gpu| {
        let exported = DeviceBatch::upload(&gpu.ours, &sample()?.slice(1, 2))?.export(&gpu.ours)?;
        assert_eq!(consume(exported, 1), "'é';'éé';");
        Ok(())
    })
}

#[cuda_test]
fn a_batch_from_c_is_read_after_its_event_and_released_after_our_work() -> TestResult {
    with_c_side(|gpu| {
        let (mut array, mut schema) = (ArrowDeviceArray::empty(), FFI_ArrowSchema::empty());
        party_produce(&mut array, &mut schema);
        // SAFETY: the C side follows the interface.
        let batch = unsafe { DeviceBatch::import(&gpu.ours, array, &schema)? };
        assert_eq!(batch.download(&gpu.theirs)?, produced()?);

        let ids = batch.column_by_name("id")?.clone();
        drop(batch);
        gpu.context.flush()?;
        assert_eq!(party_take_releases(), 0);
        gpu.delay(&gpu.theirs)?;
        let copy = gpu.theirs.upload(&ids.values::<i32>()?)?;
        drop(ids);
        gpu.context.flush()?;
        assert_eq!(party_take_releases(), 1);
        assert_eq!(gpu.ours.download(&copy)?, [12, 13, 14]);
        Ok(())
    })
}

#[cuda_test]
fn a_stream_from_c_gives_batches_that_outlive_it_and_then_its_error() -> TestResult {
    with_c_side(|gpu| {
        let open = |device_type, fails| {
            let mut source = ArrowDeviceArrayStream::empty();
            party_produce_stream(&mut source, device_type, 2, fails);
            // SAFETY: the C side follows the interface.
            unsafe { DeviceBatchReader::import(&gpu.ours, source) }
        };
        let batches = open(2, 0)?.collect::<Result<Vec<_>>>()?;
        assert_eq!((batches.len(), party_take_releases()), (2, 1));
        for batch in batches {
            assert_eq!(batch.download(&gpu.theirs)?, produced()?);
        }
        let mut failing = open(2, 1)?.skip(2);
        assert_refused(
            failing.next().transpose(),
            "failed with code 5: the disk is on fire",
        );
        assert!(failing.next().is_none());
        assert_refused(open(1, 0), "in host memory");
        // SAFETY: it is released.
        let released =
            unsafe { DeviceBatchReader::import(&gpu.ours, ArrowDeviceArrayStream::empty()) };
        assert_refused(released, "the stream is released");
        gpu.context.flush()?;
        assert_eq!(party_take_releases(), 2 + 3 + 1);
        Ok(())
    })
}

#[cuda_test]
fn c_reads_our_stream_to_its_end_its_error_or_its_panic() -> TestResult {
    with_c_side(|gpu| {
        let read = |last: Option<Box<dyn FnOnce() -> Result<DeviceBatch, String> + Send>>| {
            let batches = [late_batch(gpu, &[1.0, 2.0])?, late_batch(gpu, &[3.0])?];
            let schema = batches[0].schema().clone();
            let batches = batches
                .into_iter()
                .map(Ok)
                .chain(last.into_iter().map(|make| make()));
            let mut stream = ArrowDeviceArrayStream::new(&gpu.theirs, schema, batches)?;
            let text = printed(party_consume_stream(&mut stream));
            TestResult::Ok(
                text.strip_prefix("{x=1};{x=2};|{x=3};|")
                    .ok_or(text.as_str())?
                    .to_owned(),
            )
        };
        assert_eq!(read(None)?, "");
        assert_eq!(
            read(Some(Box::new(|| Err("a\0b".into()))))?,
            "error 5: a\\0b"
        );
        assert_eq!(
            read(Some(Box::new(|| panic!("on purpose"))))?,
            "error 5: the producer of the batches panicked"
        );
        let other = DeviceBatch::upload(&gpu.ours, &sample()?)?;
        assert!(
            read(Some(Box::new(|| Ok(other))))?
                .starts_with("error 22: cannot export a record batch: its fields")
        );
        Ok(())
    })
}
