use std::ffi::c_char;
use std::mem::ManuallyDrop;
use std::ptr::{self, null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use cuda_driver::Result;
use cuda_driver::arrow::{ArrowDeviceArray, DeviceBatch, FFI_ArrowSchema};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{Gpu, assert_refused};

#[repr(C)]
pub struct Array {
    pub length: i64,
    pub null_count: i64,
    pub offset: i64,
    pub n_buffers: i64,
    pub n_children: i64,
    pub buffers: *mut u64,
    children: *mut *mut Array,
    pub dictionary: *mut Array,
    release: Option<extern "C" fn(&mut Array)>,
    private_data: usize,
}

#[repr(C)]
struct DeviceArray {
    array: Array,
    device_id: i64,
    device_type: i32,
    rest: [u64; 4],
}

#[repr(C)]
struct Schema {
    format: *const c_char,
    name: *const c_char,
    metadata: *const i32,
    flags: i64,
    n_children: i64,
    children: *mut *mut Schema,
    dictionary: *mut Schema,
    release: Option<extern "C" fn(&mut Schema)>,
    private_data: usize,
}

const _: () = assert!(size_of::<DeviceArray>() == 128 && size_of::<Schema>() == 72);

/// A batch of two rows with the one column `c`, of strings.
#[repr(C)]
struct Parts {
    top: DeviceArray,
    top_buffers: [u64; 1],
    children: [*mut Array; 1],
    column: Array,
    buffers: [u64; 3],
    schema: Schema,
    fields: [*mut Schema; 1],
    field: Schema,
}

static RELEASES: AtomicUsize = AtomicUsize::new(0);

extern "C" fn release_array(array: &mut Array) {
    array.release = None;
    RELEASES.fetch_add(1, SeqCst);
}

extern "C" fn release_schema(_: &mut Schema) {
    unreachable!("the schema stays its owner's");
}

/// Imports and downloads the batch after `spoil`, and checks that it was released `releases` times.
fn read(gpu: &Gpu, offsets: [i32; 4], spoil: fn(&mut Parts), releases: usize) -> Result<usize> {
    let (offsets, text) = (gpu.ours.upload(&offsets)?, gpu.ours.upload(b"ab\xff")?);
    // SAFETY: every field is an integer, a raw pointer or an optional function.
    let parts: *mut Parts = Box::into_raw(Box::new(unsafe { std::mem::zeroed() }));
    // SAFETY: the parts live until the flush, and each pointer in them is valid or null.
    unsafe {
        let it = &mut *parts;
        (it.children, it.fields) = ([&raw mut it.column], [&raw mut it.field]);
        it.buffers = [0, offsets.as_raw(), text.as_raw()];
        for (array, buffers) in [
            (&mut it.top.array, &mut it.top_buffers[..]),
            (&mut it.column, &mut it.buffers),
        ] {
            array.length = 2;
            array.release = Some(release_array);
            (array.n_buffers, array.buffers) = (buffers.len() as i64, buffers.as_mut_ptr());
        }
        (
            it.top.device_type,
            it.top.array.n_children,
            it.top.array.children,
        ) = (2, 1, it.children.as_mut_ptr());
        (it.schema.format, it.schema.n_children, it.schema.children) =
            (c"+s".as_ptr(), 1, it.fields.as_mut_ptr());
        (it.field.format, it.field.name) = (c"u".as_ptr(), c"c".as_ptr());
        it.schema.release = Some(release_schema);
        it.field.release = Some(release_schema);
        spoil(it);

        let schema = ManuallyDrop::new(ptr::read((&raw const it.schema).cast::<FFI_ArrowSchema>()));
        let rows = ArrowDeviceArray::from_raw((&raw mut it.top).cast())
            .and_then(|array| DeviceBatch::import(&gpu.ours, array, &schema))
            .and_then(|batch| batch.download(&gpu.theirs));
        gpu.context.flush()?;
        assert!(Box::from_raw(parts).top.array.release.is_none());
        assert_eq!(RELEASES.swap(0, SeqCst), releases, "{rows:?}");
        Ok(rows?.num_rows())
    }
}

const OFFSETS: [i32; 4] = [0, 1, 2, 3];

#[cuda_test]
fn bad_structs_are_refused_and_released_once() -> TestResult {
    type Case = (fn(&mut Parts), &'static str);
    let cases: &[Case] = &[
        (|it| it.top.device_type = 1, "in host memory"),
        (|it| it.top.device_type = 10, "device type 10"),
        (|it| it.top.device_id = -1, "it is on device -1"),
        (|it| it.top.array.length = -2, "its length is -2"),
        (
            |it| it.top.array.length = 3,
            "in `c`, there are 2 rows, and its parent needs 3",
        ),
        (|it| it.top.array.n_children = -1, "it has -1 children"),
        (
            |it| it.top.array.children = null_mut(),
            "child 0 of 1 is null",
        ),
        (|it| it.children[0] = null_mut(), "child 0 of 1 is null"),
        (
            |it| (it.top_buffers[0], it.top.array.null_count) = (it.buffers[2], 1),
            "whole rows may be null",
        ),
        (
            |it| it.column.release = None,
            "in `c`, the array is released",
        ),
        (|it| it.column.offset = -1, "its offset is -1"),
        (|it| it.column.offset = i64::MAX, "overflows"),
        (|it| it.column.length = 1 << 62, "overflows"),
        (|it| it.column.length = 1 << 44, "where the allocation has"),
        (|it| it.column.null_count = 1, "no validity bitmap"),
        (
            |it| (it.buffers[0], it.column.null_count) = (it.buffers[2], 3),
            "its null count is 3",
        ),
        (
            |it| it.column.n_buffers = 2,
            "it has 2 buffer(s), where Utf8 has at least 3",
        ),
        (
            |it| it.column.buffers = null_mut(),
            "its list of buffers is null",
        ),
        (
            |it| it.column.dictionary = it.children[0],
            "it has a dictionary",
        ),
        (|it| it.buffers[1] = 0, "0x0 is not device memory"),
        (|it| it.buffers[1] += 2, "is not aligned to 4 bytes"),
        (
            |it| it.buffers[1] = it.children[0] as u64,
            "is not device memory",
        ),
        (|it| it.buffers[2] = 0, "0x0 is not device memory"),
        (|it| it.schema.release = None, "the schema is released"),
        (
            |it| (it.schema.format, it.schema.n_children) = (c"i".as_ptr(), 0),
            "its type is Int32, not a struct",
        ),
        (|it| it.schema.n_children = -1, "number of children is -1"),
        (
            |it| it.schema.n_children = i64::MAX,
            "more than 262144 fields",
        ),
        (|it| it.schema.children = null_mut(), "child 0 of 1 is null"),
        (
            |it| it.fields[0] = &raw mut it.schema,
            "nested more than 32 deep",
        ),
        (
            |it| it.field.format = null(),
            "in `c`, the schema's format is null",
        ),
        (|it| it.field.format = c"?".as_ptr(), "\"?\""),
        (
            |it| it.field.format = c"+l".as_ptr(),
            "in `c`, the schema has 0 children, where \"+l\" has 1",
        ),
        (
            |it| it.field.format = c"w:-1".as_ptr(),
            "in `c`, Arrow has no type FixedSizeBinary(-1)",
        ),
        (|it| it.field.name = c"\xe9".as_ptr(), "is not UTF-8"),
        (|it| it.field.metadata = &-1, "Invalid number of entries"),
        (
            |it| it.field.dictionary = it.fields[0],
            "nested more than 32 deep",
        ),
    ];
    let gpu = Gpu::new()?;
    assert_eq!(read(&gpu, OFFSETS, |_| (), 1)?, 2);
    for (spoil, reason) in cases {
        assert_refused(read(&gpu, OFFSETS, *spoil, 1), reason);
    }
    assert_refused(
        read(&gpu, OFFSETS, |it| it.top.array.release = None, 0),
        "the array is released",
    );
    // SAFETY: null is allowed.
    assert_refused(
        unsafe { ArrowDeviceArray::from_raw(null_mut()) },
        "the pointer is null",
    );
    Ok(())
}

#[cuda_test]
fn bad_strings_on_the_device_are_found_by_the_download() -> TestResult {
    let gpu = Gpu::new()?;
    for (offsets, reason) in [
        ([-1, 1, 2, 0], "negative or decrease"),
        ([0, 2, 1, 0], "out of bounds: 2 > 1"),
        ([1, 0, 2, 0], "negative or decrease"),
        ([0, 1, 3, 0], "UTF8"),
        ([0, 1, -2, 0], "negative or decrease"),
        ([0, 1, i32::MAX, 0], "where the allocation has"),
    ] {
        assert_refused(read(&gpu, offsets, |_| (), 1), reason);
    }
    Ok(())
}

#[cuda_test]
fn a_null_count_of_minus_1_needs_no_bitmap() -> TestResult {
    let spoil = |it: &mut Parts| (it.top.array.null_count, it.column.null_count) = (-1, -1);
    assert_eq!(read(&Gpu::new()?, OFFSETS, spoil, 1)?, 2);
    Ok(())
}

#[cuda_test]
fn the_offsets_of_a_batch_and_of_its_column_add_up() -> TestResult {
    let gpu = Gpu::new()?;
    let spoil =
        |it: &mut Parts| (it.top.array.offset, it.top.array.length, it.column.offset) = (1, 1, 1);
    assert_eq!(read(&gpu, [2, 3, 0, 2], spoil, 1)?, 1);
    assert_refused(read(&gpu, OFFSETS, spoil, 1), "UTF8");
    assert_refused(
        read(&gpu, OFFSETS, |it| it.top.array.offset = 1, 1),
        "its parent needs 3",
    );
    // The batch's own row is in order, and the column's last offset is not.
    let first_row = |it: &mut Parts| it.top.array.length = 1;
    assert_refused(
        read(&gpu, [0, 2, -1, 0], first_row, 1),
        "its last offset is -1",
    );
    assert_refused(
        read(&gpu, [0, 2, 1, 0], first_row, 1),
        "0..2 is not within a length of 1",
    );
    Ok(())
}

#[cuda_test]
fn an_empty_column_needs_no_buffers() -> TestResult {
    let spoil =
        |it: &mut Parts| (it.top.array.length, it.column.length, it.buffers) = (0, 0, [0; 3]);
    assert_eq!(read(&Gpu::new()?, OFFSETS, spoil, 1)?, 0);
    Ok(())
}
