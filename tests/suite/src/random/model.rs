//! The specification: memory on the CPU, in which every call has finished when it returns.

use std::ops::{Range, RangeInclusive};

use crate::mix::mixed;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Known(u32),
    Unspecified,
    /// Allocated in a capture, and neither replayed nor overwritten since.
    Unborn,
}

/// Some elements of one of the model's memories.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub memory: usize,
    pub start: usize,
    pub len: usize,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.len
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.memory == other.memory
            && self.start.max(other.start) < self.range().end.min(other.range().end)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Read,
    Update,
    Overwrite,
    Disjoint,
}

/// What a call does. A graph is a list of these.
#[derive(Clone, Copy, Debug)]
#[rustfmt::skip]
pub enum Effect {
    /// An access that changes nothing.
    Touch(Span, Mode),
    Set(Span, Cell),
    /// Rows of `width` elements. Each span ends with its last row.
    Copy { from: Span, to: Span, width: usize, pitches: [usize; 2] },
    Mix { a: Span, b: Span, out: Span, salt: u32 },
    /// Mixes `a` into one page of a disjoint view. With no salt, it may or may not.
    Page { a: Span, pool: Span, page: Span, salt: Option<u32> },
    /// A host closure runs, or if this is false, may run.
    Closure(bool),
}

impl Effect {
    pub fn copy(from: Span, to: Span) -> Self {
        let (width, pitches) = (to.len, [to.len; 2]);
        Self::Copy {
            from,
            to,
            width,
            pitches,
        }
    }

    pub fn accesses(self) -> impl Iterator<Item = (Span, Mode)> {
        let read = |span| Some((span, Mode::Read));
        let accesses = match self {
            Self::Touch(span, mode) => [Some((span, mode)), None, None],
            Self::Set(span, _) => [Some((span, Mode::Overwrite)), None, None],
            Self::Copy {
                from,
                to,
                width,
                pitches,
            } => {
                let gaps = pitches[1] > width && to.len > width;
                let mode = if gaps { Mode::Update } else { Mode::Overwrite };
                [read(from), Some((to, mode)), None]
            }
            Self::Mix { a, b, out, .. } => [read(a), read(b), Some((out, Mode::Update))],
            Self::Page { a, pool, .. } => [read(a), Some((pool, Mode::Disjoint)), None],
            Self::Closure(_) => [None; 3],
        };
        accesses.into_iter().flatten()
    }

    /// What is known after a call with this effect has failed, and so may have done any part of it.
    pub fn in_doubt(self) -> Vec<Self> {
        let doubt = |(span, mode)| match mode {
            Mode::Read => Self::Touch(span, mode),
            _ => Self::Set(span, Cell::Unspecified),
        };
        match self {
            Self::Closure(_) => vec![Self::Closure(false)],
            Self::Page { a, pool, page, .. } => vec![Self::Page {
                a,
                pool,
                page,
                salt: None,
            }],
            _ => self.accesses().map(doubt).collect(),
        }
    }
}

pub fn accesses(effects: &[Effect]) -> impl Iterator<Item = (Span, Mode)> {
    effects.iter().flat_map(|effect| effect.accesses())
}

/// Whether the two touch some of the same elements, and one writes them.
pub fn conflict(ours: &[Effect], theirs: &[Effect]) -> bool {
    meet(ours, theirs, &[Mode::Read])
}

/// Whether the library orders the two, which it does not for two disjoint views.
pub fn are_ordered(ours: &[Effect], theirs: &[Effect]) -> bool {
    meet(ours, theirs, &[Mode::Read, Mode::Disjoint])
}

/// Whether the two touch some of the same elements, other than both in one of the `harmless` modes.
fn meet(ours: &[Effect], theirs: &[Effect], harmless: &[Mode]) -> bool {
    accesses(ours).any(|(span, mode)| {
        accesses(theirs).any(|(other, other_mode)| {
            span.overlaps(other) && !(mode == other_mode && harmless.contains(&mode))
        })
    })
}

#[derive(Clone, Default)]
pub struct Model {
    memories: Vec<Vec<Cell>>,
    pinned: Vec<usize>,
    closures: [usize; 2],
}

impl Model {
    pub fn add(&mut self, cells: impl IntoIterator<Item = Cell>, pinned: bool) -> Span {
        let memory = self.memories.len();
        self.memories.push(cells.into_iter().collect());
        self.pinned.extend(pinned.then_some(memory));
        let (start, len) = (0, self.memories[memory].len());
        Span { memory, start, len }
    }

    pub fn cells(&self, span: Span) -> &[Cell] {
        &self.memories[span.memory][span.range()]
    }

    /// How often host closures have run.
    pub fn closures(&self) -> RangeInclusive<usize> {
        self.closures[0]..=self.closures[1]
    }

    pub fn touches_pinned(&self, effects: &[Effect]) -> bool {
        accesses(effects).any(|(span, _)| self.pinned.contains(&span.memory))
    }

    pub fn touches_unborn(&self, effects: &[Effect]) -> bool {
        accesses(effects).any(|(span, _)| self.cells(span).contains(&Cell::Unborn))
    }

    /// Whether applying `effects` now would read what holds nothing yet.
    pub fn reads_unborn(&self, effects: &[Effect]) -> bool {
        let mut trial = self.touches_unborn(effects).then(|| self.clone());
        trial.as_mut().is_some_and(|trial| {
            effects.iter().any(|&effect| {
                let reads = effect.accesses().any(|(span, mode)| {
                    mode != Mode::Overwrite && trial.cells(span).contains(&Cell::Unborn)
                });
                trial.apply(effect);
                reads
            })
        })
    }

    pub fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Touch(..) => {}
            Effect::Set(span, cell) => self.memories[span.memory][span.range()].fill(cell),
            Effect::Copy {
                from,
                to,
                width,
                pitches,
            } => {
                let source = self.cells(from).to_vec();
                let rows = self.memories[to.memory][to.range()].chunks_mut(pitches[1]);
                for (to, from) in rows.zip(source.chunks(pitches[0])) {
                    to[..width].copy_from_slice(&from[..width]);
                }
            }
            Effect::Mix { a, b, out, salt } => {
                for index in 0..out.len {
                    let cell = match [a, b, out].map(|span| self.cells(span)[index]) {
                        [Cell::Known(a), Cell::Known(b), Cell::Known(out)] => {
                            Cell::Known(mixed(salt, a, b, out))
                        }
                        _ => Cell::Unspecified,
                    };
                    self.memories[out.memory][out.start + index] = cell;
                }
            }
            Effect::Page {
                a, page: out, salt, ..
            } => self.apply(match salt {
                Some(salt) => Effect::Mix { a, b: a, out, salt },
                None => Effect::Set(out, Cell::Unspecified),
            }),
            Effect::Closure(surely) => {
                self.closures[0] += usize::from(surely);
                self.closures[1] += 1;
            }
        }
    }
}

/// Compares what the library gave with the model's cells. Returns how many of them were specified.
pub fn compare(expected: &[Cell], actual: &[u32]) -> Result<usize, String> {
    let mut known = 0;
    for (index, (cell, actual)) in expected.iter().zip(actual).enumerate() {
        match cell {
            Cell::Known(value) if value == actual => known += 1,
            Cell::Known(value) => {
                return Err(format!("element {index} is {actual:#x}, not {value:#x}"));
            }
            _ => {}
        }
    }
    match expected.len() == actual.len() {
        true => Ok(known),
        false => Err(format!("{} elements, not {}", actual.len(), expected.len())),
    }
}
