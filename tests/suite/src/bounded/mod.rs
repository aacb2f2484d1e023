//! State and work per operation stay flat. Both are counted, in heap allocations and driver calls, never timed.

mod flat;
mod heap;
mod launch;
