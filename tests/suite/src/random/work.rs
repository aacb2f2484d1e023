//! The steps that read and write memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use cuda_driver::{Copy2d, CopySource, CopyTarget, Error, OnHost, View, ViewMut};
use cuda_harness::on_gpu;

use super::Check;
use super::handles::note_host_access;
use super::host::{OnDrop, raw};
use super::machine::{Buffer, Call, Lane, Machine, Storage};
use super::model::{Cell, Effect, Mode, Span};
use super::program::{Part, Rows, Waiting};

impl Machine<'_> {
    /// Ranges of one length, which is `len` if all the buffers have room for that.
    pub fn spans<const N: usize>(&self, parts: [Part; N], mut len: usize) -> Option<[Span; N]> {
        for Part(slot, _) in parts {
            len = len.min(self.buffers[slot].as_ref()?.span.len);
        }
        Some(parts.map(|Part(slot, start)| {
            let whole = self.buffers[slot].as_ref().expect("checked above").span;
            Span {
                start: start % (whole.len - len + 1),
                len,
                ..whole
            }
        }))
    }

    /// The buffer that `span` is in, unless it has been dropped.
    pub fn owner(&self, span: Span) -> Option<&Buffer> {
        self.buffers
            .iter()
            .flatten()
            .find(|buffer| buffer.span.memory == span.memory)
    }

    fn storage(&self, span: Span) -> &Storage {
        &self
            .owner(span)
            .expect("the step has found the buffer")
            .storage
    }

    pub fn view(&self, span: Span) -> View<'_, u32> {
        match self.storage(span) {
            Storage::Device(buffer) => buffer.slice(span.range()),
            Storage::Pinned(_) => unreachable!("the slot is for device memory"),
        }
    }

    pub fn view_mut(&self, span: Span) -> ViewMut<'_, u32> {
        // SAFETY: one call is made at a time, and its arguments overlap only where the kernel allows it.
        unsafe { self.view(span).assume_mut() }
    }

    pub fn pinned_view(&self, span: Span) -> View<'_, u32, OnHost> {
        match self.storage(span) {
            Storage::Pinned(buffer) => buffer.slice(span.range()),
            Storage::Device(_) => unreachable!("the slot is for pinned memory"),
        }
    }

    fn pinned_view_mut(&self, span: Span) -> ViewMut<'_, u32, OnHost> {
        // SAFETY: one call is made at a time, and its arguments do not overlap.
        unsafe { self.pinned_view(span).assume_mut() }
    }

    /// A call that needs to reach `spans` from its stream, and writes the last of them.
    fn in_place<'a>(&self, lane: &'a Lane, spans: &[Span], effects: &'a [Effect]) -> Call<'a> {
        let owners: Vec<_> = spans.iter().filter_map(|span| self.owner(*span)).collect();
        let invalid = owners
            .iter()
            .any(|buffer| buffer.device != lane.device && !self.peers)
            || owners.last().is_some_and(|buffer| buffer.read_only);
        Call {
            invalid,
            ..Call::on(lane, effects)
        }
    }

    pub fn launch(
        &mut self,
        lane: &Lane,
        parts: [Part; 3],
        len: usize,
        microseconds: u32,
    ) -> Option<Check> {
        let [a, b, out] = self.spans(parts, len)?;
        let [a, b] = [a, b].map(|input| if input.overlaps(out) { out } else { input });
        let (salt, nanoseconds) = (self.salt(), if on_gpu() { microseconds * 1000 } else { 0 });
        let effects = [Effect::Mix { a, b, out, salt }];
        let launched = self.attempt(self.in_place(lane, &[a, b, out], &effects), |machine| {
            let (a, b, mut out) = (machine.view(a), machine.view(b), machine.view_mut(out));
            (machine.sites[lane.device].kernels).mix(
                &lane.stream,
                salt,
                nanoseconds,
                &a,
                &b,
                &mut out,
            )
        });
        Some(launched.map(drop))
    }

    pub fn fill(&mut self, lane: &Lane, to: Part, len: usize) -> Option<Check> {
        let ([to], value) = (self.spans([to], len)?, self.salt());
        let effects = [Effect::Set(to, Cell::Known(value))];
        let fill = |machine: &mut Self| lane.stream.fill(value, &mut machine.view_mut(to));
        Some(
            self.attempt(self.in_place(lane, &[to], &effects), fill)
                .map(drop),
        )
    }

    pub fn split(&mut self, lanes: [Lane; 2], slot: usize, middle: usize) -> Option<Check> {
        let (whole, middle) = (self.buffers[slot].as_ref()?.span, middle.max(1));
        let spans = [
            Span {
                len: middle,
                ..whole
            },
            Span {
                start: middle,
                len: whole.len - middle,
                ..whole
            },
        ];
        let mut taken = self.buffers[slot].take()?;
        let Buffer {
            storage: Storage::Device(buffer),
            device,
            read_only,
            ..
        } = &mut taken
        else {
            return None;
        };
        let halves: [_; 2] = buffer.split_at_mut(middle).into();
        let filled =
            (lanes.iter().zip(spans).zip(halves)).try_for_each(|((lane, span), mut half)| {
                let value = self.salt();
                let effects = [Effect::Set(span, Cell::Known(value))];
                let invalid = *read_only || *device != lane.device && !self.peers;
                let fill = |_: &mut Self| lane.stream.fill(value, &mut half.slice_mut(..span.len));
                self.attempt(
                    Call {
                        invalid,
                        ..Call::on(lane, &effects)
                    },
                    fill,
                )
                .map(drop)
            });
        self.buffers[slot] = Some(taken);
        Some(filled)
    }

    pub fn copy(
        &mut self,
        lane: &Lane,
        ends: [Option<Part>; 2],
        len: usize,
        rows: Option<Rows>,
    ) -> Option<Check> {
        let mut width = len;
        for part in ends.into_iter().flatten() {
            width = self.spans([part], width)?[0].len;
        }
        let pitches = rows.map_or([width; 2], |rows| {
            [rows.source_gap, rows.target_gap].map(|gap| width + gap)
        });
        let height = rows.map_or(1, |rows| rows.count);
        let mut place = |end: usize| {
            let len = (height - 1) * pitches[end] + width;
            match ends[end] {
                Some(part) => Some((
                    Vec::new(),
                    self.spans([part], len).filter(|[span]| span.len == len)?[0],
                )),
                None => Some(self.fresh_values(len, false)),
            }
        };
        let ((source, from), (mut target, to)) = (place(0)?, place(1)?);
        if from.overlaps(to) {
            return None;
        }
        let devices = [from, to].map(|span| {
            let buffer = self.owner(span)?;
            matches!(buffer.storage, Storage::Device(_)).then_some(buffer.device)
        });
        let effects = [Effect::Copy {
            from,
            to,
            width,
            pitches,
        }];
        let call = Call {
            invalid: self.owner(to).is_some_and(|buffer| buffer.read_only),
            uncapturable: ends[1].is_none()
                || devices == [None; 2]
                || devices
                    .iter()
                    .flatten()
                    .any(|device| *device != lane.device),
            ..Call::on(lane, &effects)
        };
        let copied = self.attempt(call, |machine| {
            let source: Box<dyn CopySource<u32>> = match (ends[0], devices[0]) {
                (None, _) => Box::new(source),
                (_, None) => Box::new(machine.pinned_view(from)),
                _ => Box::new(machine.view(from)),
            };
            let mut target: Box<dyn CopyTarget<u32>> = match (ends[1], devices[1]) {
                (None, _) => Box::new(&mut target),
                (_, None) => Box::new(machine.pinned_view_mut(to)),
                _ => Box::new(machine.view_mut(to)),
            };
            let shape = Copy2d::new(width, height)
                .source_pitch(pitches[0])
                .target_pitch(pitches[1]);
            match rows {
                Some(_) => lane.stream.copy_2d(&source, &mut target, shape),
                None => lane.stream.copy(&source, &mut target),
            }
        });
        let to_slice = |copied: Option<()>| copied.filter(|()| ends[1].is_none());
        Some(copied.and_then(|copied| self.compare_slice(to_slice(copied), to, &target)))
    }

    pub fn bulk(&mut self, lane: &Lane, upload: bool) -> Option<Check> {
        let (span, device, len) = self
            .buffers
            .iter()
            .flatten()
            .find_map(|buffer| match &buffer.storage {
                Storage::Device(large) if large.len() > buffer.span.len => {
                    Some((buffer.span, buffer.device, large.len()))
                }
                _ => None,
            })?;
        let (values, slice) = self.fresh_values(span.len, false);
        let mut elements = vec![0; len];
        elements[..span.len].copy_from_slice(&values);
        let effects = [if upload {
            Effect::copy(slice, span)
        } else {
            Effect::copy(span, slice)
        }];
        let call = Call {
            uncapturable: !upload || device != lane.device,
            // The model only has the start of the buffer, and the rest may hold nothing yet.
            doubtful: !upload,
            ..Call::on(lane, &effects)
        };
        let copied = self.attempt(call, |machine| {
            let mut all = machine.view_mut(Span { len, ..span });
            match upload {
                true => lane.stream.copy(&elements, &mut all),
                false => lane.stream.copy(&all, &mut elements),
            }
        });
        Some(copied.and_then(|copied| self.compare_slice(copied, slice, &elements[..span.len])))
    }

    /// Compares a slice with the model's, if the copy succeeded.
    fn compare_slice(&mut self, copied: Option<()>, slice: Span, actual: &[u32]) -> Check {
        let expected = self.model.cells(slice).to_vec();
        copied.map_or(Ok(()), |()| self.compare(&expected, actual))
    }

    pub fn download(&mut self, lane: &Lane, from: Part, len: usize) -> Option<Check> {
        let [from] = self.spans([from], len)?;
        // A refusal would only show when the future is awaited.
        if self.open.is_some() || self.shaken || self.model.cells(from).contains(&Cell::Unborn) {
            return None;
        }
        let future = lane.stream.download_async(&self.view(from));
        self.downloads
            .push((future, self.model.cells(from).to_vec()));
        Some(Ok(()))
    }

    pub fn guard(
        &mut self,
        part: Part,
        len: usize,
        write: bool,
        waiting: Waiting,
    ) -> Option<Check> {
        let [span] = self.spans([part], len)?;
        let (before, value) = (self.model.cells(span).to_vec(), self.salt());
        let effects = [if write {
            Effect::Set(span, Cell::Known(value))
        } else {
            Effect::Touch(span, Mode::Read)
        }];
        let seen = self.attempt(
            Call {
                effects: &effects,
                ..Call::default()
            },
            |machine| {
                let mut view = machine.pinned_view_mut(span);
                let look = |elements: &[u32]| {
                    note_host_access(elements.as_ptr(), elements.len(), write);
                    elements.to_vec()
                };
                let swap = |elements: &mut [u32]| (look(elements), elements.fill(value)).0;
                match (write, waiting) {
                    (false, Waiting::Blocking) => Ok(look(&view.read()?)),
                    (false, Waiting::Polling) => {
                        poll(|| Ok(view.try_read()?.map(|guard| look(&guard))))
                    }
                    (false, Waiting::Awaiting) => Ok(look(&pollster::block_on(view.read_async())?)),
                    (true, Waiting::Blocking) => Ok(swap(&mut view.write()?)),
                    (true, Waiting::Polling) => {
                        poll(|| Ok(view.try_write()?.map(|mut guard| swap(&mut guard))))
                    }
                    (true, Waiting::Awaiting) => {
                        Ok(swap(&mut pollster::block_on(view.write_async())?))
                    }
                }
            },
        );
        Some(seen.and_then(|seen| seen.map_or(Ok(()), |seen| self.compare(&before, &seen))))
    }

    pub fn raw_copy(
        &mut self,
        lane: &Lane,
        parts: [Part; 2],
        len: usize,
        nested: bool,
    ) -> Option<Check> {
        let [from, to] = self
            .spans(parts, len)
            .filter(|[from, to]| !from.overlaps(*to))?;
        let effects = [Effect::Touch(to, Mode::Update), Effect::copy(from, to)];
        let copied = self.attempt(self.in_place(lane, &[from, to], &effects), |machine| {
            let bytes = to.len * size_of::<u32>();
            lane.stream.with_raw(
                (machine.view(from), machine.view_mut(to)),
                |stream, (from, to)| {
                    // SAFETY: both ranges have this size, and the copy is on the stream that we were given.
                    unsafe { raw!(cuMemcpyDtoDAsync_v2(to as u64, from as u64, bytes, stream)) };
                    lane.stream.zeros::<u32>(usize::from(nested)).map(drop)
                },
            )?
        });
        Some(copied.map(drop))
    }

    /// The host fills its memory on the lender's stream just before it lends it, and again just after.
    pub fn borrow(
        &mut self,
        lane: &Lane,
        lender: &Lane,
        out: Part,
        len: usize,
        elsewhere: bool,
    ) -> Option<Check> {
        let [out] = self.spans([out], len)?;
        let in_hosts_capture = self.is_captured(lane) && !self.in_our_capture(lane);
        if self.is_captured(lender) || in_hosts_capture || lender.device != lane.device {
            return None;
        }
        let elsewhere = elsewhere && self.open.is_none();
        let (site, value, salt) = (self.sites[lane.device].clone(), self.salt(), self.salt());
        let lent = self.model.add(vec![Cell::Known(value); out.len], false);
        let effects = [Effect::Mix {
            a: lent,
            b: lent,
            out,
            salt,
        }];
        let call = Call {
            uncapturable: true,
            ..self.in_place(lane, &[out], &effects)
        };
        // SAFETY: the piece is new and has room, and the host only uses it on the lender's stream, outside the view's life.
        let mixed = self.attempt(call, |machine| unsafe {
            let address = site.host.device_piece();
            site.host.fill(lender.stream.as_raw(), address, value);
            let mixed =
                View::<u32>::borrow_raw(&lender.stream, address, out.len).and_then(|lent| {
                    let mut out = machine.view_mut(out);
                    let mut mix =
                        || (site.kernels).mix(&lane.stream, salt, 0, &lent, &lent, &mut out);
                    if elsewhere {
                        crate::common::elsewhere(mix)
                    } else {
                        mix()
                    }
                });
            site.host.fill(lender.stream.as_raw(), address, 0);
            mixed
        });
        Some(mixed.map(drop))
    }

    pub fn closure(&mut self, lane: &Lane, drops: Option<usize>) -> Check {
        let mut buffer = drops.and_then(|slot| self.buffers[slot].take());
        let (runs, duty) = (
            Arc::clone(&self.closure_runs),
            OnDrop(self.duties.add("a host closure")),
        );
        let closure = move || {
            drop((&duty, buffer.take()));
            runs.fetch_add(1, SeqCst);
        };
        let queue = |_: &mut Self| lane.stream.run_on_host(closure);
        self.attempt(Call::on(lane, &[Effect::Closure(true)]), queue)
            .map(drop)
    }
}

fn poll<T>(mut attempt: impl FnMut() -> Result<Option<T>, Error>) -> Result<T, Error> {
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
    }
}
