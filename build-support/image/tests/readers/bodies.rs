//! Bodies that compilers seldom write. What they do write is tested with them, in `cuda-driver-build`.

use cuda_driver_image::Answer::{No, Unknown, Yes};
use cuda_driver_image::{Behaviour, Ptx, Reach, Signatures};

fn read(declarations: &str, body: &str) -> Signatures {
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n{declarations}\n\
         .entry k(.param .u64 .ptr a, .param .u64 .ptr b) {{ .reg .b64 %a, %b, %t;\n\
         ld.param.u64 %a, [a]; ld.param.u64 %b, [b];\n{body} }}"
    );
    Ptx::parse(text.as_bytes()).unwrap().signatures
}

fn behaviour(declarations: &str, body: &str) -> Behaviour {
    read(declarations, body)
        .kernels
        .remove(0)
        .behaviours
        .remove(0)
}

#[test]
fn every_kind_of_store_is_seen() {
    for (body, stores) in [
        (
            "@!%p st.global.L1::no_allocate.v2.u32 [%a+-8], {1, %r}; ld.u8 %r, [%b];",
            [Yes, No],
        ),
        (
            ".loc 1 2 3, function_name $L + 4, inlined_at 1 2 3\nagain: red.add.u32 [%a], 1;",
            [Yes, No],
        ),
        ("cp.async.ca.shared.global [%s], [%a], 16;", [No, No]),
        (
            "cp.async.bulk.global.shared::cta.bulk_group [%a], [%s], 64;",
            [Yes, No],
        ),
        (
            "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%a, {%r}], [%s];",
            [No, No],
        ),
        (
            "wmma.store.d.sync.aligned.row.m16n16k16.f32 [%b], {%f, %f}, 16;",
            [No, Yes],
        ),
        (
            "multimem.st.u32 [%a], 1; multimem.ld_reduce.add.u32 %r, [%b];",
            [Yes, No],
        ),
        (
            "prefetch.global.L2 [%a]; invented.later [%b];",
            [No, Unknown],
        ),
        ("and.b64 %t, %a, -16; st.u32 [%t], 0;", [Unknown, No]),
        (
            "mov.b64 {%l, %h}, %a; mov.b64 %t, {%l, %h}; st.u32 [%t], 0;",
            [Unknown, No],
        ),
        (
            "sub.s64 %t, %b, %a; add.s64 %u, %a, %t; st.u32 [%u], 0;",
            [Unknown, Unknown],
        ),
        (
            "mov.u64 %t, %a; again: @%p st.u32 [%t], 0; mov.u64 %t, %b; bra again;",
            [Unknown, Unknown],
        ),
        (
            "mov.u64 %t, %a; { .reg .b64 %t; mov.u64 %t, %b; } st.u32 [%t], 0;",
            [Yes, No],
        ),
        (
            "setp.eq.u64 %p, %a, 0; selp.u64 %t, %b, 0, %p; st.u32 [%t], 0;",
            [No, Yes],
        ),
    ] {
        let behaviour = behaviour("", body);
        assert_eq!(
            [0, 1].map(|param| behaviour.stores(param, 0)),
            stores,
            "{body}"
        );
    }
}

#[test]
fn code_that_cannot_be_followed_leaves_every_answer_open() {
    let pass = ".param .b64 p; st.param.b64 [p], %a;";
    for (declarations, call) in [
        (
            ".func f() { st.u32 [v], 1; } .global .u64 table = f;",
            "call %t, (p), prototype;",
        ),
        (
            ".func f(.param .b64 q) { st.u32 [v], 1; ld.param.u64 %q, [q]; { .param .b64 p; st.param.b64 [p], %q; call f, (p); } }",
            "call f, (p);",
        ),
        (
            ".extern .func f(.param .b64 q); .global .u64 address = generic(v);",
            "call f, (p);",
        ),
    ] {
        let signatures = read(
            &format!(".global .u32 v; {declarations}"),
            &format!("{pass} {call}"),
        );
        let it = &signatures.kernels[0].behaviours[0];
        assert!(
            it.follows_pointers == Reach::Writes && signatures.variables[0].escapes,
            "{declarations}"
        );
        assert_eq!(
            [it.stores(0, 0), it.stores(1, 0)],
            [Unknown, No],
            "{declarations}"
        );
        assert_eq!(
            [it.waits, it.dynamic_shared, it.reads_block_index[0]],
            [Unknown; 3]
        );
    }
}

