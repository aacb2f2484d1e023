//! A context's pinned memory for staging.
//!
//! It comes in slabs, which are pinned blocks of one size, each of which one transfer has at a time. A slab hands out its bytes from
//! front to back, and starts again once all copies in it have finished. So a stream of small uploads fills a
//! slab without a question to the driver, and one answer then frees all of it.

use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use super::block::{Block, Origin};
use super::heap::Heap;
use super::quiet;
use super::staging_options::StagingOptions;
use crate::context::{Context, Layer, Service};
use crate::error::Result;
use crate::order::{Queue, Use, Uses};
use crate::runtime::current::RawContext;
use crate::runtime::failure::{ended, log_failure};
use crate::runtime::locks::{Mutex, rank};

/// How many slabs one stream's large transfers keep busy on the GPU. More would not speed it up, and would starve other streams.
pub(crate) const DEPTH: usize = 4;

const LARGEST_SLAB: usize = 4 << 20;
const SMALLEST_SLAB: usize = 256 << 10;

/// Pieces start at multiples of this, which the GPU's copy engines are fastest with.
const ALIGNMENT: usize = 256;

/// How long the driver is left alone after it has refused to pin.
const RETRY: Duration = Duration::from_secs(1);

/// The size of the slabs under these options, or `None` if they leave room for too few.
pub(crate) fn slab_bytes(options: StagingOptions) -> Option<usize> {
    (options.pinned_bytes >= DEPTH * SMALLEST_SLAB).then(|| {
        let share = 1 << (options.pinned_bytes / (2 * DEPTH)).ilog2();
        usize::clamp(share, SMALLEST_SLAB, LARGEST_SLAB)
    })
}

pub(crate) struct Slabs {
    context: RawContext,
    shelf: Mutex<Shelf, { rank::LIST }>,
}

#[derive(Default)]
struct Shelf {
    options: StagingOptions,
    /// The slabs that no transfer has, in the order in which they came back.
    slabs: Vec<Slab>,
    /// The size of all slabs: here, taken, or being pinned.
    pinned_bytes: usize,
    refused: Option<Instant>,
}

#[derive(Default)]
struct Slab {
    block: Block,
    /// Where the bytes that `uses` may touch end.
    used: usize,
    uses: Uses,
}

impl Service for Slabs {}

impl Slabs {
    pub(crate) fn of(context: &Context) -> &Self {
        context.service(Layer::Staging, || Self {
            context: context.raw(),
            shelf: Mutex::default(),
        })
    }

    pub(crate) fn options(&self) -> StagingOptions {
        self.shelf.lock().options
    }

    pub(crate) fn set_options(&self, options: StagingOptions) -> Result<()> {
        let old = std::mem::replace(&mut self.shelf.lock().options, options);
        if old.pinned_bytes == options.pinned_bytes {
            return Ok(());
        }
        self.trim()
    }

    pub(crate) fn pinned_bytes(&self) -> usize {
        self.shelf.lock().pinned_bytes
    }

    /// Takes `bytes` that no work is using, for a copy on `queue`, if they can be had without waiting for the GPU.
    pub(crate) fn try_take(&self, queue: &Queue, bytes: usize) -> Option<Piece<'_>> {
        let ready = self.shelf.lock().take_ready(queue, bytes);
        // Sharing comes last, since it lets a slow stream keep the slab from a fast one.
        let shared = || self.shelf.lock().take(|slab| slab.has_room(bytes));
        let slab = ready.or_else(|| self.pin(queue, bytes)).or_else(shared)?;
        Some(Piece::new(self, slab, bytes))
    }

    /// Like [`try_take`](Self::try_take), but waits for earlier copies on `queue`, and no other stream,
    /// if they have their share of the slabs or there are no others.
    pub(crate) fn take(&self, queue: &Queue, bytes: usize) -> Result<Option<Piece<'_>>> {
        let is_full = |slab: &Slab| slab.is_busy_for(queue) && !slab.has_room(bytes);
        let full = self
            .shelf
            .lock()
            .slabs
            .iter()
            .filter(|slab| is_full(slab))
            .count();
        if full < DEPTH
            && let Some(piece) = self.try_take(queue, bytes)
        {
            return Ok(Some(piece));
        }
        let oldest = self
            .shelf
            .lock()
            .take(|slab| is_full(slab) && slab.block.bytes >= bytes);
        let Some(slab) = oldest else {
            return Ok(self.try_take(queue, bytes));
        };
        let mut piece = Piece::new(self, slab, bytes);
        piece.slab.uses.wait()?;
        piece.slab.refresh();
        Ok(Some(piece))
    }

    /// Another slab of at least `needed` bytes, if the options and the driver allow.
    fn pin(&self, queue: &Queue, needed: usize) -> Option<Slab> {
        let bytes = self.shelf.lock().reserve(needed)?;
        let parked = (Heap::pinned(&queue.context).stock()).take_ready(Origin::Pinned, bytes, None);
        let new = || {
            let _current = self.context.make_current_relaxed()?;
            Block::allocate(Origin::Pinned, bytes)
        };
        match parked.map_or_else(new, |parked| Ok(parked.block)) {
            Ok(block) => Some(Slab {
                block,
                ..Slab::default()
            }),
            Err(error) => {
                log::debug!("{}", error.doing("pin memory for staging"));
                let mut shelf = self.shelf.lock();
                shelf.pinned_bytes -= bytes;
                shelf.refused = Some(Instant::now());
                None
            }
        }
    }

    /// Waits for the copies in the slabs that no transfer has, and frees those.
    pub(crate) fn trim(&self) -> Result<()> {
        let mut shelf = self.shelf.lock();
        shelf.refused = None;
        let slabs = std::mem::take(&mut shelf.slabs);
        drop(shelf);
        let results = slabs.into_iter().map(|slab| self.free(slab));
        results.fold(Ok(()), Result::and)
    }

    fn free(&self, slab: Slab) -> Result<()> {
        if let Err(error) = ended(slab.uses.wait()) {
            self.shelf.lock().slabs.push(slab);
            return Err(error);
        }
        // SAFETY: the slab is ours, and no work on it is left.
        let freed = self.context.release(|| unsafe { slab.block.free() });
        self.shelf.lock().pinned_bytes -= slab.block.bytes;
        freed
    }
}

