//! Geometry, calls, and threads that meet.

use super::{HEADER, Rig};
use crate::ptx::Trap;

/// Checks what each of 64 threads leaves in `r0`.
fn check(body: &str, expected: impl Fn(u64) -> u64) {
    let results = Rig::around(&format!("{body}; cvt.u64.u32 d, r0"))
        .threads(64)
        .results(64);
    assert_eq!(results, Ok((0..64).map(expected).collect()), "{body}");
}

#[test]
fn every_thread_of_a_grid_has_its_own_place() {
    let mut body = "mov.u32 t, 0".to_owned();
    for (id, size) in [
        ("clusterid", "nclusterid"),
        ("cluster_ctaid", "cluster_nctaid"),
        ("tid", "ntid"),
    ] {
        for axis in ["z", "y", "x"] {
            body += &format!("; mad.lo.u32 t, t, %{size}.{axis}, %{id}.{axis}");
        }
    }
    let mut rig = Rig::around(&format!(
        "{body}; mad.wide.u32 d, %cluster_ctarank, 100, %laneid"
    ));
    (rig.grid, rig.cluster, rig.block) = ([4, 3, 2], [2, 1, 2], [5, 4, 3]);
    let expected = (0..24 * 60)
        .map(|at| at / 60 % 4 * 100 + at % 60 % 32)
        .collect();
    assert_eq!(rig.results(24 * 60), Ok(expected));
}

#[test]
fn shuffles_stay_within_their_segment() {
    check("shfl.sync.bfly.b32 r0, t, 5, 31, -1", |t| t ^ 5);
    check("shfl.sync.idx.b32 r0, t, 11, 0x181f, -1", |t| t / 8 * 8 + 3);
    check("shfl.sync.up.b32 r0, t, 2, 0x1800, -1", |t| {
        if t % 8 < 2 { t } else { t - 2 }
    });
    check(
        "shfl.sync.down.b32 r0|p, t, 3, 31, -1; @!p mov.u32 r0, 99",
        |t| {
            if t % 32 < 29 { t + 3 } else { 99 }
        },
    );
}

#[test]
fn votes_and_barriers_count_the_threads_that_are_there() {
    let low = "setp.lt.u32 p, t, 35";
    check(&format!("{low}; vote.sync.ballot.b32 r0, p, -1"), |t| {
        if t < 32 { 0xffff_ffff } else { 7 }
    });
    check(
        &format!("{low}; vote.sync.all.pred q, p, -1; selp.u32 r0, 1, 0, q"),
        |t| (t < 32).into(),
    );
    check(&format!("{low}; bar.red.popc.u32 r0, 0, !p"), |_| 29);
    check(
        &format!("{low}; @!p exit; bar.warp.sync -1; bar.red.popc.u32 r0, 0, p"),
        |t| {
            if t < 35 { 35 } else { 0 }
        },
    );
    check(
        &format!("{low}; shr.u32 r1, t, 5; bar.red.popc.u32 r0, r1, 32, p"),
        |t| {
            if t < 32 { 32 } else { 3 }
        },
    );
    check("setp.gt.u32 p, t, 2; @p ret; activemask.b32 r0", |t| {
        if t < 3 { 7 } else { 0 }
    });
}

#[test]
fn a_barrier_waits_for_a_slow_thread() {
    let body = ".shared .u32 cell; setp.ne.u32 p, t, 63; @p bra meet; mov.u32 r1, 0;
        again: add.u32 r1, r1, 1; setp.lt.u32 p, r1, 5000; @p bra again; st.shared.u32 [cell], r1;
        meet: bar.sync 0; ld.shared.u32 r0, [cell]";
    check(body, |_| 5000);
}

#[test]
fn a_deadlock_is_reported() {
    let result = Rig::around("bar.sync t").threads(2).results(2);
    assert!(matches!(result, Err(Trap::Unsupported(why)) if why.contains("deadlock")));
}

#[test]
fn a_thread_can_sleep_until_a_time() {
    let body = "griddepcontrol.wait; again: nanosleep.u32 100; mov.u64 d, %globaltimer;
        setp.lt.u64 p, d, 50000; @p bra again";
    assert_eq!(Rig::around(body).results(1), Ok(vec![50_000]));
}

#[test]
fn a_bad_call_stops_only_the_kernel_that_makes_it() {
    let mut rig = Rig::new(&format!(
        "{HEADER}.extern .func missing(); .func endless() {{ call endless; }}
        .entry external() {{ call missing; }} .entry deep() {{ call endless; }} .entry fine() {{}}"
    ));
    assert!(
        matches!(rig.run("external", &[]), Err(Trap::Unsupported(why)) if why.contains("`missing`"))
    );
    assert!(matches!(rig.run("deep", &[]), Err(Trap::IllegalAddress(_))));
    assert_eq!(rig.run("fine", &[]), Ok(()));
}
