//! Sets of operations, which is all that happens-before needs.
//!
//! Operations are numbered as they are queued. Each one carries the set of those that it must
//! follow, and so does each stream, each event and the host. Old operations are in every set that
//! is still growing, so a set is a bound plus a short bitmap, however many streams there have been.

use smallvec::SmallVec;

/// An operation's place in the order of queueing.
pub(crate) type OpId = u64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Past {
    /// The number of leading words that are full, and so not stored.
    full: u64,
    words: SmallVec<[u64; 4]>,
}

impl Past {
    /// Every operation before `end`.
    pub fn below(end: OpId) -> Self {
        let words = smallvec::smallvec![(1 << (end % 64)) - 1];
        Self {
            full: end / 64,
            words,
        }
    }

    /// Every operation before this one is in the set.
    pub fn floor(&self) -> OpId {
        self.full * 64 + u64::from(self.word(self.full).trailing_ones())
    }

    pub fn contains(&self, op: OpId) -> bool {
        self.word(op / 64) >> (op % 64) & 1 == 1
    }

    pub fn insert(&mut self, op: OpId) {
        if let Some(index) = (op / 64).checked_sub(self.full) {
            self.grow(op / 64 + 1);
            self.words[index as usize] |= 1 << (op % 64);
            self.shrink();
        }
    }

    pub fn join(&mut self, other: &Self) {
        if other.full > self.full {
            let covered = self.words.len().min((other.full - self.full) as usize);
            self.words.drain(..covered);
            self.full = other.full;
        }
        self.grow(other.end());
        for (index, word) in (self.full..).zip(&mut self.words) {
            *word |= other.word(index);
        }
        self.shrink();
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.words_without(other).all(|(_, word)| word == 0)
    }

    /// The members that `other` lacks, oldest first.
    pub fn without<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = OpId> + 'a {
        self.words_without(other)
            .flat_map(|(index, word)| members(index, word))
    }

    /// The newest member that `other` lacks.
    pub fn newest_without(&self, other: &Self) -> Option<OpId> {
        let (index, word) = self.words_without(other).rfind(|&(_, word)| word != 0)?;
        Some(index * 64 + u64::from(word.ilog2()))
    }

    /// One of the members that `other` lacks, chosen by `random`.
    pub fn pick_without(&self, other: &Self, random: u64) -> Option<OpId> {
        let count = |word: u64| u64::from(word.count_ones());
        let total = self.words_without(other).map(|(_, word)| count(word)).sum();
        let mut rank = random.checked_rem(total)?;
        for (index, word) in self.words_without(other) {
            if rank < count(word) {
                return members(index, word).nth(rank as usize);
            }
            rank -= count(word);
        }
        None
    }

    fn words_without<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl DoubleEndedIterator<Item = (u64, u64)> + 'a {
        (other.full..self.end()).map(|index| (index, self.word(index) & !other.word(index)))
    }

    fn word(&self, index: u64) -> u64 {
        match index.checked_sub(self.full) {
            Some(stored) => self.words.get(stored as usize).copied().unwrap_or(0),
            None => u64::MAX,
        }
    }

    fn end(&self) -> u64 {
        self.full + self.words.len() as u64
    }

    fn grow(&mut self, end: u64) {
        if end > self.end() {
            self.words.resize((end - self.full) as usize, 0);
        }
    }

    fn shrink(&mut self) {
        let full = self
            .words
            .iter()
            .take_while(|&&word| word == u64::MAX)
            .count();
        if full > 0 {
            self.words.drain(..full);
            self.full += full as u64;
        }
    }
}

fn members(index: u64, mut word: u64) -> impl Iterator<Item = OpId> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros())?;
        word &= word - 1;
        Some(index * 64 + u64::from(bit))
    })
}
