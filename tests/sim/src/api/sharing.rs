//! Exporting and importing memory and events.

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use cuda_sys::{CUevent, CUipcEventHandle, CUmemAllocationHandleType as HandleType, CUresult};

use super::{Out, given};
use crate::call::Call;
use crate::memory::{Physical, PhysicalHandle};
use crate::sharing::{Interprocess, SharedFile};
use crate::stream::{Event, Record};
use crate::table::{Status, require, valid};

/// The first word of exported memory's header. The second is its device.
const MEMORY: u64 = u64::from_le_bytes(*b"simalloc");
/// The first word of an event's handle. The next three name its file.
const EVENT: u64 = u64::from_le_bytes(*b"simevent");

const NOT_SUPPORTED: CUresult = CUresult::CUDA_ERROR_NOT_SUPPORTED;
const SYSTEM: CUresult = CUresult::CUDA_ERROR_OPERATING_SYSTEM;

pub(super) fn check_handle_type(call: &Call, kind: HandleType) -> Status {
    let is_descriptor = kind == HandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    require(is_descriptor && call.config.shares_memory(), NOT_SUPPORTED)
}

/// The memory in `file`. If this process has it already, it is the same memory to the race detector.
fn memory_in(call: &mut Call, file: SharedFile) -> Status<Arc<Physical>> {
    let [mark, device, ..] = file.header().each_ref().map(|word| word.load(SeqCst));
    valid(mark == MEMORY)?;
    let is_same = |memory: &&Arc<Physical>| {
        memory
            .bytes()
            .file()
            .is_some_and(|it| it.name()[2] == file.name()[2])
    };
    let held = call.physical.values().map(|handle| &handle.memory);
    let mapped = call
        .memory
        .regions()
        .filter_map(|region| region.physical.as_ref());
    if let Some(memory) = held.chain(mapped).find(is_same) {
        return Ok(memory.clone());
    }
    let device = call.device(device as c_int).or(Err(NOT_SUPPORTED))?;
    call.healthy(device)?;
    let memory = call.create_physical(device, file.contents().len() as u64)?;
    memory.bytes().move_into(file);
    Ok(memory)
}

calls!(
    fn cuMemExportToShareableHandle(
        call: &mut Call,
        descriptor: Out<c_int>,
        handle: u64,
        kind: HandleType,
        flags: u64,
    ) -> Status {
        check_handle_type(call, kind)?;
        call.forbid_during_capture()?;
        let handle = call.physical.get(handle)?;
        valid(flags == 0 && handle.exports_as == kind && !handle.is_imported)?;
        descriptor.make(|| {
            let mut bytes = handle.memory.bytes();
            if bytes.file().is_none() {
                let file = SharedFile::create(handle.memory.size).or(Err(SYSTEM))?;
                file.header()[0].store(MEMORY, SeqCst);
                file.header()[1].store(handle.memory.device as u64, SeqCst);
                bytes.move_into(file);
            }
            Ok(given(bytes.file())?.export().or(Err(SYSTEM))?)
        })
    }

    fn cuMemImportFromShareableHandle(
        call: &mut Call,
        handle: Out<u64>,
        descriptor: *mut c_void,
        kind: HandleType,
    ) -> Status {
        check_handle_type(call, kind)?;
        call.forbid_during_capture()?;
        // The descriptor is the argument itself, not what it points to.
        let descriptor = given(c_int::try_from(descriptor.addr()).ok())?;
        handle.make(|| {
            let memory = memory_in(call, given(SharedFile::import(descriptor).ok())?)?;
            Ok(call.physical.insert(PhysicalHandle {
                memory,
                exports_as: kind,
                is_imported: true,
            }))
        })
    }

    fn cuIpcGetEventHandle(call: &mut Call, handle: Out<[u64; 8]>, event: CUevent) -> Status {
        require(call.config.shares_events(), NOT_SUPPORTED)?;
        let event = call.events.get(event)?;
        call.usable(event.context)?;
        let shared = event.shared.as_ref().filter(|it| !it.is_imported);
        let [process, descriptor, file] = shared.ok_or(CUresult::CUDA_ERROR_INVALID_HANDLE)?.name();
        handle.set([EVENT, process, descriptor, file, 0, 0, 0, 0])
    }

    fn cuIpcOpenEventHandle(
        call: &mut Call,
        event: Out<CUevent>,
        handle: CUipcEventHandle,
    ) -> Status {
        let (context, _) = call.current()?;
        require(call.config.shares_events(), NOT_SUPPORTED)?;
        call.forbid_during_capture()?;
        let bytes = handle.reserved.map(|byte| byte.to_ne_bytes()[0]);
        let [mark, name @ ..] = [0, 1, 2, 3].map(|at| u64::from_ne_bytes(bytes.as_chunks().0[at]));
        valid(mark == EVENT)?;
        let is_ours = name[0] == u64::from(std::process::id());
        require(!is_ours, CUresult::CUDA_ERROR_INVALID_CONTEXT)?;
        event.make(|| {
            let shared = Interprocess::open(name).or(Err(CUresult::CUDA_ERROR_MAP_FAILED))?;
            Ok(call.events.insert(Event {
                context,
                timed: false,
                record: Record::Never,
                shared: Some(shared),
            }))
        })
    }
);
