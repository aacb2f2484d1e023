//! Finds out what each kernel does, through the functions that it calls.
//!
//! Each function is read once, after those that it calls, and leaves a [`Summary`]. Within a body, `uses` finds what
//! becomes of each address, with the help of `origins` and `offsets`, and `index` looks for 32-bit indices.

mod index;
mod offsets;
mod origins;
mod uses;

use std::collections::{BTreeMap, HashMap, HashSet};

use self::uses::{ESCAPES, ParamUses, READ, TESTED, WRITTEN};
use super::body::{self, Body, Function, Name};
use crate::behaviour::{Answer, Behaviour, IndexLimits, PointerUse};

/// The functions that the driver supplies. They call no kernel's code and read no index.
const SUPPLIED: [&str; 4] = ["vprintf", "__assertfail", "malloc", "free"];

/// A function lists at most this many of its callees' variables, and this many bytes of their symbols. The others
/// escape, which keeps the time and the memory linear.
const MAX_VARIABLES: usize = 256;
const MAX_SYMBOL_BYTES: usize = 16 << 10;

/// What a function and its callees do.
#[derive(Default)]
struct Summary<'a> {
    params: ParamUses,
    variables: BTreeMap<&'a str, Answer>,
    /// Those of them that its own body names.
    own_variables: Vec<&'a str>,
    /// All but its pointers and variables.
    rest: Behaviour,
}

pub(super) struct Analysis<'a> {
    summaries: HashMap<&'a str, Summary<'a>>,
    /// The variables and functions whose address may be anywhere.
    escaped: HashSet<&'a str>,
}

