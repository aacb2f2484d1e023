//! Downloads in pieces, through pinned memory.

use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::pieces::Pieces;
use super::plain;
use super::plan::Plan;
use super::unfilled::{CopyJobs, Unfilled};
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

/// A piece that the CPU is emptying. The jobs are first, so that they end before the piece goes back.
type Emptying<'a> = (CopyJobs, PieceInUse<'a>);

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
            // SAFETY: it does not leave this closure.
            let mut unfilled = unsafe { Unfilled::new(plan, target) };
            // Behind a slow kernel there is time for all the pages.
            while unfilled.lacks_pages() && requests.is_waiting()? {
                unfilled.fault_in_one();
            }
            let mut emptying = SmallVec::<[Emptying<'_>; 2]>::new();
            while !requests.pending.is_empty() {
                let Request {
                    copy,
                    landing,
                    held,
                } = requests.pending.remove(0);
                copy.wait()?;
                // SAFETY: the GPU has written the whole piece. An `Emptying` ends its jobs before it lets go of
                // the piece, and none outlives `target`.
                emptying.push((unsafe { unfilled.start_copy(&*landing) }, held));
                // Helpers go on to this piece while we finish an earlier one and ask for another.
                if emptying.len() > plan.backlog {
                    emptying.remove(0);
                }
                requests.top_up()?;
                while !emptying.is_empty()
                    && (requests.pending.is_empty() || requests.is_waiting()?)
                {
                    emptying.remove(0);
                    requests.top_up()?;
                }
            }
            match unfilled.into_rest() {
                [] => Ok(()),
                rest => plain::download(stream, requests.rest, rest),
            }
        },
    )
}

impl Requests<'_> {
    /// Whether the next piece has been asked for, and has not arrived.
    fn is_waiting(&self) -> Result<bool> {
        (self.pending.first()).map_or(Ok(false), |next| Ok(!next.copy.poll()?))
    }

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
