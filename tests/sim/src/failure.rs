//! Making chosen driver calls fail.

use std::thread::{self, ThreadId};

use cuda_sys::CUresult;

/// Which calls return an error instead of taking effect; see [`inject`](crate::inject).
///
/// ```
/// use cuda_sim::Failure;
/// use cuda_sys::CUresult;
///
/// // The fourth call from now, not counting those that destroy streams.
/// let code = CUresult::CUDA_ERROR_UNKNOWN;
/// cuda_sim::inject(Failure::new(code).after(3).except(&["cuStreamDestroy"]));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Failure {
    code: CUresult,
    skip: u64,
    times: u64,
    only: Vec<&'static str>,
    except: Vec<&'static str>,
    thread: Option<ThreadId>,
}

impl Failure {
    /// Fails the next call, once, with `code`.
    pub fn new(code: CUresult) -> Self {
        Self {
            code,
            skip: 0,
            times: 1,
            only: Vec::new(),
            except: Vec::new(),
            thread: None,
        }
    }

    /// Lets `calls` matching calls through first.
    pub fn after(mut self, calls: u64) -> Self {
        self.skip = calls;
        self
    }

    /// Fails `calls` matching calls in a row.
    pub fn times(mut self, calls: u64) -> Self {
        self.times = calls;
        self
    }

    /// Matches only calls whose name starts with one of `prefixes`.
    pub fn only(mut self, prefixes: &[&'static str]) -> Self {
        self.only.extend(prefixes);
        self
    }

    /// Does not match calls whose name starts with one of `prefixes`.
    pub fn except(mut self, prefixes: &[&'static str]) -> Self {
        self.except.extend(prefixes);
        self
    }

    /// Does not match the calls of other threads, such as those that release memory in the background.
    pub fn on_this_thread(mut self) -> Self {
        self.thread = Some(thread::current().id());
        self
    }

    /// Counts a call, and gives the error if it is one to fail.
    pub(crate) fn strikes(&mut self, name: &str) -> Option<CUresult> {
        let listed = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let matches = (self.only.is_empty() || listed(&self.only)) && !listed(&self.except);
        let is_elsewhere = self.thread.is_some_and(|id| id != thread::current().id());
        if !matches || is_elsewhere || self.times == 0 {
            return None;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return None;
        }
        self.times -= 1;
        Some(self.code)
    }
}
