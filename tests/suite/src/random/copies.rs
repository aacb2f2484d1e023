//! The steps that copy, and those in which the host looks at pinned memory.

use cuda_driver::{Copy2d, CopySource, CopyTarget, Error, OnHost, View, ViewMut};

use super::Check;
use super::handles::note_host_access;
use super::machine::{Call, Lane, Machine, Storage};
use super::model::{Cell, Effect, Mode, Span};
use super::program::{Part, Rows, Waiting};

impl Machine<'_> {
    pub fn pinned_view(&self, span: Span) -> View<'_, u32, OnHost> {
        match self.storage(span) {
            Storage::Pinned(buffer) => buffer.slice(span.range()),
            _ => unreachable!("the slot is for pinned memory"),
        }
    }

    fn pinned_view_mut(&self, span: Span) -> ViewMut<'_, u32, OnHost> {
        // SAFETY: one call is made at a time, and its arguments do not overlap.
        unsafe { self.pinned_view(span).assume_mut() }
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
            (!matches!(buffer.storage, Storage::Pinned(_))).then_some(buffer.device)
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
}

fn poll<T>(mut attempt: impl FnMut() -> Result<Option<T>, Error>) -> Result<T, Error> {
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
    }
}
