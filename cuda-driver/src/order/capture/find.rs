//! Finding the capture that a stream is in, and joining one that someone else began.

use std::ffi::c_void;
use std::sync::Arc;

use super::nodes::{Info, info};
use super::state::{Capture, uncapturable};
use crate::error::{Error, Result};
use crate::order::locked::Locked;
use crate::order::queue::Queue;
use crate::runtime::background::RELEASES;
use crate::runtime::failure::log_failure;
use crate::runtime::process;
use crate::runtime::table::call;
use crate::sys::{CUuserObject, CUuserObject_flags, CUuserObjectRetain_flags};

impl Queue {
    /// The capture that this thread's work on the stream goes into.
    pub(crate) fn capture(&self) -> Result<Option<Arc<Capture>>> {
        process::check()?;
        let state = self.timeline.submit.lock();
        if state.private_stream().is_some() {
            return Ok(None);
        }
        let mut locked = Locked::with(self, state)?;
        match locked.uncaptured() {
            Some(_) => Ok(None),
            None => locked.capture().map(Some),
        }
    }

    /// Fails with this advice if the stream is being captured.
    pub(crate) fn refuse_capture(&self, instead: &str) -> Result<()> {
        self.capture()?
            .map_or(Ok(()), |_| Err(uncapturable(instead)))
    }
}

impl Locked<'_> {
    /// Fails unless the stream is being captured.
    pub(super) fn capture_info(&self) -> Result<Info> {
        // SAFETY: the stream is alive, its context is current, and we hold its lock.
        unsafe { info(self.queue.raw) }
    }

    /// The capture that the stream has been found to be in.
    #[cold]
    pub(in crate::order) fn capture(&self) -> Result<Arc<Capture>> {
        let capture = match self.state.capture.and_then(Capture::find) {
            Some(ours) => ours,
            None => {
                Capture::find_or_create(self.queue.context.id(), &self.capture_info()?, None, false)
            }
        };
        if capture.is_of_another_thread() {
            let reason = "another thread is capturing this stream; use another stream, or wait for the capture to end";
            return Err(Error::capture(reason));
        }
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
        .inspect_err(|_| log_failure("a user object", call!(cuUserObjectRelease(object, 1))))
    }
}
