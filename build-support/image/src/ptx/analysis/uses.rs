//! What a function does with each address that it is given or names.
//!
//! *May* and *does* are found apart. Each instruction marks the names that it uses, and the marks flow back to all
//! that those were computed from, so a parameter with no mark of a write is proved read-only. A use is certain where
//! its address has a single [`Origin`].

use std::collections::{BTreeMap, HashMap};

use super::marks::{ESCAPES, HOLDS_ADDRESS, Marks, READ, TESTED, UNTRACED, Use, WRITTEN, classify};
use super::offsets::{LowBits, Offsets};
use super::origins::{Origin, Origins};
use crate::behaviour::Reach;
use crate::ptx::body::{Body, Instruction, Name, Operand};

/// By a parameter's position and a multiple of eight bytes in it, or `None` for all of it.
pub(super) type ParamUses = BTreeMap<(usize, Option<u64>), Use>;

pub(super) struct Uses {
    pub(super) params: ParamUses,
    /// For each of the body's names.
    pub(super) names: Vec<Use>,
    pub(super) follows_pointers: Reach,
}

/// A value that was stored for a call: its offset in the argument, its name, and its distance from its origin.
type Passed = (u64, usize, LowBits);

struct Walk<'a> {
    body: &'a Body<'a>,
    origins: &'a Origins,
    offsets: Offsets<'a>,
    uses: Uses,
    /// For each name, the instructions that compute it from their inputs.
    computed_by: Vec<Vec<usize>>,
    arguments: HashMap<usize, Vec<Passed>>,
}

/// `callee` gives what a function does with its parameters, if that is known.
pub(super) fn find<'a>(body: &Body<'_>, callee: impl Fn(&str) -> Option<&'a ParamUses>) -> Uses {
    let origins = &Origins::of(body);
    let initial = |name: &Name<'_>| Use::marked(if *name == Name::Result { ESCAPES } else { 0 });
    let mut walk = Walk {
        body,
        origins,
        offsets: Offsets::new(body, origins),
        uses: Uses {
            params: ParamUses::new(),
            names: body.names.iter().map(initial).collect(),
            follows_pointers: Reach::Nothing,
        },
        computed_by: vec![Vec::new(); body.names.len()],
        arguments: HashMap::new(),
    };
    for (at, instruction) in body.instructions.iter().enumerate() {
        match instruction.opcode {
            "call" => walk.call(instruction, called(body, instruction).and_then(&callee)),
            _ if instruction.loaded_param().is_some()
                || instruction.addresses().next().is_none() =>
            {
                walk.compute(at, instruction);
            }
            _ => walk.access(instruction),
        }
        walk.offsets.step(instruction);
    }
    walk.spread_marks();
    walk.mark_holders();
    walk.spread_marks();
    walk.note_params();
    walk.uses
}

/// The function that a `call` names, unless it calls through a pointer.
pub(super) fn called<'a>(body: &Body<'a>, call: &Instruction<'_>) -> Option<&'a str> {
    let target = call.operands.iter().find(|it| it.bracket.is_none())?;
    match body.names[target.name()?] {
        Name::Function(symbol) => Some(symbol),
        _ => None,
    }
}

