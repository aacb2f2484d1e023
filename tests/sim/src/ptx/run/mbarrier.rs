//! `mbarrier` objects. A phase ends once it has had all its arrivals and all the bytes that it expects.

use super::step::Machine;
use crate::ptx::Trap;
use crate::ptx::code::{Access, Instruction, MbarrierStep as Step};
use crate::ptx::types::Space;

/// The largest count of arrivals or bytes.
const MAX_COUNT: i64 = (1 << 20) - 1;
/// A thread that has given the others this many turns is taken to wait for ever.
const MAX_VAIN_WAITS: u32 = 1 << 16;

/// An object's eight bytes hold the parity, then two counts of 20 bits, then a signed one.
struct Mbarrier {
    parity: i64,
    arrivals_per_phase: i64,
    arrivals_left: i64,
    bytes_left: i64,
}

impl Mbarrier {
    fn unpack(bits: i64) -> Self {
        Self {
            parity: bits & 1,
            arrivals_per_phase: bits >> 1 & MAX_COUNT,
            arrivals_left: bits >> 21 & MAX_COUNT,
            bytes_left: bits >> 41,
        }
    }

    fn pack(&self) -> i64 {
        self.parity
            | self.arrivals_per_phase << 1
            | self.arrivals_left << 21
            | self.bytes_left << 41
    }

    /// Neither zeros nor unwritten shared memory are.
    fn is_valid(&self) -> bool {
        self.arrivals_per_phase > 0
            && (0..=self.arrivals_per_phase).contains(&self.arrivals_left)
            && self.bytes_left.abs() <= MAX_COUNT
    }
}

const INVALID: Trap =
    Trap::IllegalInstruction("an `mbarrier` is not initialised, or a count of it is out of range");

impl Machine<'_, '_> {
    /// Returns the instruction's result, or `None` for a wait whose phase is not over.
    pub fn mbarrier(
        &mut self,
        instruction: &Instruction,
        access: &Access,
        step: Step,
    ) -> Result<Option<u64>, Trap> {
        let address = self.address(instruction, access)?;
        if Space::of(address) != Space::Shared {
            return Err(Trap::IllegalAddress(address));
        }
        let value = i64::from(self.read(&instruction.inputs[1]) as u32);
        let result = match step {
            Step::Init => {
                let fresh = Mbarrier {
                    parity: 0,
                    arrivals_per_phase: value,
                    arrivals_left: value,
                    bytes_left: 0,
                };
                if !(1..=MAX_COUNT).contains(&value) {
                    return Err(INVALID);
                }
                self.write_memory(address, &fresh.pack().to_le_bytes())
                    .map(|()| 0)?
            }
            Step::Invalidate => self.write_memory(address, &[0; 8]).map(|()| 0)?,
            Step::Arrive => self.update_mbarrier(address, value, 0)?,
            Step::ArriveExpecting => self.update_mbarrier(address, 1, value)?,
            Step::Expect => self.update_mbarrier(address, 0, value)?,
            Step::Wait if self.update_mbarrier(address, 0, 0)? != value as u64 & 1 => {
                self.thread.vain_waits = 0;
                1
            }
            Step::Wait if self.thread.vain_waits < MAX_VAIN_WAITS => {
                self.thread.vain_waits += 1;
                return Ok(None);
            }
            Step::Wait => {
                let (index, line) = (self.thread.index, instruction.line);
                return Err(Trap::Unsupported(format!(
                    "a deadlock: thread {index} waits on line {line} for arrivals or bytes that never come"
                )));
            }
        };
        Ok(Some(result))
    }

    /// Expects `bytes` more, or has received some if that is negative, and counts `arrivals`. Returns the parity
    /// of the phase that this happened in.
    pub fn update_mbarrier(
        &mut self,
        address: u64,
        arrivals: i64,
        bytes: i64,
    ) -> Result<u64, Trap> {
        let mut bits = [0; 8];
        self.read_memory(address, &mut bits)?;
        let mut object = Mbarrier::unpack(i64::from_le_bytes(bits));
        let parity = object.parity;
        object.arrivals_left -= arrivals;
        object.bytes_left += bytes;
        if !object.is_valid() {
            return Err(INVALID);
        }
        if (object.arrivals_left, object.bytes_left) == (0, 0) {
            (object.parity, object.arrivals_left) = (parity ^ 1, object.arrivals_per_phase);
        }
        self.write_memory(address, &object.pack().to_le_bytes())?;
        Ok(parity as u64)
    }
}
