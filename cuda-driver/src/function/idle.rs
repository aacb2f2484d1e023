//! The [pooled](super::Handle::pooled) handles that nobody is using.

use std::any::Any;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use crate::context::{Context, Layer, Service};
use crate::error::Result;
use crate::runtime::current::RawContext;
use crate::runtime::failure::log_failure;
use crate::runtime::locks::LeafMutex;
use crate::runtime::open_captures::{Job, between_captures};

/// It captures nothing. Declared functions hold their context, which could then never end.
pub(super) type Destroy<T> = fn(&Context, &OsStr, T) -> Result<()>;

pub(super) struct Pooled<T> {
    pub(super) raw: T,
    pub(super) key: OsString,
    pub(super) destroy: Destroy<T>,
}

// SAFETY: whoever makes a `Handle` vouches that any thread may use the raw one.
unsafe impl<T> Send for Pooled<T> {}

trait AnyPooled: Any + Send {
    fn destroy(&self, context: &Context) -> Result<()>;
}

impl<T: Copy + 'static> AnyPooled for Pooled<T> {
    fn destroy(&self, context: &Context) -> Result<()> {
        (self.destroy)(context, &self.key, self.raw)
    }
}

pub(super) struct IdleHandles {
    context: RawContext,
    all: LeafMutex<Vec<Box<dyn AnyPooled>>>,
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

    pub(super) fn take<T: Copy + 'static>(&self, key: &OsStr) -> Option<T> {
        let mut all = self.all.lock();
        let found = all.iter().enumerate().rev().find_map(|(index, idle)| {
            let idle = (&**idle as &dyn Any).downcast_ref::<Pooled<T>>()?;
            (idle.key == key).then_some((index, idle.raw))
        });
        let (index, raw) = found?;
        all.swap_remove(index);
        Some(raw)
    }

    pub(super) fn put<T: Copy + 'static>(&self, handle: Pooled<T>) {
        self.all.lock().push(Box::new(handle));
    }
}

impl Service for IdleHandles {
    fn wind_down(&self) -> Result<bool> {
        let all = std::mem::take(&mut *self.all.lock());
        for handle in all {
            let (raw, wrapped) = (self.context, Arc::clone(&self.destroying));
            let destroy = move || {
                // SAFETY: the context is not released before the wrap has let go of `destroying`.
                let context = unsafe { Context::wrap(raw.handle, move |_| drop(wrapped)) };
                log_failure("a handle", context.and_then(|it| handle.destroy(&it)));
            };
            let job = Job {
                release: Box::new(destroy),
                keep: Box::new(Arc::clone(&self.destroying)),
                is_collective: false,
            };
            between_captures(raw, job);
        }
        Ok(Arc::strong_count(&self.destroying) == 1)
    }
}
