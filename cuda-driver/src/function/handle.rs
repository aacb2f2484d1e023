//! Other libraries' handles as ordered resources.

use std::ffi::OsStr;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::idle::{IdleHandles, Pooled};
use super::watch::{Watch, Watched};
use crate::alloc::place::Place;
use crate::alloc::{allocate, kinds};
use crate::context::Context;
use crate::error::{Doing, Error, Result};
use crate::order::{self, Backing, Mode, Operand, Resource, Use, Uses};
use crate::runtime::open_captures::{Job, between_captures};
use crate::stream::Stream;
use crate::sys::{CUdeviceptr, CUstream};

/// Another library's handle, such as a `cublasHandle_t`, as an argument of [declared functions](crate::functions).
///
/// `T` is its C type. It is ordered like a buffer: calls that take it as `&mut` take turns, on any streams. A graph that
/// captured such a call keeps it and its workspace, and it is released after its last use.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # let context = cuda_driver::Context::primary(0)?;
/// # unsafe fn make_plan() -> i32 { 1 }
/// # unsafe fn destroy_plan(_: i32) {}
/// # unsafe fn set_stream(_: i32, _: cuda_driver::sys::CUstream) {}
/// use cuda_driver::Handle;
///
/// // SAFETY: the plan is of this context, works on any thread, and is left to the handle.
/// let plan = unsafe {
///     let plan = Handle::wrap(&context, make_plan(), |plan| destroy_plan(plan));
///     plan.bind(0, |plan, to| Ok(set_stream(plan, to.stream)))?
/// };
/// # Ok::<(), cuda_driver::Error>(())
/// ```
pub struct Handle<T> {
    raw: T,
    /// Has no memory. Its backing releases the raw handle.
    turn: Arc<Resource>,
    binder: Option<Binder<T>>,
    watched: Arc<Watched>,
    /// Only a collective has this. It tells the watch that the user still has the handle.
    alive: Option<Arc<()>>,
}

// SAFETY: whoever makes one vouches that any thread may use the raw handle.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above. A declaration that takes `&Handle` vouches that its calls may overlap.
unsafe impl<T> Sync for Handle<T> {}

/// What [`Handle::bind`] tells a library before a call.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Binding {
    /// The stream of the call. The library may keep the value, and may only use it during declared calls.
    pub stream: CUstream,
    /// The handle's own device memory, aligned to 256 bytes, or zero if it has none.
    pub workspace: CUdeviceptr,
    /// The size of that.
    pub workspace_bytes: usize,
}

type Bind<T> = Box<dyn FnMut(T, Binding) -> Result<()> + Send>;

struct Binder<T> {
    bind: Bind<T>,
    workspace: Place,
    workspace_bytes: usize,
    /// What the library was last told.
    stream: Option<CUstream>,
}

/// What becomes of the raw handle.
struct Release {
    /// Never blocks. The mutex only makes this `Sync`.
    let_go: Mutex<LetGo>,
    watched: Arc<Watched>,
}

/// Is told whether the handle is a collective.
type LetGo = Box<dyn FnOnce(Context, bool) + Send>;

struct AnyThread<T>(T);

// SAFETY: as for `Handle`.
unsafe impl<T> Send for AnyThread<T> {}

impl<T: Copy> AnyThread<T> {
    fn get(&self) -> T {
        self.0
    }
}