#[test]
fn a_kernel_that_asks_for_its_shared_memorys_size_may_do_without() {
    let (tile, store) = (".extern .shared .b8 tile[];", "st.shared.u32 [tile], 1;");
    let asking = format!("mov.u32 %r, %dynamic_smem_size; {store}");
    assert_eq!(
        ["", store, &asking].map(|body| behaviour(tile, body).dynamic_shared),
        [No, Yes, Unknown]
    );
}

#[test]
fn long_chains_of_calls_and_registers_are_followed_without_recursion() {
    const LEN: usize = 30_000;
    let function = |n| {
        format!(
            ".global .u32 v{n}; .func f{n}() {{ st.u32 [v{n}], 1; call f{}; }}\n",
            n + 1
        )
    };
    let prototypes = String::from_iter((0..=LEN).map(|n| format!(".func f{n}();")));
    let functions =
        prototypes + &String::from_iter((0..LEN).map(function)) + &format!(".func f{LEN}() {{}}");
    // Each register is assigned after the next has read it.
    let moves = String::from_iter((0..LEN).map(|n| format!("mov.u64 %x{n}, %x{};", n + 1)));
    let signatures = read(
        &functions,
        &format!("call f0; st.u32 [%x0], 1; {moves} mov.u64 %x{LEN}, %a;"),
    );
    let it = &signatures.kernels[0].behaviours[0];
    assert_eq!([it.stores(0, 0), it.stores(1, 0)], [Unknown, No]);
    let is_ordered = |variable: &cuda_driver_image::Variable| {
        it.follows_pointers == Reach::Writes && variable.escapes
            || it.variables.contains(&(variable.symbol.clone(), Yes))
    };
    assert!(signatures.variables.iter().all(is_ordered));
}

#[test]
fn a_qualifier_that_starts_with_a_digit_hides_no_modifier() {
    let wide = behaviour("", "ld.global.nc.L2::128B.v4.f32 {%w, %x, %y, %z}, [%a];");
    assert_eq!(wide.pointers[0].align, 16);
    let store = "ld.global.L2::128B.u64 %t, [%a]; add.s64 %u, %t, %b; st.global.u8 [%u], 1;";
    assert_eq!(behaviour("", store).stores(1, 0), Unknown);
}

#[test]
fn only_an_unused_tag_is_dropped() {
    let tags = ["idle", "set", "held"].map(|name| format!(".global .b8 _ZN_INTERNAL_{name}[1];"));
    let signatures = read(
        &(tags.concat() + ".global .u64 table = _ZN_INTERNAL_held;"),
        "st.global.u8 [_ZN_INTERNAL_set], 1;",
    );
    assert_eq!(
        Vec::from_iter(signatures.variables.iter().map(|it| &it.symbol)),
        ["_ZN_INTERNAL_set", "_ZN_INTERNAL_held", "table"]
    );
    assert_eq!(
        signatures.kernels[0].behaviours[0].variables,
        [("_ZN_INTERNAL_set".into(), Yes)]
    );
}

/// Anything quadratic would take many minutes on these.
#[test]
fn one_huge_instruction_is_read_in_linear_time() {
    let many = |piece: &str| piece.repeat(100_000);
    for instruction in [
        format!("xor.b64 {{{}%t}}{};", many("%t,"), many(",1")),
        format!("xor{} {{{}%t}}, 1;", many(".x"), many("%t,")),
        format!("ld{}.param.u64 {{{}%t}}, [b];", many(".x"), many("%t,")),
        format!("ld{} %t{};", many(".x"), many(",[%b]")),
    ] {
        let it = behaviour("", &format!("{instruction} st.u32 [%a], 1;"));
        assert_eq!(it.stores(0, 0), Yes);
    }
}

