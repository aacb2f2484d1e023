//! Kernels that clang built, against Rust.

use super::{ARITHMETIC, Random, Rig, SPACES};
use crate::ptx::{Param, Trap};

fn words(values: &[u32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

fn integer_row(bits: u32, first: u64, a: u64, b: u64) -> [u64; 20] {
    let wrap = |value: i128| value as u64 & (u64::MAX >> (64 - bits));
    let signed = |value: i128| (value << (128 - bits)) >> (128 - bits);
    let (a, b) = (i128::from(wrap(a.into())), i128::from(wrap(b.into())));
    let (s, t, by) = (signed(a), signed(b), b as u32 % bits);
    let divides = t != 0 && t != -1;
    [
        wrap(a + b),
        wrap(a - b),
        wrap(a.wrapping_mul(b).wrapping_add(a)),
        wrap(a.wrapping_mul(b) >> bits),
        wrap((s * t) >> bits),
        wrap(a.checked_div(b).unwrap_or(0)),
        if divides { wrap(s / t) } else { 0 },
        if divides { wrap(s % t) } else { 0 },
        wrap(s / 7),
        wrap(s.min(t)),
        wrap(a.max(b)),
        wrap(s.abs()),
        wrap(a << by),
        wrap(s >> by),
        wrap((a << by) | (a >> (bits - by))),
        a.count_ones().into(),
        (a as u64).leading_zeros().into(),
        wrap(((a >> 3) & 15) ^ !b),
        (a as u64).swap_bytes(),
        (a.wrapping_mul(first.into()).wrapping_add((s << 40) - t) >> 64) as u64,
    ]
}

#[test]
fn integer_arithmetic_matches_rust_at_every_width() {
    let mut random = Random(1);
    for bits in [8, 16, 32, 64] {
        let edges = [u64::MAX, 0, 1, 7, 1 << (bits - 1), (1 << (bits - 1)) - 1];
        let mut input: Vec<u64> = edges
            .iter()
            .flat_map(|&a| edges.map(|b| [a, b]))
            .flatten()
            .collect();
        input.resize_with(1024, || {
            random.next() >> (random.below(4) * random.below(20))
        });
        let mut rig = Rig::new(ARITHMETIC).threads(512);
        let from = rig.upload(input.iter().flat_map(|value| value.to_le_bytes()));
        let out = rig.zeros(512 * 20 * 8);
        rig.run(
            &format!("integers{bits}"),
            &[&from.to_le_bytes(), &out.to_le_bytes()],
        )
        .unwrap();
        let rows = rig.download(out, 512 * 20, u64::from_le_bytes);
        for (pair, row) in input.chunks(2).zip(rows.chunks(20)) {
            assert_eq!(
                row,
                integer_row(bits, input[0], pair[0], pair[1]),
                "{bits} bits, {pair:x?}"
            );
        }
    }
}

#[test]
fn float_arithmetic_matches_rust_bit_for_bit() {
    let mut random = Random(2);
    let edges = [1.0, -2.5, 1e-40, f32::MAX, f32::INFINITY, f32::NAN];
    let input: Vec<f32> = (0..3 * 1024)
        .map(|_| match random.below(4) {
            0 => edges[random.below(edges.len())],
            1 => f32::from_bits(random.next() as u32),
            _ => random.next() as i32 as f32 / 65536.0,
        })
        .collect();
    let mut rig = Rig::new(ARITHMETIC).threads(1024);
    let from = rig.upload(input.iter().flat_map(|value| value.to_le_bytes()));
    let out = rig.zeros(1024 * 14 * 8);
    rig.run("floats", &[&from.to_le_bytes(), &out.to_le_bytes()])
        .unwrap();
    let rows = rig.download(out, 1024 * 14, f64::from_le_bytes);
    for (&[a, b, c], row) in input.as_chunks().0.iter().zip(rows.chunks(14)) {
        let quiet = |value: f32| if value.is_nan() { f32::NAN } else { value };
        let expected = [
            a + b,
            a * c,
            a / b,
            1.0 / c,
            a.mul_add(b, c),
            a.abs().sqrt(),
            quiet(a).min(quiet(-b)),
            quiet(a).max(quiet(c)),
            a.floor(),
            b.round_ties_even(),
            b.copysign(c),
            if a >= b { 2.0 } else { 1.0 },
            if a.abs() < 1e9 { a as i32 as f32 } else { 0.0 },
            f64::from(a).mul_add(0.1, b.into()) as f32,
        ];
        // Debug output tells the two zeros apart, and shows all NaNs alike.
        assert_eq!(
            format!("{row:?}"),
            format!("{:?}", expected.map(f64::from)),
            "{a} {b} {c}"
        );
    }
}

#[test]
fn saxpy_stops_at_its_length_and_faults_past_its_buffer() {
    let mut rig = Rig::new(SPACES).threads(32);
    rig.grid[0] = 4;
    let x = rig.upload((0..100u8).flat_map(|i| f32::from(i).to_le_bytes()));
    let y = rig.upload(1f32.to_le_bytes().repeat(100));
    let run = |rig: &mut Rig, n: u32| {
        rig.run(
            "saxpy",
            &[
                &n.to_le_bytes(),
                &2f32.to_le_bytes(),
                &x.to_le_bytes(),
                &y.to_le_bytes(),
            ],
        )
    };
    run(&mut rig, 99).unwrap();
    let expected: Vec<f32> = (0..99u8)
        .map(|i| f32::from(2 * i + 1))
        .chain([1.0])
        .collect();
    assert_eq!(rig.download(y, 100, f32::from_le_bytes), expected);
    assert_eq!(run(&mut rig, 101), Err(Trap::IllegalAddress(y + 400)));
}

#[test]
fn structs_arrive_by_value() {
    let mut rig = Rig::new(SPACES);
    let kernel = rig
        .program
        .kernels()
        .iter()
        .find(|kernel| kernel.name == "by_value")
        .unwrap();
    let layout = [(0, 1), (16, 16), (32, 24), (56, 8)].map(|(offset, size)| Param { offset, size });
    assert_eq!((&kernel.params[..], kernel.param_bytes), (&layout[..], 64));
    let (table, out) = (words(&[0xfe, 10, 20, 30, 40, 50]), rig.zeros(32));
    rig.run(
        "by_value",
        &[&[203], &words(&[1, 2, 3, 4]), &table, &out.to_le_bytes()],
    )
    .unwrap();
    assert_eq!(
        rig.download(out, 8, i32::from_le_bytes),
        [4, 3, 2, 1, 203, -2, 40, 150]
    );
    rig = rig.threads(5);
    rig.run("indexed", &[&table, &out.to_le_bytes()]).unwrap();
    assert_eq!(
        rig.download(out, 5, u32::from_le_bytes),
        [10, 20, 30, 40, 50]
    );
}

#[test]
fn generic_pointers_reach_every_space() {
    let mut rig = Rig::new(SPACES);
    let out = rig.zeros(20);
    let run = |rig: &mut Rig| rig.run("every_space", &[&6u32.to_le_bytes(), &out.to_le_bytes()]);
    rig.dynamic_shared = 24;
    for counter in [100, 101] {
        run(&mut rig).unwrap();
        assert_eq!(
            rig.download(out, 5, u32::from_le_bytes),
            [15, 150, 1500, 41, counter]
        );
    }
    rig.dynamic_shared = 20;
    assert!(matches!(run(&mut rig), Err(Trap::IllegalAddress(_))));
}

#[test]
fn each_kernel_has_its_own_shared_size_and_bounds() {
    let rig = Rig::new(SPACES);
    let facts = |name| {
        let kernel = rig
            .program
            .kernels()
            .iter()
            .find(|kernel| kernel.name == name)
            .unwrap();
        (kernel.static_shared, kernel.max_threads)
    };
    assert_eq!(
        ["saxpy", "every_space", "sum"].map(facts),
        [(0, None), (24, None), (32, Some(256))]
    );
}

#[test]
fn functions_may_recurse() {
    let mut rig = Rig::new(SPACES).threads(10);
    let out = rig.zeros(40);
    rig.run("recursive", &[&out.to_le_bytes()]).unwrap();
    assert_eq!(
        rig.download(out, 10, u32::from_le_bytes),
        [0, 1, 1, 2, 3, 5, 8, 13, 21, 34]
    );
}

#[test]
fn shuffles_barriers_and_atomics_make_a_sum() {
    let mut rig = Rig::new(SPACES).threads(256);
    rig.grid[0] = 4;
    let (from, out) = (
        rig.upload((1..=1000i32).flat_map(i32::to_le_bytes)),
        rig.zeros(4),
    );
    rig.run(
        "sum",
        &[
            &1000u32.to_le_bytes(),
            &from.to_le_bytes(),
            &out.to_le_bytes(),
        ],
    )
    .unwrap();
    assert_eq!(rig.download(out, 1, u32::from_le_bytes), [500_500]);
}

#[test]
fn threads_and_blocks_can_wait_for_each_other_through_memory() {
    let mut rig = Rig::new(SPACES).threads(8);
    rig.grid[0] = 20;
    let (arrived, seen) = (rig.zeros(4), rig.zeros(640));
    rig.run("grid_wait", &[&arrived.to_le_bytes(), &seen.to_le_bytes()])
        .unwrap();
    assert_eq!(rig.download(seen, 160, u32::from_le_bytes), [160; 160]);
}
