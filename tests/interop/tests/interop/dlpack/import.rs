use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use cuda_driver::dlpack::{DataType, ManagedTensor, Tensor, stream_argument};
use cuda_driver::{Context, DeviceBuffer, Result, Stream};
use cuda_harness::{TestResult, cuda_test};
use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor,
    DLManagedTensorVersioned as Versioned, DLPackVersion, DLTensor,
};

use crate::common::{Gpu, assert_refused};

/// Another library, with the numbers 0 to 11.
struct Producer {
    gpu: Gpu,
    memory: DeviceBuffer<f32>,
    deletions: Arc<AtomicUsize>,
}

/// # Safety
/// `managed` must come from `Producer::offer`.
unsafe extern "C" fn delete(managed: *mut Versioned) {
    // SAFETY: `offer` made the struct from a box, and its context from an `Arc`.
    unsafe { Arc::from_raw(Box::from_raw(managed).manager_ctx.cast::<AtomicUsize>()) }
        .fetch_add(1, SeqCst);
}

impl Producer {
    fn new() -> Result<Self> {
        let gpu = Gpu::new()?;
        let memory = gpu.late(&(0..12u8).map(f32::from).collect::<Vec<_>>())?;
        let deletions = Arc::default();
        Ok(Self {
            gpu,
            memory,
            deletions,
        })
    }

    fn tensor(&self, shape: &[i64], strides: Option<&[i64]>) -> DLTensor {
        DLTensor {
            data: self.memory.as_raw() as *mut c_void,
            device: DLDevice {
                device_type: DLDeviceType::CUDA,
                device_id: 0,
            },
            ndim: shape.len() as i32,
            dtype: DLDataType {
                code: DLDataTypeCode::FLOAT,
                bits: 32,
                lanes: 1,
            },
            shape: shape.as_ptr().cast_mut(),
            strides: strides.map_or(null_mut(), |it| it.as_ptr().cast_mut()),
            byte_offset: 0,
        }
    }

    fn offer(
        &self,
        shape: &[i64],
        strides: Option<&[i64]>,
        change: impl FnOnce(&mut Versioned),
    ) -> Result<Tensor> {
        let mut managed = Box::new(Versioned {
            version: DLPackVersion {
                major: 1,
                minor: 99,
            },
            manager_ctx: Arc::into_raw(Arc::clone(&self.deletions)).cast_mut().cast(),
            deleter: Some(delete),
            flags: DlpackFlags::empty(),
            dl_tensor: self.tensor(shape, strides),
        });
        change(&mut managed);
        // SAFETY: the memory is ready on this stream, and what the tests spoil is refused before it is used.
        unsafe {
            Tensor::import(
                &self.gpu.ours,
                ManagedTensor::from_raw(Box::into_raw(managed).cast())?,
            )
        }
    }

    fn read(&self, tensor: &Tensor) -> Result<Vec<f32>> {
        self.gpu.theirs.download(&tensor.as_view()?)
    }

    fn deletions(&self) -> Result<usize> {
        self.gpu.context.flush()?;
        Ok(self.deletions.load(SeqCst))
    }
}

#[cuda_test]
fn offsets_null_strides_and_scalars_are_read_rightly() -> TestResult {
    let producer = Producer::new()?;
    let matrix = producer.offer(&[2, 2], None, |it| it.dl_tensor.byte_offset = 12)?;
    assert_eq!(
        (matrix.shape(), matrix.strides()),
        (&[2, 2][..], &[2, 1][..])
    );
    assert_eq!(matrix.as_raw(), producer.memory.as_raw() + 12);
    assert_eq!(producer.read(&matrix)?, [3.0, 4.0, 5.0, 6.0]);

    let row = producer.offer(&[1, 2], Some(&[999, 1]), |_| ())?;
    assert_eq!(producer.read(&row)?, [0.0, 1.0]);
    let scalar = producer.offer(&[], None, |it| {
        (it.dl_tensor.shape, it.dl_tensor.byte_offset) = (null_mut(), 44)
    })?;
    assert_eq!(
        producer
            .gpu
            .theirs
            .download(&scalar.into_buffer::<f32>()?)?,
        [11.0]
    );
    let empty = producer.offer(&[3, 0], Some(&[i64::MIN, 7]), |it| {
        it.dl_tensor.data = null_mut()
    })?;
    assert!(producer.read(&empty)?.is_empty());

    drop((matrix, row, empty));
    assert_eq!(producer.deletions()?, 4);
    Ok(())
}

