//! Awaiting the GPU.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context as Task, Poll, Wake, Waker};
use std::time::Duration;

use cuda_driver::{DeviceBuffer, PinnedBuffer, Ready, Result};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{Calls, Gpu, LONG, SLOW, assert_busy, gpu, paused};

async fn await_everything(g: Gpu) -> Result<()> {
    let (mut x, mut host, event) = (
        g.a.zeros::<u32>(4)?,
        PinnedBuffer::<u32>::zeros(&g.context, 4)?,
        g.context.create_event()?,
    );
    g.k.slow_fill(&g.a, SLOW, 1, &mut x)?;
    let download = g.b.download_async(&x);
    g.k.slow_fill(&g.a, SLOW, 2, &mut x)?;
    assert_eq!(download.await?, [1; 4]);

    g.b.copy(&x, &mut host)?;
    assert_eq!(*host.read_async().await?, [2; 4]);
    g.k.spin(&g.a, SLOW)?;
    g.a.copy(&host, &mut x)?;
    host.write_async().await?.fill(3);
    assert_eq!(g.c.download_async(&x).await?, [2; 4]);
    assert!(g.c.download_async(&x.slice(..0)).await?.is_empty());

    g.k.spin(&g.a, SLOW)?;
    g.a.record(&event)?;
    event.synchronize_async().await?;
    assert!(event.query()?);
    g.k.spin(&g.a, SLOW)?;
    g.a.synchronize_async().await?;
    assert!(g.a.query()?);
    if cuda_harness::on_simulator() {
        assert_eq!(cuda_sim::counts().of("cuLaunchHostFunc"), 0);
    }
    Ok(())
}

#[cuda_test]
fn futures_work_under_tokio_and_are_send() -> TestResult {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .build()?;
    Ok(runtime.block_on(runtime.spawn(await_everything(gpu()?)))??)
}

#[cuda_test]
fn futures_work_under_pollster() -> TestResult {
    Ok(pollster::block_on(await_everything(gpu()?))?)
}

#[cuda_test(not_sanitized)]
fn a_future_covers_only_the_work_before_it_and_follows_its_newest_waker() -> TestResult {
    let g = gpu()?;
    g.k.spin(&g.a, SLOW)?;
    let mut first = pin!(g.a.synchronize_async());
    g.k.spin(&g.a, LONG)?;
    assert!(paused(|| first.as_mut().poll(&mut Task::from_waker(Waker::noop()))).is_pending());
    pollster::block_on(first)?;
    assert_busy(&g.a);
    Ok(())
}

#[cuda_test(may_leak)]
fn cancelled_and_forgotten_futures_are_at_worst_a_leak() -> TestResult {
    let g = gpu()?;
    for forget in [false, true] {
        let (mut x, mut host) = (
            g.a.zeros::<u32>(4)?,
            PinnedBuffer::<u32>::zeros(&g.context, 4)?,
        );
        g.k.slow_fill(&g.a, SLOW, 1, &mut x)?;
        g.a.copy(&x, &mut host)?;
        let mut futures = (
            Box::pin(g.a.download_async(&x)),
            Box::pin(host.read_async()),
        );
        let task = &mut Task::from_waker(Waker::noop());
        paused(|| drop((futures.0.as_mut().poll(task), futures.1.as_mut().poll(task))));
        if forget {
            std::mem::forget(futures)
        } else {
            drop(futures)
        }
        drop((x, host));
        let others = [
            PinnedBuffer::from_slice(&g.context, &[7u32; 4])?,
            PinnedBuffer::from_slice(&g.context, &[7u32; 4])?,
        ];
        g.a.synchronize()?;
        assert!(others.iter().all(|other| *other.read().unwrap() == [7; 4]));
    }
    Ok(())
}

