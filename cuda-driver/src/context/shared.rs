//! What the clones of a context share, and how it is torn down.

use std::any::Any;
use std::sync::{Arc, OnceLock, Weak};

use crate::device::Device;
use crate::error::{Error, Result};
use crate::runtime::background::{Lane, RELEASES};
use crate::runtime::current::RawContext;
use crate::runtime::failure::log_failure;
use crate::runtime::locks::LeafMutex;
use crate::runtime::ownership::Ownership;
use crate::runtime::table::call;

/// State that a higher layer keeps in each context. It must not hold a `Context`.
pub(crate) trait Service: Any + Send + Sync {
    /// Polled once the context's last handle is gone, until it says that the service may be dropped.
    fn wind_down(&self) -> Result<bool> {
        Ok(true)
    }

    /// Called when the user has waited for some of the context's work.
    fn after_wait(&self) {}

    /// Gives back the memory that it keeps.
    fn trim(&self) {}
}

/// The layers that keep a [`Service`].
#[derive(Clone, Copy)]
pub(crate) enum Layer {
    Order,
    Memory,
    Pools,
    Mappings,
    Staging,
    Replays,
    Handles,
    Checks,
    /// Last, since the others may wait as they are dropped.
    Waits,
}

type Services = [OnceLock<Box<dyn Service>>; 9];

pub(super) struct Shared {
    pub(super) raw: RawContext,
    pub(super) device: Device,
    pub(super) primary: bool,
    pub(super) ownership: Ownership,
    pub(super) services: Services,
    /// The contexts whose memory kernels in this one may use.
    pub(super) peers: LeafMutex<Vec<Weak<Shared>>>,
}

impl Shared {
    pub(super) fn new(
        raw: RawContext,
        device: Device,
        primary: bool,
        ownership: Ownership,
    ) -> Arc<Self> {
        Arc::new(Self {
            raw,
            device,
            primary,
            ownership,
            services: Services::default(),
            peers: LeafMutex::default(),
        })
    }

    /// Has the background thread release everything once the context's work has finished, and then call `done`.
    pub(super) fn tear_down(&mut self, done: impl FnOnce(Result<()>) + Send + 'static) {
        let (raw, device, primary) = (self.raw, self.device, self.primary);
        let ownership = std::mem::take(&mut self.ownership);
        let services = Arc::new(std::mem::take(&mut self.services));
        let polled = Arc::clone(&services);
        let poll = move || {
            let mut services = polled.iter().filter_map(OnceLock::get);
            // Asked on both sides, since a service may queue such a job as it winds down.
            let is_idle = || !RELEASES.has_side_jobs(raw.id);
            let all = services.try_fold(is_idle(), |all, service| {
                Ok::<_, Error>(all && service.wind_down()?)
            });
            Ok(all? && is_idle())
        };
        let destroy = move || {
            drop(services);
            let result = match ownership {
                Ownership::Owned if primary => {
                    // SAFETY: this undoes our own retain.
                    unsafe { call!(cuDevicePrimaryCtxRelease_v2(device.as_raw())) }
                }
                // SAFETY: the context is ours, and nothing refers to it any more.
                Ownership::Owned => unsafe { call!(cuCtxDestroy_v2(raw.handle)) },
                _ => Ok(()),
            };
            drop(ownership);
            done(result);
        };
        RELEASES.when(raw.id, poll, move || {
            RELEASES.soon_on(Lane::Destroy, raw.id, destroy)
        });
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let unused = self.services.iter().all(|service| service.get().is_none());
        if !(unused && matches!(self.ownership, Ownership::Borrowed)) {
            self.tear_down(|result| log_failure("a context", result));
        }
    }
}
