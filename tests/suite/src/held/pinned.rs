//! Pinned memory, and the copies that use it.

use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context as Task, Poll, Waker};
use std::time::{Duration, Instant};

use cuda_driver::{Context, Copy2d, PinnedBuffer, Result, StagingOptions, Stream};
use cuda_harness::{TestResult, cuda_test, on_gpu, on_simulator};

use super::{MIB, PINNED_CACHE, afresh, on_every_stream, within};
use crate::common::{Gpu, HostStream, LONG, gpu, leaves_busy, paused, raw};

fn pinned(context: &Context) -> Result<usize> {
    let usage = context.memory_usage()?;
    Ok(usage.pinned_in_use + usage.pinned_cached)
}

/// Downloads 12 sizes up to 192 MiB, one at a time. `check` gets the limit after each.
fn download_many_sizes(g: &Gpu, stream: &Stream, check: impl Fn(usize) -> bool) -> TestResult {
    let x = stream.zeros::<u8>(192 * MIB)?;
    for bytes in (1..=12).map(|step| step * 16 * MIB) {
        let found = pollster::block_on(stream.download_async(&x.slice(..bytes)))?;
        assert_eq!((found.len(), found[bytes - 1]), (bytes, 0));
        assert!(check(2 * x.len()), "{:?}", g.context.memory_usage()?);
    }
    Ok(())
}

#[cuda_test(not_sanitized)]
fn downloads_of_many_sizes_pin_at_most_twice_the_largest() -> TestResult {
    afresh(|g| {
        let host = HostStream::new(&g.context)?;
        for stream in [&g.a, &host.lend()?] {
            download_many_sizes(g, stream, |limit| pinned(&g.context).unwrap() <= limit)?;
        }
        assert_eq!(g.context.memory_usage()?.pinned_peak, 192 * MIB);
        if on_simulator() {
            assert!(cuda_sim::pinned_memory().peak <= 384 * MIB as u64);
            assert_eq!(cuda_sim::counts().of("cuMemFreeHost"), 0);
        }
        assert!(within(10_000, || Ok(pinned(&g.context)? == 0))?);
        Ok(())
    })
}

#[cuda_test(configure(|machine| machine.host_pools = false))]
fn with_no_pool_downloads_are_unpinned_in_the_background() -> TestResult {
    let g = gpu()?;
    let comes_within = |limit| within(5000, || Ok(pinned(&g.context)? <= limit)).unwrap();
    download_many_sizes(&g, &g.a, comes_within)?;
    assert!(comes_within(PINNED_CACHE));
    Ok(())
}

#[cuda_test(not_sanitized)]
fn cancelled_downloads_share_their_pinned_memory() -> TestResult {
    on_every_stream(|g, stream| {
        let x = stream.zeros::<u8>(4 * MIB)?;
        g.k.spin(stream, LONG)?;
        paused(|| (0..40).for_each(|_| drop(stream.download_async(&x))));
        assert!(pinned(&g.context)? <= PINNED_CACHE);
        Ok(())
    })
}

#[cuda_test(not_sanitized)]
fn a_host_that_runs_ahead_with_new_pinned_buffers_is_held_back() -> TestResult {
    afresh(|g| {
        let (host, mut x) = (HostStream::new(&g.context)?, g.a.zeros::<u8>(1)?);
        for stream in [&g.a, &host.lend()?] {
            g.k.spin(stream, LONG)?;
            paused(|| -> TestResult {
                for _ in 0..12 {
                    let fresh = PinnedBuffer::<u8>::zeros(&g.context, 16 * MIB)?;
                    stream.copy(&fresh.slice(..1), &mut x)?;
                    assert!(pinned(&g.context)? <= 20 * MIB + PINNED_CACHE);
                }
                Ok(())
            })?;
        }
        Ok(())
    })
}

/// Nothing can be unpinned until the stream is let go.
#[cuda_test(simulator)]
fn pinned_buffers_of_many_sizes_share_memory_beside_work_that_does_not_end() -> TestResult {
    let g = gpu()?;
    let (go, gate) = mpsc::channel::<()>();
    g.c.run_on_host(move || while gate.recv().is_ok() {})?;
    for step in (16..=32).rev() {
        PinnedBuffer::<u8>::zeros(&g.context, step * 2 * MIB)?;
        assert!(pinned(&g.context)? <= 80 * MIB + PINNED_CACHE);
    }
    drop(go);
    assert_eq!(g.context.memory_usage()?.pinned_in_use, 0);
    Ok(())
}

