//! Cutting a buffer into buffers.

use std::ops::Range;

use bytemuck::Pod;

use super::device::DeviceBuffer;
use crate::alloc::place::Place;
use crate::error::{Error, IntoRawError, Result};

impl<T: Pod> DeviceBuffer<T> {
    /// Makes a buffer of each range, with no copy, as for weights that were loaded as one upload.
    ///
    /// The parts are owned and ordered apart, and cost a launch what any buffer does. The allocation is released with the
    /// last of them. The ranges may come in any order and leave gaps. For parts of several types, cut bytes and use
    /// [`into_cast`](Self::into_cast).
    ///
    /// ```
    /// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
    /// # let stream = cuda_driver::Context::primary(0)?.create_stream()?;
    /// let parts = stream.upload(&[1, 2, 3, 4, 5])?.into_parts([3..5, 0..2])?;
    /// assert_eq!(stream.download(&parts[0])?, [4, 5]);
    /// # Ok::<(), cuda_driver::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a range is out of bounds or overlaps another, or the buffer was allocated in a capture, belongs to a module or
    /// is used by a graph. The error gives the buffer back.
    pub fn into_parts(
        mut self,
        ranges: impl IntoIterator<Item = Range<usize>>,
    ) -> Result<Vec<Self>, IntoRawError<Self>> {
        let ranges = Vec::from_iter(ranges);
        self.cut(&ranges)
            .map_err(|error| IntoRawError::doing(self, error, "cut a buffer into parts"))
    }

    fn cut(&mut self, ranges: &[Range<usize>]) -> Result<Vec<Self>> {
        ranges
            .iter()
            .try_for_each(|range| self.try_slice(range.clone()).map(drop))?;
        let mut sorted = Vec::from_iter(ranges.iter().filter(|range| !range.is_empty()));
        sorted.sort_unstable_by_key(|range| range.start);
        if let Some([first, second]) = sorted.windows(2).find(|pair| pair[0].end > pair[1].start) {
            return Err(Error::invalid(format!(
                "the ranges {first:?} and {second:?} overlap"
            )));
        }
        self.memory.check_whole_and_sole()?;
        let size = size_of::<T>();
        let bytes = Vec::from_iter(
            ranges
                .iter()
                .map(|range| range.start * size..range.end * size),
        );
        let resources = self.memory.place.resource.parts(&bytes)?.into_iter();
        let parts = resources
            .zip(ranges)
            .map(|(resource, range)| Self::new(Place::from(resource).into(), range.len()));
        Ok(parts.collect())
    }
}
