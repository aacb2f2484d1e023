//! The bounded launch queue of each stream.
//!
//! A call that adds work to a full stream blocks until the oldest operation has finished. Meanwhile the driver also
//! blocks other threads that query that stream, record an event on it or make it wait for one, and those that make or
//! destroy things in its context.

use std::collections::VecDeque;

use cuda_sys::CUstream;

use crate::call::Call;
use crate::past::OpId;
use crate::table::Status;

/// The calls that wait for every thread that is blocked in the current context, by the start of their names.
const EXCLUSIVE: [&str; 11] = [
    "cuEventCreate",
    "cuEventDestroy",
    "cuStreamCreate",
    "cuStreamDestroy",
    "cuStreamBeginCapture",
    "cuMemHostAlloc",
    "cuMemAlloc_v2",
    "cuGraphInstantiate",
    "cuGraphExecDestroy",
    "cuLaunchHostFunc",
    "cuModuleGetFunction",
];

#[derive(Default)]
pub(crate) struct Room {
    /// The stream's operations that may not have finished, oldest first.
    queued: VecDeque<OpId>,
    /// The operation that a blocked thread is waiting for, or last waited for.
    awaited: Option<OpId>,
}

impl Room {
    pub fn take(&mut self, op: OpId) {
        self.queued.push_back(op);
    }
}

impl Call {
    /// Blocks as the driver does before it begins the call `name`.
    pub fn wait_for_blocked_threads(&mut self, name: &str) -> Status {
        let is_exclusive = EXCLUSIVE.iter().any(|start| name.starts_with(start));
        let Some((context, _)) = is_exclusive.then(|| self.current().ok()).flatten() else {
            return Ok(());
        };
        let streams = self.streams.values().filter(|it| it.context == context);
        let awaited: Vec<_> = streams.filter_map(|it| it.room.awaited).collect();
        awaited
            .into_iter()
            .try_for_each(|op| self.wait_for_room(op))
    }

    /// The stream that a call's argument means, once no other thread is blocked on it.
    pub fn unblocked_stream(&mut self, handle: CUstream) -> Status<CUstream> {
        let stream = self.stream(handle)?;
        if let Some(op) = self.streams[stream].room.awaited {
            self.wait_for_room(op)?;
        }
        self.streams.get(stream).map(|_| stream)
    }

    /// The stream that a call's argument means, once it has room for more work.
    pub fn stream_with_room(&mut self, handle: CUstream) -> Status<CUstream> {
        let stream = self.stream(handle)?;
        loop {
            let state = &mut **self;
            let found = state.streams.get_mut(stream)?;
            let room = &mut found.room;
            while room
                .queued
                .front()
                .is_some_and(|&op| state.queue.done.contains(op))
            {
                room.queued.pop_front();
            }
            let is_full =
                room.queued.len() >= state.config.launch_queue && found.capturing.is_none();
            let Some(&oldest) = room.queued.front().filter(|_| is_full) else {
                return Ok(stream);
            };
            room.awaited = Some(oldest);
            self.wait_for_room(oldest)?;
        }
    }

    fn wait_for_room(&mut self, op: OpId) -> Status {
        if self.queue.done.contains(op) {
            return Ok(());
        }
        let mut past = self.queue[op].before.clone();
        past.insert(op);
        self.stall(&past)
    }
}
