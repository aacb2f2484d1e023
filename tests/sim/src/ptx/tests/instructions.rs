//! Single instructions at their edges.

use super::{BASE, Random, Rig};
use crate::ptx::Trap;
use crate::ptx::float::{self, Rounding};
use crate::ptx::types::Type;

/// Each body leaves its result in the 32-bit register `r0`.
fn check(cases: &[(&str, u32)]) {
    for &(body, expected) in cases {
        let result = Rig::around(&format!("{body}; cvt.u64.u32 d, r0"))
            .results(1)
            .unwrap()[0];
        assert_eq!(
            result,
            expected.into(),
            "`{body}` gave {result:#x}, not {expected:#x}"
        );
    }
}

fn trap(body: &str) -> Trap {
    Rig::around(body).results(1).unwrap_err()
}

#[test]
fn integer_edges() {
    check(&[
        ("add.sat.s32 r0, 0x7fffffff, 1", 0x7fff_ffff),
        ("sub.sat.s32 r0, -2147483648, 1", 0x8000_0000),
        ("div.s32 r0, -2147483648, -1", 0x8000_0000),
        ("div.u32 r0, 1, 0", u32::MAX),
        ("mad.hi.s32 r0, -1, 1, 5", 4),
        ("mul.wide.s16 r0, 0xffff, 3", -3i32 as u32),
        ("mul24.lo.s32 r0, 0xffffff, 2", -2i32 as u32),
        ("add.s16x2 r0, 0x0001ffff, 0x00010001", 0x0002_0000),
        ("max.s16x2 r0, 0x0001ffff, 0xffff0002", 0x0001_0002),
        ("sad.s32 r0, -3, 4, 10", 17),
        ("add.cc.u32 r0, -1, 1; addc.u32 r0, 1, 1", 3),
        ("sub.cc.u32 r0, 0, 1; subc.u32 r0, 5, 1", 3),
        ("add.u32 r0, 010, 0b11U", 11),
    ]);
}

