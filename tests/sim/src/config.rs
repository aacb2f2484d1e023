//! What kind of driver and devices the simulator plays.

use std::str::FromStr;

/// The machine to simulate. The default is one H100 under a CUDA 13.0 driver.
///
/// Each field can also be set by the environment variable that its description names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// Decides the order of unordered work and how long queries stall (`CUDA_SIM_SEED`).
    pub seed: u64,
    /// As `cuDriverGetVersion` reports it. Newer functions are absent and newer PTX is refused
    /// (`CUDA_SIM_DRIVER_VERSION`).
    pub driver_version: i32,
    /// The number of devices, at most 64 (`CUDA_SIM_DEVICES`).
    pub devices: usize,
    /// The compute capability, as in `sm_90`. Below 90 devices have no tensor maps or clusters, and nothing else
    /// differs from an H100 (`CUDA_SIM_ARCHITECTURE`).
    pub architecture: u32,
    /// Whether devices have stream-ordered memory pools (`CUDA_SIM_POOLS`).
    pub pools: bool,
    /// Whether such pools can also hold pinned memory, from driver 12.9 on (`CUDA_SIM_HOST_POOLS`).
    pub host_pools: bool,
    /// Whether devices say that they share the host's memory (`CUDA_SIM_INTEGRATED`).
    pub integrated: bool,
    /// Whether devices have virtual memory management (`CUDA_SIM_VIRTUAL_MEMORY`).
    pub virtual_memory: bool,
    /// Whether memory and events can be shared with other processes, which needs Linux (`CUDA_SIM_SHARING`).
    pub sharing: bool,
    /// Whether devices can reach each other's memory (`CUDA_SIM_PEER_ACCESS`).
    pub peer_access: bool,
    /// Whether an asynchronous copy reads a pageable source during the call, as driver 580 does. Otherwise it is
    /// read when the copy runs, which the documentation allows too (`CUDA_SIM_STAGES_PAGEABLE`).
    pub stages_pageable: bool,
    /// Whether a pool makes one block of several idle ones, rather than grow. Driver 580 has not been seen to.
    pub pools_join_blocks: bool,
    /// How many unfinished operations a stream takes before the next call blocks (`CUDA_SIM_LAUNCH_QUEUE`).
    pub launch_queue: usize,
    /// Bytes of memory on each device (`CUDA_SIM_DEVICE_MEMORY`).
    pub device_memory: u64,
    /// Bytes of host memory that can be pinned at once (`CUDA_SIM_PINNED_MEMORY`).
    pub pinned_memory: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            seed: 0,
            driver_version: 13000,
            devices: 1,
            architecture: 90,
            pools: true,
            host_pools: true,
            integrated: false,
            virtual_memory: true,
            sharing: true,
            peer_access: true,
            stages_pageable: true,
            pools_join_blocks: false,
            launch_queue: 1021,
            device_memory: 80 << 30,
            pinned_memory: 16 << 30,
        }
    }
}

impl Config {
    pub(crate) fn has_host_pools(&self) -> bool {
        self.pools && self.host_pools && self.driver_version >= 12090
    }

    pub(crate) fn shares_events(&self) -> bool {
        self.sharing && cfg!(target_os = "linux")
    }

    pub(crate) fn shares_memory(&self) -> bool {
        self.shares_events() && self.virtual_memory
    }

    /// Whether devices have tensor maps and clusters.
    pub(crate) fn has_hopper_features(&self) -> bool {
        self.architecture >= 90
    }

    /// The default, changed by the `CUDA_SIM_*` variables. A process starts with this.
    ///
    /// # Errors
    ///
    /// Names the variable whose value is not a decimal number, or not 0 or 1 for a switch.
    pub fn from_env() -> Result<Self, String> {
        let default = Self::default();
        Ok(Self {
            seed: number("CUDA_SIM_SEED", default.seed)?,
            driver_version: number("CUDA_SIM_DRIVER_VERSION", default.driver_version)?,
            devices: number("CUDA_SIM_DEVICES", default.devices)?,
            architecture: number("CUDA_SIM_ARCHITECTURE", default.architecture)?,
            pools: switch("CUDA_SIM_POOLS", default.pools)?,
            host_pools: switch("CUDA_SIM_HOST_POOLS", default.host_pools)?,
            integrated: switch("CUDA_SIM_INTEGRATED", default.integrated)?,
            virtual_memory: switch("CUDA_SIM_VIRTUAL_MEMORY", default.virtual_memory)?,
            sharing: switch("CUDA_SIM_SHARING", default.sharing)?,
            peer_access: switch("CUDA_SIM_PEER_ACCESS", default.peer_access)?,
            stages_pageable: switch("CUDA_SIM_STAGES_PAGEABLE", default.stages_pageable)?,
            pools_join_blocks: default.pools_join_blocks,
            launch_queue: number("CUDA_SIM_LAUNCH_QUEUE", default.launch_queue)?,
            device_memory: number("CUDA_SIM_DEVICE_MEMORY", default.device_memory)?,
            pinned_memory: number("CUDA_SIM_PINNED_MEMORY", default.pinned_memory)?,
        })
    }
}

fn number<T: FromStr>(name: &str, default: T) -> Result<T, String> {
    let Some(value) = std::env::var_os(name) else {
        return Ok(default);
    };
    let parsed = value.to_str().and_then(|text| text.trim().parse().ok());
    parsed.ok_or_else(|| format!("{name} is {value:?}, but must be a decimal number"))
}

fn switch(name: &str, default: bool) -> Result<bool, String> {
    match number(name, u8::from(default)) {
        Ok(value @ (0 | 1)) => Ok(value == 1),
        _ => Err(format!("{name} must be 0 or 1")),
    }
}
