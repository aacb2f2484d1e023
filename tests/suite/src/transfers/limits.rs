//! What staging may use, and what it may wait for.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use cuda_driver::{Result, StagingOptions};
use cuda_harness::{TestResult, child, cuda_test, entry, on_gpu, output};

use super::{KIB, MIB, Staging, TIGHT, assert_same, noise, round_trip};
use crate::common::{LONG, gpu, leaves_busy, paused};

#[cuda_test(not_checked, simulator)]
fn pinned_memory_keeps_to_the_budget_and_trim_frees_it() -> TestResult {
    let g = gpu()?;
    for (options, budget) in [
        (StagingOptions::new(), 64 * MIB),
        (TIGHT, MIB),
        (StagingOptions::off(), 0),
    ] {
        g.context.set_staging(&options)?;
        cuda_sim::reset_counts();
        let mut x = g.a.uninit::<u8>(MIB)?;
        paused(|| (0..80).try_for_each(|_| g.a.copy(&vec![1; MIB], &mut x)))?;
        round_trip(&g.b, budget + 3 * MIB)?;
        assert_eq!(cuda_sim::pinned_memory().peak, budget as u64);
        assert_eq!(g.context.memory_usage()?.pinned_cached, budget);
        g.context.trim()?;
        assert_eq!(cuda_sim::pinned_memory().current, 0);
    }
    Ok(())
}

#[cuda_test(not_sanitized)]
fn small_uploads_never_wait_even_past_the_budget() -> TestResult {
    let g = gpu()?;
    for (len, count) in [(64, 200), (100 * KIB, 40), (MIB, 24)] {
        let _staging = Staging::set(&g.a, TIGHT)?;
        let (data, mut x) = (noise(len * count, 4), g.a.uninit::<u8>(len * count)?);
        g.k.spin(&g.a, 2 * LONG)?;
        let mut parts = data.chunks(len).zip(x.chunks_mut(len)?);
        leaves_busy(&g.a, || {
            parts.try_for_each(|(from, mut to)| g.a.copy(from, &mut to))
        })?;
        assert_same(&g.b.download(&x)?, &data);
    }
    Ok(())
}

#[cuda_test(simulator)]
fn a_run_of_small_uploads_seldom_asks_the_driver() -> TestResult {
    let g = gpu()?;
    let (data, mut x) = (noise(100 * KIB, 5), g.a.uninit::<u8>(100 * KIB)?);
    cuda_sim::reset_counts();
    (0..400).try_for_each(|_| g.a.copy(&data, &mut x))?;
    let counts = cuda_sim::counts();
    assert_eq!((counts.of("cuMemcpyHtoD"), counts.blocking), (400, 0));
    assert!(counts.of("cuEventQuery") < 100, "{counts:?}");
    Ok(())
}

#[cuda_test(simulator)]
fn a_slow_stream_leaves_pinned_memory_for_the_others() -> TestResult {
    let (g, data) = (gpu()?, noise(16 * MIB, 6));
    let mut x = g.a.uninit::<u8>(data.len())?;
    paused(|| (0..6).try_for_each(|_| g.a.copy(&data, &mut x)))?;
    assert!(cuda_sim::pinned_memory().peak <= 32 * MIB as u64);
    Ok(())
}

#[cuda_test(not_checked)]
fn a_download_into_a_new_vec_leaves_pinned_memory_for_the_others() -> TestResult {
    let g = gpu()?;
    let x =
        g.a.zeros::<u8>(if on_gpu() { 256 * MIB } else { 40 * MIB })?;
    for (budget, most) in [(64, 28), (32, 20)] {
        let _staging = Staging::set(&g.a, StagingOptions::new().pinned_bytes(budget * MIB))?;
        g.context.trim()?;
        g.a.download(&x)?;
        let pinned = g.context.memory_usage()?.pinned_cached;
        assert!((1..=most * MIB).contains(&pinned), "{pinned} bytes");
    }
    Ok(())
}

