//! Copies of rectangles, whose rows are a pitch apart.

use bytemuck::Pod;

use super::advice::{NO_SLICE_IN_GRAPH, UPLOAD_AGAIN};
use super::foreign_capture;
use super::linear::{copy_operation, is_between_contexts};
use super::transfer::{self, as_uninit};
use crate::alloc::place::{Place, Region};
use crate::alloc::{allocate, kinds};
use crate::buffer::endpoint::{CopySource, CopyTarget, Endpoint, Sealed};
use crate::context::Context;
use crate::error::{Doing, Error, Result};
use crate::order::{Holder, Mode, Operand, Operation};
use crate::runtime::table::call;
use crate::stream::Stream;
use crate::sys::{self, CUmemorytype, CUresult};

/// A rectangle goes to or from a slice in bands of whole rows, of at most this size unless one row is larger.
const BAND: usize = 8 << 20;

/// The shape of a [two-dimensional copy](Stream::copy_2d), in elements.
#[doc(alias = "CUDA_MEMCPY2D")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Copy2d {
    width: usize,
    height: usize,
    source_pitch: usize,
    target_pitch: usize,
}

impl Copy2d {
    /// `height` rows of `width` elements, with no gap between the rows at either end.
    pub fn new(width: usize, height: usize) -> Self {
        Self {
            width,
            height,
            source_pitch: width,
            target_pitch: width,
        }
    }

    /// The source's rows start `pitch` elements apart.
    pub fn source_pitch(self, pitch: usize) -> Self {
        Self {
            source_pitch: pitch,
            ..self
        }
    }

    /// The target's rows start `pitch` elements apart.
    pub fn target_pitch(self, pitch: usize) -> Self {
        Self {
            target_pitch: pitch,
            ..self
        }
    }

    /// The elements from the first row's start to the last row's end, which must be within `len`.
    fn check(self, end: &str, pitch: usize, len: usize) -> Result<()> {
        let span = (self.height as u128 - 1) * pitch as u128 + self.width as u128;
        let reason = if pitch < self.width {
            format!(
                "the {end}'s pitch is {pitch}, which is less than the width {}",
                self.width
            )
        } else if span > len as u128 {
            format!("the {end} has {len} elements, and rows {pitch} apart need {span}")
        } else {
            return Ok(());
        };
        Err(Error::invalid(reason))
    }

    /// The checked shape in bytes. The pitch of a single row means nothing, and may be anything.
    fn in_bytes(self, size: usize) -> Self {
        let pitch = |pitch: usize| size * if self.height == 1 { self.width } else { pitch };
        Self {
            width: self.width * size,
            height: self.height,
            source_pitch: pitch(self.source_pitch),
            target_pitch: pitch(self.target_pitch),
        }
    }

    fn bytes(self) -> usize {
        self.width * self.height
    }

    /// From the source to rows with no gaps.
    fn packing(self) -> Self {
        self.target_pitch(self.width)
    }

    /// From rows with no gaps to the target.
    fn unpacking(self) -> Self {
        self.source_pitch(self.width)
    }

    fn target_mode(self) -> Mode {
        match self.span(self.target_pitch) == self.bytes() {
            true => Mode::Overwrite,
            false => Mode::Write,
        }
    }

    fn span(self, pitch: usize) -> usize {
        (self.height - 1) * pitch + self.width
    }

    fn copy_rows<B: Copy>(self, from: &[B], to: &mut [B]) {
        for (from, to) in from
            .chunks(self.source_pitch)
            .zip(to.chunks_mut(self.target_pitch))
            .take(self.height)
        {
            to[..self.width].copy_from_slice(&from[..self.width]);
        }
    }
}

