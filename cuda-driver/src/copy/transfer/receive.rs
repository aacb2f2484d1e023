//! Downloads in pieces, through pinned memory.

use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::copy_threads::CopyJob;
use super::pieces::Pieces;
use super::plan::Plan;
use super::{host, plain};
use crate::alloc::place::Region;
use crate::alloc::staging::{DEPTH, PieceInUse, Slabs};
use crate::copy::advice::NO_SLICE_IN_GRAPH;
use crate::error::Result;
use crate::order::Use;
use crate::runtime::table::call;
use crate::stream::Stream;

/// The pieces that the GPU has been asked for, and the part of the source that is left.
struct Requests<'a> {
    stream: &'a Stream,
    pieces: &'a Pieces<'a>,
    piece: usize,
    /// In the order of the source.
    pending: SmallVec<[Request<'a>; DEPTH]>,
    rest: Region<'a>,
}

struct Request<'a> {
    copy: Use,
    landing: *const [u8],
    held: PieceInUse<'a>,
}

/// A piece that the CPU is emptying. The job is first, so that it ends before the piece goes back.
type Emptying<'a> = (Option<CopyJob>, PieceInUse<'a>);

pub(super) fn download(
    stream: &Stream,
    plan: &Plan,
    source: Region<'_>,
    target: &mut [MaybeUninit<u8>],
) -> Result<()> {
    let (queue, is_whole) = (stream.queue(), target.len() <= plan.piece);
    // Looking for pinned memory can wait for the stream, which a call that is going to be refused must not.
    queue.refuse_capture(NO_SLICE_IN_GRAPH)?;
    Pieces::of_transfer(
        queue,
        source.read(),
        NO_SLICE_IN_GRAPH,
        is_whole,
        |pieces| {
            let mut requests = Requests {
                stream,
                pieces,
                piece: plan.piece,
                pending: SmallVec::new(),
                rest: source,
            };
            requests.top_up()?;
            host::fault_in(plan, target);
            let (mut unfilled, mut emptying) = (target, None::<Emptying<'_>>);
            while !requests.pending.is_empty() {
                let Request {
                    copy,
                    landing,
                    held,
                } = requests.pending.remove(0);
                copy.wait()?;
                let front;
                (front, unfilled) = unfilled.split_at_mut(landing.len());
                // SAFETY: the GPU has written the whole piece. An `Emptying` ends its job before it lets go of
                // the piece, and none outlives `target`, of which we do not touch `front` again.
                let job = unsafe { host::start_copy(plan, &*landing, front) };
                // Helpers go on to this piece while we finish the one before it and ask for another.
                drop(emptying.replace((job, held)));
                requests.top_up()?;
                if requests.pending.is_empty()
                    || plan.helpers > 0 && !requests.pending[0].copy.poll()?
                {
                    drop(emptying.take());
                    requests.top_up()?;
                }
            }
            match unfilled {
                [] => Ok(()),
                rest => plain::download(stream, requests.rest, rest),
            }
        },
    )
}

impl Requests<'_> {
    /// Asks for as many more pieces as there is pinned memory for.
    fn top_up(&mut self) -> Result<()> {
        while self.pending.len() < DEPTH && self.rest.bytes() > 0 {
            let (queue, slabs) = (self.stream.queue(), Slabs::of(self.stream.context()));
            let (from, bytes) = (self.rest.address(), self.piece.min(self.rest.bytes()));
            let piece = match self.pending.is_empty() {
                true => slabs.take(queue, bytes)?,
                false => slabs.try_take(queue, bytes),
            };
            let Some(piece) = piece else { break };
            let to = piece.start();
            // SAFETY: both ends have this size, the piece is held for the copy, and the source is ordered.
            let copy = |raw| unsafe { call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, raw)) };
            let (copy, held) = self.pieces.submit(piece, copy)?;
            let landing = std::ptr::slice_from_raw_parts(to, bytes);
            self.pending.push(Request {
                copy,
                landing,
                held,
            });
            self.rest = self.rest.part(bytes, self.rest.bytes() - bytes);
        }
        Ok(())
    }
}