#[cuda_test(simulator)]
fn nothing_is_polled_while_no_future_is_pending() -> TestResult {
    let g = gpu()?;
    g.k.spin(&g.a, LONG)?;
    paused(|| {
        assert!(
            pin!(g.a.synchronize_async())
                .poll(&mut Task::from_waker(Waker::noop()))
                .is_pending()
        );
        let polls = || {
            std::thread::sleep(Duration::from_millis(50));
            cuda_sim::counts().total()
        };
        assert!(
            (0..40).any(|_| polls() == polls()),
            "the driver is still being asked"
        );
    });
    Ok(())
}

struct SendOnWake(std::sync::mpsc::Sender<()>);

impl Wake for SendOnWake {
    fn wake(self: Arc<Self>) {
        _ = self.0.send(());
    }
}

#[cuda_test]
fn futures_do_not_queue_behind_a_release_closure() -> TestResult {
    let g = gpu()?;
    let ((finish, finished), (start, started)) =
        (std::sync::mpsc::channel::<()>(), std::sync::mpsc::channel());
    let release = move |_| {
        start.send(()).unwrap();
        finished.recv().unwrap();
    };
    // SAFETY: there is no memory.
    drop(unsafe { cuda_driver::DeviceBuffer::<u8>::wrap(&g.a, 0, 0, release)? });
    started.recv()?;
    g.k.spin(&g.a, LONG)?;
    let (wake, woken) = std::sync::mpsc::channel();
    let waker = Waker::from(Arc::new(SendOnWake(wake)));
    let mut future = pin!(g.a.synchronize_async());
    let mut poll = || future.as_mut().poll(&mut Task::from_waker(&waker));
    assert!(paused(&mut poll).is_pending());
    // The closure still blocks its thread, so the wake has to come from another.
    woken.recv_timeout(Duration::from_secs(20))?;
    assert!(matches!(poll(), Poll::Ready(Ok(()))));
    Ok(finish.send(())?)
}

#[cuda_test(not_checked, own_process, not_sanitized)]
fn a_future_reports_a_fault_after_its_context_is_dropped() -> TestResult {
    let g = gpu()?;
    // SAFETY: it only faults.
    unsafe { g.k.fault(&g.a, SLOW)? };
    let done = g.a.synchronize_async();
    drop(g);
    cuda_driver::Driver::get()?.flush()?;
    crate::common::expect_fault()?;
    assert!(pollster::block_on(done).is_err());
    Ok(())
}

/// Drops what it holds when it is woken, as an executor does with a task that was cancelled.
struct Cancelled(
    std::sync::Mutex<Option<Box<dyn Send>>>,
    std::sync::mpsc::Sender<()>,
);

impl Wake for Cancelled {
    fn wake(self: Arc<Self>) {
        drop(self.0.lock().unwrap().take());
        self.1.send(()).unwrap();
    }
}

#[cuda_test(simulator)]
fn a_flush_waits_for_what_a_waker_dropped() -> TestResult {
    let g = gpu()?;
    let (mut x, memory) = (g.a.zeros::<u32>(4)?, g.a.zeros::<u32>(4)?);
    g.a.synchronize()?;
    let (released, (woken, wakes)) = (Calls::default(), std::sync::mpsc::channel());
    // The rounds before the last make more wakes than there have been releases.
    for round in (0..20).rev() {
        let counter = released.clone();
        let release = move |_| {
            std::thread::sleep(Duration::from_millis(100));
            counter.hit();
        };
        // SAFETY: nothing else uses the memory, which outlives the flush.
        let wrap = || unsafe {
            DeviceBuffer::<u32>::wrap(Ready::Now(&g.context), memory.as_raw(), 4, release)
        };
        let held = Box::new((round == 0).then(wrap).transpose()?);
        let waker = Waker::from(Arc::new(Cancelled(
            std::sync::Mutex::new(Some(held)),
            woken.clone(),
        )));
        let _future = paused(|| {
            g.a.fill(1, &mut x)?;
            let mut future = Box::pin(g.a.synchronize_async());
            assert!(
                future
                    .as_mut()
                    .poll(&mut Task::from_waker(&waker))
                    .is_pending()
            );
            Result::<_>::Ok(future)
        })?;
        wakes.recv()?;
    }
    g.context.flush()?;
    assert_eq!(released.count(), 1);
    Ok(())
}
