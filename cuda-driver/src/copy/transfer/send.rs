//! Uploads in pieces, through pinned memory.

use super::copy_threads::CopyJob;
use super::pieces::Pieces;
use super::plan::{Plan, SMALL};
use super::{host, plain};
use crate::alloc::place::Region;
use crate::alloc::staging::{Piece, Slabs};
use crate::alloc::{allocate, kinds};
use crate::copy::advice::UPLOAD_AGAIN;
use crate::error::Result;

use crate::runtime::table::call;
use crate::stream::Stream;

/// A piece that the CPU is filling.
struct Filling<'a> {
    /// First, so that it ends before the piece goes back.
    job: Option<CopyJob>,
    piece: Piece<'a>,
    to: Region<'a>,
}

pub(super) fn upload(
    stream: &Stream,
    plan: &Plan,
    source: &[u8],
    target: Region<'_>,
) -> Result<()> {
    let (queue, slabs, is_small) = (
        stream.queue(),
        Slabs::of(stream.context()),
        source.len() <= SMALL,
    );
    let take = |bytes| match is_small {
        true => Ok(slabs.try_take(queue, bytes)),
        false => slabs.take(queue, bytes),
    };
    let is_whole = source.len() <= plan.piece;
    Pieces::of_transfer(
        queue,
        target.overwrite(),
        UPLOAD_AGAIN,
        is_whole,
        |pieces| {
            let send = |filling: Option<Filling<'_>>| {
                filling.map_or(Ok(()), |filling| filling.send(pieces))
            };
            let (mut offset, mut filling) = (0, None);
            while let rest @ [_, ..] = &source[offset..] {
                let bytes = &rest[..rest.len().min(plan.piece)];
                match take(bytes.len())? {
                    // Helpers go on to this piece while we see the one before it off.
                    Some(mut piece) => {
                        // SAFETY: a `Filling` ends its job before it lets go of the piece, and none outlives `source`.
                        let job = unsafe {
                            host::start_copy(0..plan.helpers, plan.uncached, bytes, piece.bytes())
                        };
                        let to = target.part(offset, bytes.len());
                        send(filling.replace(Filling { job, piece, to }))?;
                        offset += bytes.len();
                        if plan.helpers == 0 {
                            send(filling.take())?;
                        }
                    }
                    None if filling.is_some() => send(filling.take())?,
                    None if is_small => {
                        return detour(stream, rest, target.part(offset, rest.len()));
                    }
                    None => return plain::upload(stream, rest, target.part(offset, rest.len())),
                }
            }
            send(filling)
        },
    )
}

impl Filling<'_> {
    fn send(self, pieces: &Pieces<'_>) -> Result<()> {
        drop(self.job);
        let (from, to) = (self.piece.start(), self.to);
        // SAFETY: both ends have this size, the piece is full and is held for the copy, and the target is ordered.
        let copy = |raw| unsafe {
            call!(cuMemcpyHtoDAsync_v2(
                to.address(),
                from.cast(),
                to.bytes(),
                raw
            ))
        };
        pieces.submit(self.piece, copy).map(drop)
    }
}

/// Uploads with no pinned memory, and without waiting for `stream`.
///
/// The driver's own buffer holds only a little, after which its call blocks until the stream gets to the copies.
/// So the bytes go to the device on an idle stream, and wait there for their turn.
#[cold]
fn detour(stream: &Stream, source: &[u8], target: Region<'_>) -> Result<()> {
    let idle = stream.context().create_stream()?;
    // With no stream, the allocation waits for no other stream's dropped buffers either.
    let parked = match allocate::device(stream.context(), None, kinds::DEVICE, source.len()) {
        Err(error) if error.is_out_of_memory() => return plain::upload(stream, source, target),
        parked => parked?,
    };
    let parked = parked.region(source.len());
    plain::upload(&idle, source, parked)?;
    stream.copy_region(parked, target)
}
