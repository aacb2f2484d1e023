//! One GPU thread's registers, local memory and calls.

use super::UNINITIALISED;
use crate::ptx::code::{
    Collective, Function, Instruction, MAX_LOCAL_BYTES, Op, Register, Signature,
};
use crate::ptx::types::Space;
use crate::ptx::{Param, Program, Trap};

const MAX_CALL_DEPTH: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Ready,
    /// Could go on, but lets others run first.
    Yielded,
    /// Waits for `threads` threads, or for the whole block if that is zero.
    AtBarrier {
        barrier: u32,
        threads: u32,
        predicate: bool,
    },
    /// Waits for the lanes in `mask`.
    InWarp {
        kind: Collective,
        mask: u32,
        value: u32,
        lane: u32,
        bounds: u32,
    },
    Exited,
}

/// A function that is being run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub function: usize,
    /// The next instruction.
    pub next: usize,
    /// Where the function's part of the thread's registers starts.
    pub registers: usize,
    /// Where its part of the thread's local memory starts.
    pub local: usize,
}

#[derive(Debug, Default)]
pub struct Thread {
    pub index: u32,
    pub state: State,
    pub frame: Frame,
    pub carry: bool,
    /// How many of its waits for an `mbarrier` have failed in a row.
    pub vain_waits: u32,
    pub local: Vec<u8>,
    registers: Vec<u64>,
    callers: Vec<Frame>,
}

impl Thread {
    pub fn reset(&mut self, index: u32, function: usize, code: &Function) {
        (self.index, self.carry, self.vain_waits) = (index, false, 0);
        self.frame = Frame {
            function,
            ..Frame::default()
        };
        self.callers.clear();
        self.registers.clear();
        self.local.clear();
        self.fit(code);
    }

    /// Makes the registers and local memory end with the current frame.
    fn fit(&mut self, code: &Function) {
        self.registers
            .resize(self.frame.registers + code.registers, 0);
        self.local
            .resize(self.frame.local + code.frame_bytes, UNINITIALISED);
    }

    pub fn get(&self, register: Register) -> u64 {
        self.registers[self.frame.registers + register as usize]
    }

    pub fn set(&mut self, register: Register, value: u64) {
        self.registers[self.frame.registers + register as usize] = value;
    }

    /// The instruction that the thread began last: the one at which it waits, or its call.
    pub fn current<'a>(&self, program: &'a Program) -> &'a Instruction {
        &program.functions[self.frame.function].code[self.frame.next - 1]
    }

    pub fn call(
        &mut self,
        program: &Program,
        function: usize,
        site: &Signature,
    ) -> Result<(), Trap> {
        let callee = &program.functions[function];
        let same = |a: &[Param], b: &[Param]| a.iter().map(|a| a.size).eq(b.iter().map(|b| b.size));
        let refusal = if callee.code.is_empty() {
            Some("the module does not define it")
        } else if same(&site.params, &callee.signature.params)
            && same(&site.results, &callee.signature.results)
        {
            None
        } else {
            Some("its parameters have other sizes")
        };
        if let Some(why) = refusal {
            let (name, line) = (&callee.name, self.current(program).line);
            return Err(Trap::Unsupported(format!(
                "the call of `{name}` on line {line}: {why}"
            )));
        }
        let local = self.local.len().next_multiple_of(callee.frame_align);
        if self.callers.len() == MAX_CALL_DEPTH || local + callee.frame_bytes > MAX_LOCAL_BYTES {
            return Err(Trap::IllegalAddress(Space::Local.window() + local as u64));
        }
        let caller = self.frame;
        self.callers.push(caller);
        self.frame = Frame {
            function,
            next: 0,
            registers: self.registers.len(),
            local,
        };
        self.fit(callee);
        self.pass(caller, &site.params, &callee.signature.params);
        Ok(())
    }

    /// Goes back to the caller. Returns false if there is none.
    pub fn leave(&mut self, program: &Program) -> bool {
        let Some(caller) = self.callers.pop() else {
            return false;
        };
        let callee = std::mem::replace(&mut self.frame, caller);
        if let Op::Call(_, site) = &self.current(program).op {
            let results = &program.functions[callee.function].signature.results;
            self.pass(callee, results, &site.results);
        }
        self.fit(&program.functions[caller.function]);
        true
    }

    /// Copies values from the frame `source` into the current one.
    fn pass(&mut self, source: Frame, from: &[Param], to: &[Param]) {
        for (from, to) in from.iter().zip(to) {
            let start = source.local + from.offset;
            self.local
                .copy_within(start..start + from.size, self.frame.local + to.offset);
        }
    }
}