#[cuda_test]
fn strided_tensors_are_no_slices_but_have_a_span() -> TestResult {
    let producer = Producer::new()?;
    let elements = |tensor: &Tensor| {
        // SAFETY: the producer's memory is not being written, between the elements either.
        let span = producer
            .gpu
            .theirs
            .download(&unsafe { tensor.span::<f32>() }?)?;
        let (origin, strides) = (tensor.origin() as isize, tensor.strides());
        let at = |i: isize| span[(origin + i / 2 * strides[0] + i % 2 * strides[1]) as usize];
        Result::<Vec<f32>>::Ok((0..4).map(at).collect())
    };
    for (strides, offset, expected) in [
        ([1, 4], 0, [0.0, 4.0, 1.0, 5.0]),
        ([-4, 1], 8, [8.0, 9.0, 4.0, 5.0]),
        ([0, -2], 2, [2.0, 0.0, 2.0, 0.0]),
    ] {
        let tensor = producer.offer(&[2, 2], Some(&strides), |it| {
            it.dl_tensor.byte_offset = offset * 4
        })?;
        assert_refused(
            tensor.as_view::<f32>(),
            &format!("strides {strides:?} is not contiguous"),
        );
        assert_refused(tensor.bytes(), "is not contiguous");
        assert_eq!(elements(&tensor)?, expected);
    }
    assert_eq!(producer.deletions()?, 3);
    Ok(())
}

#[cuda_test]
fn a_negative_stride_as_cupy_writes_it_is_understood() -> TestResult {
    let producer = Producer::new()?;
    let reversed = producer.offer(&[3], Some(&[(1 << 62) - 1]), |it| {
        it.dl_tensor.byte_offset = 8
    })?;
    assert_eq!((reversed.strides(), reversed.origin()), (&[-1][..], 2));
    assert_refused(producer.offer(&[3], Some(&[1 << 62]), |_| ()), "overflows");
    Ok(())
}

#[cuda_test]
fn a_view_of_the_wrong_type_or_at_an_odd_address_is_refused() -> TestResult {
    let producer = Producer::new()?;
    let odd = producer.offer(&[1], None, |it| it.dl_tensor.byte_offset = 7)?;
    assert_refused(odd.as_view::<f32>(), "is not aligned to the 4 bytes");
    assert_refused(
        odd.as_view::<i32>(),
        "its elements are float32, and `i32` is int32",
    );
    assert_eq!(
        producer.gpu.theirs.download(&odd.bytes()?)?,
        [0x3f, 0, 0, 0]
    );

    let retyped = |code, bits| {
        producer.offer(&[2], None, |it| {
            it.dl_tensor.dtype = DLDataType {
                code,
                bits,
                lanes: 1,
            }
        })
    };
    let brain = retyped(DLDataTypeCode::BFLOAT, 16)?;
    assert_eq!(brain.as_view::<half::bf16>()?.len(), 2);
    assert_refused(brain.as_view::<half::f16>(), "its elements are bfloat16");
    let future = retyped(DLDataTypeCode(200), 8)?;
    assert_eq!(
        (future.data_type(), future.bytes()?.len()),
        (DataType::new(200, 8, 1), 2)
    );

    drop((odd, brain, future));
    assert_eq!(producer.deletions()?, 3);
    Ok(())
}

#[cuda_test]
fn bad_structs_are_refused_and_deleted_once_at_once() -> TestResult {
    type Case = (
        &'static [i64],
        Option<&'static [i64]>,
        fn(&mut Versioned),
        &'static str,
    );
    let cases: [Case; 19] = [
        (
            &[2],
            None,
            |it| (it.version.major, it.dl_tensor.shape) = (2, 8 as _),
            "it is of DLPack 2.99",
        ),
        (
            &[2],
            None,
            |it| it.dl_tensor.device.device_type = DLDeviceType::CPU,
            "in host memory",
        ),
        (
            &[2],
            None,
            |it| it.dl_tensor.device.device_type = DLDeviceType::CUDAHOST,
            "in pinned host memory",
        ),
        (
            &[2],
            None,
            |it| it.dl_tensor.device.device_type = DLDeviceType(77),
            "device type 77",
        ),
        (
            &[2],
            None,
            |it| it.dl_tensor.device.device_id = 5,
            "it is on device 5",
        ),
        (
            &[2],
            None,
            |it| it.dl_tensor.ndim = -1,
            "number of dimensions is -1",
        ),
        (
            &[2],
            None,
            |it| it.dl_tensor.ndim = i32::MAX,
            "the limit is 64",
        ),
        (
            &[2],
            None,
            |it| it.dl_tensor.shape = null_mut(),
            "a null shape",
        ),
        (
            &[2],
            None,
            |it| it.dl_tensor.data = null_mut(),
            "0x0 is not device memory",
        ),
        (
            &[2],
            None,
            |it| it.dl_tensor.data = it.manager_ctx,
            "is not device memory",
        ),
        (
            &[2],
            None,
            |it| it.dl_tensor.byte_offset = u64::MAX,
            "overflows",
        ),
        (&[2], None, |it| it.dl_tensor.dtype.bits = 4, "has 4 bits"),
        (&[2], None, |it| it.dl_tensor.dtype.lanes = 0, "has 0 bits"),
        (
            &[2],
            None,
            |it| (it.flags, it.dl_tensor.dtype.bits) = (DlpackFlags::all(), 4),
            "are padded",
        ),
        (&[2, -3], None, |_| (), "is -3, which is negative"),
        (&[1 << 32, 1 << 32], None, |_| (), "overflows"),
        (&[1 << 62], None, |_| (), "overflows"),
        (&[3], Some(&[i64::MIN]), |_| (), "overflows"),
        (&[1 << 44], None, |_| (), "where the allocation has"),
    ];
    let producer = Producer::new()?;
    for (index, (shape, strides, change, reason)) in cases.into_iter().enumerate() {
        assert_refused(producer.offer(shape, strides, change), reason);
        assert_eq!(producer.deletions.load(SeqCst), index + 1, "{reason}");
    }
    // SAFETY: null is allowed.
    assert_refused(
        unsafe { ManagedTensor::from_raw(null_mut()) },
        "the pointer is null",
    );
    Ok(())
}

