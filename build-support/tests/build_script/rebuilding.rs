//! The compiler runs exactly when it must, and within Cargo's job count.

use crate::project::{Compiler, KERNEL, Project};

crate::tests! {
    cargo_rebuilds_for_a_header_a_flag_or_a_compiler_and_nothing_else: clang nvcc,
    only_the_source_that_changed_is_compiled: fake,
    a_source_that_is_no_longer_built_is_no_longer_found: fake,
    a_damaged_cache_is_rebuilt: fake,
    cargos_job_count_is_obeyed: fake,
}

/// How many images were compiled since the last look; a probe is told by its `-w`.
fn compilations(project: &Project) -> usize {
    let compiles =
        |call: &str| (call.contains(" --ptx ") || call.contains(" -S ")) && !call.contains(" -w ");
    project
        .take_calls()
        .iter()
        .filter(|(_, call)| compiles(call))
        .count()
}

fn cargo_rebuilds_for_a_header_a_flag_or_a_compiler_and_nothing_else(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    let [first, second] = ["first", "second"].map(|name| project.install_nvcc(name));
    project
        .env("REAL_COMPILER", compiler.program.as_ref().unwrap())
        .env("CUDA_DRIVER_COMPILER", first);
    project.write(
        "k.cu",
        "#include \"a/outer.h\"\n__global__ void k(int* out) { *out = N; }",
    );
    project
        .write("a/outer.h", "#include \"b/inner.h\"")
        .write("a/b/inner.h", "#define N 1");
    let script = ["file", "k.cu", "flag", "-std=c++14"];

    project.cargo_build(&script[..2], 2);
    assert_eq!(compilations(&project), 1);
    project
        .write("a/b/inner.h", "#define N 2")
        .cargo_build(&script[..2], 2);
    assert_eq!(compilations(&project), 1, "after editing a nested header");
    project.cargo_build(&script, 2);
    assert_eq!(compilations(&project), 1, "after adding a flag");
    project
        .env("CUDA_DRIVER_COMPILER", second)
        .cargo_build(&script, 2);
    assert_eq!(compilations(&project), 1, "after swapping the compiler");
    project
        .write("README.md", "unrelated")
        .cargo_build(&script, 2);
    assert_eq!(
        project.take_calls(),
        [],
        "the script ran with nothing changed"
    );
}

fn only_the_source_that_changed_is_compiled(compiler: &Compiler) {
    let project = Project::new(compiler);
    let script = ["file", "a/k.cu", "file", "b/k.cu"];
    project
        .write("a/k.cu", KERNEL)
        .write("b/k.cu", KERNEL)
        .build(&script);
    assert_eq!(compilations(&project), 2);
    project
        .write("b/k.cu", KERNEL.replace('1', "2"))
        .build(&script);
    assert_eq!(compilations(&project), 1);
    project.build(&script);
    assert_eq!(compilations(&project), 0);
    assert_ne!(
        project.find("a/k.cu").unwrap().image,
        project.find("b/k.cu").unwrap().image
    );
}

fn a_source_that_is_no_longer_built_is_no_longer_found(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.build(&["source", "a.cu", KERNEL, "then", "source", "b.cu", KERNEL]);
    assert!(project.find("a.cu").is_ok() && project.find("b.cu").is_ok());
    project.build(&["source", "a.cu", KERNEL]);
    let error = project.find("b.cu").unwrap_err().to_string();
    assert!(
        error.contains("does not build `b.cu` (only `a.cu`)"),
        "{error}"
    );
}

fn a_damaged_cache_is_rebuilt(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.build(&["source", "k.cu", KERNEL]);
    let (good, image) = (project.ptx("k.cu"), project.find("k.cu").unwrap().image);
    let cached = project
        .out_dir
        .join("cuda-driver-cache")
        .join(image.file_name().unwrap());
    assert!(cached.exists());
    project
        .write(cached, &good[..good.find(".entry").unwrap()])
        .build(&["source", "k.cu", KERNEL]);
    assert_eq!(project.ptx("k.cu"), good);
}

fn cargos_job_count_is_obeyed(compiler: &Compiler) {
    let names: Vec<_> = (0..30).map(|index| format!("{index}.cu")).collect();
    let script: Vec<_> = names
        .iter()
        .flat_map(|name| ["source", name, KERNEL])
        .collect();
    for (jobs, expected) in [(1, 1..=1), (8, 2..=8)] {
        let project = Project::new(compiler);
        project.cargo_build(&script, jobs);
        let most = project
            .take_calls()
            .into_iter()
            .map(|(running, _)| running)
            .max()
            .unwrap();
        assert!(
            expected.contains(&most),
            "{most} compilers ran at once under -j{jobs}"
        );
    }
    // Other crates hold all the tokens but one, so two run however high the job count is.
    let project = Project::new(compiler);
    let jobserver = jobserver::Client::new(1).unwrap();
    let mut command = project.script(&script);
    jobserver.configure(command.env("NUM_JOBS", "8"));
    assert!(command.output().unwrap().status.success());
    assert_eq!(
        project
            .take_calls()
            .into_iter()
            .map(|(running, _)| running)
            .max(),
        Some(2)
    );
    assert_eq!(jobserver.available().unwrap(), 1, "a token was lost");
}
