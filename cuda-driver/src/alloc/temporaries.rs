//! Allocating in a capture.
//!
//! A buffer is a range of one of the arena's chunks, and the range is used again once the buffer is dropped.
//! Accesses are declared on the chunk, so the next owner of some bytes comes after the last like any other write.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock, Weak};

use super::arena::{Arena, Chunk, Spent};
use super::place::{ALIGNMENT, Place};
use super::{allocate, kinds};
use crate::error::{Error, Result};
use crate::order::{Capture, Operation};
use crate::runtime::locks::{LeafMutex, Mutex, rank};
use crate::stream::Stream;

/// How many bytes of dropped buffers a parallel capture sets aside, since using them again could add a dependency.
///
/// An allocation cannot tell whether it goes on with a chain or begins another. Kernels on small buffers gain most
/// from running side by side, and those on larger ones fill the GPU anyway.
const SET_ASIDE: usize = 8 << 20;

/// A chunk's number, and a range of it.
type Slot = (usize, Range<usize>);

/// The allocations of one capture.
pub(crate) struct Temporaries {
    arena: Arena,
    free_list: Mutex<FreeList, { rank::LIST }>,
    /// Apart from the free list, so that a drop never waits for an allocation.
    dropped: LeafMutex<Vec<Slot>>,
    /// The shared arenas of the graphs that were launched into this capture.
    nested: Mutex<Vec<Arena>, { rank::LIST }>,
}

#[derive(Default)]
struct FreeList {
    chunks: Vec<Chunk>,
    /// The end of each free range, by chunk and start.
    free: BTreeMap<(usize, usize), usize>,
    /// The free ranges again, by size.
    by_size: BTreeSet<(usize, usize, usize)>,
    /// In a parallel capture: dropped ranges, oldest first, and the epoch after which using them again adds no dependency.
    cooling: VecDeque<(u64, Slot)>,
    cooling_bytes: usize,
    /// By chunk and start, each with its number among the capture's allocations.
    live: BTreeMap<(usize, usize), (usize, Weak<Temporary>)>,
    allocations: usize,
}

/// A buffer's hold on its range.
pub(crate) struct Temporary {
    owner: Weak<Temporaries>,
    slot: Slot,
    bytes: usize,
    moved: OnceLock<Place>,
}

/// One of our captures' use of an arena. No other capture can use it meanwhile.
pub(crate) struct ArenaLease(Arc<Temporaries>);

/// Allocates `bytes`, which is not zero, in the capture that `stream` is in.
pub(crate) fn allocate(
    stream: &Stream,
    capture: &Capture,
    bytes: usize,
) -> Result<(Place, Arc<Temporary>)> {
    let temporaries = Temporaries::of(stream, capture);
    if temporaries.arena.context() != stream.context() {
        return Err(Error::capture(
            "the capture already allocates in another context; allocate before it",
        ));
    }
    let size = bytes.next_multiple_of(ALIGNMENT);
    let found = temporaries.take(size, capture.epoch());
    let (chunk, slot) = found.map_or_else(|| temporaries.take_new(size), Ok)?;
    let temporary = Arc::new(Temporary {
        owner: Arc::downgrade(&temporaries),
        slot: slot.clone(),
        bytes,
        moved: OnceLock::new(),
    });
    temporaries.free_list.lock().hand_out(&temporary);
    chunk.back(slot.1.end)?;
    let place = within(&chunk, &slot.1);
    stream.submit(
        Operation::new(&[place.region(size).overwrite()]).without_work(),
        |_| Ok(()),
    )?;
    if !capture.is_ours() {
        capture.note_allocation(&place.resource);
    } else if !temporaries.arena.0.shared {
        place.resource.set_uninitialized(slot.1);
    }
    Ok((place, temporary))
}

fn within(chunk: &Chunk, range: &Range<usize>) -> Place {
    Place {
        offset: range.start,
        address: chunk.place.address + range.start as u64,
        ..chunk.place.clone()
    }
}

impl Temporaries {
    fn new(arena: Arena) -> Arc<Self> {
        let mut free_list = FreeList::default();
        arena
            .chunks()
            .into_iter()
            .for_each(|chunk| free_list.add(chunk));
        Arc::new(Self {
            arena,
            free_list: Mutex::new(free_list),
            dropped: LeafMutex::default(),
            nested: Mutex::default(),
        })
    }