#[test]
fn a_long_symbol_is_not_copied_for_every_caller() {
    let symbol = "v".repeat(100_000);
    let callers = String::from_iter((0..1000).map(|n| format!(".entry k{n} {{ call f; }}")));
    let signatures = read(
        &format!(".global .u32 {symbol}; .func f() {{ st.u32 [{symbol}], 1; }} {callers}"),
        "",
    );
    let it = &signatures.kernels[0].behaviours[0];
    assert!(it.variables.is_empty() && signatures.variables[0].escapes);
    assert_eq!(it.follows_pointers, Reach::Writes);
}

#[test]
fn a_pointer_needs_what_its_widest_access_does_on_any_path() {
    for (body, align) in [
        ("NARROW", 4),
        ("@%p bra end; WIDE end: ret;", 16),
        ("again: WIDE @%p bra again; NARROW", 16),
        ("@%p bra other; WIDE bra end; other: NARROW end: ret;", 16),
        (
            "and.b64 %t, %b, 15; setp.eq.u64 %p, %t, 0; @%p ld.u8 %r, [%b]; WIDE",
            16,
        ),
    ] {
        let text = body.replace("WIDE", "ld.v4.u32 {%w, %x, %y, %z}, [%a];");
        let it = behaviour("", &text.replace("NARROW", "ld.u32 %r, [%a];"));
        assert_eq!(it.pointers[0].align, align, "{body}");
    }
}

#[test]
fn threads_that_have_other_means_may_do_without_their_x_indices() {
    let (thread, block) = ("mov.u32 %r, %tid.x;", "mov.u32 %r, %ctaid.x;");
    let ticket = "atom.add.u32 %n, [%a], 1; st.u32 [%b], %n;";
    for (body, threads, blocks) in [
        ("st.u32 [%a], 1;".into(), [No; 3], [No; 3]),
        (
            "mov.u32 %r, %nctaid.x; mov.u32 %s, %ntid.x;".into(),
            [No; 3],
            [No; 3],
        ),
        (
            format!("{thread} atom.add.u32 %n, [%a], 1;"),
            [Yes, No, No],
            [No; 3],
        ),
        (format!("{thread} {ticket}"), [Yes, No, No], [Unknown; 3]),
        (
            format!("{thread} {block} {ticket}"),
            [Yes, No, No],
            [Yes, No, No],
        ),
        ("red.add.u32 [%a], 1;".into(), [Unknown; 3], [Unknown; 3]),
        (
            "mov.u32 %r, %laneid; mov.u32 %s, %smid;".into(),
            [Unknown; 3],
            [Unknown; 3],
        ),
        (
            format!("{block} wmma.store.d.sync.aligned.f32 [%b], {{%f}};"),
            [Unknown; 3],
            [Yes, No, No],
        ),
    ] {
        let it = behaviour("", &body);
        assert_eq!(
            (it.reads_thread_index, it.reads_block_index),
            (threads, blocks),
            "{body}"
        );
    }
}

#[test]
fn a_range_of_variables_is_reached_like_one_that_escapes() {
    let signatures = read(".global .u32 x<3>;", "st.global.u32 [x1], 1;");
    assert!(signatures.variables[0].escapes);
    assert_eq!(
        signatures.kernels[0].behaviours[0].follows_pointers,
        Reach::Writes
    );
}

#[test]
fn printing_and_writing_a_surface_are_effects_and_an_assertion_is_none() {
    let call = |name: &str| {
        behaviour(
            &format!(".extern .func {name}();"),
            &format!("call {name}, ();"),
        )
    };
    assert_eq!(
        ["vprintf", "malloc", "__assertfail"].map(|name| call(name).has_effects),
        [true, true, false]
    );
    let bodies = [
        "sust.b.1d.b32.trap [%rd, {%r}], {%r};",
        "suld.b.1d.b32.trap {%r}, [%rd, {%r}];",
    ];
    assert_eq!(
        bodies.map(|it| behaviour("", it).has_effects),
        [true, false]
    );
}
