//! When queued work runs: only when someone waits for it, and then in a seeded order.
//!
//! As with the driver, host functions run on a thread of their own, so one may take a lock that
//! a thread holds while it queues work or polls.

use std::time::{Duration, Instant};

use cuda_sys::{CUcontext, CUresult};

use crate::access::{Accesses, Span};
use crate::call::{Call, PROGRESS, hooks};
use crate::past::{OpId, Past};
use crate::queue::Origin;
use crate::table::{Status, require};
use crate::work::{HostFunction, Work};

/// Beyond this many operations that the host has not seen finish, queueing runs the oldest.
const DEPTH: u64 = 1024;
/// How long a call that must not block gives a host function to return.
const GRACE: Duration = Duration::from_millis(20);
/// How long after the last driver call a host function runs although nobody waits for it.
const IDLE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
enum Patience {
    Endless,
    Brief,
}

impl Call {
    /// Waits for `past` as a synchronising call does.
    pub fn synchronize(&mut self, past: &Past, device: usize) -> Status {
        self.stall(past)?;
        self.queue.learn(past);
        self.synchronized.join(past);
        self.trim_to_thresholds();
        self.healthy(device)
    }

    /// Waits for `past` without promising to, so that nothing may rely on it.
    pub fn stall(&mut self, past: &Past) -> Status {
        if !past.is_within(&self.queue.done) {
            let caller = self.caller;
            self.counts.blocking += 1;
            *self.blocked.entry(caller).or_default() += 1;
        }
        self.drive(past, Patience::Endless)
    }

    /// Stalls behind all the work of `context`.
    pub fn stall_behind(&mut self, context: CUcontext) -> Status {
        let all = self.contexts.get(context)?.all_work.clone();
        // On a GPU a background thread's stall does not finish the work early for the thread that watches it.
        if self.paused.is_some_and(|thread| thread != self.caller) {
            return Ok(());
        }
        self.stall(&all)
    }

    /// Answers a query. Unfinished work runs after a few of them.
    pub fn poll(&mut self, past: &Past, device: usize) -> Status {
        if !past.is_within(&self.queue.done)
            && self.paused.is_none()
            && self.host_function().is_none()
        {
            if self.refusals_left == 0 {
                self.refusals_left = 1 + self.random() % 3;
                self.drive(past, Patience::Brief)?;
            } else {
                self.refusals_left -= 1;
            }
        }
        self.healthy(device)?;
        require(
            past.is_within(&self.queue.done),
            CUresult::CUDA_ERROR_NOT_READY,
        )?;
        self.queue.learn(past);
        Ok(())
    }

    /// Sees to it that `past` runs with no further call, since another process may be waiting for it.
    pub fn hasten(&mut self, past: Past) -> Status {
        if !self.try_to_run(&past)? && has_threads() {
            let generation = self.generation();
            std::thread::spawn(move || {
                let mut call = Self::control();
                let mut goes_on = call.generation() == generation;
                while goes_on {
                    goes_on =
                        call.wait(GRACE).is_ok() && matches!(call.try_to_run(&past), Ok(false));
                }
            });
        }
        Ok(())
    }

    /// Runs what it can of `past`, unless work is paused, and says whether that was all.
    fn try_to_run(&mut self, past: &Past) -> Status<bool> {
        if self.paused.is_none() {
            self.drive(past, Patience::Brief)?;
        }
        Ok(past.is_within(&self.queue.done))
    }

    pub fn finish(&mut self) {
        let all = Past::below(self.queue.next_id());
        // An error means that another thread has reset the simulator, which leaves nothing to run.
        let _ = self.drive(&all, Patience::Endless);
    }

    pub fn host_access(&mut self, start: u64, bytes: u64, write: bool) {
        let Some(serial) = self.memory.region(start).map(|region| region.serial) else {
            return;
        };
        let span = Span {
            serial,
            start,
            end: start + bytes,
        };
        if let Some(op) = self.host_function() {
            self.queue[op].accesses.add(span, write);
        } else {
            self.touch_from_host(Origin::host("the host"), Accesses::of(span, write));
            self.keep_up(true);
        }
    }

