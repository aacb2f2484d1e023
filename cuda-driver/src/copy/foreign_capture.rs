//! Fills and uploads from slices in someone else's capture, which is how code sets up its state on first use.
//!
//! That state may be read before their graph has run, even by another graph of theirs, where we cannot refuse it.
//! Nothing else uses a buffer that the capture has allocated, so there the work is also done at once. An older buffer
//! may be in use by their other graphs and must not change, so an upload to it waits for a replay.

use std::ops::Range;
use std::sync::{Arc, Weak};

use crate::alloc::place::{Place, Region};
use crate::alloc::{allocate, kinds};
use crate::buffer::guard::wait_for_host_access;
use crate::error::Result;
use crate::order::{self, Capture, Holder, Mode, Operation, Resource, Upload};
use crate::runtime::failure::outlast;
use crate::runtime::process;
use crate::stream::Stream;
use crate::sys::CUdeviceptr;

/// The bytes of `source` from `offset` on are to go to `address`, which is in `target`.
struct CapturedUpload {
    source: Place,
    offset: usize,
    target: Weak<Resource>,
    address: CUdeviceptr,
}

/// Follows a fill of `target` that went into the capture of `stream`. `fill` makes it again, on the stream it is given.
pub(super) fn filled(
    stream: &Stream,
    target: Region<'_>,
    fill: impl FnOnce(&Stream) -> Result<()>,
) -> Result<()> {
    match stream.queue().capture()? {
        Some(capture) if capture.has_allocated(target.overwrite()) => run_now(target, fill),
        _ => Ok(()),
    }
}

/// Follows a copy that went into `capture`, from the frozen `source` to `rows` of `target`, all of one size.
pub(super) fn uploaded<'a>(
    capture: &Capture,
    source: &Place,
    target: Region<'_>,
    rows: impl IntoIterator<Item = Region<'a>>,
) -> Result<()> {
    let rows = rows.into_iter().enumerate();
    let mut rows = rows.map(|(index, row)| (index * row.bytes(), row));
    if capture.has_allocated(target.overwrite()) {
        return run_now(target, |stream| {
            rows.try_for_each(|(offset, row)| {
                let from = source.region_at(offset, row.bytes());
                stream.copy_region(from, row)
            })
        });
    }
    if !capture.is_ours() {
        for (offset, row) in rows {
            let upload = CapturedUpload {
                source: source.clone(),
                offset,
                target: Arc::downgrade(row.resource()),
                address: row.address(),
            };
            order::await_replay(row.overwrite(), Arc::new(upload));
        }
    }
    Ok(())
}

/// Runs `work` to its end outside the capture, since the replays cannot be made to wait for it.
fn run_now(target: Region<'_>, work: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
    let stream = target.context().create_stream()?;
    let (queued, waited) = (work(&stream), stream.synchronize());
    if waited.is_err() {
        // During exit no wait of ours succeeds, and nothing is released.
        outlast(|| match process::is_running() {
            true => stream.queue().latest().wait(),
            false => Ok(()),
        })?;
    }
    queued.and(waited)
}

impl Upload for CapturedUpload {
    fn is_in_place(&self, range: Range<usize>) -> Result<bool> {
        let resource = self.target.upgrade().expect("only the target asks");
        let (offset, address, bytes) = (
            range.start,
            resource.address + range.start as u64,
            range.len(),
        );
        let target = Place {
            resource,
            offset,
            address,
        };
        let present = target.region(bytes);
        let landing = allocate::pinned(present.context(), kinds::PINNED, bytes, false)?;
        let found = landing.region(bytes);
        let operands = [present.read(), found.overwrite()];
        // SAFETY: this is the `enqueue` of that operation.
        let copy = |stream| unsafe { present.copy_to(found, stream) };
        let stream = present.context().create_stream()?;
        stream.submit(Operation::copy(&operands).admitting_unreplayed(), copy)?;
        let _hold = wait_for_host_access(found, Mode::Read, Holder::Transfer)?;
        let start = self.offset + (address - self.address) as usize;
        let expected = self.source.region_at(start, bytes);
        // SAFETY: both are filled pinned memory of this size. The download has finished, and frozen memory never changes.
        let [found, expected] = [found, expected]
            .map(|region| unsafe { std::slice::from_raw_parts(region.host_pointer(), bytes) });
        Ok(found == expected)
    }
}