/// With little pinned memory, the transfer that starts first takes all of it and the others are left to the driver.
#[cuda_test(gpu, not_sanitized)]
fn transfers_do_not_queue_behind_those_that_wait_for_a_kernel() -> TestResult {
    let (g, data) = (gpu()?, noise(24 * MIB, 7));
    let nap = |millis| std::thread::sleep(Duration::from_millis(millis));
    for options in [StagingOptions::new(), TIGHT, StagingOptions::off()] {
        for (upload_after, download_after) in [(0, 10), (10, 0)] {
            let _staging = Staging::set(&g.a, options)?;
            let (mut x, y) = (g.a.upload(&data)?, g.b.upload(&data)?);
            let mut z = g.c.uninit::<u8>(data.len())?;
            g.k.spin(&g.a, 4 * LONG)?;
            g.b.wait_stream(&g.a)?;
            std::thread::scope(|scope| {
                let upload = scope.spawn(|| {
                    nap(upload_after);
                    g.a.copy(&data, &mut x)
                });
                let download = scope.spawn(|| {
                    nap(download_after);
                    g.b.download(&y)
                });
                nap(40);
                g.c.copy(&data, &mut z)?;
                assert_same(&g.c.download(&z)?, &data);
                assert!(
                    !download.is_finished(),
                    "it waited for the kernel, with {options:?}"
                );
                assert_same(&download.join().unwrap()?, &data);
                upload.join().unwrap()
            })?;
        }
    }
    Ok(())
}

/// Whether each of the helper threads is asleep.
#[cfg(target_os = "linux")]
fn helpers() -> std::io::Result<Vec<bool>> {
    let mut asleep = Vec::new();
    for task in std::fs::read_dir("/proc/self/task")? {
        let status = std::fs::read_to_string(task?.path().join("stat"))?;
        asleep.extend(
            status
                .split_once("(cuda-copy) ")
                .map(|(_, rest)| rest.starts_with('S')),
        );
    }
    Ok(asleep)
}

#[cfg(target_os = "linux")]
#[cuda_test(own_process)]
fn helper_threads_are_bounded_and_go_to_sleep() -> TestResult {
    let (g, cores) = (gpu()?, std::thread::available_parallelism()?.get());
    for threads in [1, 2, 24] {
        g.context
            .set_staging(&StagingOptions::new().threads(threads))?;
        round_trip(&g.a, 32 * MIB)?;
        let expected = vec![true; threads.min(cores) - 1];
        let settles = (0..1000).any(|_| {
            std::thread::sleep(Duration::from_millis(5));
            helpers().is_ok_and(|helpers| helpers == expected)
        });
        assert!(settles, "with {threads} threads allowed: {:?}", helpers()?);
    }
    Ok(())
}

#[cfg(unix)]
#[cuda_test(own_process, not_sanitized)]
fn after_a_fork_transfers_say_so_and_do_not_wait_for_helpers() -> TestResult {
    let (g, mut data) = (gpu()?, noise(8 * MIB, 8));
    let mut x = g.a.upload(&data)?;
    // SAFETY: the child makes only our calls, and ends without running exit handlers.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let told =
                |result: Result<()>| result.is_err_and(|error| error.to_string().contains("fork"));
            let results = [
                g.a.copy(&data, &mut x),
                g.a.copy(&x, &mut data),
                g.context.set_staging(&TIGHT),
            ];
            libc::_exit(i32::from(!results.into_iter().all(told)));
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
    assert_same(&g.a.download(&x)?, &data);
    Ok(())
}

/// Set where exit should take as long as the driver's own exit handlers can.
static EXIT_SLOWLY: AtomicBool = AtomicBool::new(false);

#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_THE_END: extern "C" fn() = {
    extern "C" fn linger() {
        if EXIT_SLOWLY.load(Relaxed) {
            std::thread::sleep(Duration::from_millis(300));
        }
    }
    linger
};

#[entry]
fn exit_during_transfers() -> TestResult {
    cuda_harness::install()?;
    let g = gpu()?;
    if std::env::var_os("STAGING_OFF").is_some() {
        g.context.set_staging(&StagingOptions::off())?;
    }
    let (started, all_started) = std::sync::mpsc::channel();
    for stream in [g.a, g.b, g.c] {
        let (started, mut data) = (started.clone(), noise(6 * MIB, 9));
        std::thread::spawn(move || -> Result<()> {
            let mut x = stream.upload(&data)?;
            started.send(()).unwrap();
            loop {
                stream.copy(&x, &mut data)?;
                stream.copy(&data, &mut x)?;
            }
        });
    }
    println!("{} threads are copying", all_started.iter().take(3).count());
    EXIT_SLOWLY.store(true, Relaxed);
    std::process::exit(0)
}

#[cuda_test(not_sanitized)]
fn the_process_exits_normally_in_the_middle_of_other_threads_transfers() -> TestResult {
    assert!(output(&mut child(exit_during_transfers))?.contains("3 threads"));
    assert!(output(child(exit_during_transfers).env("STAGING_OFF", "1"))?.contains("3 threads"));
    Ok(())
}
