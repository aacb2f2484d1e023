//! The operations, which are all made in groups.

use std::ffi::c_void;
use std::sync::Arc;

use cuda_driver::{AsView, AsViewMut, Error, Handle, Result, Stream};

use super::agreement::{Agreement, Call, What};
use super::api::{Api, RawCommunicator};
use super::communicator::{Communicator, refuse};
use super::element::{Element, Reduction};
use super::link::{Link, settle};

/// Operations that NCCL starts together, on any communicators and streams.
///
/// A rank that both sends and receives needs one, and so does a thread that drives several devices. Each operation is
/// checked as it is added, and its buffers stay borrowed until [`run`](Self::run). The methods are those of [`Communicator`].
#[doc(alias("ncclGroupStart", "ncclGroupEnd"))]
#[derive(Debug, Default)]
#[must_use = "a group does nothing until it is run"]
pub struct Group<'a> {
    calls: cuda_driver::Group<'a>,
    links: Vec<&'a Arc<Link>>,
    to_match: Vec<(&'a Agreement, Call)>,
    is_captured: Option<bool>,
}

impl<'a> Group<'a> {
    /// A group with no operations.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has `declare` add one call, whose sizes it checks first. It returns what the other ranks have to match.
    fn add<T>(
        &mut self,
        action: &str,
        communicator: &'a Communicator,
        stream: &Stream,
        declare: impl FnOnce(
            &'a Api,
            &mut cuda_driver::Group<'a>,
            &'a Handle<RawCommunicator>,
        ) -> Result<(What, usize)>,
    ) -> Result<()> {
        let add = || {
            let is_captured = stream.is_capturing()?;
            if self.is_captured.is_some_and(|others| others != is_captured) {
                return refuse(
                    "either all streams of a group are being captured, or none is".into(),
                );
            }
            let (what, count) = declare(
                &communicator.link.api,
                &mut self.calls,
                &communicator.handle,
            )?;
            let call = Call {
                rank: communicator.rank,
                what,
                count,
                element: std::any::type_name::<T>(),
            };
            self.to_match.push((&communicator.agreement, call));
            self.links.push(&communicator.link);
            self.is_captured = Some(is_captured);
            Ok(())
        };
        add().map_err(|error: Error| error.doing(action))
    }

    /// Queues the operations, and returns once NCCL has. The first between two ranks waits for both, to connect them.
    ///
    /// # Errors
    /// If a buffer cannot be used on its stream, or a call does not match that of another rank in this process.
    /// Or if NCCL fails or a rank is missing, which ends the group's communicators.
    pub fn run(self) -> Result<()> {
        let Self {
            calls,
            mut links,
            to_match,
            ..
        } = self;
        links.sort_by_key(|link| Arc::as_ptr(link));
        links.dedup_by_key(|link| Arc::as_ptr(link));
        let Some(first) = links.first() else {
            return Ok(());
        };
        if let Some(other) = links
            .iter()
            .find(|it| it.api.library_path() != first.api.library_path())
        {
            let [one, other] = [first, other].map(|link| link.api.library_path().display());
            return refuse(format!(
                "a group has communicators of two libraries, `{one}` and `{other}`"
            ));
        }
        // SAFETY: `queue` returns once NCCL has queued the work, or has been stopped.
        unsafe { calls.run(|make_calls| queue(&links, &to_match, make_calls)) }
            .map_err(|error| error.doing("communicate"))
    }
}

fn queue(
    links: &[&Arc<Link>],
    to_match: &[(&Agreement, Call)],
    make_calls: &mut dyn FnMut() -> Result<()>,
) -> Result<()> {
    let mut locked: Vec<_> = links.iter().map(|link| link.lock()).collect();
    if let Some(error) = locked.iter().find_map(|health| health.failure.clone()) {
        return Err(error);
    }
    Agreement::record(to_match)?;
    let (api, timeouts) = (&links[0].api, links.iter().map(|link| link.timeout));
    let all_ready = || {
        let mut all = links.iter().zip(&locked);
        all.try_fold(
            true,
            |all, (link, health)| Ok(link.is_ready(health)? && all),
        )
    };
    // SAFETY: the group is ended on this thread, also if a call fails.
    let queued = unsafe {
        api.group_start()
            .and_then(|()| make_calls().and(api.group_end()))
    };
    let Err(error) = queued.and_then(|()| settle(timeouts.max().unwrap_or_default(), all_ready))
    else {
        return Ok(());
    };
    for health in &mut locked {
        health.failure = Some(error.clone());
    }
    drop(locked);
    links.iter().for_each(|link| link.await_abort());
    Err(error)
}