#[cuda_test(simulator)]
fn a_pinned_buffer_does_not_wait_for_a_larger_one() -> TestResult {
    let (g, (go, gate)) = (gpu()?, mpsc::channel::<()>());
    let mut x = g.a.zeros::<u8>(1)?;
    g.c.run_on_host(move || while gate.recv().is_ok() {})?;
    let waits = cuda_sim::blocking_calls_on_this_thread();
    for bytes in [64 * MIB, 48 * MIB, 40 * MIB] {
        let host = PinnedBuffer::<u8>::zeros(&g.context, bytes)?;
        g.c.copy(&host.slice(..1), &mut x)?;
    }
    assert_eq!(cuda_sim::blocking_calls_on_this_thread(), waits);
    drop(go);
    Ok(())
}

#[cuda_test(configure(|machine| machine.devices = 2))]
fn work_on_one_device_does_not_hold_up_unpinning_for_another() -> TestResult {
    let (busy, idle) = (gpu()?, Context::primary(1)?);
    let (go, gate) = mpsc::channel::<()>();
    busy.c.run_on_host(move || while gate.recv().is_ok() {})?;
    PinnedBuffer::<u8>::zeros(&busy.context, PINNED_CACHE + MIB)?;
    let is_waiting = || Ok(cuda_sim::counts().of("cuModuleUnload") > 0);
    assert!(within(10_000, is_waiting)?);
    PinnedBuffer::<u8>::zeros(&idle, PINNED_CACHE + MIB)?;
    assert!(within(10_000, || Ok(pinned(&idle)? == 0))?);
    drop(go);
    Ok(())
}

/// Calls `release` beside a long kernel, and asserts that it `is_done` in the end with nobody stalled.
fn assert_no_stall(
    g: &Gpu,
    release: impl FnOnce(),
    mut is_done: impl FnMut() -> Result<bool>,
) -> TestResult {
    release();
    let mut slowest = Duration::ZERO;
    assert!(within(10_000, || {
        if on_gpu() {
            let start = Instant::now();
            g.k.spin(&g.c, 0)?;
            slowest = slowest.max(start.elapsed());
        }
        is_done()
    })?);
    assert!(slowest < Duration::from_millis(LONG.into()), "{slowest:?}");
    assert!(on_gpu() || cuda_sim::counts().stalls == 0);
    Ok(())
}

fn register_and_drop(g: &Gpu, launch: impl FnOnce() -> Result<()>) -> TestResult {
    let (mut elements, (sender, unpinned)) = (vec![0u8; MIB], mpsc::channel());
    let pointer = elements.as_mut_ptr();
    // SAFETY: the closure owns the vector.
    let registered = unsafe {
        PinnedBuffer::register_raw(&g.context, pointer, MIB, move |_| {
            drop(sender.send(elements))
        })
    }?;
    let is_done = || Ok(unpinned.try_recv().is_ok());
    launch()?;
    assert_no_stall(g, || drop(registered), is_done)
}

#[cuda_test(not_sanitized)]
fn a_registered_vector_is_unpinned_without_stalling_anyone() -> TestResult {
    on_every_stream(|g, stream| register_and_drop(g, || g.k.spin(stream, 4 * LONG)))
}

#[cuda_test(not_sanitized)]
fn unpinning_waits_for_kernels_that_the_library_did_not_launch() -> TestResult {
    afresh(|g| {
        let (host, mut module, mut spin) = (
            HostStream::new(&g.context)?,
            Default::default(),
            Default::default(),
        );
        let image = concat!(include_str!("../../kernels/common.ptx"), "\0");
        // SAFETY: the image and the name end in a zero, and the outputs are writable.
        g.context.with_current(|| unsafe {
            raw!(cuModuleLoadData(&mut module, image.as_ptr().cast()));
            raw!(cuModuleGetFunction(&mut spin, module, c"spin".as_ptr()));
        })?;
        let mut ms = 4 * LONG;
        let (mut arguments, none) = ([(&raw mut ms).cast()], std::ptr::null_mut());
        // SAFETY: the kernel takes one `u32`.
        let launch = || unsafe {
            raw!(cuLaunchKernel(
                spin,
                1,
                1,
                1,
                1,
                1,
                1,
                0,
                host.0,
                arguments.as_mut_ptr(),
                none
            ))
        };
        register_and_drop(g, || g.context.with_current(launch))?;
        host.lend()?.synchronize()?;
        // SAFETY: the module is the test's, and its kernel has finished.
        Ok(g.context
            .with_current(|| unsafe { raw!(cuModuleUnload(module)) })?)
    })
}

