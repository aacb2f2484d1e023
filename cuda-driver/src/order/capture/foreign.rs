//! Finding the capture that a shared stream is in, and joining one that someone else began.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::trace::{Step, Trace};
use super::{Capture, info};
use crate::error::Result;
use crate::order::{Access, Mode, Operation, Queue, Resource};
use crate::runtime::background::RELEASES;
use crate::runtime::failure::{insist, log_failure};
use crate::runtime::table::call;
use crate::sys::{CUuserObject, CUuserObject_flags, CUuserObjectRetain_flags};

/// Every capture that we have recorded into, by the driver's id.
static CAPTURES: Mutex<BTreeMap<u64, Weak<Capture>>> = Mutex::new(BTreeMap::new());

fn captures() -> MutexGuard<'static, BTreeMap<u64, Weak<Capture>>> {
    CAPTURES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn register(capture: &Arc<Capture>) {
    captures().insert(capture.id, Arc::downgrade(capture));
}

pub(super) fn unregister(id: u64) {
    let mut captures = captures();
    if captures
        .get(&id)
        .is_some_and(|capture| capture.strong_count() == 0)
    {
        captures.remove(&id);
    }
}

/// The capture that the stream is in. The caller holds its submit lock with the context current.
pub(super) fn find_or_join(queue: &Queue) -> Result<Arc<Capture>> {
    // SAFETY: the stream is alive, its context is current, and we hold its lock.
    let info = unsafe { info(queue.raw) }?;
    let known = captures().get(&info.id).and_then(Weak::upgrade);
    let capture = known.unwrap_or_else(|| {
        // If a thread on another fork joins meanwhile, both go on with the capture that was listed first.
        let new = Capture::new(queue, &info, None, false);
        let mut captures = captures();
        let listed = captures.get(&info.id).and_then(Weak::upgrade);
        let first = listed.unwrap_or_else(|| Arc::clone(&new));
        captures.insert(info.id, Arc::downgrade(&first));
        first
    });
    if !capture.is_ours() {
        // The driver does not let two threads at one graph, so the other waits here until this one has attached.
        let mut attached = capture.attached.lock();
        if !*attached {
            attach(&capture)?;
            *attached = true;
        }
    }
    Ok(capture)
}

/// The place in someone else's capture after which wrapped memory is valid.
pub(crate) struct Arrival(Arc<Capture>, Step);

impl Queue {
    /// The present place in the capture that the stream is in.
    pub(crate) fn arrival(&self) -> Result<Arrival> {
        let _current = self.context.raw().make_current()?;
        let _state = self.timeline.submit.lock();
        // SAFETY: the stream is alive, its context is current, and we hold its lock.
        let nodes = unsafe { info(self.raw) }?.tail.into();
        Ok(Arrival(
            find_or_join(self)?,
            Step {
                lane: self.timeline.id,
                epoch: 0,
                nodes,
            },
        ))
    }
}

impl Arrival {
    /// Makes the capture's other streams wait for this place before they use `resource`.
    pub(crate) fn note(self, resource: &Arc<Resource>) {
        let Self(capture, step) = self;
        capture.note(
            &mut capture.log.lock(),
            &Operation::new(&[Access::whole(resource, Mode::Overwrite)]),
            &step,
        );
    }
}

impl Capture {
    /// Notes that someone else's capture has just allocated in `resource`, where what it writes is then unreplayed.
    pub(crate) fn note_allocation(&self, resource: &Resource) {
        let mut state = resource.state.lock();
        for trace in &mut state.traces {
            trace.allocated |= trace.capture == self.id;
        }
    }

    /// Whether this is someone else's capture, and has allocated the memory of `access`.
    pub(crate) fn has_allocated(&self, access: &Access<'_>) -> bool {
        let is_new = |trace: &Trace| trace.capture == self.id && trace.allocated;
        access
            .resource
            .is_some_and(|resource| resource.state.lock().traces.iter().any(is_new))
    }
}

/// Makes the graph own `capture`, and so all that we record into it, until its last replay has finished.
fn attach(capture: &Arc<Capture>) -> Result<()> {
    unsafe extern "system" fn detach(capture: *mut c_void) {
        // SAFETY: this is the reference that `attach` gave away, and the driver calls us once.
        let capture = unsafe { Arc::from_raw(capture.cast_const().cast::<Capture>()) };
        // The driver must not be called from here.
        RELEASES.soon(capture.context, move || drop(capture));
    }

    let reference = Arc::into_raw(Arc::clone(capture));
    let mut object = CUuserObject::default();
    let flags = CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC.0;
    // SAFETY: the object takes over `reference` if it is created, and otherwise we take it back. The graph
    // is being captured, which allows this, and takes over our one reference to the object unless that fails.
    unsafe {
        call!(cuUserObjectCreate(
            &mut object,
            reference.cast_mut().cast(),
            Some(detach),
            1,
            flags
        ))
        .inspect_err(|_| drop(Arc::from_raw(reference)))?;
        call!(cuGraphRetainUserObject(
            capture.graph,
            object,
            1,
            CUuserObjectRetain_flags::CU_GRAPH_USER_OBJECT_MOVE.0
        ))
        .inspect_err(|_| {
            log_failure(
                "a user object",
                insist(|| call!(cuUserObjectRelease(object, 1))),
            )
        })
    }
}
