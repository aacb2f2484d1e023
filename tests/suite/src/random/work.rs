//! Finding a step's operands, and the steps that fill or call another library.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use cuda_driver::{View, ViewMut};

use super::Check;

use super::host::{OnDrop, raw};
use super::machine::{Buffer, Call, Lane, Machine, Storage};
use super::model::{Cell, Effect, Mode, Span};
use super::program::Part;

impl Machine<'_> {
    /// Ranges of one length, which is `len` if all the buffers have room for that.
    pub fn spans<const N: usize>(&self, parts: [Part; N], mut len: usize) -> Option<[Span; N]> {
        for Part(slot, _) in parts {
            len = len.min(self.buffers[slot].as_ref()?.span.len);
        }
        (len > 0).then(|| {
            parts.map(|Part(slot, start)| {
                let whole = self.buffers[slot].as_ref().expect("checked above").span;
                Span {
                    start: start % (whole.len - len + 1),
                    len,
                    ..whole
                }
            })
        })
    }

    /// The buffer that `span` is in, unless it has been dropped.
    pub fn owner(&self, span: Span) -> Option<&Buffer> {
        self.buffers
            .iter()
            .flatten()
            .find(|buffer| buffer.span.memory == span.memory)
    }

    pub fn storage(&self, span: Span) -> &Storage {
        &self
            .owner(span)
            .expect("the step has found the buffer")
            .storage
    }

    pub fn view(&self, span: Span) -> View<'_, u32> {
        match self.storage(span) {
            Storage::Device(buffer) => buffer.slice(span.range()),
            Storage::Growable(buffer, before) => {
                buffer.slice(before + span.start..before + span.range().end)
            }
            Storage::Pinned(_) => unreachable!("the slot is for device memory"),
        }
    }

    pub fn view_mut(&self, span: Span) -> ViewMut<'_, u32> {
        // SAFETY: one call is made at a time, and its arguments overlap only where the kernel allows it.
        unsafe { self.view(span).assume_mut() }
    }

    /// A call that needs to reach `spans` from its stream, and writes the last of them.
    pub fn in_place<'a>(&self, lane: &'a Lane, spans: &[Span], effects: &'a [Effect]) -> Call<'a> {
        let owners: Vec<_> = spans.iter().filter_map(|span| self.owner(*span)).collect();
        let invalid = owners
            .iter()
            .any(|buffer| !buffer.is_in_reach(lane, self.setting))
            || owners.last().is_some_and(|buffer| buffer.read_only);
        Call {
            invalid,
            ..Call::on(lane, effects)
        }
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
        if middle >= whole.len {
            return None;
        }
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
        let invalid = lanes
            .each_ref()
            .map(|lane| taken.read_only || !taken.is_in_reach(lane, self.setting));
        let mut all = match &mut taken.storage {
            Storage::Device(buffer) => buffer.as_view_mut(),
            Storage::Growable(buffer, before) => buffer.slice_mut(*before..),
            Storage::Pinned(_) => unreachable!("the slot is for device memory"),
        };
        let halves: [_; 2] = all.split_at_mut(middle).into();
        let filled = (lanes.iter().zip(spans).zip(halves).zip(invalid)).try_for_each(
            |(((lane, span), mut half), invalid)| {
                let value = self.salt();
                let effects = [Effect::Set(span, Cell::Known(value))];
                let fill = |_: &mut Self| lane.stream.fill(value, &mut half.slice_mut(..span.len));
                self.attempt(
                    Call {
                        invalid,
                        ..Call::on(lane, &effects)
                    },
                    fill,
                )
                .map(drop)
            },
        );
        self.buffers[slot] = Some(taken);
        Some(filled)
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
        // SAFETY: the piece is new and has room. The host only uses it on the lender's stream,
        // outside the view's life.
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