#[test]
fn shifts_and_bit_fields() {
    check(&[
        ("shl.b32 r0, 1, 32", 0),
        ("shr.s32 r0, -8, 200", u32::MAX),
        ("shr.u32 r0, -8, 28", 15),
        ("shf.l.wrap.b32 r0, 0xab000000, 0xcd, 40", 0xcdab),
        ("shf.l.clamp.b32 r0, 7, 9, 40", 7),
        ("shf.r.wrap.b32 r0, 0xab00, 0xcd, 40", 0xcd00_00ab),
        ("shf.r.clamp.b32 r0, 7, 9, 40", 9),
        ("bfe.u32 r0, 0xabcd, 4, 8", 0xbc),
        ("bfe.s32 r0, 0xabcd, 4, 8", 0xffff_ffbc),
        ("bfe.s32 r0, 0x80000000, 28, 16", 0xffff_fff8),
        ("bfe.s32 r0, -1, 4, 0", 0),
        ("bfi.b32 r0, 0x123, 0xffffffff, 8, 8", 0xffff_23ff),
        ("prmt.b32 r0, 0x33221100, 0x87665544, 0xf415", 0xff44_1155),
        ("brev.b32 r0, 6", 0x6000_0000),
        ("bfind.s32 r0, -5", 2),
        ("bfind.shiftamt.u32 r0, 1", 31),
        ("bfind.u32 r0, 0", u32::MAX),
        ("lop3.b32 r0, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a),
        (
            "mov.b32 {h0, h1}, 0x11112222; mov.b32 r0, {h1, h0}",
            0x2222_1111,
        ),
        ("mov.b64 {_, r0}, 0x500000006", 5),
    ]);
}

#[test]
fn comparisons_and_predicates() {
    check(&[
        ("setp.lt.s32 p, -1, 0; selp.u32 r0, 1, 2, p", 1),
        ("setp.lo.u32 p|q, -1, 0; selp.u32 r0, 1, 2, q", 1),
        ("setp.ne.f32 p, 0f7fc00000, 1.0; selp.u32 r0, 1, 2, p", 2),
        ("setp.neu.f32 p, 0f7fc00000, 1.0; selp.u32 r0, 1, 2, p", 1),
        (
            "mov.pred q, 1; setp.eq.and.s32 p, 1, 1, !q; mov.u32 r0, 3; @p mov.u32 r0, 4",
            3,
        ),
        ("mov.pred q, 1; not.pred p, q; @!p mov.u32 r0, 4", 4),
        ("set.gt.f32.s32 r0, 2, 1", 0x3f80_0000),
        ("set.gt.u32.f64 r0, 2.0, 1e-3", u32::MAX),
        ("testp.subnormal.f32 p, 0f00000001; selp.u32 r0, 1, 2, p", 1),
        (
            "testp.finite.f64 p, 0d7ff0000000000000; selp.u32 r0, 1, 2, p",
            2,
        ),
    ]);
}

#[test]
fn float_modes_and_small_formats() {
    check(&[
        ("add.ftz.f32 r0, 0f00000001, 0f00000001", 0),
        ("add.sat.f32 r0, 0.75, 0.75", 0x3f80_0000),
        ("min.f32 r0, 0.0, -0.0", 0x8000_0000),
        ("max.NaN.f32 r0, 0f7fc00000, 1.0", 0x7fff_ffff),
        ("ex2.approx.ftz.f32 r0, 3.0", 0x4100_0000),
        // The exact result is just below a tie, which rounding twice would take upwards.
        (
            "fma.rn.f32 r0, 0f3f800001, 0f337ffffe, 0f3f800001",
            0x3f80_0001,
        ),
        (
            "mov.b32 r1, 0x40003c00; fma.rn.f16x2 r0, r1, r1, r1",
            0x4600_4000,
        ),
        ("cvt.rn.bf16x2.f32 r0, 1.0, -2.0", 0x3f80_c000),
        ("cvt.rn.f16.f32 h0, 65520.0; cvt.u32.u16 r0, h0", 0x7c00),
        ("cvt.rz.f16.f32 h0, 1e9; cvt.u32.u16 r0, h0", 0x7bff),
        ("cvt.rp.f16.f32 h0, 1e-30; cvt.f32.f16 r0, h0", 0x3380_0000),
    ]);
}

#[test]
fn conversions_round_and_saturate() {
    check(&[
        ("cvt.rni.s32.f32 r0, 2.5", 2),
        ("cvt.rmi.s32.f32 r0, -2.5", -3i32 as u32),
        ("cvt.rpi.s32.f64 r0, 2.1", 3),
        ("cvt.rzi.u32.f32 r0, -1.0", 0),
        ("cvt.rzi.s32.f32 r0, 1e20", 0x7fff_ffff),
        ("cvt.rzi.s32.f32 r0, 0f7fc00000", 0),
        ("cvt.rn.f32.u32 r0, 16777219", 0x4b80_0002),
        ("cvt.rz.f32.u32 r0, 16777219", 0x4b80_0001),
        ("cvt.rm.f32.s32 r0, -16777217", 0xcb80_0001),
        ("cvt.sat.u8.s32 r0, 300", 255),
        ("cvt.s32.s8 r0, 0x180", -128i32 as u32),
    ]);
}

#[test]
fn directed_rounding_brackets_the_value() {
    let (single, mut random) = (Type::named("f32").unwrap(), Random(3));
    for _ in 0..20_000 {
        let value = random.next() as i64 as f64 * 2f64.powi(random.below(320) as i32 - 230);
        let round = |rounding| f32::from_bits(float::encode(single, value, rounding) as u32);
        let (down, up) = (round(Rounding::Down), round(Rounding::Up));
        assert!(f64::from(down) <= value && value <= f64::from(up) && up <= down.next_up());
        assert_eq!(round(Rounding::Zero), if value < 0.0 { up } else { down });
    }
}

#[test]
fn every_16_bit_float_round_trips_and_ties_go_to_even() {
    for (name, infinity) in [("f16", 0x7c00), ("bf16", 0x7f80)] {
        let ty = Type::named(name).unwrap();
        for bits in 0..infinity - 1 {
            let (low, high) = (float::decode(ty, bits), float::decode(ty, bits + 1));
            assert_eq!(float::encode(ty, -low, Rounding::Up), bits | 0x8000);
            assert_eq!(
                float::encode(ty, low.midpoint(high), Rounding::Nearest),
                bits + bits % 2
            );
        }
    }
}

#[test]
fn atomics_return_the_old_value_and_store_the_new() {
    for (atomic, new) in [
        ("inc.u32 r1, [cell], 5", 0),
        ("dec.u32 r1, [cell], 3", 3),
        ("min.s32 r1, [cell], -1", u32::MAX),
        ("max.u32 r1, [cell], -1", u32::MAX),
        ("cas.b32 r1, [cell], 5, 9", 9),
        ("cas.b32 r1, [cell], 4, 9", 5),
        ("exch.b32 r1, [cell], 2", 2),
        ("relaxed.cta.xor.b32 r1, [cell], 6", 3),
        ("add.f32 r1, [cell], 1.0", 0x3f80_0000),
    ] {
        let body = format!(".shared .u32 cell; st.shared.u32 [cell], 5; atom.shared.{atomic}");
        check(&[
            (&format!("{body}; mov.u32 r0, r1"), 5),
            (
                &format!("{body}; red.or.b32 [cell], 0; ld.volatile.shared.u32 r0, [cell]"),
                new,
            ),
        ]);
    }
}

#[test]
fn vectors_keep_their_order_and_sign() {
    let store = ".local .align 4 .b8 a[4]; st.local.v4.u8 [a], {1, 2, 3, 0x84}";
    check(&[
        (&format!("{store}; ld.local.u32 r0, [a]"), 0x8403_0201),
        (
            &format!("{store}; ld.local.v2.s8 {{_, r0}}, [a+2]"),
            0xffff_ff84,
        ),
    ]);
}

#[test]
fn bad_accesses_trap() {
    for body in [
        ".shared .u32 a[2]; st.shared.u32 [a+8], 1",
        ".shared .u32 a[2]; ld.shared.u32 r0, [a+-4]",
        ".local .u32 a[2]; cvta.local.u64 x, a; ld.u32 r0, [x+8]",
        "ld.param.u32 r0, [out+8]",
        "st.param.u32 [out], 1",
    ] {
        assert!(matches!(trap(body), Trap::IllegalAddress(_)), "{body}");
    }
    assert_eq!(trap("st.global.u8 [0], 1"), Trap::IllegalAddress(0));
    let vector = "ld.param.u64 x, [out]; ld.global.nc.L1::no_allocate.v2.u32 {r0, r1}, [x+4]";
    assert_eq!(trap(vector), Trap::Misaligned(BASE + 4));
    assert_eq!(trap("trap"), Trap::Explicit);
}

#[test]
fn what_is_not_implemented_is_named_when_reached() {
    for (body, name) in [
        (
            "tex.1d.v4.s32.s32 {r0, r1, r2, r3}, [x, {t}]",
            "`tex.1d.v4.s32.s32` on line 7",
        ),
        ("add.rz.f32 r0, r0, r0", "`.rz`"),
        ("mov.u32 r0, %pm0", "`%pm0`"),
        ("barrier.cluster.arrive", "`.cluster`"),
    ] {
        assert!(
            matches!(trap(body), Trap::Unsupported(why) if why.contains(name)),
            "{body}"
        );
        check(&[(
            &format!("mov.u32 r0, 1; bra over; {body}; over: membar.gl"),
            1,
        )]);
    }
}

#[test]
fn braces_scope_registers_and_labels() {
    let count = "{ .reg.pred p; .reg .b32 r1; mov.u32 r1, 3;
        again: add.u32 r0, r0, 1; sub.u32 r1, r1, 1; setp.ne.u32 p, r1, 0; @p bra again; }";
    check(&[(
        &format!("mov.u32 r0, 0; mov.u32 r1, 10; {count} {count} add.u32 r0, r0, r1"),
        16,
    )]);
}