/// Writes each operation as a method of a group, and as one of a communicator.
macro_rules! operations {
    ($life:lifetime; $(
        $(#[$doc:meta])*
        fn $name:ident($communicator:ident, $stream:ident, $($parameter:ident: $type:ty),*) = $declare:expr;
    )*) => {
        impl<$life> Group<$life> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If a length or a rank does not fit, anything is of another context, or the communicator has failed.
            pub fn $name<T: Element>(&mut self, $communicator: &$life Communicator, $stream: &Stream, $($parameter: $type),*) -> Result<()> {
                self.add::<T>(concat!("call `", stringify!($name), "`"), $communicator, $stream, $declare)
            }
        )*}

        impl Communicator {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If a length or a rank does not fit, anything is of another context, or as for [`Group::run`].
            pub fn $name<$life, T: Element>(&$life self, $stream: &Stream, $($parameter: $type),*) -> Result<()> {
                let mut group = Group::new();
                group.$name(self, $stream, $($parameter),*)?;
                group.run()
            }
        )*}
    };
}

operations! { 'a;
    /// Gives every rank's `to` the reduction of all ranks' `from`, element by element.
    fn all_reduce(comm, stream, from: &'a (impl AsView<T> + ?Sized), to: &'a mut (impl AsViewMut<T> + ?Sized), how: Reduction) = move |api, calls, handle| {
        let count = times(1, ("from", from.len()), ("to", to.len()))?;
        // SAFETY: both have `count` elements of this type.
        unsafe { api.all_reduce(calls, stream, from, to, count, T::KIND, how as i32, handle) }?;
        Ok((What::AllReduce(how), count))
    };

    /// The same, where the result takes the place of the input.
    fn all_reduce_in_place(comm, stream, buffer: &'a mut (impl AsViewMut<T> + ?Sized), how: Reduction) = move |api, calls, handle| {
        let (from, count) = (address(buffer, 0), buffer.len());
        // SAFETY: the pointer is that of the buffer, which has `count` elements of this type.
        unsafe { api.all_reduce_in_place(calls, stream, from, buffer, count, T::KIND, how as i32, handle) }?;
        Ok((What::AllReduce(how), count))
    };

    /// Gives every rank's `to` all ranks' `from`, one after another.
    fn all_gather(comm, stream, from: &'a (impl AsView<T> + ?Sized), to: &'a mut (impl AsViewMut<T> + ?Sized)) = move |api, calls, handle| {
        let count = times(comm.size, ("from", from.len()), ("to", to.len()))?;
        // SAFETY: `from` has `count` elements of this type, and `to` that many for each rank.
        unsafe { api.all_gather(calls, stream, from, to, count, T::KIND, handle) }?;
        Ok((What::AllGather, count))
    };

    /// The same, where each rank's part is in its place already.
    fn all_gather_in_place(comm, stream, buffer: &'a mut (impl AsViewMut<T> + ?Sized)) = move |api, calls, handle| {
        let count = share(comm, buffer.len())?;
        let from = address(buffer, comm.rank * count);
        // SAFETY: the pointer is that of our part of the buffer, which has `count` elements of this type for each rank.
        unsafe { api.all_gather_in_place(calls, stream, from, buffer, count, T::KIND, handle) }?;
        Ok((What::AllGather, count))
    };

    /// Reduces all ranks' `from`, and gives each rank's `to` its part of the result.
    fn reduce_scatter(comm, stream, from: &'a (impl AsView<T> + ?Sized), to: &'a mut (impl AsViewMut<T> + ?Sized), how: Reduction) = move |api, calls, handle| {
        let count = times(comm.size, ("to", to.len()), ("from", from.len()))?;
        // SAFETY: `to` has `count` elements of this type, and `from` that many for each rank.
        unsafe { api.reduce_scatter(calls, stream, from, to, count, T::KIND, how as i32, handle) }?;
        Ok((What::ReduceScatter(how), count))
    };

    /// The same, where each rank's part of the result takes the place of that part of its input.
    fn reduce_scatter_in_place(comm, stream, buffer: &'a mut (impl AsViewMut<T> + ?Sized), how: Reduction) = move |api, calls, handle| {
        let count = share(comm, buffer.len())?;
        let to = address(buffer, comm.rank * count);
        // SAFETY: the pointer is that of our part of the buffer, which has `count` elements of this type for each rank.
        unsafe { api.reduce_scatter_in_place(calls, stream, buffer, to, count, T::KIND, how as i32, handle) }?;
        Ok((What::ReduceScatter(how), count))
    };

    /// Gives every rank's `to` the `from` of the rank `root`. The other ranks' `from` is not used, and may be empty.
    fn broadcast(comm, stream, from: &'a (impl AsView<T> + ?Sized), to: &'a mut (impl AsViewMut<T> + ?Sized), root: usize) = move |api, calls, handle| {
        let count = match root == comm.rank {
            true => times(1, ("from", from.len()), ("to", to.len()))?,
            false => to.len(),
        };
        // SAFETY: `to`, and on the root `from`, have `count` elements of this type.
        unsafe { api.broadcast(calls, stream, from, to, count, T::KIND, peer(comm, root)?, handle) }?;
        Ok((What::Broadcast { root }, count))
    };

    /// Gives every rank's `buffer` the elements of that of the rank `root`.
    fn broadcast_in_place(comm, stream, buffer: &'a mut (impl AsViewMut<T> + ?Sized), root: usize) = move |api, calls, handle| {
        let (from, count) = (address(buffer, 0), buffer.len());
        // SAFETY: the pointer is that of the buffer, which has `count` elements of this type.
        unsafe { api.broadcast_in_place(calls, stream, from, buffer, count, T::KIND, peer(comm, root)?, handle) }?;
        Ok((What::Broadcast { root }, count))
    };

    /// Sends `from` to a rank, which receives as many elements. Ranks that send to each other do both in one [`Group`].
    fn send(comm, stream, from: &'a (impl AsView<T> + ?Sized), rank: usize) = move |api, calls, handle| {
        // SAFETY: it has that many elements of this type.
        unsafe { api.send(calls, stream, from, from.len(), T::KIND, peer(comm, rank)?, handle) }?;
        Ok((What::Send { to: rank }, from.len()))
    };

    /// Fills `to` with what a rank sends.
    fn receive(comm, stream, to: &'a mut (impl AsViewMut<T> + ?Sized), rank: usize) = move |api, calls, handle| {
        let count = to.len();
        // SAFETY: it has `count` elements of this type.
        unsafe { api.receive(calls, stream, to, count, T::KIND, peer(comm, rank)?, handle) }?;
        Ok((What::Receive { from: rank }, count))
    };
}

