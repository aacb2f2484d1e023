//! Checking that the ranks in this process make matching calls.
//!
//! Within a process NCCL may write straight into a peer's buffer, as many elements as the sender has.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use cuda_driver::{Error, ErrorKind, Result};

use super::api::Id;
use super::element::Reduction;

/// One rank's call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub(super) rank: usize,
    pub(super) what: What,
    pub(super) count: usize,
    pub(super) element: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum What {
    AllReduce(Reduction),
    AllGather,
    ReduceScatter(Reduction),
    Broadcast { root: usize },
    Send { to: usize },
    Receive { from: usize },
}

/// The calls that match in their order: the sends and receives from one rank to another, or with `None` the collectives.
type Channel = Option<(usize, usize)>;

/// What the ranks of one communicator have called, of those that are in this process.
#[derive(Clone, Debug)]
pub(super) struct Agreement(Arc<Mutex<Calls>>);

#[derive(Debug, Default)]
struct Calls {
    ranks: Vec<usize>,
    /// How many calls each rank has made on a channel, and whether as its sender.
    made: HashMap<(Channel, usize, bool), u64>,
    /// The first call in each place of a channel, and how many ranks have yet to match it.
    open: HashMap<(Channel, u64), (Call, usize)>,
}

impl Agreement {
    /// Adds a rank, which has to be done before any rank's join has finished.
    pub(super) fn join(id: Id, rank: usize) -> Self {
        static ALL: Mutex<Vec<(Id, Weak<Mutex<Calls>>)>> = Mutex::new(Vec::new());
        let mut all = lock(&ALL);
        all.retain(|(_, calls)| calls.strong_count() > 0);
        let known = all.iter().find(|(other, _)| *other == id);
        let calls = known
            .and_then(|(_, calls)| calls.upgrade())
            .unwrap_or_else(|| {
                let new = Arc::default();
                all.push((id, Arc::downgrade(&new)));
                new
            });
        lock(&calls).ranks.push(rank);
        Self(calls)
    }

    /// Records all of `group`, or if one of its calls does not match another rank's, none.
    pub(super) fn record(group: &[(&Self, Call)]) -> Result<()> {
        // Keeps other groups out between the check and the record.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = lock(&TURN);
        let (mut made, mut firsts, mut places) = (HashMap::new(), HashMap::new(), Vec::new());
        for &(Self(shared), call) in group {
            let (calls, which, channel) = (lock(shared), Arc::as_ptr(shared), call.channel());
            let parties = match channel {
                None => calls.ranks.len(),
                Some((from, to)) => [from, to]
                    .iter()
                    .filter(|it| calls.ranks.contains(it))
                    .count(),
            };
            if parties < 2 {
                continue;
            }
            let side = (channel, call.rank, matches!(call.what, What::Send { .. }));
            let number = (made.entry((which, side)))
                .or_insert_with(|| calls.made.get(&side).copied().unwrap_or(0));
            *number += 1;
            let place = (channel, *number);
            let first = calls.open.get(&place).map_or(call, |open| open.0);
            call.check(*firsts.entry((which, place)).or_insert(first))?;
            places.push((shared, side, place, call, parties));
        }
        for (shared, side, place, call, parties) in places {
            let mut calls = lock(shared);
            calls.made.insert(side, place.1);
            let (_, left) = calls.open.entry(place).or_insert((call, parties));
            *left -= 1;
            if *left == 0 {
                calls.open.remove(&place);
            }
        }
        Ok(())
    }
}

impl Call {
    fn channel(self) -> Channel {
        match self.what {
            What::Send { to } => Some((self.rank, to)),
            What::Receive { from } => Some((from, self.rank)),
            _ => None,
        }
    }

    fn check(self, first: Self) -> Result<()> {
        let is_alike = self.channel().is_some() || self.what == first.what;
        if is_alike && (self.count, self.element) == (first.count, first.element) {
            return Ok(());
        }
        let [first, second] = [first, self].map(
            |Self {
                 rank,
                 what,
                 count,
                 element,
             }| {
                format!("rank {rank} calls {what:?} for {count} elements of `{element}`")
            },
        );
        Err(Error::new(
            ErrorKind::InvalidArgument,
            format!("{first}, but {second}"),
        ))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
