//! The alignment that a function needs of a pointer whichever way it runs.
//!
//! `if (wide) *(float4*)x ... else *x` is right with any `x` when `wide` is false. So each path from the start to the
//! end that uses the pointer needs what its widest access does, and the function needs the least of those.
//! Conditions are not understood: any branch can go either way.

use std::collections::HashMap;

use crate::ptx::body::Body;

/// After this many searches in one function, the narrowest access decides. That keeps the time linear.
const MAX_SEARCHES: usize = 256;

/// One use of a pointer.
#[derive(Clone, Copy)]
pub(super) struct Access {
    /// The instruction.
    pub(super) at: usize,
    /// What it asks of the pointer. At an offset that is not known, that is taken to be its width.
    pub(super) align: u32,
    /// What it asks whatever its offset is.
    pub(super) certain_align: u32,
    /// Whether the instruction may pass without it, as one with a predicate and a call may.
    pub(super) is_optional: bool,
}

/// The nodes of the search are the instructions, then the end, then one for each name, then "any label".
pub(super) struct Paths<'a> {
    body: &'a Body<'a>,
    /// Where each label is. Inline assembly may use one name in several places.
    labels: HashMap<usize, Vec<usize>>,
    searches: usize,
}

impl<'a> Paths<'a> {
    pub(super) fn new(body: &'a Body<'a>) -> Self {
        let mut labels = HashMap::<_, Vec<_>>::new();
        for &(name, at) in &body.labels {
            for label in [name, body.names.len()] {
                labels.entry(label).or_default().push(at);
            }
        }
        Self {
            body,
            labels,
            searches: 0,
        }
    }

    /// `accesses` are all those through one pointer.
    pub(super) fn alignment(&mut self, accesses: &[Access]) -> u32 {
        let aligns = || accesses.iter().map(|it| it.align);
        let (mut align, widest) = (aligns().min().unwrap_or(1), aligns().max().unwrap_or(1));
        while align < widest && self.searches < MAX_SEARCHES && !self.can_run(accesses, align) {
            align = aligns().filter(|&it| it > align).min().unwrap_or(widest);
        }
        align.min(
            accesses
                .iter()
                .fold(1, |most, it| most.max(it.certain_align)),
        )
    }

    /// Whether some path to the end uses the pointer, and asks no more than `align` of it.
    fn can_run(&mut self, accesses: &[Access], align: u32) -> bool {
        self.searches += 1;
        let end = self.body.instructions.len();
        let first_label = end + 1;
        // For each node, whether it has been reached before a use of the pointer, and after one.
        let mut seen = vec![[false; 2]; first_label + self.body.names.len() + 1];
        let mut uses = vec![false; end];
        for access in accesses {
            if access.align <= align {
                uses[access.at] = true;
            } else if !access.is_optional {
                seen[access.at] = [true; 2];
            }
        }
        let mut due = vec![(0, false)];
        while let Some((node, was_used)) = due.pop() {
            if std::mem::replace(&mut seen[node][usize::from(was_used)], true) {
                continue;
            }
            if let Some(label) = node.checked_sub(first_label) {
                let places = self.labels.get(&label).into_iter().flatten();
                due.extend(places.map(|&at| (at, was_used)));
            } else if let Some(instruction) = self.body.instructions.get(node) {
                let any_label = self.body.names.len();
                let target = match instruction.opcode {
                    "ret" | "exit" => end,
                    "bra" => first_label + instruction.operands[0].name().unwrap_or(any_label),
                    "brx" => first_label + any_label,
                    _ => node + 1,
                };
                let is_used = was_used || uses[node];
                due.push((target, is_used));
                due.extend(instruction.has_predicate.then_some((node + 1, is_used)));
            } else if was_used {
                return true;
            }
        }
        false
    }
}