impl<T: Copy + 'static> Handle<T> {
    /// Uses a handle, and calls `release` exactly once, to destroy it or give it back: in the background, with the context
    /// current, after the handle and the graphs that use it are dropped and their work has finished.
    ///
    /// Destroying a handle often synchronises the device, which breaks open captures. So `release` waits for the end of our
    /// own captures and those of blocking streams. The driver does not tell of other people's captures of non-blocking
    /// streams. In a program that may have one, use [`pooled`](Self::pooled).
    ///
    /// # Safety
    /// `raw` must be a handle for `context` that any thread may use, and that nobody else uses or destroys until `release` is called.
    pub unsafe fn wrap(
        context: &Context,
        raw: T,
        release: impl FnOnce(T) + Send + 'static,
    ) -> Self {
        let sent = AnyThread(raw);
        let let_go = move |context: Context, is_collective| {
            let raw = context.raw();
            let job = Job {
                release: Box::new(move || release(sent.get())),
                keep: Box::new(context),
                is_collective,
            };
            between_captures(raw, job);
        };
        Self::new(context, raw, Box::new(let_go))
    }

    /// Takes a handle with this `key` that was dropped earlier, or has `create` make one with the context current.
    ///
    /// A handle that is dropped is kept for the next such call, so no drop can break a capture. `destroy` is called once
    /// the context and all that was made from it have been dropped, with a last wrap of the context and the key.
    ///
    /// Beside a host that may be capturing, drop the last [`Context`] outside its captures.
    ///
    /// # Errors
    /// That of `create`.
    ///
    /// # Safety
    /// As for [`wrap`](Self::wrap), with what `create` returns. All handles of this type and key must serve alike, in
    /// whatever state their users leave them.
    pub unsafe fn pooled(
        context: &Context,
        key: impl AsRef<OsStr>,
        create: impl FnOnce() -> Result<T>,
        destroy: fn(&Context, &OsStr, T) -> Result<()>,
    ) -> Result<Self> {
        let _current = context.make_current_relaxed().doing("make a handle")?;
        let key = key.as_ref().to_owned();
        let raw = IdleHandles::of(context)
            .take(&key)
            .map_or_else(create, Ok)?;
        let pooled = Pooled { raw, key, destroy };
        let let_go = move |context: Context, _| IdleHandles::of(&context).put(pooled);
        Ok(Self::new(context, raw, Box::new(let_go)))
    }

    fn new(context: &Context, raw: T, let_go: LetGo) -> Self {
        let watched = Arc::default();
        let backing = Box::new(Release {
            let_go: Mutex::new(let_go),
            watched: Arc::clone(&watched),
        });
        Self {
            raw,
            turn: Resource::new(context, kinds::DEVICE, 0, 1, None, Some(backing)),
            binder: None,
            watched,
            alive: None,
        }
    }

    /// For a library that keeps the stream in the handle. `bind` is called with the context current before the handle's
    /// first call, and before each on another stream than the last. The handle gets a workspace of this size.
    ///
    /// A library that has a workspace need not allocate in a capture, which would keep the graph from being nested.
    ///
    /// # Errors
    /// If there is no memory for the workspace.
    ///
    /// # Safety
    /// After `bind`, the handle's calls must put their work on that stream. Only that work may use the workspace.
    pub unsafe fn bind(
        mut self,
        workspace_bytes: usize,
        bind: impl FnMut(T, Binding) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let workspace = match workspace_bytes {
            0 => Ok(Place::empty(self.context(), kinds::DEVICE)),
            _ => allocate::device(self.context(), None, kinds::DEVICE, workspace_bytes),
        };
        self.binder = Some(Binder {
            bind: Box::new(bind),
            workspace: workspace.doing("allocate a workspace")?,
            workspace_bytes,
            stream: None,
        });
        Ok(self)
    }

    /// For a handle whose work only finishes once other streams or processes have done their part, as with NCCL.
    ///
    /// No wait that this library places can then lie behind such work and so deadlock it. A thread calls `check` every 20 ms,
    /// with how long some of the handle's work has been unfinished, if any is. If that fails, it calls `stop`, which has to
    /// end the work. From then on the error comes from the handle's calls and graphs. It also comes from every wait for
    /// results in the context, until one has reported it and the handle has been dropped. Its release gets a thread of its own.
    ///
    /// # Errors
    /// If the thread cannot be started, or the handle is a collective already or is in a graph.
    pub fn collective(
        mut self,
        check: impl FnMut(Option<Duration>) -> Result<()> + Send + 'static,
        stop: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        if self.alive.is_some() || Arc::strong_count(&self.turn) > 1 {
            let error = Error::in_use("it is one already, or a graph has it");
            return Err(error.doing("make a handle a collective"));
        }
        self.turn.share_for_good();
        let watch = Watch {
            context: self.context().clone(),
            resource: Arc::downgrade(&self.turn),
            handle: Arc::downgrade(self.alive.insert(Arc::default())),
            check: Box::new(check),
            stop: Box::new(stop),
            watched: Arc::clone(&self.watched),
        };
        watch.start().map(|()| self)
    }

    /// The library's handle, valid while this one is. Calls that are made with it are not ordered.
    #[inline]
    #[must_use]
    pub fn as_raw(&self) -> T {
        self.raw
    }

    /// The context that the handle is for.
    #[inline]
    #[must_use]
    pub fn context(&self) -> &Context {
        &self.turn.context
    }

    #[inline]
    pub(super) fn is_collective(&self) -> bool {
        self.alive.is_some()
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.turn.failure()
    }

    #[inline]
    pub(super) fn has_binder(&self) -> bool {
        self.binder.is_some()
    }

    /// Tells the library the stream if need be, and returns whether it is one that is told.
    #[inline]
    pub(super) fn bind_to(&mut self, stream: &Stream) -> Result<bool> {
        let Some(binder) = &mut self.binder else {
            return Ok(false);
        };
        if binder.stream != Some(stream.queue().handle()) {
            binder.rebind(self.raw, stream)?;
        }
        Ok(true)
    }

    #[inline]
    pub(super) fn read(&self) -> Operand<'_> {
        Operand::whole(&self.turn, Mode::Read)
    }

    #[inline]
    pub(super) fn written(&self) -> [Operand<'_>; 2] {
        let workspace = self
            .binder
            .as_ref()
            .map(|it| it.workspace.region(it.workspace_bytes).write().fixed());
        [
            Operand::whole(&self.turn, Mode::Write),
            workspace.unwrap_or(Operand::None),
        ]
    }
}

impl<T> Binder<T> {
    #[cold]
    fn rebind(&mut self, raw: T, stream: &Stream) -> Result<()> {
        let _current = stream.context().make_current_relaxed()?;
        let binding = Binding {
            stream: stream.queue().handle(),
            workspace: self.workspace.region(self.workspace_bytes).address(),
            workspace_bytes: self.workspace_bytes,
        };
        self.stream = None;
        (self.bind)(raw, binding)?;
        self.stream = Some(binding.stream);
        Ok(())
    }
}

impl Backing for Release {
    fn release(self: Box<Self>, context: &Context, uses: Uses) {
        let (Self { let_go, watched }, held) = (*self, context.clone());
        let is_watched = watched.thread.get().is_some();
        let let_go =
            move || let_go.into_inner().unwrap_or_else(PoisonError::into_inner)(held, is_watched);
        *watched.last.lock() = Some(uses.clone());
        let has_finished = uses.iter().all(Use::is_known_finished);
        if has_finished && !is_watched {
            return let_go();
        }
        let held = context.clone();
        order::after(context, uses, move || watched.after_watch(&held, let_go));
    }
}

impl<T: fmt::Debug> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("raw", &self.raw)
            .finish_non_exhaustive()
    }
}
