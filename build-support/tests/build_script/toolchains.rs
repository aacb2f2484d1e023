//! Wherever nvcc alone compiles a file, so does the builder.

use std::{fs, path::PathBuf};

use crate::project::{Compiler, HOST, KERNEL, Project};

crate::tests! {
    nvcc_is_found_where_pip_puts_it: fake,
    nvcc_works_through_a_link_a_script_or_a_wrapper: nvcc,
    a_cpp_compiler_that_nvcc_refuses_is_passed_over: nvcc,
    each_way_of_naming_the_cpp_compiler_works: nvcc,
    clang_tells_a_missing_toolkit_from_other_causes: clang,
}

const SCRIPT: [&str; 3] = ["source", "k.cu", KERNEL];

/// Writes a shell script outside the project.
fn script(project: &Project, name: &str, body: &str) -> PathBuf {
    let path = project.outside(name);
    project.write(&path, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    path
}

/// A project whose script is run as Cargo runs it, with `folder` first in `PATH`.
fn with_path(compiler: &Compiler, folder: &str) -> Project {
    let mut project = Project::new(compiler);
    let inherited = std::env::var_os("PATH").unwrap();
    let folders = [project.outside(folder)]
        .into_iter()
        .chain(std::env::split_paths(&inherited));
    project.env("PATH", std::env::join_paths(folders).unwrap());
    project
        .env("TARGET", &*HOST)
        .env("HOST", &*HOST)
        .env("OPT_LEVEL", "0");
    for name in ["CXX", "NVCC_CCBIN", "CUDAHOSTCXX", "NVCC_PREPEND_FLAGS"] {
        project.unset(name);
    }
    project
}

fn nvcc_is_found_where_pip_puts_it(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    for name in [
        "NVCC",
        "CUDACXX",
        "CUDA_HOME",
        "CUDA_PATH",
        "CUDA_ROOT",
        "CONDA_PREFIX",
        "CUDA_DRIVER_COMPILER",
    ] {
        project.unset(name);
    }
    let [bin, home, active, user] =
        ["bin", "cargo", "active", "user"].map(|it| project.outside(it));
    project
        .env("PATH", bin)
        .env("CARGO_HOME", &home)
        .env("VIRTUAL_ENV", active);
    // A toolkit in its usual place comes first.
    if project.run(&SCRIPT).status.success() {
        return;
    }
    let command = format!(
        "pip install --upgrade --target \"{}\" \"cuda-toolkit[",
        home.join("cuda-toolkit").display()
    );
    project.refuse(&SCRIPT, &[&command]);

    script(
        &project,
        "bin/python3",
        &format!("echo; echo {}", user.display()),
    );
    let environment = "lib/python3.13/site-packages";
    let last_first = [
        "user",
        &format!("my project/.venv/{environment}"),
        &format!("active/{environment}"),
        "cargo/cuda-toolkit",
    ];
    for packages in last_first {
        let nvcc = project.install_nvcc(&format!("{packages}/nvidia/cu13"));
        project.build(&SCRIPT);
        let calls = project.take_calls();
        assert!(
            calls[0].1.starts_with(nvcc.to_str().unwrap()),
            "{packages}: {calls:?}"
        );
    }
}

fn nvcc_works_through_a_link_a_script_or_a_wrapper(compiler: &Compiler) {
    let mut project = with_path(compiler, "bin");
    let real = compiler.program.as_ref().unwrap();
    let through_script = script(
        &project,
        "script/nvcc",
        &format!("exec '{}' \"$@\"", real.display()),
    );
    script(
        &project,
        "bin/cache",
        &format!(
            "echo used > '{}'; exec \"$@\"",
            project.outside("log").display()
        ),
    );
    for (target, link) in [
        (real.as_path(), "bin/nvcc-13"),
        ("nvcc-13".as_ref(), "bin/nvcc"),
    ] {
        std::os::unix::fs::symlink(target, project.outside(link)).unwrap();
    }
    project.unset("CUDA_DRIVER_COMPILER");
    for nvcc in ["nvcc", through_script.to_str().unwrap(), "cache nvcc"] {
        project.env("NVCC", nvcc).build(&SCRIPT);
        assert_eq!(
            project.find("k.cu").unwrap().signatures.kernels[0].to_string(),
            "k(int*)"
        );
    }
    assert!(project.outside("log").exists());
}

const TOO_NEW: &str = "exec g++ -U__GNUC__ -D__GNUC__=99 \"$@\"";

fn a_cpp_compiler_that_nvcc_refuses_is_passed_over(compiler: &Compiler) {
    let mut project = with_path(compiler, "bin");
    let too_new = script(&project, "bin/c++", TOO_NEW);
    project.build(&SCRIPT);
    let variant = |n: &str| ["source", "k.cu", KERNEL, "define", "N", n].map(str::to_owned);
    let build = |project: &Project, n| project.build(&variant(n).each_ref().map(String::as_str));
    build(project.env("CXX", &too_new), "1");
    // As GCC 7 does.
    let old = script(
        &project,
        "old/g++",
        "grep -qs prefix-map cuda-driver-unit.rsp && exit 1; exec g++ \"$@\"",
    );
    build(project.env("NVCC_CCBIN", old), "2");
    project
        .env("NVCC_CCBIN", too_new)
        .refuse(&SCRIPT, &["unsupported GNU version", "`NVCC_CCBIN`"]);

    // Kernels need no compiler for the target, but launchers do.
    project
        .unset("NVCC_CCBIN")
        .unset("CXX")
        .env("TARGET", "powerpc64le-unknown-linux-gnu");
    build(&project, "3");
    project.write("f.cu", KERNEL);
    let mut launchers = project.script(&["functions", "file", "f.cu"]);
    assert!(
        !launchers
            .env("TARGET", "powerpc64le-unknown-linux-gnu")
            .output()
            .unwrap()
            .status
            .success()
    );
}

fn each_way_of_naming_the_cpp_compiler_works(compiler: &Compiler) {
    let source = format!("static_assert(CHOSEN, \"\");\n{KERNEL}");
    for way in [
        "NVCC_CCBIN",
        "CUDAHOSTCXX",
        "CXX",
        "NVCC_PREPEND_FLAGS",
        "flag",
    ] {
        let mut project = with_path(compiler, "bin");
        let chosen = script(&project, "chosen/g++", "exec g++ -DCHOSEN \"$@\"");
        let flag = format!("-ccbin={}", chosen.display());
        let mut calls = vec!["source", "k.cu", &source];
        project.env("CXX", "g++");
        match way {
            "flag" => calls.extend(["nvcc_flag", &flag]),
            "NVCC_PREPEND_FLAGS" => _ = project.env(way, &flag),
            _ => _ = project.env(way, chosen),
        }
        let output = project.build(&calls);
        assert_eq!(
            crate::project::directives(&output, "warning"),
            [""; 0],
            "{way}"
        );
    }
}

fn clang_tells_a_missing_toolkit_from_other_causes(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    let advice = |project: &Project, source: &str| {
        let error = String::from_utf8(project.run(&["source", "k.cu", source]).stderr).unwrap();
        assert!(error.contains("cannot build `k.cu`"), "{source}");
        error
            .split_once("\nnote: ")
            .map(|(_, note)| note.to_owned())
            .unwrap_or_default()
    };
    for source in [
        "#include <cuda_fp16.h>",
        "#include <cub/cub.cuh>",
        "__global__ void k(float* x) { *x = tgammaf(*x); }",
        "#include <math.h>\n__global__ void k(float* x) { *x = lgammaf(*x); }",
        "__global__ void k(__half* x) {}",
        "__global__ void child() {} __global__ void k() { child<<<1, 1>>>(); }",
    ] {
        assert!(advice(&project, source).contains("pip install"), "{source}");
    }
    assert!(advice(&project, "#include <curand_kernel.h>").contains("cccl,curand]"));
    assert!(advice(&project, "#include \"mine.h\"").contains("`include`"));
    assert_eq!(
        advice(&project, "__global__ void k(int* x) { *x = cuont; }"),
        ""
    );
    project
        .env("HOST", &*HOST)
        .env("TARGET", "powerpc64le-unknown-linux-gnu");
    assert!(advice(&project, "#include <cmath>").contains("g++-powerpc64le-linux-gnu"));
}
