//! Devices, contexts and what the driver keeps for each thread.

use std::collections::BTreeMap;

use cuda_sys::{CUcontext, CUdevice, CUmemoryPool, CUresult, CUstream, CUstreamCaptureMode};

use crate::api::limit::Limits;
use crate::call::Call;
use crate::memory::Kind;
use crate::past::Past;
use crate::state::State;
use crate::table::{Status, require};
use crate::{Leak, Usage};

#[derive(Default)]
pub(crate) struct Device {
    pub primary: Option<CUcontext>,
    pub default_pool: Option<CUmemoryPool>,
    pub memory: Usage,
    /// The error that every call returns once a kernel has faulted.
    pub fault: Option<CUresult>,
}

#[derive(Default)]
pub(crate) struct Context {
    pub device: usize,
    pub id: u64,
    /// Zero once it is destroyed. Its handle stays valid, so that it can still be popped.
    pub references: usize,
    /// The other devices that can reach its memory, one bit each.
    pub peers: u64,
    /// The ids of the contexts whose memory it has been given access to.
    pub reaches: Vec<u64>,
    pub legacy: Option<CUstream>,
    pub per_thread: BTreeMap<u64, CUstream>,
    /// The work of the streams that the legacy stream waits for.
    pub blocking_work: Past,
    pub all_work: Past,
    pub limits: Limits,
}

#[derive(Default, PartialEq)]
pub(crate) struct Thread {
    pub stack: Vec<CUcontext>,
    pub capture_mode: CUstreamCaptureMode,
}

impl State {
    pub fn thread(&self) -> Option<&Thread> {
        self.threads.get(&self.caller)
    }

    /// Changes the calling thread's state, which is stored only while it differs from the default.
    pub fn edit_thread<R>(&mut self, edit: impl FnOnce(&mut Thread) -> R) -> R {
        let thread = self.threads.entry(self.caller).or_default();
        let result = edit(thread);
        if *thread == Thread::default() {
            self.threads.remove(&self.caller);
        }
        result
    }

    pub fn device(&self, ordinal: CUdevice) -> Status<usize> {
        let index = usize::try_from(ordinal)
            .ok()
            .filter(|&index| index < self.devices.len());
        Ok(index.ok_or(CUresult::CUDA_ERROR_INVALID_DEVICE)?)
    }

    pub fn healthy(&self, device: usize) -> Status {
        self.devices[device]
            .fault
            .map_or(Ok(()), |code| Err(code.into()))
    }

    pub fn top_context(&self) -> Option<CUcontext> {
        self.thread()?.stack.last().copied()
    }

    /// The context that owns what is made under `handle`, which for a green context is the primary one.
    fn owner(&self, handle: CUcontext) -> Status<CUcontext> {
        let Some(green) = self.as_green(handle) else {
            return Ok(handle);
        };
        let green = &self.green_contexts[green];
        require(!green.destroyed, CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED).map(|()| green.primary)
    }

    /// A context that has not been destroyed, though it may have faulted.
    pub fn live_context(&self, handle: Option<CUcontext>) -> Status<&Context> {
        let handle = handle.ok_or(CUresult::CUDA_ERROR_INVALID_CONTEXT)?;
        let context = self.contexts.get(self.owner(handle)?).ok();
        let context = context.ok_or(CUresult::CUDA_ERROR_INVALID_CONTEXT)?;
        require(
            context.references > 0,
            CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED,
        )?;
        Ok(context)
    }

    /// The device of a context that can be worked with.
    pub fn usable(&self, context: CUcontext) -> Status<usize> {
        let device = self.live_context(Some(context))?.device;
        self.healthy(device)?;
        Ok(device)
    }

    /// The current context, if it can be worked with, and its device.
    pub fn current(&self) -> Status<(CUcontext, usize)> {
        let context = self
            .top_context()
            .ok_or(CUresult::CUDA_ERROR_INVALID_CONTEXT)?;
        Ok((self.owner(context)?, self.usable(context)?))
    }

    pub fn retain(&mut self, context: CUcontext) -> CUcontext {
        let id = self.serial();
        let retained = &mut self.contexts[context];
        if retained.references == 0 {
            retained.id = id;
        }
        retained.references += 1;
        context
    }

    pub fn retain_primary(&mut self, device: usize) -> Status<CUcontext> {
        self.healthy(device)?;
        let primary = *self.devices[device].primary.get_or_insert_with(|| {
            self.contexts.insert(Context {
                device,
                ..Context::default()
            })
        });
        Ok(self.retain(primary))
    }

    fn note_reclaimed(&mut self, kind: &'static str, count: usize) {
        match self.reclaimed.iter_mut().find(|leak| leak.kind == kind) {
            Some(leak) => leak.count += count,
            None => self.reclaimed.push(Leak { kind, count }),
        }
    }
}

impl Call {
    /// Gives up one reference to a live context. The last one takes the context's objects with it.
    pub fn release_context(&mut self, handle: CUcontext) -> Status {
        if self.contexts[handle].references == 1 {
            let all = self.contexts.get(handle)?.all_work.clone();
            self.stall(&all)?;
        }
        let context = &mut self.contexts[handle];
        context.references = context.references.saturating_sub(1);
        if context.references > 0 {
            return Ok(());
        }
        let device = context.device;
        let work = std::mem::replace(
            context,
            Context {
                device,
                ..Context::default()
            },
        )
        .all_work;
        self.queue.learn(&work);
        self.captures.retain(|_, capture| capture.context != handle);

        let streams = self.streams.extract(|stream| stream.context == handle);
        let streams = streams.iter().filter(|stream| !stream.implicit).count();
        self.note_reclaimed("stream that ended with its context", streams);
        let events = self.events.extract(|event| event.context == handle).len();
        self.note_reclaimed("event that ended with its context", events);
        let modules = self
            .modules
            .extract(|module| module.context == handle)
            .len();
        self.note_reclaimed("module that ended with its context", modules);
        self.functions
            .extract(|function| function.context == handle);

        let regions = self
            .memory
            .regions()
            .filter(|region| region.context == Some(handle));
        let regions: Vec<_> = regions
            .map(|r| (r.start, r.kind, r.held.is_some()))
            .collect();
        for (start, kind, held) in regions {
            let leaked = held && kind != Kind::Module;
            self.note_reclaimed("allocation that ended with its context", leaked.into());
            self.discard(start);
        }
        Ok(())
    }
}
