//! The steps that launch, with each kind of argument that refers to buffers.

use cuda_driver::{Error, TensorMap, TensorMapMut, Tiling, WithBuffers};
use cuda_harness::on_gpu;

use super::Check;
use super::host::OnDrop;
use super::machine::{Lane, Machine};
use super::model::{Effect, Mode, Span};
use super::program::{PAGES, Part, Passing};

/// The elements in 16 bytes, to which tensor maps are aligned.
const ROW: usize = 4;

fn nanoseconds(microseconds: u32) -> u32 {
    if on_gpu() { microseconds * 1000 } else { 0 }
}

impl Machine<'_> {
    pub fn launch(
        &mut self,
        lane: &Lane,
        parts: [Part; 3],
        len: usize,
        microseconds: u32,
        passing: Passing,
    ) -> Option<Check> {
        let [a, b, out] = self.spans(parts, len)?;
        let [a, b] = [a, b].map(|input| if input.overlaps(out) { out } else { input });
        let salt = self.salt();
        let effects = [Effect::Mix { a, b, out, salt }];
        let launched = self.attempt(self.in_place(lane, &[a, b, out], &effects), |machine| {
            machine.mix(
                lane,
                [a, b, out],
                [salt, nanoseconds(microseconds)],
                passing,
            )
        });
        match (passing, &launched) {
            (Passing::Addresses { .. }, Ok(Some(()))) => self.tally.with_addresses += 1,
            (Passing::Tables(_), Ok(Some(()))) => self.tally.with_tables += 1,
            _ => {}
        }
        Some(launched.map(drop))
    }

    fn mix(
        &mut self,
        lane: &Lane,
        [a, b, out]: [Span; 3],
        [salt, nanoseconds]: [u32; 2],
        passing: Passing,
    ) -> Result<(), Error> {
        let is_released = matches!(passing, Passing::Addresses { released: true });
        let duty = is_released.then(|| OnDrop(self.duties.add("a value with buffers")));
        let (stream, kernels, n) = (
            &lane.stream,
            &self.sites[lane.device].kernels,
            out.len as i32,
        );
        let (none, a, b, mut out) = (
            self.view_mut(Span { len: 0, ..out }),
            self.view(a),
            self.view(b),
            self.view_mut(out),
        );
        match passing {
            Passing::Slices => kernels.mix(stream, salt, nanoseconds, &a, &b, &mut out),
            // SAFETY: the three buffers are named, and each has `n` elements.
            Passing::Addresses { .. } => unsafe {
                let addresses = WithBuffers::new([a.as_raw(), b.as_raw(), out.as_raw()]);
                let mut addresses = addresses.reads(a).reads(b).writes(out);
                if let Some(duty) = duty {
                    addresses = addresses.on_release(stream.context(), move || drop(duty));
                }
                kernels.mix_addresses(stream, n, salt, nanoseconds, &mut addresses)
            },
            Passing::Tables(slot) => {
                let other = self
                    .lane(slot)
                    .filter(|it| self.open.is_none() && it.device == lane.device);
                let uploader = other.as_ref().map_or(stream, |other| &other.stream);
                let (inputs, mut outputs) = (
                    uploader.upload_table([a, b])?,
                    stream.upload_table([none, out])?,
                );
                // SAFETY: the rows that it uses have `n` elements.
                unsafe { kernels.mix_rows(stream, n, salt, nanoseconds, &inputs, &mut outputs) }
            }
        }
    }

    pub fn launch_on_page(
        &mut self,
        lane: &Lane,
        [a, pool]: [Part; 2],
        len: usize,
        page: usize,
        microseconds: u32,
    ) -> Option<Check> {
        let [pool] = self.spans([pool], len)?;
        let [a] = self
            .spans([a], pool.len.div_ceil(PAGES))
            .filter(|[a]| !a.overlaps(pool))?;
        let (first, salt) = ((page * a.len).min(pool.len - a.len), self.salt());
        let page = Span {
            start: pool.start + first,
            len: a.len,
            ..pool
        };
        let effects = [Effect::Page {
            a,
            pool,
            page,
            salt: Some(salt),
        }];
        // SAFETY: the page is in the pool, one call is made at a time, and `attempt` sees to it that streams share no element.
        let launched = self.attempt(
            self.in_place(lane, &[a, pool], &effects),
            |machine| unsafe {
                let (a, mut pool) = (machine.view(a), machine.view(pool).assume_disjoint());
                let kernels = &machine.sites[lane.device].kernels;
                kernels.mix_page(
                    &lane.stream,
                    salt,
                    nanoseconds(microseconds),
                    first as i32,
                    &a,
                    &mut pool,
                )
            },
        );
        self.tally.on_pages += usize::from(launched == Ok(Some(())));
        Some(launched.map(drop))
    }

    pub fn copy_tiles(&mut self, lane: &Lane, parts: [Part; 2], len: usize) -> Option<Check> {
        let kernels = self.sites[lane.device].tiled.clone()?;
        let [from, to] = self
            .spans(parts, len.next_multiple_of(ROW))?
            .map(|span| Span {
                start: span.start / ROW * ROW,
                len: span.len / ROW * ROW,
                ..span
            });
        if to.len == 0 || from.overlaps(to) {
            return None;
        }
        let effects = [Effect::Touch(to, Mode::Update), Effect::copy(from, to)];
        let mut call = self.in_place(lane, &[from, to], &effects);
        call.invalid |= [from, to]
            .iter()
            .any(|span| !self.view(*span).as_raw().is_multiple_of(16));
        let copied = self.attempt(call, |machine| {
            let shape = [ROW, to.len / ROW];
            let tiling = Tiling::new(shape, shape);
            let from = TensorMap::new(machine.view(from), &tiling)?;
            let mut to = TensorMapMut::new(machine.view_mut(to), &tiling)?;
            // SAFETY: that is the size of both maps' tiles.
            unsafe { kernels.copy_tiles(&lane.stream, &from, &mut to, ROW as u32, shape[1] as u32) }
        });
        self.tally.with_tensor_maps += usize::from(copied == Ok(Some(())));
        Some(copied.map(drop))
    }
}