    pub(crate) fn of(stream: &Stream, capture: &Capture) -> Arc<Self> {
        let any = capture
            .temporaries
            .get_or_init(|| Self::new(Arena::new(stream.context(), false)));
        Arc::clone(any)
            .downcast()
            .expect("only this module fills it in")
    }

    /// Notes that a graph that uses `arenas` is launched into this capture.
    pub(crate) fn nest(&self, arenas: &[Arena]) -> Result<()> {
        if arenas.contains(&self.arena) {
            let reason = "it shares an arena with this capture, whose temporaries it would overwrite; give one of them another arena";
            return Err(Error::capture(reason));
        }
        let mut nested = self.nested.lock();
        for arena in arenas {
            if !nested.contains(arena) {
                nested.push(arena.clone());
            }
        }
        Ok(())
    }

    fn take(&self, size: usize, epoch: Option<u64>) -> Option<(Chunk, Slot)> {
        let dropped = std::mem::take(&mut *self.dropped.lock());
        let mut free_list = self.free_list.lock();
        for slot in dropped {
            free_list.live.remove(&(slot.0, slot.1.start));
            match epoch.filter(|_| slot.1.len() < SET_ASIDE) {
                Some(epoch) => {
                    free_list.cooling_bytes += slot.1.len();
                    free_list.cooling.push_back((epoch, slot));
                }
                None => free_list.release(slot),
            }
        }
        free_list.release_cooled(epoch);
        free_list.take(size)
    }

    fn take_new(&self, size: usize) -> Result<(Chunk, Slot)> {
        let chunk = self.arena.add_chunk(size)?;
        let mut free_list = self.free_list.lock();
        free_list.add(chunk);
        Ok(free_list.take(size).expect("the new chunk has room"))
    }

    /// In the order of allocation, which unlike that of the addresses does not change with the sizes in an update.
    fn live(&self) -> Vec<(Arc<Temporary>, Place)> {
        let free_list = self.free_list.lock();
        let with_place = |temporary: Arc<Temporary>| {
            let place = within(&free_list.chunks[temporary.slot.0], &temporary.slot.1);
            (temporary, place)
        };
        let mut live = Vec::from_iter(free_list.live.values());
        live.sort_unstable_by_key(|(number, _)| number);
        live.into_iter()
            .filter_map(|(_, temporary)| temporary.upgrade())
            .map(with_place)
            .collect()
    }
}

impl FreeList {
    fn add(&mut self, chunk: Chunk) {
        self.insert(self.chunks.len(), 0..chunk.bytes);
        self.chunks.push(chunk);
    }

    fn hand_out(&mut self, temporary: &Arc<Temporary>) {
        let (chunk, range) = &temporary.slot;
        self.allocations += 1;
        self.live.insert(
            (*chunk, range.start),
            (self.allocations, Arc::downgrade(temporary)),
        );
    }

    /// The smallest free range that fits. The open end of a growing chunk is huge, and so comes last.
    fn take(&mut self, size: usize) -> Option<(Chunk, Slot)> {
        let &(_, chunk, start) = self.by_size.range((size, 0, 0)..).next()?;
        let end = self.remove(chunk, start)?;
        self.insert(chunk, start + size..end);
        Some((self.chunks[chunk].clone(), (chunk, start..start + size)))
    }

    /// Frees the ranges that were dropped before `epoch`, and the oldest others beyond [`SET_ASIDE`].
    fn release_cooled(&mut self, epoch: Option<u64>) {
        while let Some((dropped_in, slot)) = self.cooling.front().cloned()
            && (Some(dropped_in) < epoch || self.cooling_bytes > SET_ASIDE)
        {
            self.cooling.pop_front();
            self.cooling_bytes -= slot.1.len();
            self.release(slot);
        }
    }

    fn release(&mut self, (chunk, Range { mut start, end }): Slot) {
        let before = self.free.range((chunk, 0)..(chunk, start)).next_back();
        if let Some((&(_, earlier), _)) = before.filter(|(_, end)| **end == start) {
            self.remove(chunk, earlier);
            start = earlier;
        }
        let end = self.remove(chunk, end).unwrap_or(end);
        self.insert(chunk, start..end);
    }

