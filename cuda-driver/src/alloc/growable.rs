//! A range of addresses that is given memory as it is needed, so that it grows and stays in one piece.

use std::ops::Range;
use std::sync::{Arc, Weak};

use super::allocate::retry_after_trim;
use super::heap::Heap;
use super::mapping::{PRIVATE, Physical, Reservation};
use super::pool::read_write;
use crate::context::{Context, Layer, Service};
use crate::device::Device;
use crate::error::Result;
use crate::order::{self, Backing, Uses};
use crate::runtime::failure::log_failure;
use crate::runtime::locks::{Mutex, rank};
use crate::sys::CUdeviceptr;

/// It must be dropped where the driver may be called and may block, with no work left on it.
pub(crate) struct Growable {
    context: Context,
    pub(crate) address: CUdeviceptr,
    pub(crate) reserved: usize,
    largest_piece: usize,
    state: Mutex<State, { rank::DRIVER_OBJECT }>,
}

struct State {
    reservation: Reservation,
    /// For each shrink that is waiting for work: its number, and the most bytes that have been wanted since.
    shrinks: Vec<(u64, usize)>,
    next_number: u64,
}

/// Peer access does not cover memory that is mapped by hand, so each range is opened to each peer.
#[derive(Default)]
struct Sharing {
    peers: Vec<Device>,
    growables: Vec<Weak<Growable>>,
}

impl Service for Mutex<Sharing, { rank::LIST }> {}

fn sharing(context: &Context) -> &Mutex<Sharing, { rank::LIST }> {
    context.service(Layer::Mappings, Mutex::default)
}

/// Opens the context's ranges, present and future, to kernels on `peer`.
pub(super) fn open_to(context: &Context, peer: Device) -> Result<()> {
    let mut sharing = sharing(context).lock();
    if !sharing.peers.contains(&peer) {
        sharing.peers.push(peer);
    }
    let growables: Vec<_> = sharing.growables.iter().filter_map(Weak::upgrade).collect();
    drop(sharing);
    growables
        .iter()
        .try_for_each(|growable| growable.state.lock().reservation.grant(read_write(peer)))
}

impl Growable {
    /// Reserves at least `bytes` of addresses.
    pub(crate) fn reserve(context: &Context, bytes: usize) -> Result<Arc<Self>> {
        Self::reserve_in_pieces(context, bytes, usize::MAX)
    }

    /// The same, for memory that is mapped at most `largest_piece` bytes at a time.
    pub(super) fn reserve_in_pieces(
        context: &Context,
        bytes: usize,
        largest_piece: usize,
    ) -> Result<Arc<Self>> {
        let _current = context.make_current_relaxed()?;
        let reservation = Reservation::new(context, bytes, PRIVATE)?;
        let growable = Arc::new(Self {
            context: context.clone(),
            address: reservation.address,
            reserved: reservation.bytes,
            largest_piece,
            state: Mutex::new(State {
                reservation,
                shrinks: Vec::new(),
                next_number: 0,
            }),
        });
        let mut sharing = sharing(context).lock();
        sharing.growables.retain(|known| known.strong_count() > 0);
        sharing.growables.push(Arc::downgrade(&growable));
        Ok(growable)
    }

    pub(crate) fn mapped(&self) -> usize {
        self.state.lock().reservation.mapped()
    }

    /// Makes sure that the first `bytes`, which are within the reservation, have memory.
    pub(crate) fn grow_to(&self, bytes: usize) -> Result<()> {
        let heap = Heap::device(&self.context);
        heap.check_could_fit(bytes)?;
        retry_after_trim(&self.context, heap, bytes, || self.try_grow_to(bytes))
    }

    fn try_grow_to(&self, bytes: usize) -> Result<()> {
        let state = &mut *self.state.lock();
        (state.shrinks.iter_mut()).for_each(|(_, wanted)| *wanted = bytes.max(*wanted));
        let before = state.reservation.mapped();
        if bytes <= before {
            return Ok(());
        }
        let _current = self.context.make_current_relaxed()?;
        let peers = sharing(&self.context).lock().peers.clone();
        let access = Vec::from_iter(
            peers
                .into_iter()
                .chain([self.context.device()])
                .map(read_write),
        );
        self.change(&mut state.reservation, |reservation| {
            while let lacking @ 1.. = bytes.saturating_sub(reservation.mapped()) {
                // Only whole pieces can be given back. With these sizes, a shrink keeps at most a quarter too much.
                let size = (lacking
                    .min(reservation.mapped() / 4)
                    .clamp(1, self.largest_piece))
                .next_multiple_of(reservation.granularity);
                let piece = Physical::new(&self.context, size, PRIVATE);
                if let Err(error) = piece.and_then(|piece| reservation.push(&piece, size, &access))
                {
                    // SAFETY: nobody has seen the new pieces.
                    log_failure("device memory", unsafe { reservation.truncate(before) });
                    return Err(error);
                }
            }
            Ok(())
        })
    }

    /// Gives back the memory past the first `bytes` once `uses` are over, but for what has been grown into again by then.
    ///
    /// # Safety
    /// `uses` must be all the work on those bytes, and no more may come before they are grown into again.
    pub(crate) unsafe fn shrink_after(self: &Arc<Self>, bytes: usize, uses: Uses) {
        let mut state = self.state.lock();
        if state.reservation.mapped() - bytes < state.reservation.granularity {
            return;
        }
        let (this, number) = (Arc::clone(self), state.next_number);
        state.next_number += 1;
        state.shrinks.push((number, bytes));
        drop(state);
        order::after(&self.context, uses, move || {
            let state = &mut *this.state.lock();
            let Some((_, wanted)) = state.shrinks.extract_if(.., |it| it.0 == number).next() else {
                return;
            };
            // SAFETY: the work past `bytes` has finished, and what is past `wanted` has had none since.
            let truncate = |reservation: &mut Reservation| unsafe { reservation.truncate(wanted) };
            (this.context.raw()).release_or_log("device memory", || {
                this.change(&mut state.reservation, truncate)
            });
        });
    }

    /// Gives back the pieces that hold no byte of `kept`, whose ranges are in order.
    ///
    /// # Safety
    /// No work may be left on the other bytes, and none may come. It must not grow or shrink again.
    pub(super) unsafe fn keep_only(&self, kept: &[Range<usize>]) {
        let is_unused = |piece: &Range<usize>| {
            let next = kept.partition_point(|range| range.end <= piece.start);
            kept.get(next).is_none_or(|range| range.start >= piece.end)
        };
        // SAFETY: passed on from the caller.
        let unmap = |reservation: &mut Reservation| unsafe { reservation.unmap_where(is_unused) };
        let state = &mut *self.state.lock();
        (self.context.raw()).release_or_log("device memory", || {
            self.change(&mut state.reservation, unmap)
        });
    }

    /// Counts what `change` maps and unmaps as in use.
    fn change(
        &self,
        reservation: &mut Reservation,
        change: impl FnOnce(&mut Reservation) -> Result<()>,
    ) -> Result<()> {
        let before = reservation.held();
        let changed = change(reservation);
        Heap::device(&self.context).count_mapping(before, reservation.held());
        changed
    }
}

impl Backing for Arc<Growable> {
    fn release(self: Box<Self>, context: &Context, uses: Uses) {
        order::after(context, uses, move || drop(self));
    }

    fn is_open_to_peers(&self) -> bool {
        true
    }
}

impl Drop for Growable {
    fn drop(&mut self) {
        let held = self.state.get_mut().reservation.held();
        Heap::device(&self.context).count_mapping(held, 0);
    }
}