#[cuda_test]
fn a_read_only_tensor_cannot_be_written() -> TestResult {
    let producer = Producer::new()?;
    let mut tensor = producer.offer(&[2], None, |it| {
        it.flags = DlpackFlags::from_bits_retain(1 | 1 << 40)
    })?;
    assert_refused(tensor.as_view_mut::<f32>(), "it is read-only");
    assert_refused(tensor.bytes_mut(), "it is read-only");
    assert_eq!(producer.read(&tensor)?, [0.0, 1.0]);
    assert_refused(
        producer
            .gpu
            .ours
            .fill(0.0, &mut tensor.into_buffer::<f32>()?),
        "read-only",
    );
    Ok(())
}

#[cuda_test]
fn the_legacy_struct_is_read_and_may_have_no_deleter() -> TestResult {
    let producer = Producer::new()?;
    let mut legacy = DLManagedTensor {
        dl_tensor: producer.tensor(&[3], None),
        manager_ctx: null_mut(),
        deleter: None,
    };
    // SAFETY: the struct and the memory outlive the buffer, which is closed.
    let tensor = unsafe {
        Tensor::import(
            &producer.gpu.ours,
            ManagedTensor::from_raw_legacy((&raw mut legacy).cast())?,
        )?
    };
    assert_eq!(producer.read(&tensor)?, [0.0, 1.0, 2.0]);
    Ok(tensor.into_buffer::<f32>()?.close()?)
}

#[cuda_test]
fn an_import_dropped_with_work_in_flight_is_deleted_after_the_work() -> TestResult {
    let mut producer = Producer::new()?;
    let tensor = producer.offer(&[3], None, |_| ())?;
    producer.gpu.delay(&producer.gpu.theirs)?;
    producer.gpu.delay(&producer.gpu.theirs)?;
    let copy = producer.gpu.theirs.upload(&tensor.as_view::<f32>()?)?;
    std::thread::spawn(move || drop(tensor))
        .join()
        .expect("a drop never panics");
    assert_eq!(producer.deletions()?, 1);
    producer.gpu.ours.fill(-1.0, &mut producer.memory)?;
    assert_eq!(producer.gpu.theirs.download(&copy)?, [0.0, 1.0, 2.0]);
    Ok(())
}

#[cuda_test]
fn a_graph_keeps_an_import_until_it_is_dropped() -> TestResult {
    let producer = Producer::new()?;
    let (stream, tensor) = (&producer.gpu.theirs, producer.offer(&[3], None, |_| ())?);
    let (graph, copy) = stream.capture(|stream| stream.upload(&tensor.as_view::<f32>()?))?;
    drop(tensor);
    assert_eq!(producer.deletions()?, 0);
    graph.launch(stream)?;
    drop(graph);
    assert_eq!(stream.download(&copy)?, [0.0, 1.0, 2.0]);
    assert_eq!(producer.deletions()?, 1);
    Ok(())
}

#[cuda_test]
fn handing_back_puts_the_producers_stream_behind_our_writes() -> TestResult {
    let producer = Producer::new()?;
    let Gpu { ours, theirs, .. } = &producer.gpu;
    let mut tensor = producer.offer(&[2], None, |_| ())?;
    producer.gpu.delay(theirs)?;
    producer.gpu.delay(theirs)?;
    theirs.fill(7.0f32, &mut tensor.as_view_mut()?)?;
    tensor.hand_back(ours)?;
    assert_eq!(ours.download(&producer.memory.slice(..3))?, [7.0, 7.0, 2.0]);
    Ok(())
}

#[cuda_test]
fn the_null_stream_is_sent_as_1() -> TestResult {
    let context = Context::primary(0)?;
    // SAFETY: the null stream is always alive.
    let null = unsafe { Stream::borrow_raw(&context, Default::default())? };
    let own = context.create_stream()?;
    let streams = [
        &null,
        &context.legacy_stream()?,
        &context.per_thread_stream()?,
        &own,
    ];
    assert_eq!(
        streams.map(stream_argument),
        [1, 1, 2, own.as_raw().0 as isize]
    );
    Ok(())
}