impl Stream {
    /// Copies a rectangle from the start of `source` to the start of `target`. Take views to start elsewhere.
    ///
    /// It takes the same ends as [`copy`](Self::copy), and returns and is captured likewise.
    /// The gaps between the rows are left alone, but are ordered as if they were used.
    ///
    /// ```
    /// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
    /// # use cuda_driver::Copy2d;
    /// # let stream = cuda_driver::Context::primary(0)?.create_stream()?;
    /// let matrix = stream.upload(&[1, 2, 3, 4, 5, 6])?;
    /// let mut corner = [0; 4];
    /// stream.copy_2d(&matrix.slice(1..), &mut corner, Copy2d::new(2, 2).source_pitch(3))?;
    /// assert_eq!(corner, [2, 3, 5, 6]);
    /// # Ok::<(), cuda_driver::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a pitch is less than the width, or an end is too short, and as [`copy`](Self::copy).
    #[doc(alias = "cuMemcpy2DAsync")]
    pub fn copy_2d<T: Pod>(
        &self,
        source: &(impl CopySource<T> + ?Sized),
        target: &mut (impl CopyTarget<T> + ?Sized),
        shape: Copy2d,
    ) -> Result<()> {
        if shape.width == 0 || shape.height == 0 {
            return Ok(());
        }
        let ((source, len), room) = (source.source(Sealed), target.source(Sealed).1);
        let checked = shape
            .check("source", shape.source_pitch, len)
            .and_then(|()| shape.check("target", shape.target_pitch, room));
        let copy = |()| {
            if size_of::<T>() == 0 {
                return Ok(());
            }
            let target = target.target(Sealed);
            self.in_context_of(&[source.on_device(), target.on_device()], |stream| {
                stream.copy_rectangle(source, target, shape.in_bytes(size_of::<T>()))
            })
        };
        checked.and_then(copy).doing(format_args!(
            "copy {} rows of {} elements",
            shape.height, shape.width
        ))
    }

    /// If any end is on a device, one is in this stream's context.
    fn copy_rectangle(
        &self,
        source: Endpoint<'_, &[u8]>,
        target: Endpoint<'_, &mut [u8]>,
        shape: Copy2d,
    ) -> Result<()> {
        let bytes = shape.bytes();
        if source.on_device().or(target.on_device()).is_none() {
            return self.on_host(source, target, |from, to| shape.copy_rows(from, to));
        }
        match (source, target) {
            (Endpoint::Buffer(from), Endpoint::Buffer(to)) => self.queue_rectangle(from, to, shape),
            (Endpoint::Slice(from), Endpoint::Buffer(to)) => {
                let Some(capture) = self.queue().capture()? else {
                    return self.upload_rectangle(from, to, shape);
                };
                let packed = self.frozen(bytes, |packed| {
                    shape.packing().copy_rows(as_uninit(from), packed)
                })?;
                self.queue_rectangle(packed.region(bytes), to, shape.unpacking())?;
                let rows =
                    (0..shape.height).map(|row| to.part(row * shape.target_pitch, shape.width));
                foreign_capture::uploaded(&capture, &packed, to, rows)
            }
            (Endpoint::Buffer(from), Endpoint::Slice(to)) => {
                self.queue().refuse_capture(NO_SLICE_IN_GRAPH)?;
                self.download_rectangle(from, to, shape)
            }
            (Endpoint::Slice(_), Endpoint::Slice(_)) => unreachable!("both are on the host"),
        }
    }

    /// Each band is packed on the host, uploaded like any slice, and spread out on the device.
    fn upload_rectangle(&self, source: &[u8], target: Region<'_>, shape: Copy2d) -> Result<()> {
        let whole = target.part(0, shape.span(shape.target_pitch));
        let (operand, mut packed) = (whole.access(shape.target_mode()), Vec::new());
        self.in_bands(shape, operand, UPLOAD_AGAIN, |row, band| {
            let mut from = &source[row * shape.source_pitch..][..band.span(band.source_pitch)];
            let to = target.part(row * shape.target_pitch, band.span(band.target_pitch));
            if from.len() > band.bytes() {
                packed.resize(band.bytes(), 0);
                band.packing().copy_rows(from, &mut packed);
                from = &packed;
            }
            if to.bytes() == band.bytes() {
                return transfer::upload(self, from, to);
            }
            let stop = self.stopover(band)?;
            transfer::upload(self, from, stop.region(band.bytes()))?;
            self.queue_rectangle(stop.region(band.bytes()), to, band.unpacking())
        })
    }

    /// Each band is packed on the device, downloaded like any slice, and spread out on the host.
    fn download_rectangle(
        &self,
        source: Region<'_>,
        target: &mut [u8],
        shape: Copy2d,
    ) -> Result<()> {
        let operand = source.part(0, shape.span(shape.source_pitch)).read();
        let mut packed = Vec::new();
        self.in_bands(shape, operand, NO_SLICE_IN_GRAPH, |row, band| {
            let mut from = source.part(row * shape.source_pitch, band.span(band.source_pitch));
            let to = &mut target[row * shape.target_pitch..][..band.span(band.target_pitch)];
            let stop;
            if from.bytes() > band.bytes() {
                stop = self.stopover(band)?;
                self.queue_rectangle(from, stop.region(band.bytes()), band.packing())?;
                from = stop.region(band.bytes());
            }
            if to.len() == band.bytes() {
                return self.copy_bytes(Endpoint::Buffer(from), Endpoint::Slice(to));
            }
            packed.resize(band.bytes(), 0);
            self.copy_bytes(Endpoint::Buffer(from), Endpoint::Slice(&mut packed))?;
            band.unpacking().copy_rows(&packed, to);
            Ok(())
        })
    }

