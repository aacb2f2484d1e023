//! A value for every byte offset, stored by range.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

/// Covers `0..usize::MAX`, and allocates nothing while it is in one piece.
#[derive(Default)]
pub(super) struct Ranges<T> {
    first: T,
    /// The other pieces, by where they start.
    rest: BTreeMap<usize, T>,
}

impl<T: Clone> Ranges<T> {
    pub(super) fn new(first: T) -> Self {
        Self {
            first,
            rest: BTreeMap::new(),
        }
    }

    fn at(&self, offset: usize) -> &T {
        self.rest
            .range(..=offset)
            .next_back()
            .map_or(&self.first, |(_, value)| value)
    }

    /// The pieces that overlap `range`, which must not be empty.
    pub(super) fn overlapping(&self, range: Range<usize>) -> impl Iterator<Item = &T> {
        let later = self
            .rest
            .range((Excluded(range.start), Excluded(range.end)));
        std::iter::once(self.at(range.start)).chain(later.map(|(_, value)| value))
    }

    /// Cuts pieces at the ends of `range`, and changes those inside. Returns the number of cuts.
    pub(super) fn update(&mut self, range: Range<usize>, mut change: impl FnMut(&mut T)) -> usize {
        let cuts = usize::from(self.cut(range.start)) + usize::from(self.cut(range.end));
        if range.start == 0 {
            change(&mut self.first);
        }
        self.rest
            .range_mut(range)
            .for_each(|(_, value)| change(value));
        cuts
    }

    /// Makes `range` one piece and changes it. Returns the number of cuts.
    pub(super) fn replace(&mut self, range: Range<usize>, change: impl FnMut(&mut T)) -> usize {
        let cuts = usize::from(self.cut(range.end));
        while let Some((&inner, _)) = self
            .rest
            .range((Excluded(range.start), Excluded(range.end)))
            .next()
        {
            self.rest.remove(&inner);
        }
        cuts + self.update(range, change)
    }

    /// The pieces that overlap `range`, moved so that it starts at zero.
    pub(super) fn window(&self, range: Range<usize>) -> Self {
        let later = self.rest.range((Excluded(range.start), Unbounded));
        let inside = later.take_while(|(start, _)| **start < range.end);
        Self {
            first: self.at(range.start).clone(),
            rest: inside
                .map(|(start, value)| (start - range.start, value.clone()))
                .collect(),
        }
    }

    fn cut(&mut self, offset: usize) -> bool {
        let needed = offset != 0 && offset != usize::MAX && !self.rest.contains_key(&offset);
        if needed {
            self.rest.insert(offset, self.at(offset).clone());
        }
        needed
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        std::iter::once(&self.first).chain(self.rest.values())
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = (Range<usize>, &T)> {
        let starts = std::iter::once(0).chain(self.rest.keys().copied());
        let ends = self.rest.keys().copied().chain([usize::MAX]);
        starts
            .zip(ends)
            .map(|(start, end)| start..end)
            .zip(self.values())
    }

    /// Changes every piece, and joins neighbours that come out equal.
    pub(super) fn simplify(&mut self, mut change: impl FnMut(&mut T))
    where
        T: PartialEq,
    {
        change(&mut self.first);
        let mut previous = self.first.clone();
        self.rest.retain(|_, value| {
            change(value);
            let differs = *value != previous;
            if differs {
                previous = value.clone();
            }
            differs
        });
    }
}

#[cfg(test)]
mod tests {
    use super::Ranges;

    #[test]
    fn agrees_with_a_value_per_byte() {
        let (mut ranges, mut bytes) = (Ranges::new(0u64), [0u64; 24]);
        let mut seed = 1u64;
        for step in 0..5000 {
            seed = seed
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            let start = (seed >> 33) as usize % 24;
            let range = start..start + 1 + (seed >> 45) as usize % (24 - start);
            match step % 3 {
                0 => {
                    ranges.update(range.clone(), |value| *value += 1);
                    bytes[range.clone()]
                        .iter_mut()
                        .for_each(|value| *value += 1);
                }
                1 => {
                    ranges.replace(range.clone(), |value| *value = step % 4);
                    bytes[range.clone()].fill(step % 4);
                }
                _ => ranges.simplify(|_| ()),
            }
            let mut seen: Vec<_> = ranges.overlapping(range.clone()).copied().collect();
            let mut expected = bytes[range].to_vec();
            seen.dedup();
            expected.dedup();
            assert_eq!(seen, expected);
            assert!((0..24).all(|offset| *ranges.at(offset) == bytes[offset]));
        }
    }
}