impl<'a> Analysis<'a> {
    /// `escaped` are the symbols in initialisers.
    pub(super) fn new(
        functions: &[Function<'a>],
        names: &HashMap<&'a str, Name<'a>>,
        escaped: HashSet<&'a str>,
    ) -> Self {
        let mut analysis = Self {
            summaries: HashMap::new(),
            escaped,
        };
        let mut unread: HashMap<_, _> = functions.iter().map(|it| (it.symbol, it)).collect();
        // The functions that wait for their callees, each with the number of its names that have been looked at.
        let mut waiting = Vec::<(&str, Body<'a>, usize)>::new();
        let mut roots = functions.iter();
        loop {
            let next = match waiting.last_mut() {
                None => match roots.next() {
                    Some(root) => Name::Function(root.symbol),
                    None => break,
                },
                Some((_, body, seen)) if *seen < body.names.len() => {
                    *seen += 1;
                    body.names[*seen - 1]
                }
                Some((symbol, body, _)) => {
                    let summary = analysis.summarize(body);
                    analysis.summaries.insert(symbol, summary);
                    waiting.pop();
                    continue;
                }
            };
            if let Name::Function(symbol) = next
                && let Some(function) = unread.remove(symbol)
            {
                waiting.push((symbol, body::decode(function, names), 0));
            }
        }
        // Any call through a pointer may reach a function that has escaped, and so its variables.
        let reachable = analysis
            .escaped
            .iter()
            .filter_map(|symbol| analysis.summaries.get(symbol));
        let variables: Vec<_> = reachable
            .flat_map(|it| it.variables.keys().copied())
            .collect();
        analysis.escaped.extend(variables);
        analysis
    }

    pub(super) fn escapes(&self, symbol: &str) -> bool {
        self.escaped.contains(symbol)
    }

    /// The variables that some function names, or whose address may be anywhere.
    pub(super) fn used(&self) -> HashSet<&'a str> {
        let named = self.summaries.values().flat_map(|it| &it.own_variables);
        named.chain(&self.escaped).copied().collect()
    }

    /// What a kernel does, less what its directives tell.
    pub(super) fn behaviour(&self, kernel: &str) -> Behaviour {
        let Some(Summary {
            params,
            variables,
            rest,
            ..
        }) = self.summaries.get(kernel)
        else {
            return Behaviour::default();
        };
        let marks =
            |param, own: u8| own | params.get(&(param, None)).map_or(0, |whole| whole.marks);
        // A kernel that tests one pointer may choose narrower accesses for all of them.
        let adapts = (params.iter())
            .any(|(&(param, _), it)| it.align > 0 && marks(param, it.marks) & TESTED != 0);
        let pointers = params.iter().map(|(&(param, offset), it)| PointerUse {
            param,
            offset,
            stores: it.stores(),
            align: if adapts || it.marks & ESCAPES != 0 {
                1
            } else {
                it.align.max(1)
            },
        });
        Behaviour {
            pointers: pointers
                .filter(|it| it.stores != Answer::No || it.align > 1)
                .collect(),
            variables: variables
                .iter()
                .map(|(&symbol, &writes)| (symbol.to_owned(), writes))
                .collect(),
            ..rest.clone()
        }
    }

    fn summarize(&mut self, body: &Body<'a>) -> Summary<'a> {
        let found = uses::find(body, |callee| Some(&self.summaries.get(callee)?.params));
        let mut summary = Summary::default();
        summary.rest.follows_pointers = found.follows_pointers;
        summary.rest.index_limits =
            index::limits(body, |name| found.names[name].marks & (READ | WRITTEN) != 0);
        let mut callees = HashSet::new();
        for instruction in &body.instructions {
            match instruction.opcode {
                "call" => _ = callees.insert(uses::called(body, instruction)),
                "griddepcontrol" if instruction.has(".wait") => summary.rest.waits = Answer::Yes,
                _ => {
                    for &name in instruction.operands.iter().flat_map(|it| &it.names) {
                        if let Name::Function(symbol) = body.names[name] {
                            self.escaped.insert(symbol);
                        }
                    }
                }
            }
        }
        // In order, so that the same variables are listed every time.
        let mut callees = Vec::from_iter(callees);
        callees.sort_unstable();
        for callee in callees {
            self.add_call(&mut summary, callee);
        }
        for (name, how) in body.names.iter().zip(&found.names) {
            match *name {
                Name::Variable(symbol) => {
                    summary.own_variables.push(symbol);
                    raise(summary.variables.entry(symbol).or_default(), how.stores());
                    self.escaped
                        .extend((how.marks & ESCAPES != 0).then_some(symbol));
                }
                Name::DynamicShared if how.marks & (READ | WRITTEN) != 0 => {
                    summary.rest.dynamic_shared = Answer::Yes
                }
                Name::DynamicShared => raise(&mut summary.rest.dynamic_shared, Answer::Unknown),
                Name::Special(register, axis) => note_special(&mut summary.rest, register, axis),
                _ => {}
            }
        }
        // A function that asks how much there is may do without.
        let asks = |name: &Name<'_>| {
            matches!(
                name,
                Name::Special("%dynamic_smem_size" | "%total_smem_size", _)
            )
        };
        if body.names.iter().any(asks) {
            summary.rest.dynamic_shared = Answer::Unknown;
        }
        Summary {
            params: found.params,
            ..summary
        }
    }

    /// Adds what a callee does. `None` is a call through a pointer.
    fn add_call(&mut self, caller: &mut Summary<'a>, symbol: Option<&'a str>) {
        let Some(callee) = symbol.and_then(|symbol| self.summaries.get(symbol)) else {
            if !symbol.is_some_and(|symbol| SUPPLIED.contains(&symbol)) {
                // A function that has no summary yet is calling itself, which is treated as a call through a pointer.
                self.escaped.extend(symbol);
                add_behaviour(&mut caller.rest, &unknown_code());
            }
            return;
        };
        add_behaviour(&mut caller.rest, &callee.rest);
        let symbols = || caller.variables.keys().chain(callee.variables.keys());
        if caller.variables.len() + callee.variables.len() > MAX_VARIABLES
            || symbols().map(|symbol| symbol.len()).sum::<usize>() > MAX_SYMBOL_BYTES
        {
            self.escaped.extend(symbol);
            caller.rest.follows_pointers = true;
            return;
        }
        for (symbol, &writes) in &callee.variables {
            raise(caller.variables.entry(symbol).or_default(), writes);
        }
    }
}

fn raise(answer: &mut Answer, to: Answer) {
    *answer = to.max(*answer);
}

fn unknown_code() -> Behaviour {
    Behaviour {
        follows_pointers: true,
        waits: Answer::Unknown,
        dynamic_shared: Answer::Unknown,
        reads_thread_index: [Answer::Unknown; 2],
        reads_block_index: [Answer::Unknown; 2],
        index_limits: IndexLimits::UNKNOWN,
        ..Behaviour::default()
    }
}

fn add_behaviour(caller: &mut Behaviour, callee: &Behaviour) {
    caller.follows_pointers |= callee.follows_pointers;
    caller.index_limits = caller.index_limits.min(callee.index_limits);
    raise(&mut caller.waits, callee.waits);
    raise(&mut caller.dynamic_shared, callee.dynamic_shared);
    for axis in 0..2 {
        raise(
            &mut caller.reads_thread_index[axis],
            callee.reads_thread_index[axis],
        );
        raise(
            &mut caller.reads_block_index[axis],
            callee.reads_block_index[axis],
        );
    }
}

fn note_special(behaviour: &mut Behaviour, register: &str, suffix: &str) {
    let axes = match register {
        "%ctaid" | "%clusterid" | "%cluster_ctaid" | "%cluster_ctarank" | "%smid" => {
            &mut behaviour.reads_block_index
        }
        "%ntid" | "%dynamic_smem_size" | "%total_smem_size" => return,
        _ => &mut behaviour.reads_thread_index,
    };
    match suffix {
        ".x" => {}
        ".y" => axes[0] = Answer::Yes,
        ".z" => axes[1] = Answer::Yes,
        // A lane or a rank tells threads or blocks apart along any axis.
        _ => axes
            .iter_mut()
            .for_each(|axis| raise(axis, Answer::Unknown)),
    }
}
