//! The sizes of a view type's data buffers, which some parties keep on the host and others on the device.

use std::ptr;

use cuda_driver::arrow::arrow_array::Array as _;
use cuda_driver::arrow::{ArrowDeviceArray, DeviceArray};
use cuda_driver::{PinnedBuffer, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use super::bad_input::Array;
use super::types::views;
use crate::common::{Gpu, assert_refused};

fn sizes() -> Vec<i64> {
    views()
        .data_buffers()
        .iter()
        .map(|it| it.len() as i64)
        .collect()
}

/// The last entry in the struct's list of buffers.
fn last_buffer(array: &mut ArrowDeviceArray) -> &mut u64 {
    // SAFETY: the struct begins with an `Array`, whose list has that many entries.
    unsafe {
        let array = &mut *ptr::from_mut(array).cast::<Array>();
        &mut *array.buffers.add(array.n_buffers as usize - 1)
    }
}

/// Reads the sizes as Arrow C++ does: on the host, and without waiting for the event.
fn read_on_host(array: &mut ArrowDeviceArray) -> Vec<i64> {
    let address = ptr::with_exposed_provenance(*last_buffer(array) as usize);
    // SAFETY: an export has a size for each data buffer there.
    unsafe { std::slice::from_raw_parts(address, sizes().len()) }.to_vec()
}

/// Imports `column` from a producer that has the sizes at `address`.
///
/// # Safety
/// `address` must be null, or hold the sizes for as long as the result is used.
unsafe fn import_with(stream: &Stream, column: &DeviceArray, address: u64) -> Result<DeviceArray> {
    let (mut array, schema) = column.export(stream)?;
    *last_buffer(&mut array) = address;
    // SAFETY: passed on from the caller.
    unsafe { DeviceArray::import(stream, array, &schema) }
}

#[cuda_test]
fn exported_sizes_are_pinned_and_ready_before_the_event() -> TestResult {
    let gpu = Gpu::new()?;
    let column = DeviceArray::upload(&gpu.ours, &views())?;
    // The first export pins memory, which may wait for the GPU.
    drop(column.export(&gpu.ours)?);
    let busy = gpu.occupy(&gpu.ours)?;
    let (mut array, _schema) = column.export(&gpu.ours)?;
    drop(column);
    let _reused = PinnedBuffer::<i64>::zeros(&gpu.context, sizes().len())?;
    assert_eq!(read_on_host(&mut array), sizes());
    assert!(!busy.is_over()?);
    drop(busy);

    let (address, floats) = (*last_buffer(&mut array), sizes().len() * 2);
    let mut copy = gpu.theirs.zeros::<f32>(floats)?;
    let pointer = ptr::with_exposed_provenance_mut::<f32>(address as usize);
    // SAFETY: the export keeps the memory until the download has finished. This fails unless it is pinned.
    let pinned = unsafe { PinnedBuffer::wrap(&gpu.theirs, pointer, floats, |_| ())? };
    gpu.theirs.copy(&pinned, &mut copy)?;
    assert_eq!(gpu.theirs.download(&copy.cast::<i64>()?)?, sizes());
    Ok(pinned.close()?)
}

#[cuda_test]
fn sizes_are_imported_from_any_memory_and_exported_for_the_host() -> TestResult {
    let gpu = Gpu::new()?;
    let column = DeviceArray::upload(&gpu.ours, &views())?;
    let (pageable, pinned) = (sizes(), PinnedBuffer::from_slice(&gpu.context, &sizes())?);
    let (source, mut late) = (
        gpu.ours.upload(&pageable)?,
        gpu.ours.zeros::<i64>(pageable.len())?,
    );
    gpu.delay(&gpu.ours)?;
    gpu.ours.copy(&source, &mut late)?;
    for address in [
        late.as_raw(),
        pageable.as_ptr() as u64,
        pinned.as_raw() as u64,
    ] {
        // SAFETY: the sizes outlive the import, and those on the device are written before its event.
        let imported = unsafe { import_with(&gpu.ours, &column, address)? };
        assert_eq!(read_on_host(&mut imported.export(&gpu.theirs)?.0), sizes());
        assert_eq!(imported.download(&gpu.theirs)?.to_data(), views().to_data());
    }
    Ok(gpu.context.flush()?)
}

#[cuda_test]
fn bad_sizes_on_the_host_are_refused() -> TestResult {
    let gpu = Gpu::new()?;
    let column = DeviceArray::upload(&gpu.ours, &views())?;
    // SAFETY: the address is null, or has a size for each buffer.
    let import = |address| unsafe { import_with(&gpu.ours, &column, address) };
    assert_refused(import(0), "data buffer(s) is null");
    for (size, reason) in [(-1i64, "size is -1"), (1 << 50, "where the allocation has")] {
        let sizes = vec![size; sizes().len()];
        assert_refused(import(sizes.as_ptr() as u64), reason);
    }
    Ok(())
}

#[cuda_test]
fn views_cross_inside_the_hosts_capture_unless_their_sizes_are_pageable() -> TestResult {
    let gpu = Gpu::new()?;
    let (column, pageable) = (DeviceArray::upload(&gpu.ours, &views())?, sizes());
    let first = &views().data_buffers()[0].clone();
    let mut copy = gpu.ours.zeros::<u8>(first.len())?;
    let replay = gpu.capture_as_host(|| {
        // SAFETY: the sizes outlive the call, which fails.
        let refused = unsafe { import_with(&gpu.theirs, &column, pageable.as_ptr() as u64) };
        assert_refused(refused, "import it before the capture");
        let (array, schema) = column.export(&gpu.theirs)?;
        // SAFETY: the two structs belong together.
        let column = unsafe { DeviceArray::import(&gpu.theirs, array, &schema)? };
        Ok(gpu
            .theirs
            .copy(&column.data_buffers(&gpu.theirs)?[0], &mut copy)?)
    })?;
    replay()?;
    assert_eq!(gpu.theirs.download(&copy)?, first.as_slice());
    Ok(())
}

#[cuda_test]
fn the_hosts_graph_keeps_the_sizes_of_a_released_export() -> TestResult {
    let gpu = Gpu::new()?;
    let (column, count) = (DeviceArray::upload(&gpu.ours, &views())?, sizes().len());
    let mut copy = None;
    let replay = gpu.capture_as_host(|| {
        let (mut array, _schema) = column.export(&gpu.theirs)?;
        // SAFETY: the graph keeps the sizes, each as large as two floats.
        copy = Some(unsafe { gpu.read_unseen(&gpu.theirs, *last_buffer(&mut array), count * 2)? });
        Ok(())
    })?;
    gpu.context.flush()?;
    let _reused = PinnedBuffer::<i64>::zeros(&gpu.context, count)?;
    replay()?;
    assert_eq!(
        gpu.theirs
            .download(&copy.ok_or("no copy")?.cast::<i64>()?)?,
        sizes()
    );
    Ok(())
}
