//! Loading NCCL, and joining a communicator.

use std::path::Path;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use cuda_driver::{Context, Error, ErrorKind, Handle, Result};

use super::agreement::Agreement;
use super::api::{Api, Id, NON_BLOCKING, OLDEST, RawCommunicator};
use super::link::{Link, settle};

/// NCCL, loaded for the primary context of one device.
#[derive(Clone, Debug)]
pub struct Nccl {
    api: Api,
    timeout: Duration,
}

/// One rank's end of a set of GPUs that exchange data.
///
/// All ranks make the same collective calls in the same order, with equal lengths and types. That includes replaying a
/// graph that has any. If a rank dies, the others' calls and their waits for results fail, and they drop this.
#[doc(alias(
    "ncclComm_t",
    "ncclAllReduce",
    "ncclAllGather",
    "ncclReduceScatter",
    "ncclBroadcast",
    "ncclSend",
    "ncclRecv"
))]
#[derive(Debug)]
pub struct Communicator {
    pub(super) handle: Handle<RawCommunicator>,
    pub(super) link: Arc<Link>,
    pub(super) agreement: Agreement,
    pub(super) rank: usize,
    pub(super) size: usize,
}

impl Nccl {
    /// Loads NCCL from the system, or from NVIDIA's Python wheels.
    ///
    /// # Errors
    /// If there is none, with all that was tried; if it is older than 2.19; or if the context is not primary.
    pub fn load(context: &Context) -> Result<Self> {
        Api::load(context)
            .and_then(Self::new)
            .map_err(|error| error.doing("load NCCL"))
    }

    /// The same, with other names or paths to try in turn.
    ///
    /// # Errors
    /// As for [`load`](Self::load).
    ///
    /// # Safety
    /// The first that is found must be NCCL 2.
    pub unsafe fn load_from(context: &Context, names: &[impl AsRef<Path>]) -> Result<Self> {
        // SAFETY: passed on from the caller.
        let api = unsafe { Api::load_from(context, names) };
        api.and_then(Self::new)
            .map_err(|error| error.doing("load NCCL"))
    }

    fn new(api: Api) -> Result<Self> {
        let (context, mut version) = (api.context(), 0);
        if *context != Context::primary(context.device().ordinal())? {
            return refuse(format!(
                "it only works in a device's primary context, which {context:?} is not"
            ));
        }
        api.version(&mut version)?;
        if version < OLDEST {
            // Before 2.9 the minor number had one digit.
            let major = if version < 10000 { 1000 } else { 10000 };
            let (path, minor) = (api.library_path().display(), version % major / 100);
            let reason = format!(
                "`{path}` is NCCL {}.{minor}, but 2.19 or later is needed",
                version / major
            );
            return Err(Error::new(ErrorKind::Unsupported, reason));
        }
        let timeout = Duration::from_secs(600);
        Ok(Self { api, timeout })
    }

    /// How long joining, or an operation once it has been queued, may wait for the other ranks. The default is ten minutes.
    ///
    /// NCCL notices at once if a connection over sockets is closed. This finds every other missing rank.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Makes the id for a new communicator. This process has to live until all ranks have joined.
    ///
    /// # Errors
    /// If NCCL fails.
    #[doc(alias = "ncclGetUniqueId")]
    pub fn new_id(&self) -> Result<Id> {
        let mut id = Id::from_bytes([0; 128]);
        self.api
            .new_id(&mut id)
            .map(|()| id)
            .map_err(|error| error.doing("make an NCCL id"))
    }

    /// Joins as one of `size` ranks, which count from 0, and waits for the others.
    ///
    /// # Errors
    /// If there is no such rank, NCCL fails, or the others do not come.
    #[doc(alias = "ncclCommInitRank")]
    pub fn join(&self, id: Id, rank: usize, size: usize) -> Result<Communicator> {
        let joined = join(&[(self, rank)], id, size).map(|mut one| one.remove(0));
        joined.map_err(|error| error.doing(format_args!("join as rank {rank} of {size}")))
    }