impl Walk<'_> {
    fn mark(&mut self, operand: &Operand, marks: Marks) {
        for &name in &operand.names {
            self.uses.names[name].marks |= marks;
        }
    }

    /// Notes a use of the address in `name`, which is `offset` from its origin.
    fn use_address(&mut self, name: usize, offset: LowBits, how: Use) {
        self.uses.names[name].marks |= how.marks;
        let base = match self.origins.name(name) {
            Origin::Word { word, .. } => {
                let used = self.uses.params.entry((word.0, Some(word.1))).or_default();
                if how.align > 0 {
                    used.align = used.align.max(offset.alignment(how.align));
                }
                used
            }
            Origin::Symbol(symbol) => &mut self.uses.names[symbol],
            _ => {
                let reach = match how.marks & (READ | WRITTEN) {
                    0 => return,
                    READ => Reach::Reads,
                    _ => Reach::Writes,
                };
                self.uses.follows_pointers = self.uses.follows_pointers.max(reach);
                let width = how.align.clamp(1, 32).ilog2();
                self.uses.names[name].marks |= 1 << (UNTRACED.trailing_zeros() + width);
                return;
            }
        };
        base.marks |= how.marks;
        base.is_stored_through |= how.is_stored_through;
    }

    fn compute(&mut self, at: usize, instruction: &Instruction<'_>) {
        let marks = match instruction.opcode {
            // The outcome of a comparison holds no address.
            "setp" => return,
            "and" | "rem" | "bfe" | "lop3" => TESTED,
            // From here on the parameters are read like any memory.
            "cvta" if instruction.has(".param") => ESCAPES,
            _ => 0,
        };
        instruction
            .inputs()
            .iter()
            .for_each(|input| self.mark(input, marks));
        for &result in instruction.results() {
            self.computed_by[result].push(at);
        }
    }

    fn access(&mut self, instruction: &Instruction<'_>) {
        let Instruction {
            opcode, operands, ..
        } = instruction;
        let argument = operands[0]
            .name()
            .filter(|&it| self.body.names[it] == Name::Argument);
        if let (Some(argument), "st", [address, value]) = (argument, *opcode, &operands[..]) {
            for (lane, &name) in value.names.iter().enumerate() {
                let at = address
                    .number
                    .wrapping_add(lane as u64 * u64::from(instruction.bytes()));
                let passed = (at, name, self.offsets.of(name));
                self.arguments.entry(argument).or_default().push(passed);
            }
            return;
        }
        let is_private = *opcode != "cp"
            && [".shared", ".local", ".param"]
                .iter()
                .any(|it| instruction.has(it));
        for (position, address) in instruction.addresses().enumerate() {
            let how = classify(instruction, position, address);
            // A tensor map that comes first in a copy is its target.
            if (*opcode, position, address.is_list) == ("cp", 0, true)
                && !instruction.has(".prefetch")
                && let Some(Origin::Params((param, at))) =
                    address.names.first().map(|&it| self.origins.name(it))
            {
                let map = self.uses.params.entry((param, Some(at))).or_default();
                (map.marks, map.is_stored_through) = (map.marks | WRITTEN, true);
            }
            match address.names.first() {
                Some(&base) if !is_private => {
                    let offset = self.offsets.of(base).plus(LowBits::exactly(address.number));
                    self.use_address(base, offset, how);
                }
                _ => self.mark(address, how.marks),
            }
        }
        for value in instruction.inputs().iter().filter(|it| !it.is_address()) {
            // The other operands of a copy are sizes.
            self.mark(value, if *opcode == "cp" { 0 } else { ESCAPES });
        }
    }

    fn call(&mut self, call: &Instruction<'_>, callee: Option<&ParamUses>) {
        let mut after_target = call
            .operands
            .iter()
            .skip_while(|it| it.bracket.is_some())
            .skip(1);
        let arguments = after_target.next().map_or(&[][..], |list| &list.names);
        for (index, argument) in arguments.iter().enumerate() {
            // An argument that is a register is not followed.
            self.uses.names[*argument].marks |= ESCAPES;
            for (at, name, offset) in self.arguments.remove(argument).unwrap_or_default() {
                let Some(callee) = callee else {
                    self.uses.names[name].marks |= ESCAPES;
                    continue;
                };
                for place in [Some(at & !7), None] {
                    let how = callee.get(&(index, place)).copied().unwrap_or_default();
                    self.use_address(name, offset, how);
                }
            }
        }
    }

    /// In `heap[i] = v` the store never touches `heap`, yet that is all there is to order it by.
    fn mark_holders(&mut self) {
        for instruction in &self.body.instructions {
            let is_address = |&it: &usize| self.uses.names[it].marks & (UNTRACED | ESCAPES) != 0;
            // What a copy moves is not seen.
            let loads_address = instruction.opcode == "cp"
                || !instruction.is_float() && instruction.results().iter().any(is_address);
            if loads_address && instruction.loaded_param().is_none() {
                (instruction.addresses()).for_each(|address| self.mark(address, HOLDS_ADDRESS));
            }
        }
    }

    /// Each name's marks grow at most once for each bit, so this is linear.
    fn spread_marks(&mut self) {
        let names = &mut self.uses.names;
        let mut spread = vec![0; self.body.instructions.len()];
        let mut due: Vec<_> = (0..names.len())
            .filter(|&name| names[name].marks != 0)
            .collect();
        while let Some(name) = due.pop() {
            let marks = names[name].marks;
            for &at in &self.computed_by[name] {
                let instruction = &self.body.instructions[at];
                // A load that names its parameter marks only the word that it reads, in `note_params`.
                if marks & !spread[at] == 0 || named_param(self.body, instruction).is_some() {
                    continue;
                }
                spread[at] |= marks;
                for &input in instruction.inputs().iter().flat_map(|it| &it.names) {
                    if marks & !names[input].marks != 0 {
                        names[input].marks |= marks;
                        due.push(input);
                    }
                }
            }
        }
    }

    fn note_params(&mut self) {
        let Uses { params, names, .. } = &mut self.uses;
        for instruction in &self.body.instructions {
            let Some((param, start)) = named_param(self.body, instruction) else {
                continue;
            };
            let size = u64::from(instruction.bytes());
            for (lane, &result) in instruction.results().iter().enumerate() {
                let first = start.wrapping_add(lane as u64 * size);
                for at in [first, first.wrapping_add(size.saturating_sub(1))] {
                    params.entry((param, Some(at & !7))).or_default().marks |= names[result].marks;
                }
            }
        }
        for (name, how) in self.body.names.iter().zip(names) {
            if let (Name::Param { index, .. }, 1..) = (name, how.marks) {
                // Pointers that are loaded through the struct's own address are not followed.
                let lost = if how.marks & READ == 0 { 0 } else { ESCAPES };
                params.insert((*index, None), Use::marked(how.marks | lost));
            }
        }
    }
}

/// The parameter and the offset, if the instruction loads from a parameter by name.
fn named_param(body: &Body<'_>, instruction: &Instruction<'_>) -> Option<(usize, u64)> {
    let address = instruction.loaded_param()?;
    match body.names[address.name()?] {
        Name::Param { index, .. } => Some((index, address.number)),
        _ => None,
    }
}
