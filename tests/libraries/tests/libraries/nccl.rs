//! One thread that drives several devices, with the stand-in for NCCL.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use cuda_driver::nccl::{Communicator, Group, Nccl, Reduction};
use cuda_driver::{Context, DeviceBuffer, ErrorKind, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{Gpu, assert_error, assert_refused, stand_in};

fn nccl(context: &Context) -> TestResult<Nccl> {
    // SAFETY: the stand-in has NCCL's functions.
    Ok(unsafe { Nccl::load_from(context, &stand_in(context)?.1) }?)
}

struct Rank {
    gpu: Gpu,
    communicator: Communicator,
}

fn ranks(count: usize) -> TestResult<Vec<Rank>> {
    let gpus = (0..count)
        .map(|device| Gpu::on(Context::primary(device)?))
        .collect::<TestResult<Vec<_>>>()?;
    let devices = gpus
        .iter()
        .map(|gpu| nccl(&gpu.context))
        .collect::<TestResult<Vec<_>>>()?;
    let ranks = gpus.into_iter().zip(Nccl::join_all(&devices)?);
    Ok(ranks
        .map(|(gpu, communicator)| Rank { gpu, communicator })
        .collect())
}

type Buffers = (DeviceBuffer<u32>, DeviceBuffer<u32>);
type Add = for<'a> fn(&mut Group<'a>, &'a Communicator, &Stream, &'a mut Buffers) -> Result<()>;

/// Gives rank `r` the input `[1, 2, 3] * 10^r`, which another stream is slow to write, and an output of this length.
/// Returns each rank's output, or if that is empty its input.
fn run(ranks: &[Rank], length: usize, add: Add) -> TestResult<Vec<Vec<u32>>> {
    let buffers = |(Rank { gpu, .. }, scale): (&Rank, u32)| {
        Ok((
            gpu.late(&gpu.ours, &[1, 2, 3].map(|x| x * scale))?,
            gpu.ours.zeros(length)?,
        ))
    };
    let mut buffers = ranks
        .iter()
        .zip([1, 10, 100])
        .map(buffers)
        .collect::<Result<Vec<_>>>()?;
    let mut group = Group::new();
    for (rank, buffers) in ranks.iter().zip(&mut buffers) {
        add(&mut group, &rank.communicator, &rank.gpu.hosts, buffers)?;
    }
    group.run()?;
    let results = ranks.iter().zip(&buffers);
    Ok(results
        .map(|(rank, (from, to))| rank.gpu.ours.download(if length == 0 { from } else { to }))
        .collect::<Result<_>>()?)
}

#[cuda_test(configure(|machine| machine.devices = 3))]
fn one_thread_drives_three_devices_through_every_operation() -> TestResult {
    use Reduction::{Max, Mean, Min, Product, Sum};
    let ranks = ranks(3)?;
    let all = |length, add| run(&ranks, length, add);
    assert_eq!(
        all(3, |g, c, s, (x, y)| g.all_reduce(c, s, x, y, Sum))?,
        [[111, 222, 333]; 3]
    );
    assert_eq!(
        all(3, |g, c, s, (x, y)| g.all_reduce(c, s, x, y, Product))?,
        [[1000, 8000, 27000]; 3]
    );
    assert_eq!(
        all(3, |g, c, s, (x, y)| g.all_reduce(c, s, x, y, Min))?,
        [[1, 2, 3]; 3]
    );
    assert_eq!(
        all(3, |g, c, s, (x, y)| g.all_reduce(c, s, x, y, Mean))?,
        [[37, 74, 111]; 3]
    );
    assert_eq!(
        all(0, |g, c, s, (x, _)| g.all_reduce_in_place(c, s, x, Max))?,
        [[100, 200, 300]; 3]
    );
    assert_eq!(
        all(9, |g, c, s, (x, y)| g.all_gather(c, s, x, y))?,
        [[1, 2, 3, 10, 20, 30, 100, 200, 300]; 3]
    );
    assert_eq!(
        all(0, |g, c, s, (x, _)| g.all_gather_in_place(c, s, x))?,
        [[1, 20, 300]; 3]
    );
    assert_eq!(
        all(1, |g, c, s, (x, y)| g.reduce_scatter(c, s, x, y, Sum))?,
        [[111], [222], [333]]
    );
    let scattered = all(0, |g, c, s, (x, _)| g.reduce_scatter_in_place(c, s, x, Sum))?;
    assert_eq!(scattered, [[111, 2, 3], [10, 222, 30], [100, 200, 333]]);
    assert_eq!(
        all(3, |g, c, s, (x, y)| g.broadcast(c, s, x, y, 1))?,
        [[10, 20, 30]; 3]
    );
    assert_eq!(
        all(0, |g, c, s, (x, _)| g.broadcast_in_place(c, s, x, 2))?,
        [[100, 200, 300]; 3]
    );
    let passed_on = all(3, |group, communicator, stream, (x, y)| {
        group.send(
            communicator,
            stream,
            x,
            (communicator.rank() + 1) % communicator.size(),
        )?;
        group.receive(
            communicator,
            stream,
            y,
            (communicator.rank() + 2) % communicator.size(),
        )
    })?;
    assert_eq!(passed_on, [[100, 200, 300], [1, 2, 3], [10, 20, 30]]);
    Ok(ranks
        .into_iter()
        .try_for_each(|rank| rank.communicator.close())?)
}

