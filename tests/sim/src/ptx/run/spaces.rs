//! Loads, stores and atomics, checked for alignment and bounds.

use std::ops::Range;

use super::step::Machine;
use crate::ptx::Trap;
use crate::ptx::code::{Access, FIRST_PARAM, Instruction, Operand, Ternary};
use crate::ptx::types::Space;

/// The bytes of the longest vector.
const MAX_ACCESS: usize = 32;

/// The bytes of an access, counted from the start of its window, or from the first parameter.
fn span(address: u64, size: usize) -> Range<usize> {
    let first = if Space::of(address) == Space::Param {
        FIRST_PARAM
    } else {
        0
    };
    let start = (address as u32 as usize).wrapping_sub(first);
    start..start.saturating_add(size)
}

impl Machine<'_, '_> {
    pub fn load(&mut self, instruction: &Instruction, access: &Access) -> Result<(), Trap> {
        let (ty, address) = (instruction.ty, self.address(instruction, access)?);
        // Most loads are of one parameter, for which this avoids a copy of variable length.
        if (access.space, access.count) == (Space::Param, 1)
            && let Some(bytes) = self.grid.launch.params.get(span(address, 8))
            && let Ok(word) = bytes.try_into()
        {
            self.thread
                .set(instruction.outputs[0], ty.extend(u64::from_le_bytes(word)));
            return Ok(());
        }
        // Spare bytes at the end let every element be read as a whole word.
        let mut bytes = [0; MAX_ACCESS + 8];
        self.read_memory(address, &mut bytes[..ty.bytes() * access.count])?;
        for index in 0..access.count {
            let word = bytes[index * ty.bytes()..]
                .first_chunk()
                .copied()
                .unwrap_or_default();
            self.thread.set(
                instruction.outputs[index],
                ty.extend(u64::from_le_bytes(word)),
            );
        }
        Ok(())
    }

    pub fn store(&mut self, instruction: &Instruction, access: &Access) -> Result<(), Trap> {
        let (size, address) = (instruction.ty.bytes(), self.address(instruction, access)?);
        let mut bytes = [0; MAX_ACCESS + 8];
        for index in 0..access.count {
            let value = self.read(&instruction.inputs[index + 1]);
            bytes[index * size..][..8].copy_from_slice(&value.to_le_bytes());
        }
        self.write_memory(address, &bytes[..size * access.count])
    }

    /// Returns the old value. No other thread runs between the load and the store.
    pub fn atomic(
        &mut self,
        instruction: &Instruction,
        access: &Access,
        update: Ternary,
    ) -> Result<u64, Trap> {
        let (ty, address) = (instruction.ty, self.address(instruction, access)?);
        let mut bytes = [0; 8];
        self.read_memory(address, &mut bytes[..ty.bytes()])?;
        let old = u64::from_le_bytes(bytes);
        let new = update(
            ty,
            old,
            self.read(&instruction.inputs[1]),
            self.read(&instruction.inputs[2]),
        );
        self.write_memory(address, &new.to_le_bytes()[..ty.bytes()])?;
        Ok(old)
    }

    /// The generic address of an access.
    pub fn address(&self, instruction: &Instruction, access: &Access) -> Result<u64, Trap> {
        let size = (instruction.ty.bytes() * access.count) as u64;
        self.aligned_address(&instruction.inputs[0], access, size)
    }

    pub fn aligned_address(
        &self,
        base: &Operand,
        access: &Access,
        align: u64,
    ) -> Result<u64, Trap> {
        let address = self.read(base).wrapping_add(access.offset);
        let address = match access.space {
            Space::Generic => address,
            // The other spaces have 32-bit addresses, which may be in 32-bit registers.
            space => space.window() | u64::from(address as u32),
        };
        if address & (align - 1) == 0 {
            Ok(address)
        } else {
            Err(Trap::Misaligned(address))
        }
    }

    pub fn read_memory(&mut self, address: u64, into: &mut [u8]) -> Result<(), Trap> {
        let bytes = match Space::of(address) {
            Space::Generic => return self.grid.memory.load(address, into),
            Space::Shared => &*self.shared,
            Space::Local => &self.thread.local,
            Space::Param => self.grid.launch.params,
        };
        match bytes.get(span(address, into.len())) {
            Some(from) => into.copy_from_slice(from),
            None => return Err(Trap::IllegalAddress(address)),
        }
        Ok(())
    }

    pub fn write_memory(&mut self, address: u64, from: &[u8]) -> Result<(), Trap> {
        let bytes = match Space::of(address) {
            Space::Generic => return self.grid.memory.store(address, from),
            Space::Shared => &mut *self.shared,
            Space::Local => &mut self.thread.local,
            Space::Param => &mut [],
        };
        let into = bytes.get_mut(span(address, from.len()));
        into.ok_or(Trap::IllegalAddress(address))?
            .copy_from_slice(from);
        Ok(())
    }
}
