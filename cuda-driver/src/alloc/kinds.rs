//! The kinds of memory, each as what ordering has to know of it.

use crate::order::Properties;

pub(crate) const DEVICE: &Properties = &Properties {
    is_on_host: false,
    is_scratch: false,
    can_shrink: false,
    no_writes: None,
    no_kernel_writes: None,
    no_access: None,
    not_in_our_captures: None,
    not_in_foreign_captures: None,
};

/// Addresses of which only the start has memory.
pub(crate) const GROWABLE: &Properties = &Properties {
    can_shrink: true,
    ..*DEVICE
};

/// Device memory that others may be reading.
pub(crate) const READ_ONLY: &Properties = &Properties {
    no_writes: Some("the buffer was wrapped or imported as read-only; copy it to change it"),
    ..*DEVICE
};

/// Kernels may have the first value of a `const` variable compiled in, and would see a mix of that and a new one.
pub(crate) const CONST_VARIABLE: &Properties = &Properties {
    no_writes: Some(
        "the buffer is a variable that is `const` in C++, and so read-only; remove the `const` to change it",
    ),
    ..*DEVICE
};

/// CUDA lets only the host change a `__constant__` variable.
pub(crate) const CONSTANT_MEMORY: &Properties = &Properties {
    no_kernel_writes: Some(
        "a mutable argument is a `__constant__` variable, which kernels must not write; \
         write to another buffer, and copy that to the variable",
    ),
    ..*DEVICE
};

/// Device memory that is only valid for a lifetime.
pub(crate) const BORROWED: &Properties = &Properties {
    not_in_our_captures: Some(
        "a graph could outlive borrowed memory; wrap it with a release closure, or copy it first",
    ),
    ..*DEVICE
};

/// An arena that several graphs share.
pub(super) const SCRATCH: &Properties = &Properties {
    is_scratch: true,
    ..*DEVICE
};

/// What is left of a buffer in such an arena after its capture has failed.
pub(super) const VOID: &Properties = &Properties {
    no_access: Some("the buffer was allocated in a capture that failed"),
    ..*DEVICE
};

/// Host memory that nobody changes after it is filled.
pub(crate) const FROZEN: &Properties = &Properties {
    is_on_host: true,
    ..*DEVICE
};

/// Host memory that the host may look at through a guard.
pub(crate) const PINNED: &Properties = &Properties {
    not_in_foreign_captures: Some(
        "someone else is capturing the stream, and a pinned buffer's guards could not wait for their replays; \
         copy from a slice or through a device buffer",
    ),
    ..*FROZEN
};
