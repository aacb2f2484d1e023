//! Contexts: primary, owned, borrowed or wrapped.

pub(crate) mod green;
pub(crate) mod limits;
mod shared;
pub(crate) mod wait;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak, mpsc};

use self::shared::Shared;
pub(crate) use self::shared::{Layer, Service};
use crate::device::Device;
use crate::error::{Doing, Error, IntoRawError, Result};
use crate::runtime::background::RELEASES;
use crate::runtime::current::{RawContext, Relaxed};
use crate::runtime::driver::Driver;
use crate::runtime::failure::log_failure;
use crate::runtime::locks::LeafMutex;
use crate::runtime::ownership::{Ownership, still_shared};
use crate::runtime::spoilt;
use crate::runtime::table::call;
use crate::sys::CUcontext;

/// The primary contexts in use, by device, so that all their users share one memory pool.
static PRIMARY: LeafMutex<BTreeMap<usize, Weak<Shared>>> = LeafMutex::new(BTreeMap::new());

/// A CUDA context, in which streams, events, memory and modules live.
///
/// Clones are cheap and work from any thread. Everything made from a context keeps it alive. No call
/// leaves the thread's current context changed. Two contexts are equal when they are the same driver context.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// let context = cuda_driver::Context::primary(0)?;
/// let stream = context.create_stream()?;
/// # Ok::<(), cuda_driver::Error>(())
/// ```
#[doc(alias = "CUcontext")]
#[derive(Clone)]
pub struct Context(Arc<Shared>);

impl Context {
    /// The primary context of a device: the one that the CUDA runtime, PyTorch and cuBLAS use too.
    ///
    /// # Errors
    /// If there is no driver, or no such device.
    #[doc(alias("cuDevicePrimaryCtxRetain", "cudaSetDevice"))]
    pub fn primary(ordinal: usize) -> Result<Self> {
        let device = Device::get(ordinal)?;
        let mut known = PRIMARY.lock();
        if let Some(shared) = known.get(&ordinal).and_then(Weak::upgrade) {
            return Ok(Self(shared));
        }
        let raw = retain_primary(device).doing(format_args!("open device {ordinal}"))?;
        let shared = Shared::new(raw, device, true, Ownership::Owned);
        known.insert(ordinal, Arc::downgrade(&shared));
        Ok(Self(shared))
    }

    /// Takes over a context, and destroys it after its last use. If this fails the caller still owns it.
    ///
    /// # Errors
    /// If the handle is null, or the driver refuses it.
    ///
    /// # Safety
    /// `raw` must come from `cuCtxCreate`, and nobody else may destroy it.
    pub unsafe fn from_raw(raw: CUcontext) -> Result<Self> {
        // SAFETY: the context is ours from here on.
        unsafe { Self::adopt(raw, Ownership::Owned) }
    }

    /// Uses someone else's context, and never destroys it.
    ///
    /// # Errors
    /// If the handle is null, or the driver refuses it.
    ///
    /// # Safety
    /// `raw` must stay alive until [`close`](Self::close) has succeeded, or [`Driver::flush`] has
    /// returned after everything made from this context was dropped.
    pub unsafe fn borrow_raw(raw: CUcontext) -> Result<Self> {
        // SAFETY: the caller keeps the context alive.
        unsafe { Self::adopt(raw, Ownership::Borrowed) }
    }

    /// Uses someone else's context, and calls `release` exactly once: on the background thread, after
    /// everything made from it is dropped and its work has finished, or at once if this call fails.
    ///
    /// # Errors
    /// If the handle is null, or the driver refuses it.
    ///
    /// # Safety
    /// `raw` must stay alive until `release` is called.
    pub unsafe fn wrap(
        raw: CUcontext,
        release: impl FnOnce(CUcontext) + Send + 'static,
    ) -> Result<Self> {
        // SAFETY: the caller keeps the context alive.
        unsafe { Self::adopt(raw, Ownership::wrapped(move || release(raw))) }
    }

    /// # Safety
    /// `handle` must be null, or stay alive until `ownership` has been acted on.
    unsafe fn adopt(handle: CUcontext, ownership: Ownership) -> Result<Self> {
        let inspect = || {
            Driver::get()?;
            if handle.is_null() {
                return Err(Error::invalid("the handle is null"));
            }
            let (mut raw, mut device) = (RawContext { handle, id: 0 }, 0);
            let _current = raw.make_current()?;
            // SAFETY: the context is alive and current, and both outputs are writable.
            unsafe {
                call!(cuCtxGetId(handle, &mut raw.id))?;
                call!(cuCtxGetDevice(&mut device))?;
            }
            Ok((raw, Device::from_raw(device)?))
        };
        let (raw, device) = inspect().doing("wrap a context")?;
        Ok(Self(Shared::new(raw, device, false, ownership)))
    }

    /// The driver's handle, valid while this context is.
    #[must_use]
    pub fn as_raw(&self) -> CUcontext {
        self.0.raw.handle
    }

