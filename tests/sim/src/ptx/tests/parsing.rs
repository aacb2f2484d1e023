//! Declarations, mistakes, limits and damaged text.

use super::{ARITHMETIC, HEADER, Random, Rig, SPACES};
use crate::ptx::Program;

fn refusal(items: &str) -> String {
    Program::parse(&format!("{HEADER}{items}"))
        .unwrap_err()
        .to_string()
}

#[test]
fn a_program_can_be_shared_between_threads() {
    let program = Program::parse(".version 8.7 .target sm_90a, debug").unwrap();
    let read = || (program.version(), program.target());
    assert_eq!(
        std::thread::scope(|scope| scope.spawn(read).join().unwrap()),
        ((8, 7), 90)
    );
    assert_eq!(
        std::thread::spawn(move || program.kernels().len())
            .join()
            .unwrap(),
        0
    );
}

#[test]
fn variables_have_their_size_alignment_and_first_bytes() {
    let rig = Rig::new(&format!(
        "{HEADER}.visible .global .align 16 .b8 big[4096];
        .const .s16 open[] = {{1, -2}}, rows[3][2] = {{{{1}}, {{2, 3}}}};
        .global .attribute(.managed) .f32 one = 1.0;"
    ));
    let variables = rig.program.variables().iter();
    let found: Vec<_> = variables
        .map(|v| (&v.name[..], v.size, v.align, &v.init[..]))
        .collect();
    let expected: [(_, _, _, &[u8]); 4] = [
        ("big", 4096, 16, &[]),
        ("open", 4, 2, &[1, 0, 0xfe, 0xff]),
        ("rows", 12, 2, &[1, 0, 0, 0, 2, 0, 3, 0]),
        ("one", 4, 4, &[0, 0, 0x80, 0x3f]),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_variable_that_holds_an_address_is_not_read_as_zero() {
    let mut rig = Rig::new(&format!(
        "{HEADER}.global .u32 a; .global .u64 b = generic(a)+4;
        .entry k() {{ .reg .b64 x; ld.global.u64 x, [b]; }}"
    ));
    assert!(
        rig.run("k", &[])
            .unwrap_err()
            .to_string()
            .contains("holds an address")
    );
}

#[test]
fn accents_windows_line_ends_and_debug_directives_parse() {
    let text = format!(
        "// café\n{HEADER}.file 1 \"/tmp/é \\\"x\\\".cu\"\n/* a\nb */ .entry k(
        .param .u64 .ptr.global.align 16 a, .param .u8 b) .reqntid 8, 4 .minnctapersm 2 {{
        .loc 1 2 3, function_name $L__info, inlined_at 1 5 6
        .pragma \"nounroll\"; ret; }}
        .section .debug_info {{ $L__info: .b8 1, 2\n.b64 k+4 }}\n\0"
    );
    let program = Program::parse(&text.replace('\n', "\r\n")).unwrap();
    let kernel = &program.kernels()[0];
    assert_eq!(
        (kernel.param_bytes, kernel.required_block),
        (9, Some([8, 4, 1]))
    );
}

#[test]
fn mistakes_are_reported_with_their_line() {
    for (statement, reason) in [
        (
            "frobnicate.u32 r0;",
            "`frobnicate.u32` is not a PTX instruction",
        ),
        ("add.u32 r0, r0;", "takes 3 operands, not 2"),
        ("add.u33 r0, r0, r0;", "lacks a known type"),
        ("mov.u32 r2, 1;", "`r2`, which is not declared"),
        ("mov.u32 1, r0;", "must write to a register"),
        ("mov.u32 r0, 1 ret;", "expected `,` or `;`, found `ret`"),
        ("bra nowhere;", "unknown label `nowhere`"),
        ("a: a:", "`a` is defined twice"),
        (".reg .b32 r<5>;", "`r` is declared twice"),
        (".local .align 3 .b8 a;", "alignment 3"),
        (".local .b8 a[600000];", "at most 524288"),
        (".const .b8 a[1] = {1, 2};", "more initial values"),
        ("/* open", "never closed"),
        ("é", "unexpected character"),
    ] {
        let log = refusal(&format!(".entry k() {{\n.reg .b32 r<2>;\n{statement}\n}}"));
        assert!(
            log.contains("line 6;") && log.contains(reason),
            "{statement}: {log}"
        );
    }
    assert!(refusal(".entry k() {} .entry k() {}").contains("`k` is defined twice"));
    assert!(refusal(".entry k() {").contains("the text ends"));
    assert!(
        Program::parse("")
            .unwrap_err()
            .to_string()
            .contains("expected `.version`")
    );
}

#[test]
fn nesting_and_sizes_are_limited() {
    let nested = |depth| format!(".entry k() {}{}", "{".repeat(depth), "}".repeat(depth));
    assert_eq!(
        Rig::new(&format!("{HEADER}{}", nested(64))).run("k", &[]),
        Ok(())
    );
    assert!(refusal(&nested(65)).contains("more than 64 deep"));
    assert!(refusal(&format!(".global .b8 a{};", "[1]".repeat(100_000))).contains("64 dimensions"));
    assert!(refusal(".global .b8 a[4000000000][4000000000];").contains("1 TiB"));
    assert!(refusal(".global .b8 a[2][4000000000] = {{1}, {2}};").contains("short rows"));
    let many =
        ".reg .b32 many<4000000000>; mov.u32 many3999999999, 7; cvt.u64.u32 d, many3999999999";
    assert_eq!(Rig::around(many).results(1), Ok(vec![7]));
}

#[test]
fn damaged_modules_parse_or_fail_on_one_of_their_lines() {
    let (mut random, mut refused) = (Random(4), 0);
    let sources = [ARITHMETIC, SPACES].map(str::as_bytes);
    for round in 0..400 {
        let mut bytes = sources[round % 2].to_vec();
        let (at, other) = (random.below(bytes.len()), random.below(bytes.len() - 40));
        match random.below(4) {
            0 => bytes.truncate(at),
            1 => bytes[at] = random.next() as u8,
            2 => drop(bytes.drain(other..other + random.below(40))),
            _ => drop(bytes.splice(at..at, bytes[other..other + random.below(40)].to_vec())),
        }
        let text = String::from_utf8_lossy(&bytes);
        if let Err(error) = Program::parse(&text) {
            assert!(
                (1..=text.lines().count() + 1).contains(&error.line()),
                "round {round}"
            );
            refused += 1;
        }
    }
    assert!((200..400).contains(&refused), "{refused} were refused");
}

#[test]
fn instructions_with_swapped_parts_never_panic() {
    let split = |text: &'static str| text.split_whitespace().collect::<Vec<_>>();
    let mnemonics = split(
        "add addc mul.hi mul.wide mad.lo mul24.hi fma div rem min abs neg sad shl shr shf.l.clamp \
         clz brev bfind.shiftamt bfe bfi prmt lop3 selp setp.lt set.ne.or testp.normal mov cvt \
         cvt.rzi cvt.rm cvt.sat cvta.shared ld.shared ld.v4 st.local st.v2 atom.inc atom.add \
         red.cas bar.red shfl.sync.up vote.sync.any call",
    );
    let types = split(".pred .s8 .u16 .s32 .b32 .u64 .s64 .s16x2 .f16 .bf16x2 .f32 .f64");
    let operands =
        split("r0 d !p -1 0 64 1e300 0x8000000000000000 [s] [l+4] s {r0,r1} {d,d,d,d} (l)");
    let (mut random, mut ran) = (Random(5), 0);
    for _ in 0..20_000 {
        let (type_count, operand_count) = (1 + random.below(2), random.below(5));
        let mut pick = |from: &[&'static str]| from[random.below(from.len())];
        let mut statement = pick(&mnemonics).to_owned();
        (0..type_count).for_each(|_| statement += pick(&types));
        statement += pick(&[" d", " d", " d", " [s]", " {r0,r1}"]);
        (0..operand_count).for_each(|_| statement += &format!(", {}", pick(&operands)));
        let text = format!(
            "{HEADER}.entry k() {{ .reg .b64 d, r<2>, p; .shared .b64 s; .local .b64 l; {statement}; }}"
        );
        if Program::parse(&text).is_ok() {
            ran += usize::from(Rig::new(&text).run("k", &[]).is_ok());
        }
    }
    assert!(ran > 200, "only {ran} ran");
}
