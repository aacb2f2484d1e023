//! The raw calls that are under way in a capture.
//!
//! Their nodes are unknown until they return, so nothing can be given an edge from them. A borrow keeps other calls
//! from their buffers. Replays and launches that use a module's variables have none, and are refused here, as a
//! [`Loan`](crate::order::Loan) refuses them outside a capture. A loan would also refuse them there, where nothing conflicts.

use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::order::access::{Access, Mode, targets};
use crate::order::loan;
use crate::order::resource::Resource;
use crate::runtime::locks::Mutex;

/// What one call reads and writes.
type Call = Vec<(Arc<Resource>, Range<usize>, Mode)>;

/// No other lock is taken under this one.
#[derive(Default)]
pub(super) struct RawCalls(Mutex<Vec<Arc<Call>>>);

/// A call that is under way until this is dropped.
pub(in crate::order) struct RawCall {
    all: Arc<RawCalls>,
    call: Arc<Call>,
}

impl RawCalls {
    pub(super) fn begin(self: &Arc<Self>, accesses: &[Access<'_>]) -> RawCall {
        let held = targets(accesses)
            .map(|(resource, access)| (Arc::clone(resource), access.range(), access.mode));
        let call = Arc::new(held.collect());
        self.0.lock().push(Arc::clone(&call));
        RawCall {
            all: Arc::clone(self),
            call,
        }
    }

    pub(super) fn any(&self) -> bool {
        !self.0.lock().is_empty()
    }

    pub(super) fn admit(&self, access: &Access<'_>) -> Result<()> {
        let conflicts = |call: &Arc<Call>| {
            call.iter().any(|(resource, range, mode)| {
                access.conflicts_with(&Access::new(resource, range.clone(), *mode))
            })
        };
        if !access.borrowed && self.0.lock().iter().any(conflicts) {
            return Err(loan::in_use());
        }
        Ok(())
    }
}

impl Drop for RawCall {
    fn drop(&mut self) {
        if crate::runtime::process::is_running() {
            self.all
                .0
                .lock()
                .retain(|call| !Arc::ptr_eq(call, &self.call));
        }
    }
}
