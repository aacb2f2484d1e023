//! How a kernel's threads and blocks can tell themselves apart.
//!
//! Mostly they read `threadIdx` and `blockIdx`. But they can also take tickets from an atomic counter, or work as a
//! warp on a matrix, and then it is not certain that more of them would repeat each other's work.

use crate::behaviour::Answer;
use crate::ptx::body::{Body, Name, axis_of};

#[derive(Clone, Copy, Default)]
pub(super) struct Identity {
    thread: [Answer; 3],
    block: [Answer; 3],
    /// Whether threads wait for each other, or exchange values.
    cooperates: bool,
    has_atomics: bool,
    /// Whether it uses what an atomic returns.
    takes_tickets: bool,
}

impl Identity {
    pub(super) const UNKNOWN: Self = Self {
        thread: [Answer::Unknown; 3],
        block: [Answer::Unknown; 3],
        cooperates: false,
        has_atomics: false,
        takes_tickets: false,
    };

    pub(super) fn of(body: &Body<'_>) -> Self {
        let mut identity = Self::default();
        for name in &body.names {
            if let Name::Special(register, suffix) = *name {
                identity.note_special(register, suffix);
            }
        }
        let mut is_read = vec![false; body.names.len()];
        for instruction in &body.instructions {
            let operands = instruction.inputs().iter().chain(instruction.addresses());
            operands
                .flat_map(|it| &it.names)
                .for_each(|&name| is_read[name] = true);
        }
        for instruction in &body.instructions {
            match instruction.opcode {
                "atom" | "red" => {
                    identity.has_atomics = true;
                    identity.takes_tickets |= instruction.results().iter().any(|&it| is_read[it]);
                }
                "bar" | "barrier" | "mbarrier" | "activemask" | "shfl" | "vote" => {
                    identity.cooperates = true;
                }
                _ => identity.cooperates |= instruction.has(".sync"),
            }
        }
        identity
    }

    fn note_special(&mut self, register: &str, suffix: &str) {
        let axes = match register {
            "%ctaid" | "%clusterid" | "%cluster_ctaid" | "%cluster_ctarank" | "%smid" => {
                &mut self.block
            }
            "%ntid" | "%nctaid" | "%dynamic_smem_size" | "%total_smem_size" => return,
            _ => &mut self.thread,
        };
        match axis_of(suffix) {
            Some(axis) => axes[axis] = Answer::Yes,
            // A lane or a rank tells threads or blocks apart along any axis.
            None => *axes = axes.map(|it| it.max(Answer::Unknown)),
        }
    }

    pub(super) fn add(&mut self, callee: Self) {
        for axis in 0..3 {
            self.thread[axis] = self.thread[axis].max(callee.thread[axis]);
            self.block[axis] = self.block[axis].max(callee.block[axis]);
        }
        self.cooperates |= callee.cooperates;
        self.has_atomics |= callee.has_atomics;
        self.takes_tickets |= callee.takes_tickets;
    }

    /// For a kernel: whether it tells threads apart along each axis, and whether it does blocks.
    pub(super) fn answers(self) -> ([Answer; 3], [Answer; 3]) {
        // Where every thread adds to a total, their number is the point.
        let only_counts = self.has_atomics && !self.thread.contains(&Answer::Yes);
        (
            in_doubt_if(self.cooperates || self.has_atomics, self.thread),
            in_doubt_if(self.takes_tickets || only_counts, self.block),
        )
    }
}

/// A kernel that has other means may do without x. It may do without y and z only if it reads no axis at all.
fn in_doubt_if(has_other_means: bool, [x, y, z]: [Answer; 3]) -> [Answer; 3] {
    match (has_other_means, [x, y, z].contains(&Answer::Yes)) {
        (false, _) => [x, y, z],
        (true, true) => [x.max(Answer::Unknown), y, z],
        (true, false) => [Answer::Unknown; 3],
    }
}
