//! Memory and events that are shared between processes.

use std::io::{BufRead, BufReader, Lines, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdout, Stdio};

use cuda_driver::ErrorKind::{InvalidArgument, Unsupported};
use cuda_driver::{DeviceBuffer, Event, Ready};
use cuda_harness::{TestResult, child, cuda_test, entry, install};

use crate::common::{LONG, SLOW, assert_error, gpu};
use crate::ways::Way;

/// A message with room for one descriptor.
fn with_message<R>(bytes: &mut [u8; 64], body: impl FnOnce(&mut libc::msghdr) -> R) -> R {
    let (mut data, mut control) = (
        libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: 64,
        },
        [0u64; 3],
    );
    // SAFETY: zero is valid for each of its fields.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    (message.msg_control, message.msg_controllen) = (control.as_mut_ptr().cast(), 24);
    body(&mut message)
}

fn send(socket: impl AsFd, descriptor: &OwnedFd, mut bytes: [u8; 64]) {
    // SAFETY: the message has room for this header and its data.
    with_message(&mut bytes, |message| unsafe {
        let header = &mut *libc::CMSG_FIRSTHDR(message);
        (header.cmsg_level, header.cmsg_type, header.cmsg_len) =
            (libc::SOL_SOCKET, libc::SCM_RIGHTS, libc::CMSG_LEN(4) as _);
        libc::CMSG_DATA(header)
            .cast::<i32>()
            .write(descriptor.as_raw_fd());
        assert_eq!(libc::sendmsg(socket.as_fd().as_raw_fd(), message, 0), 64);
    });
}

fn receive(socket: &UnixStream) -> (OwnedFd, [u8; 64]) {
    let mut bytes = [0; 64];
    // SAFETY: what `send` sent has one descriptor, which is now ours.
    let descriptor = with_message(&mut bytes, |message| unsafe {
        assert_eq!(libc::recvmsg(socket.as_raw_fd(), message, 0), 64);
        OwnedFd::from_raw_fd(
            libc::CMSG_DATA(libc::CMSG_FIRSTHDR(message))
                .cast::<i32>()
                .read(),
        )
    });
    (descriptor, bytes)
}

/// Exports four sevens and an event over its standard input. For each line there, it slowly fills the first element with that number.
#[entry]
fn exporter() -> TestResult {
    install()?;
    let g = gpu()?;
    let (mut x, event) = (g.a.zeros_shareable(4)?, g.context.create_shareable_event()?);
    g.k.slow_fill(&g.b, SLOW, 7, &mut x)?;
    send(std::io::stdin(), &x.export()?, event.export()?);
    for line in std::io::stdin().lines() {
        let seen = g.a.download(&x)?;
        g.k.slow_fill(&g.a, LONG, line?.parse()?, &mut x.slice_mut(..1))?;
        g.a.record(&event)?;
        println!("{seen:?}");
    }
    Ok(())
}

struct Exporter {
    process: Child,
    socket: UnixStream,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Exporter {
    fn start() -> TestResult<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut process = child(exporter)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(process.stdout.take().ok_or("no pipe")?).lines();
        Ok(Self {
            process,
            socket,
            answers,
        })
    }

    /// Returns what the exporter saw before it queued the fill.
    fn fill(&mut self, value: u32) -> TestResult<String> {
        writeln!(self.socket, "{value}")?;
        Ok(self.answers.next().ok_or("the exporter has ended")??)
    }
}

