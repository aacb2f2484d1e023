//! Finds out what each kernel does, through the functions that it calls.
//!
//! Each function is read once, after those that it calls, and leaves a [`Summary`]. Within a body, `uses` finds what
//! becomes of each address, with the help of `origins` and `offsets`. `index` looks for 32-bit indices, and
//! `identity` for what tells threads apart.

mod identity;
mod index;
mod marks;
mod offsets;
mod origins;
mod uses;

use std::collections::{BTreeMap, HashMap, HashSet};

use self::identity::Identity;
use self::marks::{ESCAPES, HOLDS_ADDRESS, Marks, READ, Use, WRITTEN};
use self::uses::ParamUses;
use super::body::{self, Body, Function, Name};
use crate::behaviour::{Answer, Behaviour, PointerUse, Reach};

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
    identity: Identity,
    /// All else.
    rest: Behaviour,
}

pub(super) struct Analysis<'a> {
    summaries: HashMap<&'a str, Summary<'a>>,
    /// The variables and functions whose address may be anywhere.
    escaped: HashSet<&'a str>,
    /// The variables from which an address may be loaded.
    holders: HashSet<&'a str>,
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
            holders: HashSet::new(),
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

    /// Whether a value that is loaded from the variable may be used as an address, here or elsewhere.
    pub(super) fn may_lend_address(&self, symbol: &str) -> bool {
        self.holders.contains(symbol)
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
            identity,
            rest,
            ..
        }) = self.summaries.get(kernel)
        else {
            return Behaviour::default();
        };
        let marks =
            |param, own: Marks| own | params.get(&(param, None)).map_or(0, |whole| whole.marks);
        let pointers = params.iter().map(|(&(param, offset), it)| PointerUse {
            param,
            offset,
            stores: it.stores(),
            align: Use {
                marks: marks(param, it.marks),
                ..*it
            }
            .certain_alignment(),
        });
        let (reads_thread_index, reads_block_index) = identity.answers();
        Behaviour {
            reads_thread_index,
            reads_block_index,
            pointers: pointers
                .filter(|it| it.stores != Answer::No || it.align > 0)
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
        let mut summary = Summary {
            identity: Identity::of(body),
            ..Summary::default()
        };
        summary.rest.follows_pointers = found.follows_pointers;
        summary.rest.index_limits =
            index::limits(body, |name| found.names[name].marks & (READ | WRITTEN) != 0);
        let mut callees = HashSet::new();
        for instruction in &body.instructions {
            match instruction.opcode {
                "call" => _ = callees.insert(uses::called(body, instruction)),
                "sust" | "sured" => summary.rest.has_effects = true,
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
                    self.holders
                        .extend((how.marks & HOLDS_ADDRESS != 0).then_some(symbol));
                }
                Name::DynamicShared if how.marks & (READ | WRITTEN) != 0 => {
                    summary.rest.dynamic_shared = Answer::Yes
                }
                Name::DynamicShared => raise(&mut summary.rest.dynamic_shared, Answer::Unknown),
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
                add_behaviour(&mut caller.rest, &Behaviour::unknown());
                caller.identity.add(Identity::UNKNOWN);
            } else if symbol == Some("free") {
                caller.rest.follows_pointers = Reach::Writes;
            }
            caller.rest.has_effects |= symbol != Some("__assertfail");
            return;
        };
        add_behaviour(&mut caller.rest, &callee.rest);
        caller.identity.add(callee.identity);
        let symbols = || caller.variables.keys().chain(callee.variables.keys());
        if caller.variables.len() + callee.variables.len() > MAX_VARIABLES
            || symbols().map(|symbol| symbol.len()).sum::<usize>() > MAX_SYMBOL_BYTES
        {
            self.escaped.extend(symbol);
            caller.rest.follows_pointers = Reach::Writes;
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

fn add_behaviour(caller: &mut Behaviour, callee: &Behaviour) {
    caller.follows_pointers = caller.follows_pointers.max(callee.follows_pointers);
    caller.has_effects |= callee.has_effects;
    caller.index_limits.add(&callee.index_limits);
    raise(&mut caller.waits, callee.waits);
    raise(&mut caller.dynamic_shared, callee.dynamic_shared);
}
