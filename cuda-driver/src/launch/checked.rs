//! A launch in [check mode](crate::check).

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use cuda_driver_image::{Answer, PointerUse, Reach};

use super::args::Args;
use super::geometry::Geometry;
use crate::check::{self, Argument, Canaries, Checker, Outcome, Placing, Plan, Setup, Trial};
use crate::error::Result;
use crate::module::declared::Table;
use crate::module::layout::{Named, Sort};
use crate::order::{Mode, Operand, Operation};
use crate::sys::CUstream;
use crate::{Dim, Kernel, Stream};

/// The alignment that a kernel may count on without its PTX showing it, as one with a scalar tail does.
const VECTOR: u64 = 16;

/// How often in a row the results have to change with the canaries, and only with them, before those are blamed.
/// A kernel whose results vary by chance gets that far less than once in 2^30 times.
const ROUNDS: usize = 16;

/// The arguments of a launch, with what is known of their names and types.
#[derive(Clone, Copy)]
pub(super) enum Source<'a, 'b> {
    Packed(&'a Args<'b>, &'a [Named]),
    /// Their bytes, as the kernel with this index in the table has them.
    Flat(&'a [u8], &'a Table, usize),
}

/// Queues the kernel with this geometry and these pointers to its arguments.
pub(super) type Enqueue<'a> =
    &'a dyn Fn(CUstream, &Geometry, *mut *mut std::ffi::c_void) -> Result<()>;

struct Launch<'a> {
    kernel: &'a Kernel,
    stream: &'a Stream,
    geometry: Geometry,
    operands: &'a [Operand<'a>],
    /// The words of each argument.
    values: Vec<Vec<u64>>,
    params: &'a [Named],
    enqueue: Enqueue<'a>,
}

/// Checks a launch, and returns whether that has also made it.
#[cold]
#[inline(never)]
pub(super) fn check(
    kernel: &Kernel,
    stream: &Stream,
    geometry: &Geometry,
    operands: &[Operand<'_>],
    source: Source<'_, '_>,
    enqueue: Enqueue<'_>,
) -> Result<bool> {
    if check::is_captured(stream)? {
        return Ok(false);
    }
    let (values, params) = source.values();
    let launch = Launch {
        kernel,
        stream,
        // It must not start before its copies have been made.
        geometry: Geometry {
            programmatic: false,
            ..*geometry
        },
        operands,
        values,
        params,
        enqueue,
    };
    let plan = Arc::new(launch.plan());
    if plan.copies() == 0 && launch.touches_no_memory() {
        return Ok(false);
    }
    let (checker, kind) = (Checker::of(stream.context()), launch.kind(&plan));
    let passes = checker.passes(kind);
    let is_rehearsed = launch.can_be_repeated(&plan);
    let outcome = match is_rehearsed {
        true => launch.rehearse(&plan, passes)?,
        false => launch.run(&plan, Setup::single(passes))?,
    };
    if let Some(Outcome::Passed(_)) = outcome {
        checker.note_pass(kind);
    }
    Ok(!is_rehearsed && outcome.is_some())
}

impl<'a> Source<'a, '_> {
    fn values(self) -> (Vec<Vec<u64>>, &'a [Named]) {
        match self {
            Self::Packed(args, params) => (args.values().map(Vec::from).collect(), params),
            Self::Flat(bytes, table, index) => {
                let params = table.declared(index).map_or(&[][..], |it| it.params);
                let mut end = 0_usize;
                let value = |param: &Named| {
                    let (size, mut word) = (param.layout.size, [0; 8]);
                    end = end.next_multiple_of(size) + size;
                    word[..size].copy_from_slice(&bytes[end - size..end]);
                    vec![u64::from_ne_bytes(word)]
                };
                (params.iter().map(value).collect(), params)
            }
        }
    }
}

