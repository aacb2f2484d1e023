//! Which of a capture's nodes come after which, so that no edge is added that others imply.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::sys::CUgraphNode;

/// A node keeps no more runs of ancestors than this. Forgetting an ancestor can only leave an edge that was not needed.
const MOST_RUNS: usize = 64;

/// Nodes are numbered in the order in which they were first seen, so each comes after its ancestors.
#[derive(Default)]
pub(super) struct Ancestry {
    numbers: BTreeMap<CUgraphNode, usize>,
    /// By number: the node and its known ancestors.
    lines: Vec<Runs>,
}

/// A set of numbers, in ascending runs. Most of what lies well before a node is its ancestor, so there are few.
#[derive(Clone, Default)]
struct Runs(Vec<Range<usize>>);

impl Ancestry {
    /// Notes those of `nodes` that are new, as coming after `parents`, which have been seen.
    pub(super) fn see(&mut self, nodes: &[CUgraphNode], parents: &[CUgraphNode]) {
        for node in nodes {
            if !self.numbers.contains_key(node) {
                let (number, mut line) = (self.lines.len(), Runs::default());
                for parent in parents.iter().filter_map(|it| self.numbers.get(it)) {
                    line.add(&self.lines[*parent].0);
                }
                line.add(std::slice::from_ref(&(number..number + 1)));
                self.numbers.insert(*node, number);
                self.lines.push(line);
            }
        }
    }

    /// Those of `nodes` that no other is known to come after, oldest first.
    ///
    /// An update pairs two graphs' dependencies by their order, so the same calls must list them in the same order.
    /// That of the handles will not do, since they are addresses.
    pub(super) fn last_of(&self, nodes: &BTreeSet<CUgraphNode>) -> Vec<CUgraphNode> {
        let mut numbered = Vec::from_iter(nodes.iter().map(|it| (self.numbers.get(it), *it)));
        numbered.sort_unstable();
        let (mut last, mut implied) = (Vec::new(), Runs::default());
        for (number, node) in numbered.into_iter().rev() {
            match number {
                Some(number) if implied.contains(*number) => continue,
                Some(number) => implied.add(&self.lines[*number].0),
                None => {}
            }
            last.push(node);
        }
        last.reverse();
        last
    }
}

impl Runs {
    fn contains(&self, number: usize) -> bool {
        let index = self.0.partition_point(|run| run.end <= number);
        self.0.get(index).is_some_and(|run| run.start <= number)
    }

    /// Past the limit it keeps the oldest, which a whole graph may read, and the newest.
    fn add(&mut self, runs: &[Range<usize>]) {
        self.0.extend_from_slice(runs);
        self.0.sort_by_key(|run| run.start);
        self.0.dedup_by(|next, run| {
            let touches = next.start <= run.end;
            if touches {
                run.end = run.end.max(next.end);
            }
            touches
        });
        let excess = self.0.len().saturating_sub(MOST_RUNS);
        if excess > 0 {
            self.0.drain(MOST_RUNS / 2..MOST_RUNS / 2 + excess);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::{MOST_RUNS, Runs};

    #[test]
    fn runs_never_gain_a_number_and_lose_none_below_the_limit() {
        let (mut runs, mut exact, mut is_whole) = (Runs::default(), BTreeSet::new(), true);
        for step in 0..400 {
            let start = step * 337 % 1000;
            let run = start..start + 1 + step % 4;
            is_whole &= runs.0.len() < MOST_RUNS;
            runs.add(std::slice::from_ref(&run));
            exact.extend(run);
            let known = BTreeSet::from_iter((0..1010).filter(|it| runs.contains(*it)));
            assert!(known.is_subset(&exact) && (known == exact || !is_whole));
            assert!(runs.0.len() <= MOST_RUNS);
        }
        assert!(!is_whole);
    }
}
