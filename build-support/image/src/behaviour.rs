//! What a kernel does, as far as its PTX shows.

use crate::index_limits::IndexLimits;

/// Whether a kernel does something. Only `Yes` and `No` are certain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    /// No instruction of the kernel, or of a function that it calls, does it.
    #[default]
    No,
    /// The PTX does not tell.
    Unknown,
    /// An instruction does it, though perhaps not in every launch.
    Yes,
}

/// The most that a kernel may do through some addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// It does not use them.
    #[default]
    Nothing,
    /// It only loads through them.
    Reads,
    /// It may store through them.
    Writes,
}

/// One kernel's code for one architecture.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Behaviour {
    /// The number in the PTX's `.target`: 90 for `sm_90` and `sm_90a`.
    pub architecture: u32,
    /// The shape that its launches must have.
    pub shape: RequiredShape,
    /// The parameters that it may store through, or is certain to load through. Any other is at most read.
    pub pointers: Vec<PointerUse>,
    /// The symbol of each variable that it names, and whether it writes that variable.
    pub variables: Vec<(String, Answer)>,
    /// What it does through addresses of unknown origin, and so may do to any variable that [escapes](crate::Variable::escapes).
    pub follows_pointers: Reach,
    /// Whether it may change what no address leads to: it prints, allocates or writes a surface.
    pub has_effects: bool,
    /// Whether it waits for its predecessor, with `cudaGridDependencySynchronize()`.
    pub waits: Answer,
    /// Whether it uses `extern __shared__` memory.
    pub dynamic_shared: Answer,
    /// Whether it reads `threadIdx` along x, y and z. That is unknown if it may tell threads apart by other means.
    pub reads_thread_index: [Answer; 3],
    /// The same for `blockIdx`.
    pub reads_block_index: [Answer; 3],
    /// How large a grid its 32-bit arithmetic can index.
    pub index_limits: IndexLimits,
}

/// What a kernel's directives demand of a launch, and the driver has no query for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequiredShape {
    /// The only block allowed (`.reqntid`).
    pub block: Option<[u32; 3]>,
    /// Whether the driver reads the grid as a number of clusters (`.blocksareclusters`, from `__block_size__`).
    pub grid_counts_clusters: bool,
}

/// What a kernel does through a pointer among its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PointerUse {
    /// The parameter's position.
    pub param: usize,
    /// Where the pointer is in the parameter. `None` stands for every pointer in a struct.
    pub offset: Option<u64>,
    /// Whether it stores through it.
    pub stores: Answer,
    /// The alignment that it is certain to need, which may be 1. It is 0 if no access is certain to go through it.
    pub align: u32,
}

impl Behaviour {
    /// Of a kernel whose code could not be read.
    pub fn unknown() -> Self {
        Self {
            follows_pointers: Reach::Writes,
            has_effects: true,
            waits: Answer::Unknown,
            dynamic_shared: Answer::Unknown,
            reads_thread_index: [Answer::Unknown; 3],
            reads_block_index: [Answer::Unknown; 3],
            index_limits: IndexLimits::unknown(),
            ..Self::default()
        }
    }

    /// Whether the kernel may change any memory that outlasts it.
    pub fn may_write(&self) -> bool {
        self.follows_pointers == Reach::Writes
            || self.pointers.iter().any(|it| it.stores != Answer::No)
            || self.variables.iter().any(|it| it.1 != Answer::No)
    }

    /// What it does through addresses that may be a variable's: those of unknown origin, and those in its parameters
    /// that `is_pointer` does not vouch for, given a parameter's position and an offset in it.
    pub fn reach(&self, is_pointer: impl Fn(usize, u64) -> bool) -> Reach {
        let reach = |it: &PointerUse| match (it.offset, it.stores) {
            (Some(offset), _) if it.align == 0 || is_pointer(it.param, offset) => Reach::Nothing,
            // Through a pointer whose place is not known, the origin is not either.
            (None, _) => Reach::Nothing,
            (_, Answer::No) => Reach::Reads,
            _ => Reach::Writes,
        };
        (self.pointers.iter().map(reach)).fold(self.follows_pointers, Reach::max)
    }

    /// Whether the kernel stores through the pointer at `offset` in a parameter.
    pub fn stores(&self, param: usize, offset: u64) -> Answer {
        let covers =
            |it: &&PointerUse| it.param == param && it.offset.is_none_or(|at| at == offset);
        let answers = self.pointers.iter().filter(covers).map(|it| it.stores);
        answers.max().unwrap_or_default()
    }

    /// What holds of a kernel that has one of the two behaviours.
    #[must_use]
    pub fn either(self, other: Self) -> Self {
        let either = |a: Answer, b: Answer| if a == b { a } else { Answer::Unknown };
        let both = |a: [Answer; 3], b: [Answer; 3]| [0, 1, 2].map(|axis| either(a[axis], b[axis]));
        let mut pointers = Vec::<(_, [(Answer, u32); 2])>::new();
        for (side, behaviour) in [&self, &other].into_iter().enumerate() {
            for it in &behaviour.pointers {
                entry(&mut pointers, (it.param, it.offset))[side] = (it.stores, it.align);
            }
        }
        let pointer = |((param, offset), [a, b]): (_, [(Answer, u32); 2])| PointerUse {
            param,
            offset,
            stores: either(a.0, b.0),
            align: a.1.min(b.1).max((a.1 | b.1).min(1)),
        };
        let mut index_limits = self.index_limits;
        index_limits.add(&other.index_limits);
        let mut variables = Vec::<(_, Answer)>::new();
        for (symbol, writes) in self.variables.iter().chain(&other.variables) {
            let known = entry(&mut variables, symbol.clone());
            *known = (*known).max(*writes);
        }
        Self {
            architecture: self.architecture,
            shape: if self.shape == other.shape {
                self.shape
            } else {
                RequiredShape::default()
            },
            pointers: pointers.into_iter().map(pointer).collect(),
            variables,
            follows_pointers: self.follows_pointers.max(other.follows_pointers),
            has_effects: self.has_effects || other.has_effects,
            waits: either(self.waits, other.waits),
            dynamic_shared: either(self.dynamic_shared, other.dynamic_shared),
            reads_thread_index: both(self.reads_thread_index, other.reads_thread_index),
            reads_block_index: both(self.reads_block_index, other.reads_block_index),
            index_limits,
        }
    }
}

/// The value of `key` in a list that is sorted by key. A `BTreeMap` would do, but every user would
/// compile one for each of these short lists.
fn entry<K: Ord, V: Default>(list: &mut Vec<(K, V)>, key: K) -> &mut V {
    let at = list.partition_point(|(known, _)| *known < key);
    if list.get(at).is_none_or(|(known, _)| *known != key) {
        list.insert(at, (key, V::default()));
    }
    &mut list[at].1
}