    /// Makes a communicator of these devices, for one thread or one process to drive. The ranks are in their order.
    ///
    /// # Errors
    /// If a device is given twice, or NCCL fails.
    #[doc(alias = "ncclCommInitAll")]
    pub fn join_all(devices: &[Self]) -> Result<Vec<Communicator>> {
        let join_all = || {
            let device = |one: &Self| one.api.context().device().ordinal();
            for (rank, one) in devices.iter().enumerate() {
                if devices[..rank]
                    .iter()
                    .any(|other| device(other) == device(one))
                {
                    return refuse(format!("device {} is given twice", device(one)));
                }
            }
            match devices.first() {
                Some(first) => join(
                    &Vec::from_iter(devices.iter().zip(0..)),
                    first.new_id()?,
                    devices.len(),
                ),
                None => Ok(Vec::new()),
            }
        };
        join_all().map_err(|error| error.doing(format_args!("join {} devices", devices.len())))
    }
}

fn join(members: &[(&Nccl, usize)], id: Id, size: usize) -> Result<Vec<Communicator>> {
    if let Some((_, rank)) = members
        .iter()
        .find(|(_, rank)| *rank >= size || size > i32::MAX as usize)
    {
        return refuse(format!("there can be no rank {rank} among {size}"));
    }
    let agreements = members
        .iter()
        .map(|(_, rank)| (*rank, Agreement::join(id, *rank)));
    let agreements: Vec<_> = agreements.collect();
    let (first, mut config) = (members[0].0, NON_BLOCKING);
    let mut raws = vec![RawCommunicator(ptr::null_mut()); members.len()];
    // SAFETY: the group is ended on this thread, and the outputs and the configuration outlive the joining.
    let begun = unsafe {
        first.api.group_start()?;
        let joined = members
            .iter()
            .zip(&mut raws)
            .try_for_each(|((nccl, rank), raw)| {
                nccl.api
                    .join(raw, size as i32, id, *rank as i32, (&raw mut config).cast())
            });
        joined.and(first.api.group_end())
    };
    let made = members
        .iter()
        .zip(&raws)
        .filter(|(_, raw)| !raw.0.is_null());
    let links: Vec<_> = made
        .map(|((nccl, _), raw)| Link::new(&nccl.api, *raw, nccl.timeout))
        .collect();
    let all_ready = || {
        links
            .iter()
            .try_fold(true, |all, link| Ok(link.is_ready(&link.lock())? && all))
    };
    let joined = begun.and_then(|()| settle(first.timeout, all_ready));
    joined.inspect_err(|_| links.iter().for_each(|link| link.abort()))?;
    let communicator = |(link, (rank, agreement)): (Arc<Link>, _)| {
        link.handle().map(|handle| Communicator {
            handle,
            link,
            agreement,
            rank,
            size,
        })
    };
    let all: Vec<_> = links
        .into_iter()
        .zip(agreements)
        .map(communicator)
        .collect();
    all.into_iter().collect()
}

impl Communicator {
    /// This rank, from 0.
    #[must_use]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    #[must_use]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The context that this rank's streams and buffers are in.
    #[must_use]
    pub fn context(&self) -> &Context {
        self.handle.context()
    }

    /// Drops it, and waits until its work has finished and what it sent has left this process, unless a graph still has it.
    /// Call this before the process exits, or other ranks may miss the end.
    ///
    /// # Errors
    /// If it has failed, if a capture that stays open keeps it from ending, or as for [`Context::flush`].
    #[doc(alias = "ncclCommDestroy")]
    pub fn close(self) -> Result<()> {
        let (context, link) = (self.context().clone(), Arc::clone(&self.link));
        drop(self);
        let closed = context.flush().and_then(|()| link.await_end());
        closed.map_err(|error| error.doing("close a communicator"))
    }
}

#[cold]
pub(super) fn refuse<T>(reason: String) -> Result<T> {
    Err(Error::new(ErrorKind::InvalidArgument, reason))
}
