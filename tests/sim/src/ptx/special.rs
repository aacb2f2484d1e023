//! The special registers that tell a thread where it is.

/// A thread's place in its launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub dynamic_shared: u32,
    pub total_shared: u32,
    pub block_id: [u32; 3],
    /// The thread's number in its block, x fastest.
    pub thread: u32,
}

impl Place {
    fn thread_id(&self, axis: usize) -> u32 {
        match axis {
            0 if self.thread < self.block[0] => self.thread,
            0 => self.thread % self.block[0],
            1 => self.thread / self.block[0] % self.block[1],
            _ => self.thread / self.block[0] / self.block[1],
        }
    }

    fn id_in_cluster(&self, axis: usize) -> u32 {
        self.block_id[axis] % self.cluster[axis]
    }

    fn rank_in_cluster(&self) -> u32 {
        (0..3).rfold(0, |rank, axis| {
            rank * self.cluster[axis] + self.id_in_cluster(axis)
        })
    }

    fn lane_bit(&self) -> u32 {
        1 << (self.thread % 32)
    }
}

/// Reads a special register along an axis.
pub type Read = fn(&Place, usize) -> u32;

/// The reader and the axis of the register called `name`.
pub fn named(name: &str) -> Option<(Read, u8)> {
    if let Some((vector, axis)) = name.split_once('.') {
        let read: Read = match vector {
            "%tid" => Place::thread_id,
            "%ntid" => |place, axis| place.block[axis],
            "%ctaid" => |place, axis| place.block_id[axis],
            "%nctaid" => |place, axis| place.grid[axis],
            "%clusterid" => |place, axis| place.block_id[axis] / place.cluster[axis],
            "%nclusterid" => |place, axis| place.grid[axis] / place.cluster[axis],
            "%cluster_ctaid" => Place::id_in_cluster,
            "%cluster_nctaid" => |place, axis| place.cluster[axis],
            _ => return None,
        };
        let axis = ["x", "y", "z"].iter().position(|known| *known == axis)?;
        return Some((read, axis as u8));
    }
    let read: Read = match name {
        "WARP_SZ" => |_, _| 32,
        "%laneid" => |place, _| place.thread % 32,
        "%warpid" => |place, _| place.thread / 32,
        "%smid" => |_, _| 0,
        "%lanemask_eq" => |place, _| place.lane_bit(),
        "%lanemask_lt" => |place, _| place.lane_bit() - 1,
        "%lanemask_le" => |place, _| (place.lane_bit() - 1) | place.lane_bit(),
        "%lanemask_ge" => |place, _| !(place.lane_bit() - 1),
        "%lanemask_gt" => |place, _| !(place.lane_bit() - 1) << 1,
        "%dynamic_smem_size" => |place, _| place.dynamic_shared,
        "%total_smem_size" => |place, _| place.total_shared,
        "%cluster_ctarank" => |place, _| place.rank_in_cluster(),
        "%cluster_nctarank" => |place, _| place.cluster.iter().product(),
        "%is_explicit_cluster" => |place, _| u32::from(place.cluster != [1; 3]),
        _ => return None,
    };
    Some((read, 0))
}

/// For a register that reads the clock, the low bits that it leaves out.
pub fn clock_shift(name: &str) -> Option<u32> {
    match name {
        "%globaltimer" | "%globaltimer_lo" | "%clock" | "%clock64" => Some(0),
        "%globaltimer_hi" | "%clock_hi" => Some(32),
        _ => None,
    }
}

/// Whether `name` is a special register that has no value here.
pub fn is_unsupported(name: &str) -> bool {
    let stems = "%nwarpid %nsmid %gridid %pm %envreg %aggr_smem_size %reserved_smem_offset \
                 %current_graph_exec";
    stems.split(' ').any(|stem| name.starts_with(stem))
}
