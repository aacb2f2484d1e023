//! What may be done with a resource.

/// The kinds of memory are in [`kinds`](crate::alloc::kinds). Each text is the reason that a refused call gives.
pub(crate) struct Properties {
    /// Whether it is host memory, which work in any context can reach.
    pub(crate) is_on_host: bool,
    /// Whether it holds the temporaries of several graphs. It then means nothing between their replays, so only
    /// replays and the capture that allocates in it may use it.
    pub(crate) is_scratch: bool,
    /// Whether its end can lose its memory, which must not happen under a graph.
    pub(crate) can_shrink: bool,
    pub(crate) no_writes: Option<&'static str>,
    pub(crate) no_kernel_writes: Option<&'static str>,
    pub(crate) no_access: Option<&'static str>,
    pub(crate) not_in_our_captures: Option<&'static str>,
    pub(crate) not_in_foreign_captures: Option<&'static str>,
}
