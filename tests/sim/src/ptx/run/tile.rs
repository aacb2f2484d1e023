//! Copies between a tensor and a tile in shared memory, which are over when their instruction is.

use super::step::Machine;
use crate::ptx::Trap;
use crate::ptx::code::{Instruction, TileCopy};
use crate::ptx::tensor_map::{Dimension, TensorMap};
use crate::ptx::types::Space;

/// Repeated, this is a NaN in every float type.
const NAN: u64 = 0x7ff7_7ff7_7ff7_7ff7;

/// How many elements a tile has along `dimension`.
fn side(dimension: &Dimension) -> u64 {
    dimension.tile.div_ceil(dimension.step).into()
}

/// The address of element `index` of the tile at `corner`, unless it lies outside the tensor.
fn in_tensor(map: &TensorMap, corner: &[i64], mut index: u64) -> Option<u64> {
    let mut address = map.address;
    for (dimension, start) in map.dimensions.iter().zip(corner) {
        let at = start + (index % side(dimension)) as i64 * i64::from(dimension.step);
        let at = u64::try_from(at).ok().filter(|&at| at < dimension.size)?;
        address = address.wrapping_add(at.wrapping_mul(dimension.stride));
        index /= side(dimension);
    }
    Some(address)
}

/// The address of element `index` of the tile at `tile`.
///
/// A swizzled row takes up the swizzle's whole span. Its 16-byte chunks are permuted by the bits of their address
/// that count 128-byte lines.
fn in_tile(map: &TensorMap, tile: u64, index: u64) -> u64 {
    let (inner, span) = (&map.dimensions[0], u64::from(map.span));
    let pitch = span.max(side(inner) * inner.stride);
    let address = tile + index / side(inner) * pitch + index % side(inner) * inner.stride;
    address ^ (address >> 7 << 4 & span.saturating_sub(1))
}

impl Machine<'_, '_> {
    fn tensor_map(&mut self, address: u64) -> Result<TensorMap, Trap> {
        if matches!(Space::of(address), Space::Shared | Space::Local) {
            return Err(Trap::IllegalInstruction(
                "a tensor map is in shared or local memory",
            ));
        }
        let mut bytes = [0; 128];
        for (part, at) in bytes.chunks_mut(32).zip((address..).step_by(32)) {
            self.read_memory(at, part)?;
        }
        let map = TensorMap::decode(&bytes);
        let map = map.ok_or(Trap::IllegalInstruction(
            "a tensor map is not one that the driver encoded",
        ))?;
        if map.is_plain {
            Ok(map)
        } else {
            Err(Trap::Unsupported(
                "a copy that interleaves, or rounds to `tf32`".into(),
            ))
        }
    }

    pub fn copy_tile(&mut self, instruction: &Instruction, copy: &TileCopy) -> Result<(), Trap> {
        let [tile, map, barrier, ..] = &instruction.inputs;
        let tile = self.aligned_address(tile, &copy.tile, 128)?;
        let map = self.tensor_map(self.aligned_address(map, &copy.map, 64)?)?;
        let barrier = copy
            .barrier
            .map(|access| self.aligned_address(barrier, &access, 8))
            .transpose()?;
        let corner: Vec<_> = copy
            .coordinates
            .iter()
            .map(|it| i64::from(self.read(it) as i32))
            .collect();
        let size = map.dimensions[0].stride;
        let refuse = |why| Err(Trap::IllegalInstruction(why));
        if corner.len() != map.dimensions.len() {
            return refuse("a tile is copied with a tensor map of another rank");
        }
        if corner[0] * size as i64 % 16 != 0 {
            return refuse("a tile does not start a multiple of 16 bytes into its row");
        }
        if barrier.is_none() && corner.iter().any(|&at| at < 0) {
            return refuse("a tile is stored at a negative coordinate");
        }
        let elements: u64 = map.dimensions.iter().map(side).product();
        for index in 0..elements {
            let (global, shared) = (in_tensor(&map, &corner, index), in_tile(&map, tile, index));
            let (from, to) = if barrier.is_some() {
                (global, Some(shared))
            } else {
                (Some(shared), global)
            };
            let mut element = if map.fills_nan { NAN } else { 0 }.to_le_bytes();
            let element = &mut element[..size as usize];
            from.map_or(Ok(()), |from| self.read_memory(from, element))?;
            to.map_or(Ok(()), |to| self.write_memory(to, element))?;
        }
        if let Some(barrier) = barrier {
            self.update_mbarrier(barrier, 0, -((elements * size) as i64))?;
        }
        Ok(())
    }
}
