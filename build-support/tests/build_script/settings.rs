//! Finding a compiler, and refusing settings that make no sense.

use crate::{
    project::{Compiler, KERNEL, Project},
    roles::NO_COMPILER,
};

crate::tests! {
    nvcc_is_searched_for_in_the_documented_order: fake,
    an_nvcc_from_the_future_builds_for_its_oldest_architecture: fake,
    a_named_compiler_that_does_not_work_is_an_error: fake,
    a_missing_compiler_can_be_told_from_other_errors: fake,
    the_environment_overrides_the_architectures: fake,
    bad_settings_are_refused_by_name: fake,
}

const SCRIPT: [&str; 3] = ["source", "k.cu", KERNEL];

fn nvcc_is_searched_for_in_the_documented_order(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    project.unset("CUDA_DRIVER_COMPILER");
    let order = [
        "NVCC",
        "CUDACXX",
        "CUDA_HOME",
        "CUDA_PATH",
        "CUDA_ROOT",
        "CONDA_PREFIX",
        "PATH",
    ];
    let programs = order.map(|name| {
        let program = project.install_nvcc(&format!("from {name}"));
        let levels_up = match name {
            "NVCC" | "CUDACXX" => 0,
            "PATH" => 1,
            _ => 2,
        };
        project.env(name, program.ancestors().nth(levels_up).unwrap());
        program
    });
    for (name, program) in order.into_iter().zip(programs) {
        project.build(&SCRIPT);
        let calls = project.take_calls();
        assert!(
            calls[0].1.starts_with(program.to_str().unwrap()),
            "{name}: {calls:?}"
        );
        project.env(name, "");
    }
}

fn an_nvcc_from_the_future_builds_for_its_oldest_architecture(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.build(&SCRIPT);
    assert!(project.ptx("k.cu").contains(".target sm_990"));
}

fn a_named_compiler_that_does_not_work_is_an_error(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    project
        .env("CUDA_DRIVER_COMPILER", env!("CARGO"))
        .refuse(&SCRIPT, &["neither nvcc nor clang"]);
    project
        .unset("CUDA_DRIVER_COMPILER")
        .env("NVCC", "gone/nvcc")
        .refuse(&SCRIPT, &["`NVCC`", "gone/nvcc"]);
}

fn a_missing_compiler_can_be_told_from_other_errors(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    project.env("CUDA_DRIVER_COMPILER", "clang").env("PATH", "");
    project.refuse(
        &SCRIPT,
        &[
            "no CUDA compiler",
            "`PATH`",
            "Kernels::prebuilt",
            "install clang",
        ],
    );
    assert_eq!(project.run(&SCRIPT).status.code(), Some(NO_COMPILER.into()));
    assert_eq!(project.run(&["file", "absent.cu"]).status.code(), Some(1));
}

fn the_environment_overrides_the_architectures(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    let script = [&SCRIPT[..], &["architectures", "80", "ptx"]].concat();
    project
        .env("CUDA_DRIVER_ARCHITECTURES", "9.0; 8.9")
        .build(&script);
    assert!(project.ptx("k.cu").contains(".target sm_89"));
    project
        .env("CUDA_DRIVER_ARCHITECTURES", "newest")
        .refuse(&script, &["CUDA_DRIVER_ARCHITECTURES", "`newest`"]);
}

fn bad_settings_are_refused_by_name(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.refuse(&[], &["no source"]);
    for (calls, expected) in [
        (&["file", "absent.cu"][..], "there is no file"),
        (&["define", "A=1", ""], "cannot define `A=1`"),
        (
            &["architectures", "hopper"],
            "`hopper` is not an architecture",
        ),
        (
            &["instantiate", "other.cu", "k<int>"],
            "`other.cu` is not among",
        ),
        (&["source", "./k.cu", "different"], "two different sources"),
        (
            &["then", "source", "k.cu", KERNEL, "debug"],
            "twice with different settings",
        ),
    ] {
        project.refuse(&[&SCRIPT[..], calls].concat(), &[expected]);
    }
}
