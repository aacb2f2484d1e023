//! Jobs that wait for streams, in one line for each stream.
//!
//! A stream's work finishes in order. So only the first job of each line has to ask the driver, and the cost of
//! waiting follows the number of streams, not that of the jobs.

use std::collections::BTreeMap;

/// What a job has found out about the work that it waits for.
#[derive(Clone, Copy)]
pub(crate) enum Progress {
    Done,
    /// It waits for the operation `count` of the timeline with the id `line`.
    Behind {
        line: u64,
        count: u64,
    },
    /// It waits for something else, and has to ask each time.
    Waiting,
}

pub(super) struct Lines<J> {
    /// By line, count and arrival.
    behind: BTreeMap<(u64, u64, u64), J>,
    arrivals: u64,
    /// New jobs, and those that are in no line.
    pub(super) others: Vec<J>,
}

impl<J> Lines<J> {
    pub(super) fn new() -> Self {
        Self {
            behind: BTreeMap::new(),
            arrivals: 0,
            others: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.behind.len() + self.others.len()
    }

    /// Gives `advance` each job that may be ready. It gives back those that are not.
    pub(super) fn visit(&mut self, mut advance: impl FnMut(J) -> Option<(J, Progress)>) {
        let mut from = 0;
        while let Some((&place, _)) = self.behind.range((from, 0, 0)..).next() {
            let job = self.behind.remove(&place).expect("it was just found");
            match advance(job) {
                Some((job, Progress::Behind { line, count }))
                    if (line, count) == (place.0, place.1) =>
                {
                    self.behind.insert(place, job);
                    from = line + 1;
                }
                moved => self.put(moved),
            }
        }
        for job in std::mem::take(&mut self.others) {
            self.put(advance(job));
        }
    }

    fn put(&mut self, waiting: Option<(J, Progress)>) {
        match waiting {
            Some((job, Progress::Behind { line, count })) => {
                self.arrivals += 1;
                self.behind.insert((line, count, self.arrivals), job);
            }
            Some((job, _)) => self.others.push(job),
            None => {}
        }
    }
}