impl Launch<'_> {
    fn plan(&self) -> Plan {
        let mut arguments = Vec::new();
        for (index, words) in self.values.iter().enumerate() {
            for (at, &address) in words.iter().enumerate().filter(|(_, word)| **word != 0) {
                let (name, element) = match self.params.get(index) {
                    Some(param) => match param.innermost(8 * at, 8).0.layout.sort {
                        Sort::Pointer { element, .. } => (
                            format!("`{}`", param.path(8 * at, 8).text()),
                            Some(element.map_or(param.element_size, |it| it.size)),
                        ),
                        _ => continue,
                    },
                    None if words.len() == 1 => (format!("argument {}", index + 1), None),
                    None => (
                        format!("the address at byte {} of argument {}", 8 * at, index + 1),
                        None,
                    ),
                };
                arguments.push(Argument {
                    name,
                    address,
                    element,
                });
            }
        }
        let [grid, block] =
            [self.geometry.grid, self.geometry.block].map(|it| Dim::from(it.map(|n| n as usize)));
        let geometry = format!(" (grid {grid}, block {block})");
        let all_stay = self
            .may_keep_addresses()
            .then_some("the module's variables may hold its address");
        Plan::new(
            self.kernel.label(),
            geometry,
            self.operands,
            arguments,
            self.keeps_addresses_in_memory(),
            all_stay,
        )
    }

    fn keeps_addresses_in_memory(&self) -> bool {
        self.kernel.behaviour().is_none_or(|it| {
            it.follows_pointers != Reach::Nothing
                || it.pointers.iter().any(|it| it.stores == Answer::Unknown)
        })
    }

    /// Whether this word of an argument can be an address, as two `u32` side by side cannot.
    fn may_be_address(&self, index: usize, at: usize) -> bool {
        let param = self.params.get(index);
        param.is_none_or(|it| {
            let layout = it.innermost(8 * at, 4).0.layout;
            layout.size >= 8 || matches!(layout.sort, Sort::Bytes)
        })
    }

    fn writes_variables(&self) -> bool {
        let mut variables = self
            .kernel
            .variable_accesses()
            .filter_map(|(_, it)| it.describe());
        variables.any(|it| it.mode != Mode::Read)
    }

    /// Whether an address may go into a variable or come out of one, where it would not move with its slice.
    fn may_keep_addresses(&self) -> bool {
        let Some(own) = self.kernel.behaviour() else {
            return self.kernel.has_variables();
        };
        let kernels = self
            .kernel
            .signatures()
            .into_iter()
            .flat_map(|it| &it.kernels);
        let mut all = kernels.flat_map(|it| &it.behaviours);
        let may_store = own.pointers.iter().any(|it| it.stores == Answer::Unknown)
            || all.any(|it| it.follows_pointers != Reach::Nothing);
        may_store && self.writes_variables()
            || own.follows_pointers != Reach::Nothing && self.kernel.has_variables()
    }

    fn touches_no_memory(&self) -> bool {
        self.kernel.behaviour().is_some_and(|it| {
            it.pointers.is_empty()
                && it.variables.is_empty()
                && it.follows_pointers == Reach::Nothing
        })
    }

    /// Whether it is certain to change nothing but its copies.
    fn can_be_repeated(&self, plan: &Plan) -> bool {
        let is_copy = |it: &PointerUse| {
            let at = it.offset.map(|offset| offset as usize / 8);
            let at = at.filter(|&at| self.may_be_address(it.param, at));
            let word = at.and_then(|at| self.values.get(it.param)?.get(at));
            // No address is this low, so it is null or a number that goes into the address.
            word.is_some_and(|&word| plan.moves(word) || word <= u64::from(u32::MAX))
        };
        let stays_within = self.kernel.behaviour().is_some_and(|it| {
            let mut stores = it.pointers.iter().filter(|it| it.stores == Answer::Yes);
            it.follows_pointers != Reach::Writes && !it.has_effects && stores.all(is_copy)
        });
        plan.copies() > 0 && plan.is_complete && stays_within && !self.writes_variables()
    }

    fn alignment(&self) -> u64 {
        self.kernel.alignments().most().max(VECTOR)
    }

    /// Is the same for launches that differ only in where their slices are, and what is in them.
    fn kind(&self, plan: &Plan) -> u64 {
        let mut hasher = DefaultHasher::new();
        let Geometry { grid, block, .. } = self.geometry;
        (self.kernel.as_raw(), self.kernel.symbol(), grid, block).hash(&mut hasher);
        let mut shape = Vec::from_iter(plan.shape(self.alignment()));
        shape.sort_unstable();
        shape.hash(&mut hasher);
        let numbers = self
            .values
            .iter()
            .flatten()
            .filter(|&&word| !plan.moves(word));
        numbers.for_each(|word| word.hash(&mut hasher));
        hasher.finish()
    }

    /// `None` if it could not be run.
    fn run(&self, plan: &Arc<Plan>, setup: Setup) -> Result<Option<Outcome>> {
        let Some(trial) = Trial::new(self.stream, plan, setup) else {
            return Ok(None);
        };
        let mut values = self.values.clone();
        for (index, words) in values.iter_mut().enumerate() {
            let all = words.iter_mut().enumerate();
            let addresses = all.filter(|(at, _)| self.may_be_address(index, *at));
            addresses.for_each(|(_, word)| *word = trial.moved(*word));
        }
        let mut pointers = Vec::from_iter(values.iter_mut().map(|words| words.as_mut_ptr().cast()));
        let operation = Operation::launch(self.operands).named(self.kernel.label());
        let mut work = |raw| (self.enqueue)(raw, &self.geometry, pointers.as_mut_ptr());
        trial.run(self.stream, operation, &mut work).map(Some)
    }

    /// The first launch of a kind is tried in every way, and those that cannot fault come first. Later ones are tried once.
    fn rehearse(&self, plan: &Arc<Plan>, passes: u32) -> Result<Option<Outcome>> {
        let single = Setup {
            alignment: self.alignment(),
            copies_back: false,
            ..Setup::single(passes)
        };
        if passes > 0 {
            return self.run(plan, single);
        }
        let placed = |placing| Setup {
            mutable: placing,
            shared: placing,
            ..single
        };
        let digest = |canaries| {
            let setup = Setup {
                canaries,
                digests: true,
                ..placed(Placing::BetweenCanaries)
            };
            Ok(match self.run(plan, setup)? {
                Some(Outcome::Passed(digest)) => Some(digest),
                _ => None,
            })
        };
        let Some(small) = digest(Canaries::Small)? else {
            return Ok(None);
        };
        let Some(large) = digest(Canaries::Large)? else {
            return Ok(None);
        };
        if small != large {
            find_stray_read(plan, small, &digest)?;
        }
        match self.run(plan, placed(Placing::AtEnd))? {
            Some(Outcome::Passed(_)) => self.run(
                plan,
                Setup {
                    protects: true,
                    ..placed(Placing::AtStart)
                },
            ),
            _ => Ok(None),
        }
    }
}

/// Fails if the results depend on the canaries of some copy. With small ones their digest was `small`.
fn find_stray_read(
    plan: &Plan,
    small: u64,
    digest: &dyn Fn(Canaries) -> Result<Option<u64>>,
) -> Result<()> {
    for copy in 0..plan.copies() {
        'sides: for only_after in [true, false] {
            let canaries = Canaries::LargeAt { copy, only_after };
            for _ in 0..ROUNDS {
                if digest(Canaries::Small)? != Some(small) {
                    return Ok(());
                }
                if digest(canaries)?.is_none_or(|large| large == small) {
                    continue 'sides;
                }
            }
            return Err(plan.stray_read(copy, only_after));
        }
    }
    Ok(())
}
