//! The memory of a module's `__device__` and `__constant__` variables.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;

use super::device::DeviceBuffer;
use super::memory::Memory;
use super::wrapped::Returned;
use crate::alloc::place::Place;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::order::{Mode, Operand, Properties, Sharing};
use crate::runtime::ownership::ReleaseClosure;
use crate::sys::CUdeviceptr;

/// Launches use it with no borrow, and the host through one buffer at a time.
pub(crate) struct Variable {
    place: Place,
    _sharing: Sharing,
    bytes: usize,
    taken: Arc<AtomicBool>,
}

/// Lets the next buffer be taken when dropped.
struct Taken(Arc<AtomicBool>);

impl Variable {
    /// `module` is held until the variable, its buffer and the work on them are gone.
    pub(crate) fn new(
        context: &Context,
        address: CUdeviceptr,
        bytes: usize,
        kind: &'static Properties,
        module: Arc<impl Send + Sync + 'static>,
    ) -> Self {
        let backing = Returned(ReleaseClosure::new(move || drop(module)));
        let place = Place::backed(context, kind, address, bytes, backing);
        Self {
            _sharing: place.resource.share(),
            place,
            bytes,
            taken: Arc::default(),
        }
    }

    /// The variable as a buffer. Two at once could be given to one kernel, so there is only ever one.
    pub(crate) fn buffer<T: Pod>(&self) -> Result<DeviceBuffer<T>> {
        if self.taken.swap(true, Ordering::Acquire) {
            return Err(Error::in_use(
                "a buffer for this variable is still alive; use that one, or drop it first",
            ));
        }
        let memory = Memory::with_token(self.place.clone(), Taken(Arc::clone(&self.taken)));
        DeviceBuffer::<u8>::new(memory, self.bytes).into_cast()
    }

    /// What a launch that uses it declares.
    #[inline]
    pub(crate) fn access(&self, mode: Mode) -> Operand<'_> {
        self.place.region(self.bytes).access(mode).unborrowed()
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}