#[cuda_test(configure(|machine| machine.devices = 2))]
fn bad_input_is_named_and_leaves_the_communicator_usable() -> TestResult {
    let ranks = ranks(2)?;
    let [Rank { gpu, communicator }, other] = &ranks[..] else {
        unreachable!()
    };
    let (stream, sum) = (&gpu.ours, Reduction::Sum);
    let (x, mut y) = (stream.zeros::<u32>(2)?, stream.zeros::<u32>(3)?);
    assert_refused(
        communicator.all_reduce(stream, &x, &mut y, sum),
        &[
            "cannot call `all_reduce`",
            "`from` has 2",
            "must have 2",
            "has 3",
        ],
    );
    assert_refused(
        communicator.all_gather(stream, &x, &mut y),
        &["must have 4 for 2 ranks, but has 3"],
    );
    assert_refused(
        communicator.reduce_scatter(stream, &x, &mut y, sum),
        &["`from` must have 6"],
    );
    assert_refused(
        communicator.all_gather_in_place(stream, &mut y),
        &["3 elements, which 2 ranks"],
    );
    assert_refused(communicator.send(stream, &x, 2), &["no rank 2 among 2"]);
    assert_refused(
        communicator.broadcast_in_place(stream, &mut y, usize::MAX),
        &["no rank"],
    );
    assert_refused(
        other.communicator.send(stream, &x, 0),
        &["device: 1", "device: 0"],
    );
    assert_refused(
        other.communicator.send(&other.gpu.ours, &x, 0),
        &["another context"],
    );
    stream.capture(|stream| {
        let mut group = Group::new();
        group.send(communicator, stream, &x, 1)?;
        assert_refused(
            group.receive(communicator, &gpu.hosts, &mut y, 1),
            &["all streams"],
        );
        Ok::<_, cuda_driver::Error>(())
    })?;
    assert_eq!(
        run(&ranks, 0, |g, c, s, (x, _)| g.all_reduce_in_place(
            c,
            s,
            x,
            Reduction::Sum
        ))?,
        [[11, 22, 33]; 2]
    );

    let one = nccl(&gpu.context)?;
    assert_refused(one.join(one.new_id()?, 2, 2), &["no rank 2 among 2"]);
    assert_refused(
        Nccl::join_all(&[one.clone(), one]),
        &["device 0 is given twice"],
    );
    Ok(())
}

#[cuda_test(configure(|machine| machine.devices = 2))]
fn ranks_in_one_process_that_disagree_are_refused() -> TestResult {
    let ranks = ranks(2)?;
    let cases: [(Add, [&str; 2]); 3] = [
        (
            |g, c, s, (x, y)| g.all_gather_in_place(c, s, if c.rank() == 0 { x } else { y }),
            [
                "rank 0 calls AllGather for 1 elements of `u32`",
                "rank 1 calls AllGather for 4",
            ],
        ),
        (
            |g, c, s, (x, _)| g.broadcast_in_place(c, s, x, c.rank()),
            ["root: 0", "root: 1"],
        ),
        (
            |g, c, s, (x, y)| match c.rank() {
                0 => g.send(c, s, y, 1),
                _ => g.receive(c, s, x, 0),
            },
            ["Send { to: 1 } for 8", "Receive { from: 0 } for 2"],
        ),
    ];
    for (add, parts) in cases {
        let buffers = |rank: &Rank| Ok((rank.gpu.ours.zeros(2)?, rank.gpu.ours.zeros(8)?));
        let mut buffers = ranks.iter().map(buffers).collect::<Result<Vec<_>>>()?;
        let mut group = Group::new();
        for (rank, buffers) in ranks.iter().zip(&mut buffers) {
            add(&mut group, &rank.communicator, &rank.gpu.ours, buffers)?;
        }
        assert_refused(group.run(), &parts);
        let sums = run(&ranks, 0, |g, c, s, (x, _)| {
            g.all_reduce_in_place(c, s, x, Reduction::Sum)
        });
        assert_eq!(sums?, [[11, 22, 33]; 2]);
    }
    Ok(())
}

