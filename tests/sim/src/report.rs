//! What the simulator tells a test: findings, leaks and counts.

use std::collections::BTreeMap;
use std::fmt;

/// Something that a correct program never does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The class of mistake.
    pub kind: FindingKind,
    /// The operations and addresses involved.
    pub message: String,
}

/// The classes of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FindingKind {
    /// Two accesses to the same bytes, one of them a write, with nothing to order them.
    /// Stream-ordered allocations and frees count as writes. Also two calls on one graph at once,
    /// and a green context that is current on two threads.
    Race,
    /// An access outside every allocation, or to one that the device may not reach.
    OutOfBounds,
    /// An access to, or a second free of, memory that is not allocated at that point.
    FreedMemory,
    /// A handle that was destroyed or never existed.
    StaleHandle,
    /// A synchronous free, unregister, unmap or unload that did not wait for work on it, or the end
    /// of a green context that still has streams.
    ReleasedInUse,
    /// A kernel trapped, made a misaligned access, or gave an instruction operands that it refuses.
    Trap,
    /// Valid CUDA that the simulator does not implement.
    Unsupported,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

/// Objects of one kind that were created and never destroyed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leak {
    /// What they are, such as `"stream"` or `"device allocation"`.
    pub kind: &'static str,
    /// How many there are.
    pub count: usize,
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {}", self.count, self.kind)
    }
}

/// Counts of driver calls, failed ones included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Calls by exported name, such as `cuMemAlloc_v2`.
    pub by_name: BTreeMap<&'static str, u64>,
    /// Calls that named the null, legacy or per-thread stream.
    pub default_stream: u64,
    /// Calls that found unfinished work and waited for it.
    pub blocking: u64,
    /// Frees, unregisters and module loads that found unfinished work on the device, behind which the driver stalls every thread.
    pub stalls: u64,
}

impl Counts {
    /// All calls.
    #[must_use]
    pub fn total(&self) -> u64 {
        self.by_name.values().sum()
    }

    /// Calls whose name starts with `prefix`: `"cuEvent"`, or `"cuMemFree_v2"`.
    #[must_use]
    pub fn of(&self, prefix: &str) -> u64 {
        let matching = self
            .by_name
            .iter()
            .filter(|(name, _)| name.starts_with(prefix));
        matching.map(|(_, count)| count).sum()
    }
}

/// Bytes in use now, and the most that were in use at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Bytes in use now.
    pub current: u64,
    /// The highest value of `current`.
    pub peak: u64,
}
