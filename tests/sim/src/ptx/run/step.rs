//! Runs one thread's instructions.

use std::cmp::Ordering;

use super::Grid;
use super::thread::{State, Thread};
use crate::ptx::code::{Comparison, Instruction, Op, Operand};
use crate::ptx::types::{Class, Type};
use crate::ptx::{Trap, float};

/// How many branches a thread takes, or barriers a block passes, before others get a turn.
pub const SHARE: u32 = 256;

/// A thread, with everything that it can reach.
pub struct Machine<'a, 'grid> {
    pub grid: &'a mut Grid<'grid>,
    pub shared: &'a mut [u8],
    pub thread: &'a mut Thread,
}

impl Machine<'_, '_> {
    /// Runs until the thread exits, waits or yields.
    pub fn run(&mut self) -> Result<State, Trap> {
        let program = self.grid.program;
        let mut code = &program.functions[self.thread.frame.function].code[..];
        let mut branches = 0;
        loop {
            let instruction = &code[self.thread.frame.next];
            self.thread.frame.next += 1;
            if let Some(guard) = &instruction.guard
                && self.read(guard) & 1 == 0
            {
                continue;
            }
            let Instruction {
                op,
                ty,
                inputs,
                outputs,
                ..
            } = instruction;
            let ty = *ty;
            let input = |index: usize| self.read(&inputs[index]);
            let result = match op {
                Op::Nothing => continue,
                Op::Move => input(0),
                Op::Binary(operation) if ty.paired => {
                    ty.each([input(0), input(1), 0], |[a, b, _]| operation(ty, a, b))
                }
                Op::Binary(operation) => operation(ty, input(0), input(1)),
                Op::Ternary(operation) => operation(ty, input(0), input(1), input(2)),
                Op::Quaternary(operation) => operation(ty, [0, 1, 2, 3].map(input)),
                Op::Float(operation, mode) => {
                    float::apply(ty, *mode, *operation, [input(0), input(1), input(2)])
                }
                Op::Convert(conversion) if ty.paired => {
                    conversion.apply(ty, input(0)) | (conversion.apply(ty, input(1)) << 16)
                }
                Op::Convert(conversion) => conversion.apply(ty, input(0)),
                Op::Compare(comparison) => {
                    let (first, second) = compare(comparison, ty, input(0), input(1), input(2));
                    self.thread.set(outputs[1], second);
                    first
                }
                &Op::Carry {
                    subtract,
                    takes,
                    gives,
                } => {
                    let [a, b] = [0, 1].map(|index| i128::from(ty.truncate(input(index))));
                    let b = b + i128::from(takes && self.thread.carry);
                    let total = if subtract { a - b } else { a + b };
                    if gives {
                        self.thread.carry = total >> ty.bits != 0;
                    }
                    total as u64
                }
                &Op::Pack(parts) => {
                    let part = Type::new(Class::Unsigned, ty.width() / parts);
                    (0..parts as usize)
                        .rfold(0, |all, at| (all << part.bits) | part.truncate(input(at)))
                }
                &Op::Unpack(parts) => {
                    let whole = input(0);
                    for (index, &output) in (0..parts).zip(outputs) {
                        self.thread
                            .set(output, whole >> (index * ty.width() / parts));
                    }
                    continue;
                }
                Op::Clock(shift) => self.grid.memory.clock() >> shift,
                Op::Load(access) => {
                    self.load(instruction, access)?;
                    continue;
                }
                Op::Store(access) => {
                    self.store(instruction, access)?;
                    continue;
                }
                Op::Atomic(access, update) => self.atomic(instruction, access, *update)?,
                Op::Mbarrier(access, step) => match self.mbarrier(instruction, access, *step)? {
                    Some(result) => result,
                    None => {
                        self.thread.set(outputs[0], 0);
                        return Ok(State::Yielded);
                    }
                },
                Op::Tile(copy) => {
                    self.copy_tile(instruction, copy)?;
                    continue;
                }
                Op::Branch(target) => {
                    self.thread.frame.next = *target;
                    branches += 1;
                    if branches == SHARE {
                        return Ok(State::Yielded);
                    }
                    continue;
                }
                Op::Call(function, site) => {
                    self.thread.call(program, *function, site)?;
                    code = &program.functions[*function].code;
                    continue;
                }
                Op::Return => {
                    if !self.thread.leave(program) {
                        return Ok(State::Exited);
                    }
                    code = &program.functions[self.thread.frame.function].code;
                    continue;
                }
                Op::Exit => return Ok(State::Exited),
                Op::Yield => return Ok(State::Yielded),
                Op::Barrier(_) => {
                    let [predicate, barrier, threads] = [0, 1, 2].map(|at| input(at) as u32);
                    return Ok(State::AtBarrier {
                        barrier,
                        threads,
                        predicate: predicate & 1 == 1,
                    });
                }
                &Op::Warp(kind) => {
                    let [value, mask, lane, bounds] = [0, 1, 2, 3].map(|at| input(at) as u32);
                    return Ok(State::InWarp {
                        kind,
                        mask,
                        value,
                        lane,
                        bounds,
                    });
                }
                Op::Trap => return Err(Trap::Explicit),
                Op::Unsupported(what) => return Err(Trap::Unsupported(what.to_string())),
            };
            self.thread.set(outputs[0], result);
        }
    }

    #[inline(always)]
    pub fn read(&self, operand: &Operand) -> u64 {
        match *operand {
            Operand::Register(register) => self.thread.get(register),
            Operand::Constant(value) => value,
            Operand::Not(register) => !self.thread.get(register),
            Operand::Special(read, axis) => read(&self.grid.place, axis.into()).into(),
            Operand::Variable(index, offset) => {
                self.grid.launch.variables[index as usize].wrapping_add(offset)
            }
            Operand::Frame(offset) => offset.wrapping_add(self.thread.frame.local as u64),
            Operand::Shared(id, offset) => {
                let kernel = self.grid.kernel;
                let found = kernel.shared.binary_search_by_key(&id, |placed| placed.0);
                let start = found.map_or(kernel.dynamic_shared_start, |at| kernel.shared[at].1);
                offset.wrapping_add(start.into())
            }
        }
    }
}

/// The two results of a `setp`: for the outcome and its opposite, or for each half of a pair.
fn compare(comparison: &Comparison, ty: Type, a: u64, b: u64, other: u64) -> (u64, u64) {
    let holds = |a, b| {
        let order = if ty.is_float() {
            comparison
                .mode
                .read(ty, a)
                .partial_cmp(&comparison.mode.read(ty, b))
        } else {
            Some(ty.integer(a).cmp(&ty.integer(b)))
        };
        let outcome = match order {
            Some(Ordering::Less) => Comparison::LESS,
            Some(Ordering::Equal) => Comparison::EQUAL,
            Some(Ordering::Greater) => Comparison::GREATER,
            None => Comparison::UNORDERED,
        };
        comparison.accepts & outcome != 0
    };
    let first = holds(a, b);
    let second = if ty.paired {
        holds(a >> 16, b >> 16)
    } else {
        !first
    };
    let result = |outcome| u64::from((comparison.join)(outcome, other & 1 == 1)) * comparison.truth;
    (result(first), result(second))
}
