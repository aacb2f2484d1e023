//! Memory and events that cross processes.

use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::ptr::without_provenance_mut;
use std::time::Duration;

use cuda_sim::FindingKind::{Race, StaleHandle};
use cuda_sys::*;

use crate::machine::*;
use crate::mappings::{GRAIN, READ, WRITE, map, properties};

const DESCRIPTOR: CUmemAllocationHandleType =
    CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
/// Interprocess, and without timing.
const SHARED: u32 = 6;
/// Set in a process that plays the other side of a test.
const IS_PEER: &str = "CUDA_SIM_TEST_PEER";
const PATIENCE: Duration = Duration::from_secs(60);

fn shareable() -> CUmemAllocationProp {
    CUmemAllocationProp {
        requestedHandleTypes: DESCRIPTOR,
        ..properties(0)
    }
}

fn export(physical: u64) -> OwnedFd {
    let mut descriptor = -1;
    check!(cuMemExportToShareableHandle(
        (&raw mut descriptor).cast(),
        physical,
        DESCRIPTOR,
        0
    ));
    // SAFETY: the driver has given the descriptor to us.
    unsafe { OwnedFd::from_raw_fd(descriptor) }
}

fn import(descriptor: &impl AsRawFd) -> u64 {
    get!(cuMemImportFromShareableHandle(
        without_provenance_mut(descriptor.as_raw_fd() as usize),
        DESCRIPTOR
    ))
}

/// One end of a socket between a test and its peer.
struct Line(UnixStream);

impl Line {
    fn send(&self, bytes: &[u8]) {
        (&self.0).write_all(bytes).unwrap();
    }

    fn receive<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.set_read_timeout(Some(PATIENCE)).unwrap();
        (&self.0).read_exact(&mut bytes).unwrap();
        bytes
    }

    /// Waits until the other side has come this far too.
    fn meet(&self) {
        self.send(&[0]);
        self.receive::<1>();
    }
}

/// A process that has exported memory and an event, which this one has imported.
struct Peer {
    process: Child,
    line: Line,
    memory: u64,
    event: CUevent,
}

impl Peer {
    /// Runs the calling test again in a new process, where this call runs `script` and then waits to be killed.
    fn start(script: impl FnOnce(Line, u64, CUevent)) -> Self {
        if std::env::var_os(IS_PEER).is_some() {
            let line = Line(
                std::io::stdin()
                    .as_fd()
                    .try_clone_to_owned()
                    .unwrap()
                    .into(),
            );
            let (physical, event) = (
                get!(cuMemCreate(GRAIN, &shareable(), 0)),
                get!(cuEventCreate(SHARED)),
            );
            let (descriptor, handle): (_, CUipcEventHandle) =
                (export(physical), get!(cuIpcGetEventHandle(event)));
            line.send(&descriptor.as_raw_fd().to_le_bytes());
            line.send(&handle.reserved.map(|byte| byte.to_le_bytes()[0]));
            line.meet();
            script(line, map(physical, WRITE), event);
            std::thread::sleep(PATIENCE);
            std::process::exit(0);
        }
        let (ours, theirs) = UnixStream::pair().unwrap();
        let process = Command::new(std::env::current_exe().unwrap())
            .args([
                "--exact",
                std::thread::current().name().unwrap(),
                "--nocapture",
            ])
            .env(IS_PEER, "1")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let line = Line(ours);
        let path = format!(
            "/proc/{}/fd/{}",
            process.id(),
            i32::from_le_bytes(line.receive())
        );
        let file = std::fs::File::options()
            .read(true)
            .write(true)
            .open(path)
            .unwrap();
        let reserved = line
            .receive()
            .map(|byte| std::ffi::c_char::from_le_bytes([byte]));
        let event = get!(cuIpcOpenEventHandle(CUipcEventHandle { reserved }));
        line.meet();
        Self {
            process,
            line,
            memory: map(import(&file), WRITE),
            event,
        }
    }

    fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.kill();
    }
}

#[test]
fn memory_and_a_reached_record_outlive_a_killed_exporter() {
    let m = Machine::new();
    let mut peer = Peer::start(|line, memory, event| {
        fill(m.a, memory, 7, 2);
        check!(cuEventRecord(event, m.a));
        line.meet();
    });
    peer.line.meet();
    peer.kill();
    check!(cuEventSynchronize(peer.event));
    assert_eq!(download(m.a, peer.memory), [7, 7, 0xdead_beef]);
    assert_eq!(findings(), []);
}

#[test]
fn importer_waits_for_a_record_that_is_held_up() {
    let m = Machine::new();
    let peer = Peer::start(|line, memory, event| {
        let gate = Line(line.0.try_clone().unwrap());
        host_function(m.a, move || assert_eq!(gate.receive(), [1]));
        fill(m.a, memory, 7, 1);
        check!(cuEventRecord(event, m.a));
        line.send(&[0]);
    });
    peer.line.receive::<1>();
    check!(cuStreamWaitEvent(m.a, peer.event, 0));
    m.increment(m.a, m.x, peer.memory, 1);
    for _ in 0..5 {
        check!(cuEventQuery(peer.event), CUDA_ERROR_NOT_READY);
        check!(cuStreamQuery(m.a), CUDA_ERROR_NOT_READY);
    }
    peer.line.send(&[1]);
    assert_eq!((download(m.a, m.x), findings()), ([8], vec![]));
}