impl Drop for Slabs {
    fn drop(&mut self) {
        if self.pinned_bytes() > 0 {
            quiet::wait_patiently(self.context);
        }
        log_failure("staging memory", self.trim());
    }
}

impl Shelf {
    /// Takes the oldest slab that `fits`.
    fn take(&mut self, fits: impl FnMut(&Slab) -> bool) -> Option<Slab> {
        let index = self.slabs.iter().position(fits)?;
        Some(self.slabs.remove(index))
    }

    /// Takes a slab that has room and no other stream's copies. The driver is asked only if none is known.
    fn take_ready(&mut self, queue: &Queue, bytes: usize) -> Option<Slab> {
        let is_ready = |slab: &mut Slab| {
            slab.refresh();
            slab.has_room(bytes) && slab.uses.iter().all(|one| queue.precedes_next(one))
        };
        // The newest is the likeliest to be in the CPU's cache, and the oldest to have finished.
        let index = self.slabs.iter_mut().rposition(is_ready).or_else(|| {
            let has_finished = |slab: &mut Slab| slab.uses.poll().is_ok() && is_ready(slab);
            self.slabs.iter_mut().position(has_finished)
        })?;
        Some(self.slabs.remove(index))
    }

    /// Counts in a slab that is about to be pinned, and returns its size.
    fn reserve(&mut self, needed: usize) -> Option<usize> {
        let room = self.options.pinned_bytes.saturating_sub(self.pinned_bytes);
        let bytes = slab_bytes(self.options).filter(|bytes| (needed..=room).contains(bytes))?;
        if self.refused.is_some_and(|when| when.elapsed() < RETRY) {
            return None;
        }
        self.pinned_bytes += bytes;
        Some(bytes)
    }
}

impl Slab {
    fn has_room(&self, bytes: usize) -> bool {
        bytes <= self.block.bytes - self.used
    }

    /// Whether it has copies that may not have finished, and all are on `queue`.
    fn is_busy_for(&self, queue: &Queue) -> bool {
        matches!(&*self.uses, [last] if queue.precedes_next(last))
    }

    /// Starts again at the front if all its copies are known to have finished.
    fn refresh(&mut self) {
        self.uses.forget_finished();
        if self.uses.is_empty() {
            self.used = 0;
        }
    }
}

/// Pinned bytes for one copy. Its slab goes back when it is dropped, whether or not the copy has finished.
pub(crate) struct Piece<'a> {
    home: &'a Slabs,
    slab: Slab,
    bytes: usize,
}

impl<'a> Piece<'a> {
    fn new(home: &'a Slabs, slab: Slab, bytes: usize) -> Self {
        Self { home, slab, bytes }
    }

    pub(crate) fn start(&self) -> *mut u8 {
        assert!(self.slab.has_room(self.bytes));
        std::ptr::with_exposed_provenance_mut(self.slab.block.address as usize + self.slab.used)
    }

    /// The bytes, which no work is using yet.
    pub(crate) fn bytes(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: they are in the slab, which only we have, and after all that earlier copies may touch.
        unsafe { std::slice::from_raw_parts_mut(self.start().cast(), self.bytes) }
    }

    /// Keeps the bytes from being handed out again until `copy` has finished.
    pub(crate) fn hold_for(mut self, copy: &Use) -> PieceInUse<'a> {
        self.slab.uses.add(copy);
        self.slab.used += self.bytes.next_multiple_of(ALIGNMENT);
        PieceInUse { _piece: self }
    }
}

impl Drop for Piece<'_> {
    fn drop(&mut self) {
        let slab = std::mem::take(&mut self.slab);
        self.home.shelf.lock().slabs.push(slab);
    }
}

/// A piece that the GPU has been given. Until it is dropped, it is not handed out again even if the copy has finished.
pub(crate) struct PieceInUse<'a> {
    _piece: Piece<'a>,
}
