//! What it costs to live in someone else's program.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use cuda_driver::Stream;

use super::{Axpy, On, SHORT, wrapped};
use crate::libraries::{Fence, Library, RawStream, after_axpy};
use crate::measure::Target::{Beside, Under, Within};
use crate::measure::{BARE, Contenders, MARKED, OURS, Row, Sampler, time, verify};
use crate::rig::Rig;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new(
            "wrap",
            "Wrap a host's stream for one call",
            &[Under(1000.0)],
            wrap_per_call,
        ),
        Row::new(
            "wrap-pool",
            "Wrap, launch and drop, in turn on a pool of 1,000 streams",
            &[Within(1.3, BARE), Beside(MARKED)],
            pool,
        )
        .set_up_once(),
        Row::new(
            "full-queue",
            "A drop, a launch and an await, beside a thread whose launch queue is full",
            &[Under(5e6)],
            |rig| Ok(vec![(OURS, Box::new(|_| beside_full_queue(rig)))]),
        )
        .set_up_once(),
    ]
}

/// Times the wrap and the drop of a plug-in's call, without the launch between them.
fn wrap_per_call(rig: &Rig) -> Result<Contenders<'_>> {
    let (owner, ours) = (rig.bare.stream()?, &rig.ours);
    let mut state = On {
        held: Axpy::new(rig, ours, &ours.stream()?)?,
        stream: owner,
    };
    let sampler = move |check| {
        let (host, axpy) = state.parts();
        // SAFETY: `state` owns the stream, and outlives each wrap.
        let borrow = || unsafe { Stream::borrow_raw(&rig.context, host.0) };
        let (batch, mut spent) = (rig.scale(100, 3), Duration::ZERO);
        for _ in 0..batch {
            let start = Instant::now();
            let stream = borrow()?;
            spent += start.elapsed();
            axpy.launch(ours, &stream)?;
            let start = Instant::now();
            drop(stream);
            spent += start.elapsed();
        }
        axpy.finish(rig, ours, &borrow()?, check)?;
        Ok(spent.as_secs_f64() * 1e9 / batch as f64)
    };
    Ok(vec![(OURS, Box::new(sampler))])
}

fn pool(rig: &Rig) -> Result<Contenders<'_>> {
    let (ours, bare) = (&rig.ours, &rig.bare);
    let wrapping = each_in_turn(rig, ours, |host, x, y| {
        // SAFETY: the stream outlives this wrap.
        ours.axpy(
            &unsafe { Stream::borrow_raw(&rig.context, host.0) }?,
            7,
            x,
            y,
        )
    })?;
    let direct = each_in_turn(rig, bare, |host, x, y| bare.axpy(host, 7, x, y))?;
    let fence = Fence::new()?;
    let marked = each_in_turn(rig, bare, move |host, x, y| {
        bare.axpy(host, 7, x, y)
            .and_then(|()| fence.record(bare, host))
    })?;
    Ok(vec![(OURS, wrapping), (BARE, direct), (MARKED, marked)])
}

/// Each `call` adds 7 times the same weights to its stream's own buffer.
fn each_in_turn<'a, L: Library>(
    rig: &'a Rig,
    library: &'a L,
    call: impl Fn(&RawStream, &L::Buffer, &mut L::Buffer) -> Result<()> + 'a,
) -> Result<Sampler<'a>> {
    let home = library.stream()?;
    let lane = |_| {
        Ok(On {
            held: library.upload(&home, &[0; SHORT])?,
            stream: rig.bare.stream()?,
        })
    };
    let lanes = (0..rig.scale(1000, 3))
        .map(lane)
        .collect::<Result<Vec<_>>>()?;
    let held = (lanes, library.upload(&home, rig.random(SHORT))?);
    let (mut state, mut turns) = (On { held, stream: home }, 0);
    Ok(Box::new(move |check| {
        let (home, (lanes, x)) = state.parts();
        let mut turn = 0.0;
        // The first sample is not counted. It lasts until the size of the pool has been learned.
        for _ in 0..if turns == 0 { rig.scale(30, 2) } else { 1 } {
            turn = time(1, || {
                (lanes.iter_mut()).try_for_each(|lane| call(&lane.stream, x, &mut lane.held))
            })?;
            turns += 1;
            (lanes.iter()).try_for_each(|lane| rig.bare.synchronize(&lane.stream))?;
        }
        for lane in lanes.iter().filter(|_| check) {
            let expected = after_axpy(turns, 7, rig.random(SHORT));
            verify(&library.download(home, &lane.held)?, &expected)?;
        }
        Ok(turn / lanes.len() as f64)
    }))
}

/// The buffer that is dropped was used on the full stream, and the launch reads weights that the blocked one reads
/// and that a graph holds.
fn beside_full_queue(rig: &Rig) -> Result<f64> {
    let (ours, flood, calls) = (&rig.ours, rig.scale(1100, 3), AtomicUsize::new(0));
    let (full, idle) = (wrapped(rig, &rig.context)?, wrapped(rig, &rig.context)?);
    let Axpy { x, mut y, .. } = Axpy::new(rig, ours, &idle)?;
    let (mut dropped, mut flooded) = (full.zeros(SHORT)?, full.zeros(SHORT)?);
    let _graph = ours.capture(&idle, || ours.axpy(&idle, 1, &x, &mut y))?;
    ours.axpy(&idle, 0, &x, &mut y)?;
    idle.synchronize()?;
    ours.step(&full, rig.scale(100_000_000, 0) as u32, &x, &mut dropped)?;
    let took = std::thread::scope(|scope| {
        let blocked = scope.spawn(|| {
            (0..flood).try_for_each(|_| {
                calls.fetch_add(1, SeqCst);
                ours.axpy(&full, 1, &x, &mut flooded)
            })
        });
        let mut seen = 0;
        while seen == 0 || seen != calls.load(SeqCst) {
            seen = calls.load(SeqCst);
            std::thread::sleep(Duration::from_millis(5));
        }
        ensure!(rig.check || seen < flood, "the queue never filled");
        let start = Instant::now();
        drop(dropped);
        ours.axpy(&idle, 1, &x, &mut y)?;
        pollster::block_on(idle.synchronize_async())?;
        let took = start.elapsed();
        blocked.join().map_err(|_| anyhow!("a thread panicked"))??;
        Ok(took)
    })?;
    verify(&idle.download(&y)?, rig.random(SHORT))?;
    let expected = after_axpy(flood, 1, rig.random(SHORT));
    verify(&idle.download(&flooded)?, &expected)?;
    Ok(took.as_secs_f64() * 1e9)
}
