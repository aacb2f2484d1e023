//! The [pooled](super::Handle::pooled) handles that nobody is using.

use std::any::Any;
use std::sync::Arc;

use crate::context::{Context, Layer, Service};
use crate::error::Result;
use crate::runtime::current::RawContext;
use crate::runtime::locks::LeafMutex;
use crate::runtime::open_captures::between_captures;

/// Another library's handle, and how to be rid of it.
pub(super) struct Owned<T> {
    pub(super) raw: T,
    pub(super) release: Box<dyn FnOnce(T) + Send>,
}

// SAFETY: whoever makes a `Handle` vouches that any thread may use the raw one.
unsafe impl<T> Send for Owned<T> {}

pub(super) trait Releasable: Any + Send {
    fn release(self: Box<Self>);
}

impl<T: 'static> Releasable for Owned<T> {
    fn release(self: Box<Self>) {
        (self.release)(self.raw);
    }
}

pub(super) struct IdleHandles {
    context: RawContext,
    /// With their keys.
    all: LeafMutex<Vec<(String, Box<dyn Releasable>)>>,
    /// Shared with each job that destroys one.
    destroying: Arc<()>,
}

impl IdleHandles {
    pub(super) fn of(context: &Context) -> &Self {
        context.service(Layer::Handles, || Self {
            context: context.raw(),
            all: LeafMutex::default(),
            destroying: Arc::default(),
        })
    }

    pub(super) fn take<T: 'static>(&self, key: &str) -> Option<Box<Owned<T>>> {
        let mut all = self.all.lock();
        let fits = |(its_key, idle): &(String, Box<dyn Releasable>)| {
            its_key == key && (&**idle as &dyn Any).is::<Owned<T>>()
        };
        let index = all.iter().rposition(fits)?;
        (all.swap_remove(index).1 as Box<dyn Any>).downcast().ok()
    }

    pub(super) fn put(&self, key: String, handle: Box<dyn Releasable>) {
        self.all.lock().push((key, handle));
    }
}

impl Service for IdleHandles {
    fn wind_down(&self) -> Result<bool> {
        let all = std::mem::take(&mut *self.all.lock());
        for (_, handle) in all {
            let destroying = Arc::clone(&self.destroying);
            let destroy = move || {
                handle.release();
                drop(destroying);
            };
            between_captures(self.context, Box::new(destroy));
        }
        Ok(Arc::strong_count(&self.destroying) == 1)
    }
}