    fn insert(&mut self, chunk: usize, range: Range<usize>) {
        if !range.is_empty() {
            self.by_size.insert((range.len(), chunk, range.start));
            self.free.insert((chunk, range.start), range.end);
        }
    }

    fn remove(&mut self, chunk: usize, start: usize) -> Option<usize> {
        let end = self.free.remove(&(chunk, start))?;
        self.by_size.remove(&(end - start, chunk, start));
        Some(end)
    }
}

impl Temporary {
    /// Where the buffer is since it was moved out of a shared arena.
    #[inline]
    pub(crate) fn moved(&self) -> Option<&Place> {
        self.moved.get()
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Some(owner) = self
            .owner
            .upgrade()
            .filter(|_| crate::runtime::process::is_running())
        {
            owner.dropped.lock().push(self.slot.clone());
        }
    }
}

impl ArenaLease {
    /// Takes `shared`, or with none, makes the graph an arena of its own.
    pub(crate) fn new(stream: &Stream, shared: Option<&Arena>) -> Result<Self> {
        crate::runtime::process::check()?;
        let arena = shared
            .cloned()
            .unwrap_or_else(|| Arena::new(stream.context(), false));
        if arena.context() != stream.context() {
            return Err(Error::invalid(format!(
                "the arena belongs to {:?}, and the stream to {:?}",
                arena.context(),
                stream.context()
            )));
        }
        if arena.0.capturing.swap(true, Acquire) {
            return Err(Error::in_use(
                "another capture is using the arena; capture one graph at a time with it",
            ));
        }
        Ok(Self(Temporaries::new(arena)))
    }

    /// Makes `capture`, which has just begun, allocate from the arena.
    pub(crate) fn serve(&self, capture: &Capture) {
        capture.temporaries.get_or_init(|| Arc::clone(&self.0) as _);
    }

    /// Gives each buffer that outlives the capture memory of its own, if the arena is shared, and captures a copy to it.
    /// Returns the shared arenas that the graph uses.
    pub(crate) fn finish(&self, stream: &Stream) -> Result<Vec<Arena>> {
        let mut arenas = std::mem::take(&mut *self.0.nested.lock());
        if self.0.arena.0.shared {
            arenas.push(self.0.arena.clone());
            for (temporary, old) in self.0.live() {
                let new = allocate::device(stream.context(), None, kinds::DEVICE, temporary.bytes)?;
                new.resource.set_uninitialized(0..temporary.bytes);
                let (from, to) = (old.region(temporary.bytes), new.region(temporary.bytes));
                // SAFETY: this is the `enqueue` of that operation.
                let copy = |stream| unsafe { from.copy_to(to, stream) };
                stream.submit(Operation::new(&[from.read(), to.overwrite()]), copy)?;
                temporary.moved.get_or_init(|| new);
            }
        }
        Ok(arenas)
    }

    /// What a graph with an arena of its own gives back when it goes. Nothing more may be allocated.
    pub(crate) fn spent(&self) -> Vec<Spent> {
        if self.0.arena.0.shared {
            return Vec::new();
        }
        // A buffer that is dropped from here on may have work outside the graph, so its bytes are kept too.
        let free_list = self.0.free_list.lock();
        let spent = |(number, chunk): (usize, &Chunk)| {
            let live = free_list.live.range((number, 0)..(number + 1, 0));
            let live = live.filter_map(|(_, (_, temporary))| temporary.upgrade());
            chunk.spent(live.map(|it| it.slot.1.clone()).collect())
        };
        free_list
            .chunks
            .iter()
            .enumerate()
            .filter_map(spent)
            .collect()
    }
}

impl Drop for ArenaLease {
    fn drop(&mut self) {
        let arena = &self.0.arena;
        // After a failure, buffers may be left in bytes that the arena's next capture will hand out again.
        if arena.0.shared && crate::runtime::process::is_running() {
            for (temporary, old) in self.0.live() {
                temporary.moved.get_or_init(|| {
                    Place::new(
                        arena.context(),
                        kinds::VOID,
                        old.address,
                        temporary.bytes,
                        None,
                        None,
                    )
                });
            }
        }
        arena.0.capturing.store(false, Release);
    }
}
