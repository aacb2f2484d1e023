//! How large a launch a kernel's 32-bit arithmetic can index.

use std::collections::BTreeMap;
use std::fmt;

/// The product of some of a launch's six extents. It prints as `gridDim.x*blockDim.x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extents(u8);

/// The name of each extent, and the most that any GPU allows.
const EXTENTS: [(&str, u32); 6] = [
    ("gridDim.x", 1 << 31),
    ("gridDim.y", 1 << 16),
    ("gridDim.z", 1 << 16),
    ("blockDim.x", 1024),
    ("blockDim.y", 1024),
    ("blockDim.z", 64),
];

impl Extents {
    pub(crate) const fn grid(axis: usize) -> Self {
        Self(1 << axis)
    }

    pub(crate) const fn block(axis: usize) -> Self {
        Self(8 << axis)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        text.split('*').try_fold(Self(0), |product, name| {
            product.times(Self(1 << EXTENTS.iter().position(|it| it.0 == name)?))
        })
    }

    /// `None` if an extent would be squared.
    pub(crate) fn times(self, other: Self) -> Option<Self> {
        (self.0 & other.0 == 0).then_some(Self(self.0 | other.0))
    }

    pub(crate) fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    fn places(self) -> impl Iterator<Item = usize> {
        (0..EXTENTS.len()).filter(move |place| self.0 & (1 << place) != 0)
    }

    /// Its value in a launch.
    pub fn of(self, grid: [usize; 3], block: [usize; 3]) -> u128 {
        let extent = |place: usize| [grid, block][place / 3][place % 3] as u128;
        self.places().map(extent).fold(1, u128::saturating_mul)
    }
}

impl fmt::Display for Extents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.places().map(|place| EXTENTS[place].0));
        f.write_str(&names.join("*"))
    }
}

/// The most that products of a launch's extents can be before an index overflows. The default has no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndexLimits(BTreeMap<Extents, u64>);

impl IndexLimits {
    /// For a kernel whose indices are not known to be wide: 2^32 threads along x.
    pub fn unknown() -> Self {
        let threads_x = Extents(Extents::grid(0).0 | Extents::block(0).0);
        Self(BTreeMap::from([(threads_x, 1 << 32)]))
    }

    /// Each product, and the most that it can be.
    pub fn iter(&self) -> impl Iterator<Item = (Extents, u64)> {
        self.0.iter().map(|(&extents, &most)| (extents, most))
    }

    /// The most blocks, and the most threads, of a launch that has no height or depth.
    pub fn along_x(&self) -> (u64, u64) {
        let least = |counts_threads: bool| {
            let limits = self.iter();
            let limits = limits.filter(|it| it.0.contains(Extents::block(0)) == counts_threads);
            limits.map(|it| it.1).min().unwrap_or(u64::MAX)
        };
        (least(false), least(true))
    }

    /// Adds a limit, unless no launch can reach it, and keeps none that another implies.
    pub(crate) fn insert(&mut self, extents: Extents, most: u64) {
        let largest = extents.places().map(|place| u128::from(EXTENTS[place].1));
        let is_implied = self.iter().any(|it| it.0.contains(extents) && it.1 <= most);
        if largest.product::<u128>() > most.into() && !is_implied {
            (self.0).retain(|&other, &mut limit| !(extents.contains(other) && most <= limit));
            self.0.insert(extents, most);
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        (other.iter()).for_each(|(extents, most)| self.insert(extents, most));
    }
}