    /// Ends a call: bounds the queue if the call added to it, and runs due destructors.
    pub fn keep_up(&mut self, queued: bool) {
        if self.host_function().is_some() {
            return;
        }
        let next = self.queue.next_id();
        if queued && next - self.queue.known.floor() > DEPTH + 64 {
            let oldest = Past::below(next - DEPTH);
            if self.drive(&oldest, Patience::Brief).is_err() {
                return;
            }
            if oldest.is_within(&self.queue.done) {
                self.queue.learn(&oldest);
            }
        }
        while let Some(due) = self.take_due_destructor() {
            if self.drive(&due, Patience::Brief).is_err() {
                return;
            }
        }
        if !self.watched && !self.host_work.is_within(&self.queue.done) && has_threads() {
            self.watched = std::thread::Builder::new().spawn(watch).is_ok();
        }
    }

    fn drive(&mut self, target: &Past, patience: Patience) -> Status {
        let mut waiting_since = None;
        while !target.is_within(&self.queue.done) {
            if let Some(op) = self.pick(target) {
                self.start(op)?;
                continue;
            }
            let waited = waiting_since.get_or_insert_with(Instant::now).elapsed();
            if patience == Patience::Brief && (waited >= GRACE || !has_threads()) {
                break;
            }
            self.wait(GRACE)?;
        }
        Ok(())
    }

    /// An operation of `target` that can start, unless host functions or other processes hold them all up.
    fn pick(&mut self, target: &Past) -> Option<OpId> {
        let random = self.random();
        let mut op = target.pick_without(&self.queue.done, random)?;
        loop {
            let random = self.random();
            match self.queue[op].before.pick_without(&self.queue.done, random) {
                Some(earlier) => op = earlier,
                None => break,
            }
        }
        let queue = &self.queue;
        let ready = |&op: &OpId| {
            queue[op].work.as_ref().is_some_and(Work::can_start)
                && queue[op].before.is_within(&queue.done)
        };
        Some(op)
            .filter(ready)
            .or_else(|| target.without(&queue.done).find(ready))
    }

    fn start(&mut self, id: OpId) -> Status {
        self.queue[id].time = self.queue.start_time(id);
        let faulted = self.queue[id]
            .device
            .is_some_and(|device| self.healthy(device).is_err());
        match self.queue[id].work.take() {
            Some(Work::Host(function)) if !faulted => return self.start_host(id, function),
            // A fault must not leave other processes waiting.
            Some(work @ Work::Signal(_)) => self.execute(id, work),
            Some(work) if !faulted => self.execute(id, work),
            _ => {}
        }
        self.complete(id);
        Ok(())
    }

    fn start_host(&mut self, id: OpId, function: HostFunction) -> Status {
        // It may tell any thread that the work before it has finished.
        let before = self.queue[id].before.clone();
        self.queue.learn(&before);
        self.memory.host_may_change();
        if !has_threads() {
            return self.run_host(id, function);
        }
        let generation = self.generation();
        std::thread::spawn(move || {
            let mut call = Self::control();
            if call.generation() == generation && call.run_host(id, function).is_ok() {
                PROGRESS.notify_all();
            }
        });
        Ok(())
    }

    fn run_host(&mut self, id: OpId, function: HostFunction) -> Status {
        let thread = self.caller;
        self.in_host_function.insert(thread, id);
        self.unlocked(|| function.call())?;
        self.in_host_function.remove(&thread);
        self.memory.host_may_change();
        self.complete(id);
        Ok(())
    }
}

fn has_threads() -> bool {
    hooks().identity.is_none()
}

/// Runs host functions when the program has gone quiet, as it may be waiting for one of them.
fn watch() {
    let mut seen = None;
    loop {
        std::thread::sleep(IDLE);
        let mut call = Call::control();
        let target = call.host_work.clone();
        if target.is_within(&call.queue.done) || !has_threads() {
            call.watched = false;
            return;
        }
        if seen.replace(call.activity) == Some(call.activity) && call.paused.is_none() {
            // After a reset the next round finds that generation's work.
            let _ = call.drive(&target, Patience::Brief);
        }
    }
}
