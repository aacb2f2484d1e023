//! What is recorded of each kernel's code is what its source does.

use cuda_driver_build::image::Answer::{No, Unknown, Yes};
use cuda_driver_build::image::{Behaviour, Reach, Signatures};

use crate::project::{Compiler, Project};

crate::tests! {
    stores_and_alignments_are_found: clang nvcc,
    variables_indices_and_shared_memory_are_found: clang nvcc,
    unoptimised_code_gives_no_false_certainty: clang nvcc,
    each_architecture_of_a_fatbin_has_its_own_behaviour: nvcc,
}

fn build(compiler: &Compiler, settings: &[&str]) -> Signatures {
    let project = Project::new(compiler);
    project.write("b.cu", include_str!("../sources/behaviour.cu"));
    project.build(&[&["file", "b.cu"], settings].concat());
    project.find("b.cu").unwrap().signatures
}

fn of<'a>(signatures: &'a Signatures, kernel: &str) -> &'a Behaviour {
    &signatures.kernels_named(kernel)[0].behaviours[0]
}

fn alignment(behaviour: &Behaviour, param: usize) -> u32 {
    let pointer = behaviour.pointers.iter().find(|it| it.param == param);
    pointer.map_or(1, |it| it.align)
}

/// A kernel, a place in its parameters, and whether it stores through the pointer there.
const STORES: [(&str, usize, u64, cuda_driver_build::image::Answer); 15] = [
    ("copies", 0, 0, No),
    ("copies", 1, 0, Yes),
    ("casts_const_away", 0, 0, Yes),
    ("casts_const_away", 1, 0, No),
    ("calls", 0, 0, No),
    ("calls", 1, 0, Yes),
    ("calls", 2, 0, Yes),
    ("adds", 0, 0, Yes),
    ("adds", 1, 0, No),
    ("scatters", 0, 0, No),
    ("chooses", 1, 0, Unknown),
    ("publishes", 0, 0, Unknown),
    ("publishes", 1, 0, Yes),
    ("in_struct", 0, 0, No),
    ("in_struct", 0, 8, Yes),
];

/// A kernel, a parameter, and the alignment that it is certain to need.
const ALIGNMENTS: [(&str, usize, u32); 14] = [
    ("copies", 0, 4),
    ("wide", 0, 16),
    ("wide", 1, 16),
    ("wide_rows", 1, 8),
    ("wide_rows", 2, 8),
    ("wide_after_one", 0, 4),
    ("wide_after_some", 1, 4),
    ("wide_after_some", 2, 16),
    ("wide_if_aligned", 0, 1),
    ("wide_if_aligned", 1, 16),
    ("wide_if_asked", 1, 16),
    ("wide_if_asked", 2, 16),
    ("wide_beside_a_test", 0, 1),
    ("wide_beside_a_test", 1, 16),
];

fn stores_and_alignments_are_found(compiler: &Compiler) {
    let signatures = &build(compiler, &[]);
    for (kernel, param, offset, stores) in STORES {
        assert_eq!(
            of(signatures, kernel).stores(param, offset),
            stores,
            "{kernel} {param}"
        );
    }
    for (kernel, param, bytes) in ALIGNMENTS {
        assert_eq!(
            alignment(of(signatures, kernel), param),
            bytes,
            "{kernel} {param}"
        );
    }
}

fn unoptimised_code_gives_no_false_certainty(compiler: &Compiler) {
    let signatures = &build(compiler, &["debug"]);
    for (kernel, param, offset, stores) in STORES {
        let found = of(signatures, kernel).stores(param, offset);
        assert!(
            found == stores || found == Unknown,
            "{kernel} {param}: {found:?}"
        );
    }
    for (kernel, param, bytes) in ALIGNMENTS {
        assert!(
            alignment(of(signatures, kernel), param) <= bytes,
            "{kernel} {param}"
        );
    }
    assert!(of(signatures, "narrow").index_limits.along_x().1 <= 1 << 32);
    assert_eq!(of(signatures, "heap_put").follows_pointers, Reach::Writes);
    assert!(signatures.variable_named("heap").unwrap().escapes);
    assert!(
        of(signatures, "counts")
            .variables
            .contains(&("counter".into(), Yes))
    );
}

fn variables_indices_and_shared_memory_are_found(compiler: &Compiler) {
    let signatures = &build(compiler, &[]);
    let of = |kernel| of(signatures, kernel);
    assert_eq!(
        of("counts").variables,
        [("counter".into(), Yes), ("table".into(), No)]
    );
    assert_eq!(of("lends").variables, [("lent".into(), Unknown)]);
    assert_eq!(of("prints").variables, []);
    let escaping = signatures.variables.iter().filter(|it| it.escapes);
    let mut escaping = Vec::from_iter(escaping.map(|it| &it.name));
    escaping.sort();
    assert_eq!(escaping, ["heap", "lent", "spare"]);
    assert_eq!(
        ["copies", "heap_get", "heap_put", "chooses"].map(|it| of(it).follows_pointers),
        [Reach::Nothing, Reach::Reads, Reach::Writes, Reach::Writes]
    );
    assert!(matches!(of("swaps_flag").variables[..], [(_, Yes)]));

    let threads = |bits: u32| ("gridDim.x*blockDim.x", 1_u64 << bits);
    for (kernel, limits) in [
        ("copies", &[][..]),
        ("narrow", &[threads(32)]),
        ("narrow_signed", &[threads(31)]),
        ("narrow_by_four", &[threads(30)]),
        ("narrow_tiles", &[("gridDim.x", 1 << 22), threads(32)]),
        (
            "narrow_flat",
            &[("gridDim.x*gridDim.y*blockDim.x", 1 << 32)],
        ),
        ("narrow_unrolled", &[threads(30)]),
        (
            "narrow_tall_blocks",
            &[("gridDim.x*blockDim.x*blockDim.y", 1 << 32)],
        ),
        (
            "narrow_flat_tiles",
            &[("gridDim.x*gridDim.y", 1 << 24), threads(32)],
        ),
        ("guarded", &[threads(31)]),
        ("guarded_loop", &[threads(31)]),
        ("hashes", &[threads(32)]),
    ] {
        let found = of(kernel)
            .index_limits
            .iter()
            .map(|it| (it.0.to_string(), it.1));
        let expected = limits.iter().map(|it| (it.0.to_owned(), it.1));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "{kernel}");
    }

    let axes = |kernel| (of(kernel).reads_block_index, of(kernel).reads_thread_index);
    assert_eq!(
        (axes("tall"), axes("copies")),
        (
            ([No, Yes, No], [No, No, Yes]),
            ([Yes, No, No], [Yes, No, No])
        )
    );
    assert_eq!(
        (of("shares").dynamic_shared, of("copies").dynamic_shared),
        (Yes, No)
    );
}

fn each_architecture_of_a_fatbin_has_its_own_behaviour(compiler: &Compiler) {
    let source = "extern \"C\" __global__ void k() {\n#if __CUDA_ARCH__ >= 900\ncudaGridDependencySynchronize();\n#endif\n}";
    let project = Project::new(compiler);
    project.build(&["source", "k.cu", source, "architectures", "80,90"]);
    let kernel = &project.find("k.cu").unwrap().signatures.kernels[0];
    let waits = [80, 90, 75].map(|architecture| kernel.behaviour_on(architecture).unwrap().waits);
    assert_eq!(waits, [No, Yes, Unknown]);
}
