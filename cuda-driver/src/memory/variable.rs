//! The memory of a module's `__device__` and `__constant__` variables.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;

use super::buffer::DeviceBuffer;
use super::foreign::Returned;
use super::place::{Memory, Place};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::order::{Access, Kind, Mode};
use crate::ownership::Release;
use crate::sys::CUdeviceptr;

/// Launches use it with no borrow, and the host through one buffer at a time.
pub(crate) struct Variable {
    place: Place,
    bytes: usize,
    taken: Arc<AtomicBool>,
}

/// Lets the next buffer be taken when dropped.
struct Taken(Arc<AtomicBool>);

impl Variable {
    /// `module` is held until the variable, its buffer and the work on them are gone.
    ///
    /// Kernels may have the first value of a `const` variable compiled in, and would see a mix of that and
    /// a new one. So nothing may write it.
    pub(crate) fn new(
        context: &Context,
        address: CUdeviceptr,
        bytes: usize,
        is_const: bool,
        module: Arc<impl Send + Sync + 'static>,
    ) -> Self {
        let backing = Returned(Release::new(move || drop(module)));
        let place = Place::new(
            context,
            if is_const {
                Kind::ReadOnly
            } else {
                Kind::Device
            },
            address,
            bytes,
            None,
            Some(Box::new(backing)),
        );
        place.resource.share();
        Self {
            place,
            bytes,
            taken: Arc::default(),
        }
    }

    /// The variable as a buffer. Two at once could be given to one kernel, so there is only ever one.
    pub(crate) fn buffer<T: Pod>(&self) -> Result<DeviceBuffer<T>> {
        if self.taken.swap(true, Ordering::Acquire) {
            return Err(Error::new(
                ErrorKind::InUse,
                "a buffer for this variable is still alive; use that one, or drop it first",
            ));
        }
        let memory = Memory {
            _token: Some(Arc::new(Taken(Arc::clone(&self.taken)))),
            ..self.place.clone().into()
        };
        DeviceBuffer::<u8>::new(memory, self.bytes).into_cast()
    }

    /// What a launch that uses it declares.
    #[inline]
    pub(crate) fn access(&self, mode: Mode) -> Access<'_> {
        self.place.region(self.bytes).access(mode).unborrowed()
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}