    /// Waits for this context's work, releases what the library kept in it, and gives up the handle.
    /// The caller then destroys it, or for a primary context releases it once.
    ///
    /// # Errors
    /// If a clone or anything made from it is left, or it has a release closure.
    pub fn into_raw(self) -> Result<CUcontext, IntoRawError<Self>> {
        let handle = self.as_raw();
        if let Err(error) = self
            .0
            .ownership
            .check_transferable()
            .and_then(|()| self.flush())
        {
            return Err(IntoRawError::new(self, error));
        }
        let mut shared = self
            .into_sole()
            .map_err(|(context, error)| IntoRawError::new(context, error))?;
        shared.ownership = Ownership::Borrowed;
        log_failure("a context", finish(shared));
        Ok(handle)
    }

    /// Waits for this context's work and releases it now. Success proves that nothing refers to it any more.
    ///
    /// # Errors
    /// If a clone or anything made from it is left (this handle is dropped all the same), or the driver fails.
    #[doc(alias("cuCtxDestroy", "cuDevicePrimaryCtxRelease"))]
    pub fn close(self) -> Result<()> {
        self.flush()
            .and_then(|()| finish(self.into_sole().map_err(|(_, error)| error)?))
            .doing("close a context")
    }

    fn into_sole(self) -> Result<Shared, (Self, Error)> {
        Arc::try_unwrap(self.0).map_err(|shared| {
            let error = still_shared(Arc::strong_count(&shared) - 1);
            (Self(shared), error)
        })
    }

    /// The device that this context is on.
    #[doc(alias = "cuCtxGetDevice")]
    #[must_use]
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// Runs `body` with this context current on this thread, as for creating another library's handle.
    ///
    /// # Errors
    /// If the context cannot be made current.
    #[doc(alias("cuCtxPushCurrent", "cuCtxPopCurrent", "cuCtxSetCurrent"))]
    pub fn with_current<R>(&self, body: impl FnOnce() -> R) -> Result<R> {
        let _current = self.0.raw.make_current().doing("make a context current")?;
        Ok(body())
    }

    /// Waits until what was dropped in this context so far has been released, which may mean waiting for the GPU.
    ///
    /// # Errors
    /// If called from a host closure or a release closure on the background thread.
    pub fn flush(&self) -> Result<()> {
        RELEASES.flush(Some(self.id())).doing("flush a context")
    }

    #[inline]
    pub(crate) fn raw(&self) -> RawContext {
        self.0.raw
    }

    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.0.raw.id
    }

    /// See [`RawContext::make_current_relaxed`].
    pub(crate) fn make_current_relaxed(&self) -> Result<Relaxed> {
        self.0.raw.make_current_relaxed()
    }

    /// The state that `layer` keeps here, made by `create` on first use.
    #[inline]
    pub(crate) fn service<S: Service>(&self, layer: Layer, create: impl FnOnce() -> S) -> &S {
        let service: &dyn Any =
            &**self.0.services[layer as usize].get_or_init(|| Box::new(create()));
        service
            .downcast_ref()
            .expect("each layer keeps one type of service")
    }

    /// Lets memory that the finished work was using go to other allocators before the caller goes on.
    /// Fails if that work's results [may be wrong](spoilt).
    #[inline]
    pub(crate) fn after_wait(&self) -> Result<()> {
        if let Some(memory) = self.existing_service(Layer::Memory) {
            memory.after_wait();
        }
        spoilt::check(self.id())
    }

    #[inline]
    pub(crate) fn existing_service(&self, layer: Layer) -> Option<&dyn Service> {
        self.0.services[layer as usize].get().map(|it| &**it)
    }

    /// Whether its owner may destroy it as soon as a flush has returned.
    pub(crate) fn is_borrowed(&self) -> bool {
        matches!(self.0.ownership, Ownership::Borrowed)
    }

    pub(crate) fn add_peer(&self, peer: &Self) {
        // A kernel may read the peer's memory, and write to it.
        spoilt::note_flow(self.id(), peer.id());
        spoilt::note_flow(peer.id(), self.id());
        if !self.has_peer(peer) {
            let mut peers = self.0.peers.lock();
            peers.retain(|peer| peer.strong_count() > 0);
            peers.push(Arc::downgrade(&peer.0));
        }
    }

    pub(crate) fn has_peer(&self, peer: &Self) -> bool {
        let peers = self.0.peers.lock();
        peers
            .iter()
            .any(|known| known.as_ptr() == Arc::as_ptr(&peer.0))
    }
}

fn retain_primary(device: Device) -> Result<RawContext> {
    let mut raw = RawContext {
        handle: CUcontext::default(),
        id: 0,
    };
    // SAFETY: the outputs are writable, and a failure undoes the retain.
    unsafe {
        call!(cuDevicePrimaryCtxRetain(&mut raw.handle, device.as_raw()))?;
        call!(cuCtxGetId(raw.handle, &mut raw.id)).inspect_err(|_| {
            log_failure(
                "a context",
                call!(cuDevicePrimaryCtxRelease_v2(device.as_raw())),
            );
        })?;
    }
    Ok(raw)
}

/// Tears a context down and waits for the outcome.
fn finish(mut shared: Shared) -> Result<()> {
    let (sender, outcome) = mpsc::channel();
    shared.tear_down(move |result| drop(sender.send(result)));
    RELEASES.flush(Some(shared.raw.id))?;
    outcome.try_recv().unwrap_or_else(|_| {
        Err(Error::invalid(
            "the driver would not say whether its work has finished, so it is leaked",
        ))
    })
}

impl PartialEq for Context {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Context {}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("device", &self.device().ordinal())
            .field("raw", &self.as_raw())
            .finish()
    }
}
