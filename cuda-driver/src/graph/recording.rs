//! Running a closure so that its work goes into a graph.

use std::sync::Arc;

use crate::alloc::arena::{Arena, Spent};
use crate::alloc::temporaries::ArenaLease;
use crate::error::{Doing, Error, Result};
use crate::order::Recorded;
use crate::runtime::locks::{Mutex, rank};
use crate::stream::Stream;

/// How to [capture](Stream::capture_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CaptureOptions {
    parallel: bool,
    arena: Option<Arena>,
}

impl CaptureOptions {
    /// As [`Stream::capture`] does it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to capture as [`Stream::capture_parallel`] does.
    pub fn parallel(self, parallel: bool) -> Self {
        Self { parallel, ..self }
    }

    /// Takes the temporaries from an arena that other graphs share. One capture at a time can use it.
    pub fn arena(self, arena: &Arena) -> Self {
        Self {
            arena: Some(arena.clone()),
            ..self
        }
    }
}

/// What a capture made. It must be dropped where the driver may be called, after its replays have finished.
pub(super) struct Recording {
    pub(super) recorded: Recorded,
    /// The driver does not let two threads at one graph.
    pub(super) graph_lock: Mutex<(), { rank::DRIVER_OBJECT }>,
    /// The shared arenas that a replay overwrites.
    pub(super) arenas: Vec<Arena>,
    _spent: Vec<Spent>,
}

pub(super) fn record<R, E: From<Error>>(
    stream: &Stream,
    options: &CaptureOptions,
    body: impl FnOnce(&Stream) -> Result<R, E>,
) -> Result<(Arc<Recording>, R), E> {
    let lease = ArenaLease::new(stream, options.arena.as_ref()).doing("begin a capture")?;
    let open = stream
        .queue()
        .begin_capture(options.parallel)
        .doing("begin a capture")?;
    lease.serve(&open.capture);
    let value = body(stream)?;
    let arenas = lease.finish(stream).doing("end a capture")?;
    let spent = lease.spent();
    let recorded = open.end().doing("end a capture")?;
    Ok((
        Arc::new(Recording {
            recorded,
            graph_lock: Mutex::default(),
            arenas,
            _spent: spent,
        }),
        value,
    ))
}
