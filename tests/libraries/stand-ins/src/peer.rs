//! Sums of `f32` between two processes, over loopback. Each has a simulator of its own, so a host function may wait for the other.

use std::ffi::c_void;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use cuda_sys::CUstream;

use crate::driver::call;

/// The numbers that are exchanged at a time. They follow the count of the whole sum, which has to be the same on both sides.
const PIECE: usize = 1 << 10;

/// Where the first rank waits for the second.
fn listener() -> &'static TcpListener {
    static LISTENER: OnceLock<TcpListener> = OnceLock::new();
    LISTENER.get_or_init(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap())
}

/// The port at which this process can be the first rank.
pub fn port() -> u16 {
    listener().local_addr().unwrap().port()
}

pub struct Peer {
    /// The first rank's, if this is the second.
    port: Option<u16>,
    socket: Mutex<Option<TcpStream>>,
    pinned: *mut [[u8; 4]; 1 + PIECE],
    pub is_gone: AtomicBool,
}

impl Peer {
    pub fn new(port: Option<u16>) -> Self {
        let mut pinned = std::ptr::null_mut();
        // SAFETY: the output is writable.
        unsafe { call!(cuMemHostAlloc(&mut pinned, 4 + 4 * PIECE, 0)) };
        Self {
            port,
            socket: Mutex::default(),
            pinned: pinned.cast(),
            is_gone: AtomicBool::new(false),
        }
    }

    /// # Safety
    /// Both addresses must have `count` numbers, and this must outlive the work. Its sums must not overlap in time.
    pub unsafe fn sum(&self, from: u64, to: u64, count: usize, stream: CUstream) {
        unsafe extern "system" fn exchange(peer: *mut c_void) {
            // SAFETY: it is the peer that queued this.
            let peer = unsafe { &*peer.cast::<Peer>() };
            peer.is_gone.fetch_or(peer.exchange().is_err(), SeqCst);
        }
        let (pinned, this) = (self.pinned as u64, std::ptr::from_ref(self).cast_mut());
        for start in (0..count).step_by(PIECE) {
            let (offset, bytes) = (4 * start as u64, 4 * PIECE.min(count - start));
            // SAFETY: passed on from the caller.
            unsafe {
                call!(cuMemsetD32Async(pinned, count as u32, 1, stream));
                call!(cuMemcpyAsync(pinned + 4, from + offset, bytes, stream));
                call!(cuLaunchHostFunc(stream, Some(exchange), this.cast()));
                call!(cuMemcpyAsync(to + offset, pinned + 4, bytes, stream));
            }
        }
    }

    fn exchange(&self) -> io::Result<()> {
        let mut socket = self.socket.lock().unwrap();
        let socket = match (&mut *socket, self.port) {
            (Some(socket), _) => socket,
            (none, Some(port)) => none.insert(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?),
            (none, None) => none.insert(listener().accept()?.0),
        };
        // SAFETY: the stream is in this function, so no copy is using the memory.
        let (ours, mut theirs) = (unsafe { &mut *self.pinned }, [[0; 4]; 1 + PIECE]);
        socket.set_nodelay(true)?;
        socket.write_all(ours.as_flattened())?;
        socket.read_exact(theirs.as_flattened_mut())?;
        assert_eq!(ours[0], theirs[0], "the ranks sum different counts");
        for (ours, theirs) in std::iter::zip(ours, theirs).skip(1) {
            *ours = (f32::from_ne_bytes(*ours) + f32::from_ne_bytes(theirs)).to_ne_bytes();
        }
        Ok(())
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and its work has ended.
        unsafe { call!(cuMemFreeHost(self.pinned.cast())) }
    }
}
