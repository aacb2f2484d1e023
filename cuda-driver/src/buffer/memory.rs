//! The untyped memory that a buffer owns and its views borrow.

use std::sync::Arc;

use crate::alloc::place::{Place, Region};
use crate::alloc::temporaries::{self, Temporary};
use crate::alloc::{allocate, kinds};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::order::{Resource, Uses};
use crate::runtime::background::RELEASES;
use crate::runtime::ownership::ReleaseClosure;
use crate::stream::Stream;

pub(crate) struct Memory {
    /// Dropped with the buffer, before the place. Unlike the place, it is not kept alive by graphs.
    _token: Option<Arc<dyn Send + Sync>>,
    temporary: Option<Arc<Temporary>>,
    pub(super) place: Place,
}

impl Memory {
    /// Device memory that is valid in the order of `stream`. In a capture it comes from the graph's arena.
    pub(super) fn allocate(stream: &Stream, bytes: usize) -> Result<Self> {
        let (context, queue) = (stream.context(), stream.queue());
        match queue.capture()? {
            _ if bytes == 0 => Ok(Place::empty(context, kinds::DEVICE).into()),
            None => allocate::device(context, Some(queue), kinds::DEVICE, bytes).map(Self::from),
            Some(capture) => {
                let (place, temporary) = temporaries::allocate(stream, &capture, bytes)?;
                Ok(Self {
                    temporary: Some(temporary),
                    ..place.into()
                })
            }
        }
    }

    /// Memory that drops `token` as its buffer or last view is dropped.
    pub(super) fn with_token(place: Place, token: impl Send + Sync + 'static) -> Self {
        Self {
            _token: Some(Arc::new(token)),
            ..place.into()
        }
    }

    #[inline]
    pub(super) fn region(&self, offset: usize, bytes: usize) -> Region<'_> {
        let moved = self
            .temporary
            .as_ref()
            .and_then(|temporary| temporary.moved());
        moved.unwrap_or(&self.place).region_at(offset, bytes)
    }

    #[inline]
    pub(crate) fn context(&self) -> &Context {
        &self.place.resource.context
    }

    fn sole_resource(&mut self) -> Result<&mut Resource> {
        crate::runtime::process::check()?;
        // A graph that was dropped lets go in the background.
        if Arc::strong_count(&self.place.resource) > 1 {
            RELEASES.flush_ours(self.context().id())?;
        }
        let reason = "a graph, a module, a guard or another buffer of the same capture still holds the memory; drop that first";
        Arc::get_mut(&mut self.place.resource).ok_or_else(|| Error::in_use(reason))
    }

    /// Fails unless this has all of its resource, and nothing else has any of it.
    pub(super) fn check_whole_and_sole(&mut self) -> Result<()> {
        if self.temporary.is_some() {
            return Err(Error::invalid(
                "it was allocated in a capture, and is no allocation of its own; copy it first",
            ));
        }
        self.sole_resource().map(drop)
    }

    /// Leaves the memory to the caller, once `wait` has dealt with the work on it.
    pub(crate) fn give_up(&mut self, wait: impl FnOnce(&Uses) -> Result<()>) -> Result<()> {
        if self.temporary.is_none() && !self.place.resource.is_plain_allocation() {
            return Err(ReleaseClosure::untransferable());
        }
        self.check_whole_and_sole()?;
        let resource = self.sole_resource()?;
        wait(&resource.uses())?;
        resource.give_up();
        Ok(())
    }

    pub(crate) fn close(mut self) -> Result<()> {
        if let Some(moved) = self
            .temporary
            .take()
            .and_then(|temporary| temporary.moved().cloned())
        {
            self.place = moved;
        }
        self.sole_resource()?.close()
    }
}

impl From<Place> for Memory {
    fn from(place: Place) -> Self {
        Self {
            _token: None,
            temporary: None,
            place,
        }
    }
}
