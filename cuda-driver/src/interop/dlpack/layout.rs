//! Shapes and strides, checked so that no later arithmetic on them overflows.

use crate::error::{Error, Result};

/// The most dimensions that a tensor can have.
const MAX_DIMENSIONS: usize = 64;

/// Everything here counts elements.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) shape: Vec<usize>,
    pub(super) strides: Vec<isize>,
    pub(super) len: usize,
    /// From the lowest element to the one whose indices are all zero. Only negative strides make it positive.
    pub(super) origin: usize,
    /// From the lowest element to the end of the highest. Its size in bytes fits an `isize`.
    pub(super) span: usize,
}

pub(super) fn check_dimensions(count: usize) -> Result<()> {
    if count > MAX_DIMENSIONS {
        return Err(Error::invalid(format!(
            "it has {count} dimensions, and the limit is {MAX_DIMENSIONS}"
        )));
    }
    Ok(())
}

impl Layout {
    /// With no strides it is row-major. An element has `size` bytes.
    pub(super) fn new(shape: &[usize], strides: Option<&[isize]>, size: usize) -> Result<Self> {
        check_dimensions(shape.len())?;
        if let Some(strides) = strides.filter(|strides| strides.len() != shape.len()) {
            return Err(Error::invalid(format!(
                "it has {} dimension(s) and {} stride(s)",
                shape.len(),
                strides.len()
            )));
        }
        Self::measure(shape, strides, size).ok_or_else(|| {
            let strides = strides.map_or_else(String::new, |all| format!(" with strides {all:?}"));
            Error::invalid(format!("the size of shape {shape:?}{strides} overflows"))
        })
    }

    fn measure(shape: &[usize], strides: Option<&[isize]>, size: usize) -> Option<Self> {
        let mut row_major = vec![0; shape.len()];
        let mut count = 1isize;
        for (stride, &extent) in row_major.iter_mut().zip(shape).rev() {
            *stride = count;
            count = count.checked_mul(isize::try_from(extent.max(1)).ok()?)?;
        }
        let mut layout = Self {
            shape: shape.to_vec(),
            strides: strides.map_or(row_major, <[_]>::to_vec),
            len: 0,
            origin: 0,
            span: 0,
        };
        if shape.contains(&0) {
            return Some(layout);
        }
        (layout.len, layout.span) = (count.unsigned_abs(), 1);
        for (&extent, &stride) in shape.iter().zip(&layout.strides) {
            let reach = (extent - 1).checked_mul(stride.unsigned_abs())?;
            layout.span = layout.span.checked_add(reach)?;
            layout.origin += if stride < 0 { reach } else { 0 };
        }
        isize::try_from(layout.span.checked_mul(size)?).ok()?;
        Some(layout)
    }

    /// Whether it is row-major with no gaps. The stride of a dimension of one element means nothing.
    pub(super) fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        let is_expected = |(&extent, &stride): (&usize, &isize)| {
            let matches = extent == 1 || usize::try_from(stride) == Ok(expected);
            expected *= extent;
            matches
        };
        self.len == 0 || self.shape.iter().zip(&self.strides).rev().all(is_expected)
    }
}