#[cuda_test(not_sanitized)]
fn a_large_pinned_buffer_is_given_back_when_idle_without_stalling_anyone() -> TestResult {
    afresh(|g| {
        let large = PinnedBuffer::<u8>::zeros(&g.context, 2 * PINNED_CACHE)?;
        g.k.spin(&g.a, 20 * LONG)?;
        assert_no_stall(g, || drop(large), || Ok(pinned(&g.context)? == 0))
    })
}

#[cuda_test(not_sanitized)]
fn rectangles_pin_no_more_than_the_staging_options_allow() -> TestResult {
    afresh(|g| {
        let (host, width, height) = (HostStream::new(&g.context)?, 100_000, 90);
        let rows: Vec<u8> = (0..=250).cycle().take(251 * 400).collect();
        let source = rows.repeat(height + 1);
        let shape = |from, to| {
            Copy2d::new(width, height)
                .source_pitch(from)
                .target_pitch(to)
        };
        for (stream, budget) in [(&g.a, MIB), (&host.lend()?, MIB), (&g.a, 0)] {
            (g.context).set_staging(&StagingOptions::new().pinned_bytes(budget))?;
            for (on_host, on_device) in [
                (width + 3, width + 5),
                (width, width + 5),
                (width + 3, width),
            ] {
                let mut x = stream.zeros::<u8>(height * on_device)?;
                let mut back = vec![255; height * on_host];
                stream.copy_2d(&source, &mut x, shape(on_host, on_device))?;
                stream.copy_2d(&x, &mut back, shape(on_device, on_host))?;
                for (found, expected) in back.chunks(on_host).zip(source.chunks(on_host)) {
                    assert!(found[..width] == expected[..width]);
                    assert!(found[width..].iter().all(|&gap| gap == 255));
                }
                assert!(pinned(&g.context)? <= budget);
            }
        }
        Ok(())
    })
}

#[cuda_test(not_sanitized)]
fn a_small_rectangle_is_uploaded_without_waiting() -> TestResult {
    on_every_stream(|g, stream| {
        let mut x = stream.upload(&[0u8; 5])?;
        g.k.spin(stream, LONG)?;
        let shape = Copy2d::new(2, 2).source_pitch(4).target_pitch(3);
        leaves_busy(stream, || {
            stream.copy_2d(&[1, 2, 0, 0, 3, 4], &mut x, shape)
        })?;
        assert_eq!(stream.download(&x)?, [1, 2, 0, 3, 4]);
        Ok(())
    })
}

/// The processor time that this thread has used, which other programs on the machine do not add to.
#[cfg(target_os = "linux")]
fn thread_time() -> Duration {
    // SAFETY: zeros are a valid time, and the output is writable.
    let time = unsafe {
        let mut time = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(target_os = "linux")]
#[cuda_test(not_sanitized)]
fn no_poll_of_a_large_download_takes_long() -> TestResult {
    afresh(|g| {
        let (host, len) = (HostStream::new(&g.context)?, 32 * MIB + 3);
        let mut x = g.a.uninit::<u32>(len)?;
        g.a.fill(0x0102_0304, &mut x)?;
        for (stream, threads) in [(&g.a, 12), (&host.lend()?, 12), (&g.a, 1)] {
            g.context
                .set_staging(&StagingOptions::new().threads(threads))?;
            let mut download = pin!(stream.download_async(&x));
            stream.synchronize()?;
            let mut slowest = Duration::ZERO;
            let found = pollster::block_on(std::future::poll_fn(|task| {
                let start = thread_time();
                let outcome = download.as_mut().poll(task);
                slowest = slowest.max(thread_time() - start);
                outcome
            }))?;
            assert!(found == vec![0x0102_0304; len]);
            // All of it takes some 100 ms. The margin is for a debug build, and for starting the threads.
            assert!(slowest < Duration::from_millis(5), "{slowest:?}");
            println!("slowest poll with {threads} threads: {slowest:?}");
        }
        Ok(())
    })
}

#[cuda_test]
fn a_download_can_be_dropped_while_its_vector_is_being_filled() -> TestResult {
    afresh(|g| {
        let x = g.a.zeros::<u8>(32 * MIB)?;
        for threads in [1, 12] {
            g.context
                .set_staging(&StagingOptions::new().threads(threads))?;
            let mut download = Box::pin(g.a.download_async(&x));
            g.a.synchronize()?;
            let first = download.as_mut().poll(&mut Task::from_waker(Waker::noop()));
            assert!(threads > 1 || matches!(first, Poll::Pending));
            drop(download);
            assert_eq!(g.context.memory_usage()?.pinned_in_use, 0);
        }
        Ok(())
    })
}