#[cuda_test(simulator)]
fn closing_waits_for_another_threads_capture() -> TestResult {
    let Rank { gpu, communicator } = ranks(1)?.remove(0);
    let (began, is_over) = (Barrier::new(2), AtomicBool::new(false));
    let capture = |_: &Stream| {
        began.wait();
        std::thread::sleep(Duration::from_millis(200));
        is_over.store(true, SeqCst);
        Result::<()>::Ok(())
    };
    std::thread::scope(|scope| {
        scope.spawn(|| gpu.ours.capture(capture).map(drop).unwrap());
        began.wait();
        communicator.close()?;
        assert!(is_over.load(SeqCst));
        Ok(())
    })
}

#[cuda_test(simulator)]
fn a_library_that_is_too_old_is_refused_with_its_version() -> TestResult {
    let context = Context::primary(0)?;
    let (stand_in, path) = stand_in(&context)?;
    for (number, text) in [(2708, "is NCCL 2.7,"), (21805, "is NCCL 2.18,")] {
        stand_in.stand_in_set_version(number)?;
        // SAFETY: the stand-in has NCCL's functions.
        assert_error(
            unsafe { Nccl::load_from(&context, &path) },
            ErrorKind::Unsupported,
            &[text, "2.19"],
        );
    }
    Ok(())
}

#[cuda_test(simulator)]
fn a_captured_collective_keeps_its_place_and_its_communicator() -> TestResult {
    let Rank { gpu, communicator } = ranks(1)?.remove(0);
    let (mut x, mut y) = (gpu.ours.zeros::<u32>(2)?, gpu.ours.zeros::<u32>(2)?);
    let (graph, ()) = gpu.ours.capture_parallel(|stream| {
        gpu.kernels.add(stream, 2, &mut x)?;
        communicator.all_reduce(stream, &x, &mut y, Reduction::Sum)?;
        gpu.kernels.add(stream, 5, &mut y)
    })?;
    communicator.close()?;
    graph.launch(&gpu.hosts)?;
    graph.launch(&gpu.ours)?;
    assert_eq!(gpu.hosts.download(&y)?, [9, 9]);
    Ok(())
}

/// What a rank hears after its peer has died in the stand-in's way number `how`.
fn outlive_a_rank(how: i32, message: &str) -> TestResult {
    let gpu = Gpu::new()?;
    let nccl = nccl(&gpu.context)?.timeout(Duration::from_millis(300));
    let (communicator, mut x) = (nccl.join(nccl.new_id()?, 0, 2)?, gpu.ours.zeros::<u32>(1)?);
    stand_in(&gpu.context)?.0.stand_in_kill_a_rank(how)?;
    let mut reduce = || communicator.all_reduce_in_place(&gpu.hosts, &mut x, Reduction::Sum);
    let (first, then) = (reduce().and_then(|()| gpu.hosts.synchronize()), reduce());
    for outcome in [
        first,
        then,
        gpu.ours.download(&x).map(drop),
        communicator.close(),
    ] {
        assert_error(outcome, ErrorKind::Library, &[message]);
    }
    Ok(gpu.ours.download(&x).map(drop)?)
}

#[cuda_test(simulator)]
fn a_rank_whose_connection_closes_gives_an_error() -> TestResult {
    outlive_a_rank(1, "NCCL failed with 6: remote process exited")
}

#[cuda_test(simulator)]
fn a_rank_that_goes_silent_gives_an_error() -> TestResult {
    outlive_a_rank(2, "have not done their part in 300ms")
}

#[cuda_test(simulator)]
fn a_rank_that_dies_before_it_has_connected_gives_an_error() -> TestResult {
    outlive_a_rank(3, "have not done their part in 300ms")
}

#[cuda_test(simulator)]
fn a_rank_that_never_joins_gives_an_error() -> TestResult {
    let context = Context::primary(0)?;
    let nccl = nccl(&context)?.timeout(Duration::from_millis(50));
    stand_in(&context)?.0.stand_in_kill_a_rank(3)?;
    assert_error(
        nccl.join(nccl.new_id()?, 1, 2),
        ErrorKind::Library,
        &["cannot join as rank 1 of 2", "50ms"],
    );
    Ok(())
}
