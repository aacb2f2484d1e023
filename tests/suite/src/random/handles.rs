//! The steps that make, wait for and drop streams and buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use cuda_driver::{Context, DeviceBuffer, Error, Event, Partition, PinnedBuffer, Ready, Stream};
use cuda_harness::on_simulator;

use super::Check;
use super::graphs::OpenCapture;
use super::host::raw;
use super::machine::{Buffer, Call, Identity, Lane, Machine, Site, Storage};
use super::model::{Cell, Effect, Span};
use super::program::{Contents, Link, PARTITIONS, Pinning, StreamKind};

/// Registered memory has pages to itself.
#[repr(C, align(4096))]
struct Page([u32; 1024]);

impl Machine<'_> {
    pub fn open_stream(&mut self, slot: usize, device: usize, kind: StreamKind) -> Check {
        let identity = match kind {
            StreamKind::Owned | StreamKind::OwnedByPlugIn | StreamKind::InPartition(_) => {
                Identity::Owned(self.salt())
            }
            StreamKind::Borrowed(index) | StreamKind::Wrapped(index) => Identity::Host(index),
            StreamKind::Legacy => Identity::Legacy,
            StreamKind::PerThread => Identity::PerThread,
        };
        if !self.can_name(device, identity) {
            return Ok(());
        }
        // Dropped first, so that the driver can give its handle to the new one.
        self.lanes[slot] = None;
        let Site { host, context, .. } = self.sites[device].clone();
        let stream = self.attempt(Call::default(), |machine| match kind {
            StreamKind::Owned => context.create_stream(),
            StreamKind::OwnedByPlugIn => {
                // SAFETY: the host retains its context until the library has been flushed.
                unsafe { Context::borrow_raw(host.context) }?.create_stream()
            }
            StreamKind::InPartition(index) => machine.stream_in_partition(device, index),
            StreamKind::Legacy => context.legacy_stream(),
            StreamKind::PerThread => context.per_thread_stream(),
            // SAFETY: the host's streams outlive the program.
            StreamKind::Borrowed(index) => unsafe {
                Stream::borrow_raw(&context, host.streams[index])
            },
            StreamKind::Wrapped(index) => {
                let duty = machine.duties.add("a stream");
                // SAFETY: as above.
                unsafe { Stream::wrap(&context, host.streams[index], move |_| duty.discharge()) }
            }
        })?;
        let number = self.salt();
        self.lanes[slot] = stream.map(|stream| Lane {
            number,
            stream,
            device,
            identity,
        });
        Ok(())
    }

    /// A plain stream if the device has no partitions.
    fn stream_in_partition(&mut self, device: usize, index: usize) -> Result<Stream, Error> {
        let site = &self.sites[device];
        // Where they are made afresh, only streams and graphs keep them alive.
        let partitions = match site.partitions.clone() {
            Some(partitions) => partitions,
            None => partition(&site.context)?,
        };
        self.tally.partition_streams += usize::from(!partitions.is_empty());
        (partitions.get(index))
            .map_or_else(|| site.context.create_stream(), Partition::create_stream)
    }

    pub fn wait(&mut self, lane: &Lane, other: &Lane, link: Link) -> Option<Check> {
        let forks = self.is_captured(other) && !self.is_captured(lane);
        let invalid = forks && (lane.identity == Identity::Legacy || lane.device != other.device)
            || self.in_our_capture(other) && self.elsewhere
            || self.is_captured(other) && link == Link::ExportedEvent;
        let call = Call {
            invalid,
            uncapturable: self.in_our_capture(lane) && !self.is_captured(other),
            ..Call::on(lane, &[])
        };
        let waited = self.attempt(call, |_| {
            let context = other.stream.context();
            let event = match link {
                Link::Stream => return lane.stream.wait_stream(&other.stream),
                Link::Event => context.create_event()?,
                Link::ExportedEvent => {
                    let event = context.create_shareable_event()?;
                    event.export().map(|_| event)?
                }
            };
            other.stream.record(&event)?;
            lane.stream.wait_event(&event)
        });
        if forks && waited == Ok(Some(())) {
            self.open.as_mut()?.members.push(lane.clone());
        }
        Some(waited.map(drop))
    }

    pub fn synchronize(&mut self, lane: &Lane) -> Check {
        let call = Call {
            uncapturable: true,
            ..Call::on(lane, &[])
        };
        self.attempt(call, |_| lane.stream.synchronize()).map(drop)
    }

    pub fn on_context(&mut self, device: usize, call: fn(&Context) -> Result<(), Error>) -> Check {
        self.attempt(Call::default(), |machine| {
            call(&machine.sites[device].context)
        })
        .map(drop)
    }

    /// Distinct values, and the model's copy of them.
    pub fn fresh_values(&mut self, len: usize, pinned: bool) -> (Vec<u32>, Span) {
        let values: Vec<_> = (0..len).map(|_| self.salt()).collect();
        let span = self
            .model
            .add(values.iter().copied().map(Cell::Known), pinned);
        (values, span)
    }

    fn keep(
        &mut self,
        slot: usize,
        storage: Option<Storage>,
        span: Span,
        device: usize,
        read_only: bool,
    ) {
        self.buffers[slot] = storage.map(|storage| Buffer {
            read_only,
            ..Buffer::new(storage, span, device)
        });
    }

    pub fn allocate(&mut self, lane: &Lane, slot: usize, len: usize, contents: Contents) -> Check {
        // Dropped first, so that its memory can be reused with its work in flight.
        self.buffers[slot] = None;
        let (values, source) = self.fresh_values(len, false);
        let before = if self.in_our_capture(lane) {
            Cell::Unborn
        } else {
            Cell::Unspecified
        };
        let span = self.model.add(vec![before; len], false);
        let effects = [match contents {
            Contents::Zeros | Contents::Large => Effect::Set(span, Cell::Known(0)),
            Contents::Uploaded => Effect::copy(source, span),
            Contents::Unspecified => Effect::Set(span, Cell::Unspecified),
        }];
        let stream = &lane.stream;
        let buffer = self.attempt(Call::on(lane, &effects), |_| match contents {
            Contents::Zeros => stream.zeros(len),
            Contents::Uploaded => stream.upload(&values),
            Contents::Unspecified => stream.uninit(len),
            Contents::Large => {
                let mut buffer = stream.uninit(len + (1 << 18))?;
                stream
                    .fill(0, &mut buffer.slice_mut(..len))
                    .map(|()| buffer)
            }
        })?;
        if self.is_captured(lane) {
            self.open
                .iter_mut()
                .for_each(|open| open.allocated.push(span.memory));
        }
        self.keep(slot, buffer.map(Storage::Device), span, lane.device, false);
        Ok(())
    }

    /// Wraps memory that the host is still filling, and that it overwrites as soon as it has it back.
    pub fn wrap(
        &mut self,
        lane: &Lane,
        slot: usize,
        len: usize,
        by_event: bool,
        read_only: bool,
    ) -> Check {
        let Site { host, context, .. } = self.sites[lane.device].clone();
        let (address, value, captured) = (host.device_piece(), self.salt(), self.is_captured(lane));
        let from_origin =
            |open: &&mut OpenCapture| captured && open.members[0].identity == lane.identity;
        let prepared = self
            .open
            .as_mut()
            .filter(from_origin)
            .and_then(|open| open.prepared.take());
        let cell = if captured {
            Cell::Unspecified
        } else {
            Cell::Known(value)
        };
        let (address, cell) = prepared.map_or((address, cell), |(address, value)| {
            (address, Cell::Known(value))
        });
        let span = self.model.add(vec![cell; len], false);
        // SAFETY: the piece is new, the host's stream and event outlive the program, and the host
        // leaves the piece alone from the moment that it names until the closure runs.
        let buffer = self.attempt(Call::on(lane, &[]), |machine| unsafe {
            let service = Stream::borrow_raw(&context, host.service)?;
            let event = Event::borrow_raw(&context, host.event)?;
            let ready = if captured {
                Ready::AfterStream(&lane.stream)
            } else {
                host.fill(host.service, address, value);
                raw!(cuEventRecord(host.event, host.service));
                if by_event {
                    Ready::AfterEvent(&event)
                } else {
                    Ready::AfterStream(&service)
                }
            };
            let (duty, host) = (machine.duties.add("device memory"), Arc::clone(&host));
            let wrapped = Arc::new(AtomicBool::new(false));
            let was_wrapped = Arc::clone(&wrapped);
            let release = move |address| {
                // If wrapping fails, the host's own work may still be under way.
                if was_wrapped.load(SeqCst) {
                    host.fill(host.service, address, 0);
                }
                drop(host);
                duty.discharge();
            };
            let buffer = match read_only {
                true => DeviceBuffer::wrap_read_only(ready, address, len, release),
                false => DeviceBuffer::wrap(ready, address, len, release),
            };
            buffer.inspect(|_| wrapped.store(true, SeqCst))
        })?;
        self.keep(
            slot,
            buffer.map(Storage::Device),
            span,
            lane.device,
            read_only,
        );
        Ok(())
    }

    pub fn pin(&mut self, device: usize, slot: usize, len: usize, how: Pinning) -> Check {
        self.buffers[slot] = None;
        let Site { host, context, .. } = self.sites[device].clone();
        let (values, span) = self.fresh_values(len, true);
        let buffer = self.attempt(Call::default(), |machine| match how {
            Pinning::Allocated => PinnedBuffer::from_slice(&context, &values),
            Pinning::Registered => {
                let (mut page, duty) = (
                    Box::new(Page([0; 1024])),
                    machine.duties.add("registered memory"),
                );
                page.0[..len].copy_from_slice(&values);
                // SAFETY: the page is leaked until the closure takes it back.
                unsafe {
                    PinnedBuffer::register_raw(
                        &context,
                        Box::into_raw(page).cast(),
                        len,
                        move |page: *mut u32| {
                            drop(Box::from_raw(page.cast::<Page>()));
                            duty.discharge();
                        },
                    )
                }
            }
            Pinning::Wrapped => {
                let (piece, duty) = (host.pinned_piece(), machine.duties.add("pinned memory"));
                let release = move |piece: *mut u32| {
                    note_host_access(piece, len, true);
                    duty.discharge();
                };
                // SAFETY: the piece is new and has room, and the host leaves it alone from here on.
                unsafe {
                    piece.copy_from_nonoverlapping(values.as_ptr(), len);
                    PinnedBuffer::wrap(Ready::Now(&context), piece, len, release)
                }
            }
        })?;
        if let Some(buffer) = &buffer {
            note_host_access(buffer.as_raw(), len, true);
        }
        self.keep(slot, buffer.map(Storage::Pinned), span, device, false);
        Ok(())
    }

    pub fn drop_buffer(&mut self, slot: usize, close: bool) -> Option<Check> {
        let storage = self.buffers[slot].take().filter(|_| close)?.storage;
        // A graph may still hold it.
        let call = Call {
            doubtful: true,
            ..Call::default()
        };
        let closed = self.attempt(call, |_| match storage {
            Storage::Device(buffer) => buffer.close(),
            Storage::Growable(..) => Ok(()),
            Storage::Pinned(buffer) => buffer.close(),
        });
        Some(closed.map(drop))
    }

    pub fn give_up_and_take_back(&mut self, lane: &Lane, slot: usize) -> Option<Check> {
        let usable = !self.is_captured(lane);
        let taken = self.buffers[slot].take_if(|buffer| {
            usable && buffer.device == lane.device && matches!(buffer.storage, Storage::Device(_))
        })?;
        let Storage::Device(buffer) = taken.storage else {
            return None;
        };
        let (len, mut kept) = (buffer.len(), None);
        // It may be wrapped, or a graph's.
        let call = Call {
            doubtful: true,
            ..Call::on(lane, &[])
        };
        let given = self.attempt(call, |_| {
            buffer.into_raw(&lane.stream).map_err(|refused| {
                let error = refused.error().clone();
                kept = Some(refused.into_inner());
                error
            })
        });
        if let Ok(Some(address)) = given {
            // SAFETY: the allocation was given to us, and is valid in the order of the stream.
            let take_back = || unsafe { DeviceBuffer::from_raw(&lane.stream, address, len) };
            kept = take_back().or_else(|_| take_back()).ok();
        }
        self.buffers[slot] = kept.map(|kept| Buffer {
            storage: Storage::Device(kept),
            ..taken
        });
        Some(given.map(drop))
    }

    pub fn cut(&mut self, slots: [usize; 2], gap: usize) -> Option<Check> {
        let fits =
            |it: &mut Buffer| it.span.len / 2 > gap && matches!(it.storage, Storage::Device(_));
        let taken = self.buffers[slots[0]].take_if(fits)?;
        let Storage::Device(buffer) = taken.storage else {
            return None;
        };
        let (whole, mut kept) = (taken.span, None);
        let ranges = [gap..whole.len / 2, whole.len / 2..whole.len];
        let call = Call {
            invalid: self.graphs_use(whole),
            // The model does not know whether it is a graph's, or is in a future.
            doubtful: self.has_captured || self.has_hosts_graph || !self.downloads.is_empty(),
            ..Call::default()
        };
        let parts = self.attempt(call, |_| {
            buffer.into_parts(ranges.clone()).map_err(|refused| {
                let error = refused.error().clone();
                kept = Some(refused.into_inner());
                error
            })
        });
        self.buffers[slots[0]] = kept.map(|kept| Buffer {
            storage: Storage::Device(kept),
            ..taken
        });
        Some(parts.map(|parts| {
            self.tally.cuts += usize::from(parts.is_some());
            for ((part, range), slot) in parts.into_iter().flatten().zip(ranges).zip(slots) {
                let (cells, storage) = (
                    self.model.cells(whole)[range.clone()].to_vec(),
                    Storage::Device(part),
                );
                let span = self.model.add(cells, false);
                self.claims.pass_on(whole, range.start, span);
                self.buffers[slot] = Some(Buffer {
                    storage,
                    span,
                    exportable: false,
                    ..taken
                });
            }
        }))
    }
}

pub fn partition(context: &Context) -> Result<Vec<Partition>, Error> {
    let sizes: [_; PARTITIONS] = [8, Partition::REST];
    context.partition(sizes)
}

/// Tells the simulator's race detector that the host touches pinned elements.
pub fn note_host_access(start: *const u32, len: usize, write: bool) {
    match (on_simulator(), write) {
        (true, true) => cuda_sim::host_write(start, len * size_of::<u32>()),
        (true, false) => cuda_sim::host_read(start, len * size_of::<u32>()),
        _ => {}
    }
}
