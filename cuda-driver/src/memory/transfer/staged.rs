//! Transfers in pieces, through pinned memory.

use std::collections::VecDeque;
use std::mem::MaybeUninit;

use super::plan::{Plan, SMALL};
use super::slabs::{DEPTH, Held, Piece, Slabs};
use super::{host, plain};
use crate::driver::call;
use crate::error::Result;
use crate::memory::copy::NO_SLICE_IN_GRAPH;
use crate::memory::place::Region;
use crate::order::{Access, Holder, Operation, Queue, Use};
use crate::stream::Stream;
use crate::sys::CUstream;

/// For an upload that meets a capture that began after its caller had looked.
pub(super) const UPLOAD_AGAIN: &str = "upload again";

pub(super) fn upload(
    stream: &Stream,
    plan: &Plan,
    source: &[u8],
    target: Region<'_>,
) -> Result<()> {
    let (queue, slabs) = (stream.queue(), Slabs::of(stream.context()));
    let send = |accesses: &[Access<'_>]| {
        for (index, bytes) in source.chunks(plan.piece).enumerate() {
            let offset = index * plan.piece;
            let rest = target.part(offset, source.len() - offset);
            let piece = match source.len() {
                ..=SMALL => slabs.try_lend(queue, bytes.len()),
                _ => slabs.lend(queue, bytes.len())?,
            };
            let Some(mut piece) = piece else {
                return plain::upload(stream, &source[offset..], rest);
            };
            host::copy(plan, bytes, piece.bytes());
            let from = piece.bytes().as_ptr().cast();
            // SAFETY: both ends have room for this size, the piece is held for the copy, and the target is ordered.
            let copy = |raw| unsafe {
                call!(cuMemcpyHtoDAsync_v2(rest.address(), from, bytes.len(), raw))
            };
            submit(queue, accesses, UPLOAD_AGAIN, piece, copy)?;
        }
        Ok(())
    };
    as_one_operation(
        queue,
        target.overwrite(),
        UPLOAD_AGAIN,
        source.len() <= plan.piece,
        send,
    )
}

pub(super) fn download(
    stream: &Stream,
    plan: &Plan,
    source: Region<'_>,
    target: &mut [MaybeUninit<u8>],
) -> Result<()> {
    let (queue, is_whole) = (stream.queue(), target.len() <= plan.piece);
    // Looking for pinned memory can wait for the stream, which a call that is going to be refused must not.
    queue.refuse_capture(NO_SLICE_IN_GRAPH)?;
    let receive = |accesses: &[Access<'_>]| {
        let mut requests = Requests {
            stream,
            accesses,
            piece: plan.piece,
            rest: source,
            pending: VecDeque::new(),
        };
        requests.top_up()?;
        host::fault_in(plan, target);
        let mut done = 0;
        while let Some(request) = requests.pending.pop_front() {
            done += request.deliver(plan, &mut target[done..])?;
            requests.top_up()?;
        }
        match &mut target[done..] {
            [] => Ok(()),
            rest => plain::download(stream, requests.rest, rest),
        }
    };
    as_one_operation(queue, source.read(), NO_SLICE_IN_GRAPH, is_whole, receive)
}

/// Orders a transfer as one operation. `pieces` is given the accesses that each piece has to declare:
/// that of the transfer if it `is_whole` in one piece, and otherwise none.
fn as_one_operation(
    queue: &Queue,
    access: Access<'_>,
    instead_of_capture: &'static str,
    is_whole: bool,
    pieces: impl FnOnce(&[Access<'_>]) -> Result<()>,
) -> Result<()> {
    let accesses = [access];
    if is_whole {
        return pieces(&accesses);
    }
    let operation = Operation::copy(&accesses).uncapturable(instead_of_capture);
    queue.submit_open(operation, Holder::Transfer, |_| pieces(&[]))?
}

/// Queues the copy of one piece.
fn submit<'a>(
    queue: &Queue,
    accesses: &[Access<'_>],
    instead_of_capture: &'static str,
    piece: Piece<'a>,
    copy: impl FnOnce(CUstream) -> Result<()>,
) -> Result<(Use, Held<'a>)> {
    let queued = queue.submit_now(Operation::copy(accesses), instead_of_capture, copy);
    // The copy may be on the stream even after an error.
    let held = match &queued {
        Ok(copy) => piece.hold_for(copy),
        Err(_) => piece.hold_for(&queue.latest()),
    };
    Ok((queued?, held))
}

/// The pieces of a download that the GPU has been asked for, and those that are left.
struct Requests<'a> {
    stream: &'a Stream,
    accesses: &'a [Access<'a>],
    piece: usize,
    rest: Region<'a>,
    /// In the order of the source.
    pending: VecDeque<Request<'a>>,
}

struct Request<'a> {
    copy: Use,
    landing: *const [MaybeUninit<u8>],
    _held: Held<'a>,
}

impl Requests<'_> {
    /// Asks for as many more pieces as there is pinned memory for.
    fn top_up(&mut self) -> Result<()> {
        let (queue, slabs) = (self.stream.queue(), Slabs::of(self.stream.context()));
        while self.pending.len() < DEPTH && self.rest.bytes() > 0 {
            let (from, bytes) = (self.rest.address(), self.piece.min(self.rest.bytes()));
            let piece = match self.pending.is_empty() {
                true => slabs.lend(queue, bytes)?,
                false => slabs.try_lend(queue, bytes),
            };
            let Some(mut piece) = piece else { break };
            let landing = std::ptr::from_mut(piece.bytes());
            // SAFETY: both ends have room for this size, the piece is held for the copy, and the source is ordered.
            let copy =
                |raw| unsafe { call!(cuMemcpyDtoHAsync_v2(landing.cast(), from, bytes, raw)) };
            let (copy, held) = submit(queue, self.accesses, NO_SLICE_IN_GRAPH, piece, copy)?;
            self.pending.push_back(Request {
                copy,
                landing,
                _held: held,
            });
            self.rest = self.rest.part(bytes, self.rest.bytes() - bytes);
        }
        Ok(())
    }
}

impl Request<'_> {
    /// Waits for the piece, copies it to the front of `target`, and returns its size.
    fn deliver(self, plan: &Plan, target: &mut [MaybeUninit<u8>]) -> Result<usize> {
        self.copy.wait()?;
        // SAFETY: the piece is still held, and the GPU has finished writing all of it.
        let bytes = unsafe { &*(self.landing as *const [u8]) };
        host::copy(plan, bytes, &mut target[..bytes.len()]);
        Ok(bytes.len())
    }
}
