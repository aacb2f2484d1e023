//! The real NCCL, with two processes on one GPU. Each claims to be another host, and they talk over loopback.

use std::io::{BufRead, BufReader, stdin};
use std::time::{Duration, Instant};

use cuda_driver::nccl::{Communicator, Group, Id, Nccl, Reduction};
use cuda_driver::{Error, ErrorKind};
use cuda_harness::{TestResult, child, cuda_test, entry, install, meet, start_ranks};
use half::bf16;

use crate::common::{Gpu, assert_error};

fn join(timeout: Duration) -> TestResult<(Gpu, Communicator)> {
    install()?;
    let gpu = Gpu::new()?;
    let nccl = Nccl::load(&gpu.context)?.timeout(timeout);
    let (rank, id) = meet(|| nccl.new_id().map(Id::to_bytes))?;
    Ok((gpu, nccl.join(Id::from_bytes(id), rank, 2)?))
}

#[entry]
fn use_every_operation() -> TestResult {
    let (gpu, communicator) = join(Duration::from_secs(15))?;
    let (rank, sum) = (communicator.rank(), Reduction::Sum);
    let ours = [1_u32, 2].map(|x| x * [1, 10][rank]);
    for (stream, other) in gpu.both_ways() {
        let input = || gpu.late(other, &ours);
        let (mut one, mut two, mut four) = (other.zeros(1)?, other.zeros(2)?, other.zeros(4)?);
        let mut x = input()?;
        let (graph, ()) = stream.capture_parallel(|stream| {
            gpu.kernels.add(stream, 100, &mut x)?;
            communicator.all_reduce(stream, &x, &mut two, sum)?;
            gpu.kernels.add(stream, 1000, &mut two)
        })?;
        graph.launch(stream)?;
        graph.launch(other)?;
        assert_eq!(stream.download(&two)?, [1411, 1422]);

        communicator.all_reduce(stream, &input()?, &mut two, Reduction::Max)?;
        communicator.all_gather(stream, &input()?, &mut four)?;
        communicator.reduce_scatter(stream, &input()?, &mut one, sum)?;
        let results = [
            other.download(&two)?,
            other.download(&four)?,
            other.download(&one)?,
        ];
        assert_eq!(results, [&[10, 20][..], &[1, 2, 10, 20], &[[11, 22][rank]]]);
        communicator.broadcast(stream, &input()?, &mut two, 0)?;
        assert_eq!(other.download(&two)?, [1, 2]);

        let [mut a, mut b, mut c, mut d] = [input()?, input()?, input()?, input()?];
        let mut group = Group::new();
        group.all_reduce_in_place(&communicator, stream, &mut a, sum)?;
        group.all_gather_in_place(&communicator, stream, &mut b)?;
        group.reduce_scatter_in_place(&communicator, stream, &mut c, sum)?;
        group.broadcast_in_place(&communicator, stream, &mut d, 1)?;
        group.run()?;
        let results = [
            other.download(&a)?,
            other.download(&b)?,
            other.download(&d)?,
        ];
        assert_eq!(
            (results, other.download(&c)?[rank]),
            ([[11, 22], [1, 20], [10, 20]].map(Vec::from), [11, 22][rank])
        );

        let (x, mut group) = (input()?, Group::new());
        group.send(&communicator, stream, &x, 1 - rank)?;
        group.receive(&communicator, stream, &mut two, 1 - rank)?;
        group.run()?;
        assert_eq!(other.download(&two)?, [[10, 20], [1, 2]][rank]);

        let mut halves = stream.upload(&vec![bf16::from_f32(1.0 + rank as f32); 1 << 20])?;
        communicator.all_reduce_in_place(stream, &mut halves, Reduction::Mean)?;
        assert!(other.download(&halves)?.iter().all(|it| it.to_f32() == 1.5));
    }
    let mut x = gpu.hosts.upload(&ours)?;
    gpu.in_the_hosts_graph(|| Ok(communicator.all_reduce_in_place(&gpu.hosts, &mut x, sum)?))?;
    assert_eq!(gpu.hosts.download(&x)?, [11, 22]);
    Ok(communicator.close()?)
}

#[cuda_test(gpu, not_sanitized, timeout(40))]
fn two_ranks_use_every_operation_eagerly_and_captured() -> TestResult {
    let (ranks, _lines) = start_ranks(|| child(use_every_operation))?;
    for mut rank in ranks {
        assert!(rank.wait()?.success());
    }
    Ok(())
}

/// Both ranks reduce once. Then the second waits to be killed, and the first goes on when it is told to.
#[entry]
fn outlive_the_other() -> TestResult {
    let (gpu, communicator) = join(Duration::from_secs(4))?;
    let mut x = gpu.hosts.upload(&[1_u32])?;
    let (graph, ()) = gpu
        .hosts
        .capture(|stream| communicator.all_reduce_in_place(stream, &mut x, Reduction::Sum))?;
    graph.launch(&gpu.hosts)?;
    assert_eq!(gpu.ours.download(&x)?, [2]);
    println!("ready");
    stdin().lines().next();

    let start = Instant::now();
    let outcome = match std::env::var("THEN")?.as_str() {
        "replay" => graph.launch(&gpu.hosts),
        "reduce" => communicator.all_reduce_in_place(&gpu.hosts, &mut x, Reduction::Sum),
        // These two have not been connected for this yet.
        _ => communicator.receive(&gpu.hosts, &mut x, 1),
    };
    let error: Error = outcome.and_then(|()| gpu.ours.download(&x)).unwrap_err();
    eprintln!("after {:.1?}: {error}", start.elapsed());
    assert_eq!(error.kind(), ErrorKind::Library);
    assert_error(graph.launch(&gpu.hosts), ErrorKind::Library, &[]);
    assert_error(gpu.hosts.synchronize(), ErrorKind::Library, &[]);
    drop(graph);
    assert!(communicator.close().is_err());
    gpu.ours.fill(7, &mut x)?;
    assert_eq!(gpu.ours.download(&x)?, [7]);
    Ok(())
}

#[cuda_test(gpu, not_sanitized, timeout(40))]
fn a_rank_that_is_killed_gives_the_other_an_error() -> TestResult {
    let outlive = |then: &str| -> TestResult {
        let command = || {
            let mut command = child(outlive_the_other);
            command.env("THEN", then);
            command
        };
        let ([mut survivor, mut victim], mut lines) = start_ranks(command)?;
        let victims = BufReader::new(victim.stdout.take().ok_or("no pipe")?);
        assert!(
            lines.any(|line| line == "ready")
                && victims
                    .lines()
                    .map_while(Result::ok)
                    .any(|line| line == "ready")
        );
        victim.kill()?;
        victim.wait()?;
        drop(survivor.stdin.take());
        assert!(survivor.wait()?.success(), "{then}");
        Ok(())
    };
    std::thread::scope(|scope| {
        for then in ["replay", "reduce", "receive"] {
            scope.spawn(move || outlive(then).unwrap());
        }
    });
    Ok(())
}
