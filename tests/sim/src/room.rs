//! The bounded launch queue of each stream.
//!
//! A call that adds work to a full stream blocks until the oldest operation has finished. Meanwhile the driver also
//! blocks other threads that query that stream, record an event on it or make it wait for one.

use std::collections::VecDeque;

use cuda_sys::CUstream;

use crate::call::Call;
use crate::past::OpId;
use crate::table::Status;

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