    /// Calls `copy` with the first row and the shape of each band, all as one operation with this operand.
    fn in_bands(
        &self,
        shape: Copy2d,
        operand: Operand<'_>,
        instead_of_capture: &'static str,
        mut copy: impl FnMut(usize, Copy2d) -> Result<()>,
    ) -> Result<()> {
        let rows = (BAND / shape.width).max(1);
        if shape.height <= rows
            || shape.span(shape.source_pitch.max(shape.target_pitch)) == shape.bytes()
        {
            return copy(0, shape);
        }
        let operands = [operand];
        let operation = Operation::copy(&operands).uncapturable(instead_of_capture);
        self.queue()
            .submit_unlocked(operation, Holder::Transfer, |_| {
                (0..shape.height).step_by(rows).try_for_each(|row| {
                    let height = rows.min(shape.height - row);
                    copy(row, Copy2d { height, ..shape })
                })
            })?
    }

    /// Device memory for a band's rows with no gaps.
    fn stopover(&self, band: Copy2d) -> Result<Place> {
        allocate::device(
            self.context(),
            Some(self.queue()),
            kinds::DEVICE,
            band.bytes(),
        )
    }

    fn queue_rectangle(&self, source: Region<'_>, target: Region<'_>, shape: Copy2d) -> Result<()> {
        let (from, to) = (
            source.part(0, shape.span(shape.source_pitch)),
            target.part(0, shape.span(shape.target_pitch)),
        );
        let memory_type = |end: Region<'_>| match end.is_on_host() {
            true => CUmemorytype::CU_MEMORYTYPE_HOST,
            false => CUmemorytype::CU_MEMORYTYPE_DEVICE,
        };
        let rows = |first: usize, count: usize| {
            let (from, to) = (
                from.part(first * shape.source_pitch, 0),
                to.part(first * shape.target_pitch, 0),
            );
            let pitch = |pitch| if count == 1 { shape.width } else { pitch };
            sys::CUDA_MEMCPY2D {
                srcMemoryType: memory_type(from),
                srcHost: from.host_pointer().cast(),
                srcDevice: from.address(),
                srcPitch: pitch(shape.source_pitch),
                dstMemoryType: memory_type(to),
                dstHost: to.host_pointer().cast(),
                dstDevice: to.address(),
                dstPitch: pitch(shape.target_pitch),
                WidthInBytes: shape.width,
                Height: count,
                ..Default::default()
            }
        };
        let copy = |stream| {
            // SAFETY: `submit` gives a live stream, and orders and keeps both regions, which hold all the rows.
            let copy = |first, count| unsafe {
                let rows = rows(first, count);
                if is_between_contexts(from, to) {
                    let rows = as_peer_copy(&rows, from.context(), to.context());
                    call!(cuMemcpy3DPeerAsync(&rows, stream))
                } else {
                    call!(cuMemcpy2DAsync_v2(&rows, stream))
                }
            };
            match copy(0, shape.height) {
                // The driver may refuse a pitch that is very large, or that it did not choose itself.
                Err(error) if error.code() == Some(CUresult::CUDA_ERROR_INVALID_VALUE) => {
                    (0..shape.height).try_for_each(|row| copy(row, 1))
                }
                result => result,
            }
        };
        let operands = [from.read(), to.access(shape.target_mode())];
        self.submit(copy_operation(&operands, from, to), copy)
    }
}

/// The same rows of device memory as one plane, since the driver has no two-dimensional copy between contexts.
fn as_peer_copy(
    rows: &sys::CUDA_MEMCPY2D,
    source: &Context,
    target: &Context,
) -> sys::CUDA_MEMCPY3D_PEER {
    sys::CUDA_MEMCPY3D_PEER {
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
        srcDevice: rows.srcDevice,
        srcContext: source.as_raw(),
        srcPitch: rows.srcPitch,
        srcHeight: rows.Height,
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
        dstDevice: rows.dstDevice,
        dstContext: target.as_raw(),
        dstPitch: rows.dstPitch,
        dstHeight: rows.Height,
        WidthInBytes: rows.WidthInBytes,
        Height: rows.Height,
        Depth: 1,
        ..Default::default()
    }
}