/// The length of `part`, if `whole` is `factor` times as long. Each is a name and a length.
fn times(factor: usize, part: (&str, usize), whole: (&str, usize)) -> Result<usize> {
    let needed = factor as u128 * part.1 as u128;
    if needed == whole.1 as u128 {
        return Ok(part.1);
    }
    let each = if factor == 1 {
        String::new()
    } else {
        format!(" for {factor} ranks")
    };
    refuse(format!(
        "`{}` has {} elements, so `{}` must have {needed}{each}, but has {}",
        part.0, part.1, whole.0, whole.1
    ))
}

/// Each rank's part of a buffer of this length.
fn share(communicator: &Communicator, length: usize) -> Result<usize> {
    match length.is_multiple_of(communicator.size) {
        true => Ok(length / communicator.size),
        false => refuse(format!(
            "the buffer has {length} elements, which {} ranks cannot share equally",
            communicator.size
        )),
    }
}

fn peer(communicator: &Communicator, rank: usize) -> Result<i32> {
    match rank < communicator.size {
        true => Ok(rank as i32),
        false => refuse(format!(
            "there is no rank {rank} among {}",
            communicator.size
        )),
    }
}

fn address<T: Element>(buffer: &(impl AsView<T> + ?Sized), index: usize) -> *mut c_void {
    (buffer.as_view().as_raw() as usize + index * size_of::<T>()) as *mut c_void
}
