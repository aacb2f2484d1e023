//! The shape of a grid, a cluster or a block.

use std::fmt;

/// An extent in one, two or three dimensions. Axes left out are 1.
///
/// ```
/// use cuda_driver::Dim;
///
/// assert_eq!(Dim::from((640, 480)), Dim { x: 640, y: 480, z: 1 });
/// ```
#[doc(alias = "dim3")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim {
    /// The extent along the axis that varies fastest.
    pub x: usize,
    /// The extent along the second axis.
    pub y: usize,
    /// The extent along the third axis.
    pub z: usize,
}

impl Dim {
    #[inline]
    pub(crate) fn axes(self) -> [usize; 3] {
        [self.x, self.y, self.z]
    }
}

impl From<usize> for Dim {
    #[inline]
    fn from(x: usize) -> Self {
        Self { x, y: 1, z: 1 }
    }
}

impl From<(usize, usize)> for Dim {
    #[inline]
    fn from((x, y): (usize, usize)) -> Self {
        Self { x, y, z: 1 }
    }
}

impl From<(usize, usize, usize)> for Dim {
    #[inline]
    fn from((x, y, z): (usize, usize, usize)) -> Self {
        Self { x, y, z }
    }
}

impl From<[usize; 3]> for Dim {
    #[inline]
    fn from([x, y, z]: [usize; 3]) -> Self {
        Self { x, y, z }
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {} x {}", self.x, self.y, self.z)
    }
}