#[test]
fn either_process_records_and_the_round_trip_orders_streams() {
    let m = Machine::new();
    let peer = Peer::start(|line, memory, event| {
        line.meet();
        check!(cuStreamWaitEvent(m.a, event, 0));
        m.increment(m.a, memory, memory, 1);
        check!(cuEventRecord(event, m.a));
        line.meet();
    });
    fill(m.a, peer.memory, 1, 1);
    check!(cuEventRecord(peer.event, m.a));
    peer.line.meet();
    peer.line.meet();
    check!(cuStreamWaitEvent(m.b, peer.event, 0));
    assert_eq!((download(m.b, peer.memory), findings()), ([2], vec![]));
}

#[test]
fn event_that_its_exporter_destroyed_or_never_reached_is_found() {
    let m = Machine::new();
    let mut peer = Peer::start(|line, _, event| {
        cuda_sim::pause();
        check!(cuEventRecord(event, m.a));
        line.meet();
        line.meet();
        check!(cuEventDestroy_v2(event));
        line.meet();
    });
    peer.line.meet();
    check!(cuStreamWaitEvent(m.a, peer.event, 0));
    peer.line.meet();
    peer.line.meet();
    check!(cuEventQuery(peer.event), CUDA_ERROR_NOT_READY);
    assert_eq!(cuda_sim::take_findings()[0].kind, StaleHandle);
    peer.kill();
    check!(cuStreamSynchronize(m.a));
    assert_eq!(findings(), [StaleHandle]);
}

#[test]
fn exporter_imports_its_own_memory_but_not_its_own_event() {
    let m = Machine::new();
    let physical = get!(cuMemCreate(GRAIN, &shareable(), 0));
    let first = map(physical, WRITE);
    fill(m.a, first, 5, (1 << 14) + 1);
    check!(cuStreamSynchronize(m.a));
    let second = map(import(&export(physical)), READ);
    assert_eq!(download(m.a, second + (1 << 16) - 4), [5, 5, 0xdead_beef]);
    assert_eq!(cuda_sim::device_memory(0).current, 512 + GRAIN as u64);
    fill(m.a, first, 6, 1);
    m.increment(m.b, m.x, second, 1);
    assert_eq!(findings(), [Race]);
    let event = get!(cuEventCreate(SHARED));
    let handle = get!(cuIpcGetEventHandle(event));
    check!(
        cuIpcOpenEventHandle(&mut CUevent::default(), handle),
        CUDA_ERROR_INVALID_CONTEXT
    );
}

#[test]
fn only_what_was_made_for_sharing_is_shared() {
    let m = Machine::new();
    let (private, mut descriptor) = (get!(cuMemCreate(GRAIN, &properties(0), 0)), -1);
    check!(
        cuMemExportToShareableHandle((&raw mut descriptor).cast(), private, DESCRIPTOR, 0),
        CUDA_ERROR_INVALID_VALUE
    );
    let file = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
    let (socket, _) = UnixStream::pair().unwrap();
    for other in [file.as_raw_fd(), socket.as_raw_fd(), i32::MAX] {
        let other = without_provenance_mut(other as usize);
        check!(
            cuMemImportFromShareableHandle(&mut 0, other, DESCRIPTOR),
            CUDA_ERROR_INVALID_VALUE
        );
    }
    let (mut event, mut handle) = Default::default();
    check!(cuEventCreate(&mut event, 4), CUDA_ERROR_INVALID_VALUE);
    check!(
        cuIpcGetEventHandle(&mut handle, record(m.a)),
        CUDA_ERROR_INVALID_HANDLE
    );
    check!(
        cuIpcOpenEventHandle(&mut event, handle),
        CUDA_ERROR_INVALID_VALUE
    );
}

#[test]
fn device_without_sharing_says_so() {
    for sharing in [true, false] {
        let _m = Machine::with(|config| config.sharing = sharing);
        let attributes: [i32; 2] = [
            CUdevice_attribute::CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED,
            CUdevice_attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
        ]
        .map(|attribute| get!(cuDeviceGetAttribute(attribute, 0)));
        assert_eq!(attributes, [sharing.into(); 2]);
        let statuses = [
            cu!(cuMemCreate(&mut 0, GRAIN, &shareable(), 0)),
            cu!(cuEventCreate(&mut CUevent::default(), SHARED)),
        ];
        let expected = if sharing {
            CUresult::CUDA_SUCCESS
        } else {
            CUresult::CUDA_ERROR_NOT_SUPPORTED
        };
        assert_eq!(statuses, [expected; 2]);
    }
}
