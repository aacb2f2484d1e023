//! The steps on buffers that grow, and on those that other processes could share.

use cuda_driver::{DeviceBuffer, Ready};

use super::machine::{Buffer, Call, Lane, Machine, Storage};
use super::model::{Cell, Effect, Mode, Span};
use super::program::{FIRST_PINNED, LONGEST, Mapping};
use super::{Check, Trouble};

/// The elements in the least memory that can be mapped.
const PIECE: usize = (2 << 20) / size_of::<u32>();

impl Machine<'_> {
    pub fn map(&mut self, lane: &Lane, slot: usize, len: usize, how: Mapping) -> Option<Check> {
        if !self.setting.virtual_memory {
            return None;
        }
        self.buffers[slot] = None;
        let span = Span {
            len,
            ..self.model.add([Cell::Known(0); LONGEST], false)
        };
        let (stream, shared) = (&lane.stream, how == Mapping::Shareable);
        let storage = self.attempt(
            Call {
                invalid: self.is_another_threads(lane),
                ..Call::default()
            },
            |_| {
                let before = match how {
                    Mapping::Shareable => return stream.zeros_shareable(len).map(Storage::Device),
                    Mapping::Growable => 0,
                    Mapping::GrowableAcrossPieces => PIECE - 8,
                };
                let mut buffer = stream.context().reserve(before + LONGEST)?;
                buffer.resize(stream, before + len)?;
                Ok(Storage::Growable(buffer, before))
            },
        );
        Some(storage.map(|storage| {
            self.buffers[slot] = storage.map(|storage| Buffer {
                shared,
                exportable: shared,
                ..Buffer::new(storage, span, lane.device)
            });
        }))
    }

    fn is_another_threads(&self, lane: &Lane) -> bool {
        self.elsewhere && self.in_our_capture(lane)
    }

    /// The first slot for device memory, from this one on, whose buffer is `wanted`.
    fn find(&self, slot: usize, wanted: impl Fn(&Buffer) -> bool) -> Option<usize> {
        let mut slots = (slot..FIRST_PINNED).chain(0..slot);
        slots.find(|slot| self.buffers[*slot].as_ref().is_some_and(&wanted))
    }

    pub fn resize(&mut self, lane: &Lane, slot: usize, len: usize) -> Option<Check> {
        let slot = self.find(slot, |it| matches!(it.storage, Storage::Growable(..)))?;
        let mut taken = self.buffers[slot].take()?;
        let (old, is_in_reach) = (taken.span, taken.is_in_reach(lane, self.setting));
        let Storage::Growable(buffer, before) = &mut taken.storage else {
            return None;
        };
        let changed = Span {
            start: len.min(old.len),
            len: len.abs_diff(old.len),
            ..old
        };
        let (shrinks, zeroing) = (len < old.len, [Effect::Set(changed, Cell::Known(0))]);
        // Neither is part of a capture.
        let call = match shrinks {
            true => Call {
                invalid: self.graphs_use(changed),
                // The driver lets go of the host's graphs when it likes, and a failure may leak one of ours.
                doubtful: self.has_hosts_graph
                    || self.has_captured && self.trouble != Trouble::None,
                ..Call::default()
            },
            false => Call {
                effects: &zeroing,
                invalid: !is_in_reach && len > old.len || self.is_another_threads(lane),
                doubtful: !is_in_reach && len == old.len,
                ..Call::default()
            },
        };
        self.tally.refused_shrinks += usize::from(shrinks && call.invalid);
        let resized = self.attempt(call, |_| buffer.resize(&lane.stream, *before + len));
        if resized == Ok(Some(())) {
            self.tally.shrinks += usize::from(shrinks);
            taken.span.len = len;
        }
        let (found, expected) = (buffer.len(), *before + taken.span.len);
        self.buffers[slot] = Some(taken);
        Some(resized.and_then(|_| match found == expected {
            true => Ok(()),
            false => Err(format!("it has {found} elements, not {expected}")),
        }))
    }

    /// The library does not order the two buffers, so all that orders them here is the export's wait for writes.
    pub fn reimport(&mut self, lane: &Lane, slot: usize, read_only: bool) -> Option<Check> {
        let slot = self.find(slot, |it| it.exportable && it.device == lane.device)?;
        let span = self.buffers[slot].as_ref()?.span;
        if self.open.is_some() || self.shaken || self.graphs_use(span) {
            return None;
        }
        let effects = [Effect::Touch(
            span,
            if read_only { Mode::Read } else { Mode::Update },
        )];
        let imported = self.attempt(Call::on(lane, &effects), |machine| {
            if !read_only {
                // This write comes after all reads.
                lane.stream.with_raw(machine.view_mut(span), |_, _| ())?;
            }
            let Storage::Device(buffer) = machine.storage(span) else {
                unreachable!("it is exportable");
            };
            let (descriptor, ready) = (buffer.export()?, Ready::Now(lane.stream.context()));
            // SAFETY: the exporter gets no more work, and what it has left only reads what the importer cannot write.
            unsafe {
                match read_only {
                    true => DeviceBuffer::import_read_only(ready, descriptor, span.len),
                    false => DeviceBuffer::import(ready, descriptor, span.len),
                }
            }
        });
        Some(imported.map(|imported| {
            if let Some(buffer) = imported {
                self.tally.imports += 1;
                let buffer = Buffer::new(Storage::Device(buffer), span, lane.device);
                self.buffers[slot] = Some(Buffer {
                    read_only,
                    shared: true,
                    ..buffer
                });
            }
        }))
    }
}
