//! What a kernel does, as far as its PTX shows.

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

/// One kernel's code for one architecture.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Behaviour {
    /// The number in the PTX's `.target`: 90 for `sm_90` and `sm_90a`.
    pub architecture: u32,
    /// The shape that its launches must have.
    pub shape: RequiredShape,
    /// The parameters that it may store through, or that it needs aligned. Any other is only read.
    pub pointers: Vec<PointerUse>,
    /// The symbol of each variable that it names, and whether it writes that variable.
    pub variables: Vec<(String, Answer)>,
    /// Whether it uses addresses of unknown origin, and so may reach any variable that [escapes](crate::Variable::escapes).
    pub follows_pointers: bool,
    /// Whether it waits for its predecessor, with `cudaGridDependencySynchronize()`.
    pub waits: Answer,
    /// Whether it uses `extern __shared__` memory.
    pub dynamic_shared: Answer,
    /// Whether it reads `threadIdx.y` and `threadIdx.z`.
    pub reads_thread_index: [Answer; 2],
    /// Whether it reads `blockIdx.y` and `blockIdx.z`.
    pub reads_block_index: [Answer; 2],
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
    /// The alignment that its widest access is certain to need, or 1.
    pub align: u32,
}

/// The largest launch in which no index that a kernel computes in 32 bits overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexLimits {
    /// For an index such as `blockIdx.x * 1024`: the most blocks along x.
    pub blocks_x: u64,
    /// For `blockIdx.x * blockDim.x`: the most threads along x.
    pub threads_x: u64,
    /// For `(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x`: the most blocks in all, times their width.
    pub threads: u64,
}

impl IndexLimits {
    /// For a kernel whose indices are all 64 bits wide.
    pub const NONE: Self = Self {
        blocks_x: u64::MAX,
        threads_x: u64::MAX,
        threads: u64::MAX,
    };

    /// For a kernel whose indices are not known to be wide.
    pub const UNKNOWN: Self = Self {
        threads_x: 1 << 32,
        ..Self::NONE
    };

    /// The limits that satisfy both.
    #[must_use]
    pub fn min(self, other: Self) -> Self {
        Self {
            blocks_x: self.blocks_x.min(other.blocks_x),
            threads_x: self.threads_x.min(other.threads_x),
            threads: self.threads.min(other.threads),
        }
    }
}

impl Default for IndexLimits {
    fn default() -> Self {
        Self::NONE
    }
}

impl Behaviour {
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
        let both = |a: [Answer; 2], b: [Answer; 2]| [either(a[0], b[0]), either(a[1], b[1])];
        let pointers = self.pointers.iter().chain(
            other
                .pointers
                .iter()
                .filter(|it| !self.pointers.contains(it)),
        );
        let pointer =
            |it: &PointerUse| match self.pointers.contains(it) && other.pointers.contains(it) {
                true => *it,
                false => PointerUse {
                    stores: it.stores.min(Answer::Unknown),
                    align: 1,
                    ..*it
                },
            };
        let mut variables = Vec::<(String, Answer)>::new();
        for (symbol, writes) in self.variables.iter().chain(&other.variables) {
            match variables.binary_search_by(|(known, _)| known.cmp(symbol)) {
                Ok(at) => variables[at].1 = variables[at].1.max(*writes),
                Err(at) => variables.insert(at, (symbol.clone(), *writes)),
            }
        }
        Self {
            architecture: self.architecture,
            shape: if self.shape == other.shape {
                self.shape
            } else {
                RequiredShape::default()
            },
            pointers: pointers.map(pointer).collect(),
            variables,
            follows_pointers: self.follows_pointers || other.follows_pointers,
            waits: either(self.waits, other.waits),
            dynamic_shared: either(self.dynamic_shared, other.dynamic_shared),
            reads_thread_index: both(self.reads_thread_index, other.reads_thread_index),
            reads_block_index: both(self.reads_block_index, other.reads_block_index),
            index_limits: self.index_limits.min(other.index_limits),
        }
    }
}
