//! Initialisation and devices.

use std::ffi::{c_int, c_uint};

use cuda_sys::{CUdevice, CUdevice_attribute as Attribute, CUresult};

use super::{Out, write_text};
use crate::Config;
use crate::call::Call;
use crate::table::{Status, require, valid};

pub(super) const MAX_THREADS: u32 = 1024;
pub(super) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(super) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub(super) const SHARED_PER_BLOCK: u32 = 48 << 10;
pub(super) const SHARED_PER_BLOCK_OPT_IN: u32 = 227 << 10;
pub(super) const SHARED_RESERVED_PER_BLOCK: u32 = 1 << 10;
pub(super) const SHARED_PER_PROCESSOR: u32 = 228 << 10;
pub(super) const THREADS_PER_PROCESSOR: u32 = 2048;
pub(super) const BLOCKS_PER_PROCESSOR: u32 = 32;
pub(crate) const PROCESSORS: u32 = 132;

/// An H100's value, and zero for the features that the simulator lacks.
fn attribute(config: &Config, device: usize, attribute: Attribute) -> Option<u32> {
    let name = attribute.name()?.strip_prefix("CU_DEVICE_ATTRIBUTE_")?;
    Some(match name {
        "MAX" => return None,
        "MAX_THREADS_PER_BLOCK" => MAX_THREADS,
        "MAX_BLOCK_DIM_X" => MAX_BLOCK[0],
        "MAX_BLOCK_DIM_Y" => MAX_BLOCK[1],
        "MAX_BLOCK_DIM_Z" => MAX_BLOCK[2],
        "MAX_GRID_DIM_X" => MAX_GRID[0],
        "MAX_GRID_DIM_Y" => MAX_GRID[1],
        "MAX_GRID_DIM_Z" => MAX_GRID[2],
        "MAX_SHARED_MEMORY_PER_BLOCK" => SHARED_PER_BLOCK,
        "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN" => SHARED_PER_BLOCK_OPT_IN,
        "RESERVED_SHARED_MEMORY_PER_BLOCK" => SHARED_RESERVED_PER_BLOCK,
        "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR" => SHARED_PER_PROCESSOR,
        "MAX_THREADS_PER_MULTIPROCESSOR" => THREADS_PER_PROCESSOR,
        "MAX_BLOCKS_PER_MULTIPROCESSOR" => BLOCKS_PER_PROCESSOR,
        "MULTIPROCESSOR_COUNT" => PROCESSORS,
        "COMPUTE_CAPABILITY_MAJOR" => config.architecture / 10,
        "COMPUTE_CAPABILITY_MINOR" => config.architecture % 10,
        "TOTAL_CONSTANT_MEMORY"
        | "MAX_REGISTERS_PER_BLOCK"
        | "MAX_REGISTERS_PER_MULTIPROCESSOR" => 1 << 16,
        "WARP_SIZE" => 32,
        "MAX_PITCH" => i32::MAX as u32,
        "TEXTURE_ALIGNMENT" => 512,
        "TEXTURE_PITCH_ALIGNMENT" => 32,
        "CLOCK_RATE" => 1_980_000,
        "MEMORY_CLOCK_RATE" => 2_619_000,
        "GLOBAL_MEMORY_BUS_WIDTH" => 5120,
        "L2_CACHE_SIZE" => 50 << 20,
        "ASYNC_ENGINE_COUNT" => 3,
        "PCI_BUS_ID" => device as u32 + 1,
        "MEMORY_POOLS_SUPPORTED" => config.pools.into(),
        "HOST_NUMA_MEMORY_POOLS_SUPPORTED" => config.has_host_pools().into(),
        "CLUSTER_LAUNCH" | "TENSOR_MAP_ACCESS_SUPPORTED" => config.has_hopper_features().into(),
        "IPC_EVENT_SUPPORTED" => config.shares_events().into(),
        "HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED" => config.shares_memory().into(),
        "INTEGRATED" => config.integrated.into(),
        "VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED" | "VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED" => {
            config.virtual_memory.into()
        }
        "GPU_OVERLAP"
        | "CONCURRENT_KERNELS"
        | "ECC_ENABLED"
        | "UNIFIED_ADDRESSING"
        | "CAN_MAP_HOST_MEMORY"
        | "HOST_REGISTER_SUPPORTED"
        | "READ_ONLY_HOST_REGISTER_SUPPORTED"
        | "CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM"
        | "STREAM_PRIORITIES_SUPPORTED"
        | "COOPERATIVE_LAUNCH" => 1,
        _ => 0,
    })
}

calls!(
    fn cuInit(call: &mut Call, flags: c_uint) -> Status {
        valid(flags == 0)?;
        require(!call.devices.is_empty(), CUresult::CUDA_ERROR_NO_DEVICE)?;
        call.initialised = true;
        Ok(())
    }

    fn cuDriverGetVersion(call: &mut Call, version: Out<c_int>) -> Status {
        version.set(call.config.driver_version)
    }

    fn cuDeviceGetCount(call: &mut Call, count: Out<c_int>) -> Status {
        count.set(call.devices.len() as c_int)
    }

    fn cuDeviceGet(call: &mut Call, device: Out<CUdevice>, ordinal: c_int) -> Status {
        device.set(call.device(ordinal)? as CUdevice)
    }

    fn cuDeviceGetName(call: &mut Call, name: Out<u8>, room: c_int, device: CUdevice) -> Status {
        call.device(device)?;
        valid(!name.is_null() && room > 0)?;
        // SAFETY: the caller says how much room its buffer has.
        unsafe { write_text(&name, room as usize, "Simulated H100") };
        Ok(())
    }

    fn cuDeviceGetAttribute(
        call: &mut Call,
        value: Out<c_uint>,
        which: Attribute,
        device: CUdevice,
    ) -> Status {
        value.set(super::given(attribute(
            &call.config,
            call.device(device)?,
            which,
        ))?)
    }

    fn cuDeviceTotalMem_v2(call: &mut Call, bytes: Out<u64>, device: CUdevice) -> Status {
        call.device(device)?;
        bytes.set(call.config.device_memory)
    }

    fn cuDeviceGetUuid_v2(call: &mut Call, uuid: Out<[u8; 16]>, device: CUdevice) -> Status {
        let mut bytes = *b"cuda-sim device ";
        bytes[15] = call.device(device)? as u8;
        uuid.set(bytes)
    }

    fn cuDeviceCanAccessPeer(
        call: &mut Call,
        can: Out<c_int>,
        device: CUdevice,
        peer: CUdevice,
    ) -> Status {
        let differ = call.device(device)? != call.device(peer)?;
        can.set((differ && call.config.peer_access).into())
    }
);