#[cuda_test(not_sanitized)]
fn two_processes_share_a_buffer_which_outlives_the_one_that_is_killed() -> TestResult {
    let (g, mut exporter) = (gpu()?, Exporter::start()?);
    let (descriptor, bytes) = receive(&exporter.socket);
    // SAFETY: the two take turns, by the event and by the exporter's answers. The event is not used after the kill.
    let (mut x, event) = unsafe {
        (
            DeviceBuffer::<u32>::import(Ready::Now(&g.context), &descriptor, 4)?,
            Event::import(&g.context, bytes)?,
        )
    };
    assert_eq!(g.a.download(&x)?, [7; 4]);
    g.k.add(&g.a, 1, &mut x)?;
    g.a.synchronize()?;
    assert_eq!(exporter.fill(1)?, "[8, 8, 8, 8]");
    g.b.wait_event(&event)?;
    assert_eq!(g.b.download(&x)?, [1, 8, 8, 8]);
    exporter.fill(2)?;
    pollster::block_on(event.synchronize_async())?;
    assert_eq!(g.b.download(&x)?, [2, 8, 8, 8]);

    exporter
        .process
        .kill()
        .and_then(|()| exporter.process.wait())?;
    drop(event);
    for way in Way::ALL {
        way.run(&g, |stream| g.k.add(stream, 1, &mut x))?;
    }
    assert_eq!(g.c.download(&x)?, [9, 15, 15, 15]);
    drop(x);
    // SAFETY: no work on the memory is left.
    let again = unsafe { DeviceBuffer::<u32>::import_read_only(&g.a, descriptor, 4) }?;
    assert_eq!(g.c.download(&again)?, [9, 15, 15, 15]);
    Ok(())
}

#[cuda_test(branching)]
fn an_export_has_the_writes_so_far_and_nothing_of_earlier_buffers() -> TestResult {
    let g = gpu()?;
    for way in Way::ALL {
        let mut x = None;
        way.run(&g, |stream| {
            g.k.add(
                stream,
                3,
                &mut x.insert(stream.zeros_shareable::<u32>(2)?).slice_mut(..1),
            )
        })?;
        let mut x = x.ok_or("no buffer")?;
        g.k.slow_fill(&g.b, SLOW, 4, &mut x.slice_mut(1..))?;
        let descriptor = x.export()?;
        // SAFETY: the call only reads the flags.
        let flags = unsafe { libc::fcntl(descriptor.as_raw_fd(), libc::F_GETFD) };
        assert_eq!(flags, libc::FD_CLOEXEC);
        drop(x);
        // SAFETY: nothing writes the memory any more.
        let mut seen = unsafe { DeviceBuffer::<u32>::import_read_only(&g.c, descriptor, 1000) }?;
        assert_eq!(g.c.download(&seen)?, [&[3, 4][..], &[0; 998]].concat());
        assert_error(g.c.fill(0, &mut seen), InvalidArgument, &["read-only"]);
    }
    Ok(())
}

#[cuda_test]
fn what_cannot_be_shared_is_refused_with_the_cause() -> TestResult {
    let g = gpu()?;
    assert_error(
        g.a.zeros::<u8>(1)?.export(),
        InvalidArgument,
        &["zeros_shareable"],
    );
    assert_error(
        g.context.create_event()?.export(),
        InvalidArgument,
        &["create_shareable_event"],
    );
    let (x, event) = (
        g.a.zeros_shareable::<u8>(4 << 20)?,
        g.context.create_shareable_event()?,
    );
    // SAFETY: no work is queued on what is imported.
    unsafe {
        let import = |descriptor: OwnedFd, len| DeviceBuffer::<u8>::import(&g.a, descriptor, len);
        assert_error(
            import(x.export()?, 8 << 20),
            InvalidArgument,
            &["does not have 8388608 bytes"],
        );
        assert_error(
            import(UnixStream::pair()?.0.into(), 1),
            InvalidArgument,
            &["not one of device memory"],
        );
        assert_error(
            import(x.export()?, 4 << 20)?.export(),
            InvalidArgument,
            &["zeros_shareable"],
        );
        let own = Event::import(&g.context, event.export()?).expect_err("it is of this process");
        assert!(own.to_string().contains("another process"), "{own}");
    }
    Ok(())
}

#[cuda_test(configure(|machine| machine.sharing = false))]
fn a_device_that_cannot_share_says_so() -> TestResult {
    let g = gpu()?;
    assert_error(
        g.a.zeros_shareable::<u8>(1),
        Unsupported,
        &["file descriptors"],
    );
    assert_error(
        g.context.create_shareable_event(),
        Unsupported,
        &["interprocess events"],
    );
    Ok(())
}
