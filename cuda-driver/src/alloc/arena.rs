//! The memory that a capture's allocations come from.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use super::growable::Growable;
use super::heap::Heap;
use super::place::Place;
use super::{allocate, kinds};
use crate::context::Context;
use crate::error::{ErrorKind, Result};
use crate::order::{self, Uses};
use crate::runtime::locks::{Mutex, rank};
use crate::runtime::process;

/// In a graph's own arena, smaller allocations are not worth a mapping, whose granularity is about 2 MiB.
const MAPPED_FROM: usize = 1 << 20;

/// A graph's own arena is mapped in pieces no larger than this, since a buffer that outlives the graph keeps whole pieces.
const LARGEST_PIECE: usize = 32 << 20;

/// Memory that several graphs share for their temporaries, so that together they need as much as the largest.
///
/// Replays of those graphs are ordered one after another, like any work on the same bytes. A buffer that
/// outlives its capture is not a temporary: it gets memory of its own, to which each replay copies it, so no other
/// graph can change it. Its address changes as the capture ends.
///
/// On a device without virtual memory management the arena cannot grow in one piece, so capture the largest graph first.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # use cuda_driver::CaptureOptions;
/// # let context = cuda_driver::Context::primary(0)?;
/// # let stream = context.create_stream()?;
/// # fn forward(_: &cuda_driver::Stream, _: usize) -> cuda_driver::Result<()> { Ok(()) }
/// let options = CaptureOptions::new().arena(&context.create_arena());
/// let mut graphs = Vec::new();
/// for batch in [1, 2, 4, 8] {
///     graphs.push(stream.capture_with(&options, |stream| forward(stream, batch))?);
/// }
/// # Ok::<(), cuda_driver::Error>(())
/// ```
#[derive(Clone)]
pub struct Arena(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) context: Context,
    /// Whether it is a user's, and not one graph's own.
    pub(crate) shared: bool,
    pub(crate) capturing: AtomicBool,
    chunks: Mutex<Vec<Chunk>, { rank::LIST }>,
}

#[derive(Clone)]
pub(crate) struct Chunk {
    pub(crate) place: Place,
    pub(crate) bytes: usize,
    /// The place keeps it alive, and sees that it is dropped in the background.
    growable: Option<Weak<Growable>>,
}

/// Gives back a chunk of a graph's own arena when it is dropped, but for the buffers that outlived the capture.
/// That has to be after the graph's last replay.
pub(crate) struct Spent {
    context: Context,
    growable: Weak<Growable>,
    kept: Vec<Range<usize>>,
}

impl Drop for Spent {
    fn drop(&mut self) {
        if !process::is_running() {
            return;
        }
        let (growable, kept) = (self.growable.clone(), std::mem::take(&mut self.kept));
        order::after(&self.context, Uses::default(), move || {
            if let Some(growable) = growable.upgrade() {
                // SAFETY: only the graph could reach the other bytes, and its arena has had its one capture.
                unsafe { growable.keep_only(&kept) };
            }
        });
    }
}

impl Context {
    /// Creates an empty arena, which grows as graphs are captured with it.
    #[must_use]
    pub fn create_arena(&self) -> Arena {
        Arena::new(self, true)
    }
}

impl Arena {
    pub(crate) fn new(context: &Context, shared: bool) -> Self {
        Self(Arc::new(Inner {
            context: context.clone(),
            shared,
            capturing: AtomicBool::new(false),
            chunks: Mutex::default(),
        }))
    }

    /// The context that the arena is in.
    #[must_use]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// How many bytes of device memory it holds.
    #[must_use]
    pub fn size(&self) -> usize {
        self.chunks()
            .iter()
            .map(|chunk| {
                chunk
                    .growable()
                    .map_or(chunk.bytes, |growable| growable.mapped())
            })
            .sum()
    }

    pub(crate) fn chunks(&self) -> Vec<Chunk> {
        self.0.chunks.lock().clone()
    }

    /// Adds a chunk with room for `bytes`.
    pub(crate) fn add_chunk(&self, bytes: usize) -> Result<Chunk> {
        let Inner {
            context, shared, ..
        } = &*self.0;
        Heap::device(context).check_could_fit(bytes)?;
        let kind = if *shared {
            kinds::SCRATCH
        } else {
            kinds::DEVICE
        };
        let mut growable = None;
        if *shared || bytes >= MAPPED_FROM {
            // A process may have thousands of graphs, and too few addresses to give each a device's worth.
            let hope = if *shared {
                usize::MAX
            } else {
                bytes.saturating_mul(64).max(4 << 30)
            };
            let hope = hope.min(context.device().total_memory()?).max(bytes);
            let largest_piece = if *shared { usize::MAX } else { LARGEST_PIECE };
            growable = match Growable::reserve_in_pieces(context, hope, largest_piece) {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::Unsupported | ErrorKind::OutOfMemory
                    ) =>
                {
                    None
                }
                reserved => Some(reserved?),
            };
        }
        let chunk = match growable {
            Some(growable) => {
                let (address, bytes, weak) = (
                    growable.address,
                    growable.reserved,
                    Arc::downgrade(&growable),
                );
                Chunk {
                    place: Place::backed(context, kind, address, bytes, growable),
                    bytes,
                    growable: Some(weak),
                }
            }
            None => Chunk {
                place: allocate::device(context, None, kind, bytes)?,
                bytes,
                growable: None,
            },
        };
        self.0.chunks.lock().push(chunk.clone());
        Ok(chunk)
    }
}

impl Chunk {
    fn growable(&self) -> Option<Arc<Growable>> {
        self.growable.as_ref()?.upgrade()
    }

    /// For a chunk whose capture is over, and has left buffers in the `kept` ranges, which are in order.
    /// `None` if it is given back whole or not at all.
    pub(super) fn spent(&self, kept: Vec<Range<usize>>) -> Option<Spent> {
        let growable = self.growable.clone().filter(|_| !kept.is_empty())?;
        Some(Spent {
            context: self.place.resource.context.clone(),
            growable,
            kept,
        })
    }

    /// Makes sure that the first `bytes` have memory.
    pub(crate) fn back(&self, bytes: usize) -> Result<()> {
        self.growable()
            .map_or(Ok(()), |growable| growable.grow_to(bytes))
    }
}

impl PartialEq for Arena {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Arena {}

impl fmt::Debug for Arena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arena")
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
