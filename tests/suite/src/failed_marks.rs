//! Work whose event the driver refused is still waited for, by whoever comes next.

use std::sync::mpsc;
use std::time::Duration;

use cuda_driver::ViewMut;
use cuda_driver::sys::CUresult;
use cuda_harness::{TestResult, cuda_test};
use cuda_sim::Failure;

use crate::common::{HostStream, elsewhere, gpu, paused};

fn fail(calls: &[&'static str]) {
    let failure = Failure::new(CUresult::CUDA_ERROR_UNKNOWN);
    cuda_sim::inject(failure.only(calls).times(calls.len() as u64));
}

#[cuda_test(simulator)]
fn a_raw_call_that_cannot_be_closed_does_not_vouch_for_another_threads_stream() -> TestResult {
    let g = gpu()?;
    let (stream, mut y) = (g.context.per_thread_stream()?, g.a.zeros::<u32>(4)?);
    g.a.synchronize()?;
    let closed = paused(|| {
        stream.with_raw((), |_, ()| {
            elsewhere(|| stream.fill(7, &mut y)).unwrap();
            fail(&["cuStreamWaitEvent"]);
        })
    });
    assert!(closed.is_err());
    assert_eq!(g.b.download(&y)?, [7; 4]);
    Ok(())
}

#[cuda_test(simulator)]
fn another_thread_takes_the_mark_while_its_work_is_being_waited_for() -> TestResult {
    let g = gpu()?;
    let (host, mut x) = (HostStream::new(&g.context)?, g.a.zeros::<u32>(4)?);
    let (stream, (go, gate)) = (host.lend()?, mpsc::channel::<()>());
    stream.run_on_host(move || while gate.recv().is_ok() {})?;
    stream.fill(1, &mut x)?;
    cuda_sim::reset_counts();
    fail(&["cuEventRecord"]);
    std::thread::scope(|scope| {
        let filled = scope.spawn(|| stream.fill(2, &mut x));
        while cuda_sim::counts().of("cuStreamSynchronize") == 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
        let synchronized = scope.spawn(|| g.context.synchronize());
        while cuda_sim::counts().of("cuEventSynchronize") == 0 && !synchronized.is_finished() {
            std::thread::sleep(Duration::from_millis(1));
        }
        drop(go);
        assert!(filled.join().unwrap().is_err());
        synchronized.join().unwrap()
    })?;
    assert_eq!(g.b.download(&x)?, [2; 4]);
    Ok(())
}

#[cuda_test(simulator)]
fn work_that_could_be_neither_marked_nor_waited_for_is_marked_later() -> TestResult {
    let g = gpu()?;
    let (host, x) = (HostStream::new(&g.context)?, g.a.zeros::<u32>(4)?);
    let streams = [host.lend()?, host.lend()?, g.context.per_thread_stream()?];
    for (value, stream) in (1..).zip(streams) {
        // SAFETY: `x` outlives the view, and is only used on the lender's stream after it.
        let mut view = unsafe { ViewMut::borrow_raw(&g.a, x.as_raw(), 4)? };
        stream.fill(0u32, &mut view)?;
        fail(&["cuEventRecord", "cuStreamSynchronize"]);
        assert!(stream.fill(value, &mut view).is_err());
        // The second stream has gone back to its host by the time the mark is needed.
        let kept = (value != 2).then_some(stream);
        drop(view);
        assert_eq!(g.a.download(&x)?, [value; 4]);
        kept.map_or(Ok(()), |stream| stream.synchronize())?;
    }
    Ok(())
}
