//! Sources, paths and defines reach a real compiler as they were given.

use std::process::Command;

use cuda_driver_build::Format;

use crate::project::{Compiler, KERNEL, Project, directives, succeeded};

crate::tests! {
    paths_are_text_whatever_they_hold: clang nvcc,
    defines_are_text_whatever_they_hold: clang nvcc,
    a_flag_that_a_shell_would_run_is_refused: nvcc,
    sources_build_as_editors_save_them: clang nvcc,
    errors_and_warnings_are_the_compilers_own: clang nvcc,
    a_source_with_no_kernel_is_a_warning: clang nvcc,
    generated_sources_find_their_neighbours: clang nvcc,
    output_is_optimised_unless_debug_is_asked_for: clang nvcc,
    output_does_not_depend_on_where_the_project_is: clang nvcc,
    common_functions_need_no_header: clang nvcc,
    standard_headers_may_be_included: clang nvcc,
    clang_builds_ptx_for_the_oldest_architecture: clang,
    clang_says_when_the_toolkit_is_needed: clang,
    maths_functions_agree_with_the_c_library: clang,
}

fn paths_are_text_whatever_they_hold(compiler: &Compiler) {
    let names: &[&str] = if cfg!(windows) {
        &["-a, b; é %PATH% & 'c'"]
    } else {
        &[
            "-a, $(echo b) `echo c` $HOME; é 'd'",
            "@\"quoted\" <x> \\ y=z\t#",
        ]
    };
    for name in names {
        let project = Project::named(compiler, name);
        let (file, include) = (
            format!("{name}/{name}.cu"),
            format!("{name}/include {name}"),
        );
        let source = "#include \"near.h\"\n#include <far.h>\nextern \"C\" __global__ void k(int* out) { *out = NEAR + FAR; }";
        let headers = [format!("{name}/near.h"), format!("{include}/far.h")];
        project
            .write(&file, source)
            .write(&headers[0], "#define NEAR 1000")
            .write(&headers[1], "#define FAR 234");
        let script = ["file", &file, "include", &include, "prebuilt", name];

        let mut project = project;
        let output = project.env("CUDA_DRIVER_PREBUILT", "update").build(&script);
        assert!(project.ptx(&file).contains("1234"));
        let watched = directives(&output, "rerun-if-changed");
        for path in headers.iter().chain([&file]) {
            assert!(
                watched
                    .iter()
                    .any(|it| project.root.join(path) == std::path::Path::new(it)),
                "{path} in {watched:?}"
            );
        }
        if compiler.is_nvcc {
            project.build(&[&script[..], &["fatbin"]].concat());
            project.build(&script);
        }
        project
            .unset("CUDA_DRIVER_PREBUILT")
            .env("CUDA_DRIVER_COMPILER", "none")
            .build(&script);
    }
}

fn defines_are_text_whatever_they_hold(compiler: &Compiler) {
    let text = r#"-o, $(echo a) `echo b` $HOME "c" 'd' \ ; é @e"#;
    let source = format!(
        "constexpr bool same(const char* a, const char* b) {{ return *a == *b && (!*a || same(a + 1, b + 1)); }}
         static_assert(same(TEXT, {text:?}) && same(FLAG, {text:?}) && same(OWN, {text:?}), \"\");
         static_assert(SUM(1, 2) == 3 EMPTY, \"\");\n{KERNEL}"
    );
    let (literal, flag, own) = (
        format!("{text:?}"),
        format!("-DFLAG={text:?}"),
        format!("-DOWN={text:?}"),
    );
    let defines = [
        "define",
        "TEXT",
        &literal,
        "define",
        "SUM(a, b)",
        "(a +\nb)",
        "define",
        "EMPTY",
        "",
    ];
    let flags = ["flag", &flag, "nvcc_flag", &own, "clang_flag", &own];
    Project::new(compiler).build(&[&["source", "k.cu", &source][..], &defines, &flags].concat());
}

fn a_flag_that_a_shell_would_run_is_refused(compiler: &Compiler) {
    let project = Project::new(compiler);
    for flag in ["-U$(echo A)", "-Xptxas=-v;echo"] {
        project.refuse(&["source", "k.cu", KERNEL, "flag", flag], &[flag, "shell"]);
    }
}

fn sources_build_as_editors_save_them(compiler: &Compiler) {
    let text = format!("// café\n#define ONE \\\n  1\n{KERNEL}");
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let latin_1: Vec<u8> = text.chars().map(|c| c as u8).collect();
    let utf_16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = Project::new(compiler);
    project
        .write("clean.cu", &text)
        .write("windows.cu", &windows)
        .write("latin.cu", latin_1)
        .write("wide.cu", utf_16);
    let files = ["clean.cu", "windows.cu", "latin.cu", "wide.cu"];
    let output = project.build(&files.map(|file| ["file", file]).concat());
    assert_eq!(directives(&output, "warning"), [""; 0]);
    for file in files {
        assert_eq!(project.ptx(file), project.ptx("clean.cu"), "{file}");
    }
}

fn errors_and_warnings_are_the_compilers_own(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.write("k.cu", format!("#warning mind the gap\n{KERNEL}"));
    let output = project.build(&["file", "k.cu"]);
    assert!(
        directives(&output, "warning")
            .concat()
            .contains("mind the gap")
    );
    project.refuse(
        &["file", "k.cu", "instantiate", "k.cu", "absent<int>"],
        &["Kernels::instantiate", "absent"],
    );

    project.write("k.cu", "\n\n__global__ void k() { misspelt(); }");
    let place = if compiler.is_nvcc {
        "k.cu(3)"
    } else {
        "k.cu:3"
    };
    project.refuse(
        &["file", "k.cu"],
        &["cannot build `k.cu`", place, "misspelt"],
    );
    assert!(
        project.find("k.cu").is_err(),
        "the last good output is still there"
    );
}

fn a_source_with_no_kernel_is_a_warning(compiler: &Compiler) {
    let script = [
        "source",
        "k.cu",
        "template <class T> __global__ void k(T) {}",
    ];
    let project = Project::new(compiler);
    let output = project.build(&[&script[..], &["source", "other.cu", KERNEL]].concat());
    let warnings = directives(&output, "warning").concat();
    assert!(
        warnings.contains("`k.cu` defines no kernel") && warnings.contains("Kernels::instantiate"),
        "{warnings}"
    );
    assert!(project.ptx("other.cu").contains(".entry k"));
}

fn generated_sources_find_their_neighbours(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.write(
        "kernels/body.h",
        "extern \"C\" __global__ void k(int* out) { *out = N; }",
    );
    let written = project.out_dir.join("written.cu");
    project.write(&written, KERNEL);
    let [a, b] = [111, 222].map(|n| format!("#define N {n}\n#include \"body.h\""));
    let output = project.build(&[
        "source",
        "kernels/a.cu",
        &a,
        "source",
        "kernels/b.cu",
        &b,
        "file",
        written.to_str().unwrap(),
    ]);
    assert!(
        project.ptx("kernels/a.cu").contains("111")
            && project.ptx("./kernels/b.cu").contains("222")
    );
    assert!(project.ptx("written.cu").contains(".entry k"));
    // Watching what the script writes, or what does not exist, would make every build run it.
    for path in directives(&output, "rerun-if-changed")
        .iter()
        .map(std::path::Path::new)
    {
        assert!(
            path.exists() && !path.starts_with(&project.out_dir),
            "{path:?}"
        );
    }
}

fn output_is_optimised_unless_debug_is_asked_for(compiler: &Compiler) {
    let source = "extern \"C\" __global__ void k(int* out) { int n = 0; for (int i = 0; i < 100; i++) n += i; *out = n + threadIdx.x; }";
    let mut project = Project::new(compiler);
    project
        .env("DEBUG", "true")
        .env("OPT_LEVEL", "0")
        .build(&["source", "k.cu", source]);
    assert!(project.ptx("k.cu").contains("4950") && !project.ptx("k.cu").contains(".loc"));
    project.build(&["source", "k.cu", source, "debug"]);
    assert!(project.ptx("k.cu").contains(".loc\t"));
}

fn output_does_not_depend_on_where_the_project_is(compiler: &Compiler) {
    let [here, there] = ["here", "somewhere else"].map(|name| {
        let project = Project::named(compiler, name);
        project.write(
            "k.cu",
            "#include <assert.h>\nextern \"C\" __global__ void k(int n) { assert(n); }",
        );
        project.build(&["file", "k.cu"]);
        (
            project.ptx("k.cu"),
            std::fs::read_to_string(project.find("k.cu").unwrap().record).unwrap(),
        )
    });
    assert!(here.0.contains("__assertfail"));
    assert_eq!(here, there);
}

fn common_functions_need_no_header(compiler: &Compiler) {
    let project = Project::new(compiler);
    let source = format!(
        "#include <stdio.h>\n{}",
        include_str!("../sources/builtins.cu")
    );
    project.build(&["source", "k.cu", &source]);
    let ptx = project.ptx("k.cu");
    let unresolved: Vec<_> = ptx
        .lines()
        .filter(|line| line.starts_with(".extern .func"))
        .collect();
    assert!(
        matches!(unresolved[..], [only] if only.contains("vprintf")),
        "{unresolved:?}"
    );
}

fn standard_headers_may_be_included(compiler: &Compiler) {
    let headers = [
        "cuda_runtime.h",
        "math.h",
        "cmath",
        "cstdint",
        "cstdio",
        "cstdlib",
        "cstring",
        "cfloat",
        "climits",
        "limits",
        "type_traits",
        "algorithm",
    ];
    let source = headers.map(|name| format!("#include <{name}>\n")).concat()
        + "__global__ void k(float* x, std::int64_t n) { x[n] = expf(x[0]) + std::exp(x[1]) + sqrt(x[2]) + FLT_MAX + isnan(x[3]) + std::atan2(x[0], x[1]) + fmod(x[0], 2.0f) + M_PI + INT_MAX + signbit(x[4]); }\n\
           void host(float* x) { k<<<1, 2>>>(x, std::sqrt(4.0)); }";
    let project = Project::new(compiler);
    let output = project.build(&["source", "k.cu", &source]);
    assert_eq!(directives(&output, "warning"), [""; 0]);
    assert!(!project.ptx("k.cu").contains(".extern .func"));
}

fn clang_builds_ptx_for_the_oldest_architecture(compiler: &Compiler) {
    let project = Project::new(compiler);
    let output = project.build(&["source", "k.cu", KERNEL, "architectures", "86,80"]);
    assert!(
        directives(&output, "warning")
            .concat()
            .contains("sm_80 only")
    );
    assert_eq!(project.find("k.cu").unwrap().format, Format::Ptx);
    assert!(project.ptx("k.cu").contains(".target sm_80"));
    project.refuse(&["source", "k.cu", KERNEL, "fatbin"], &["fatbin", "nvcc"]);
}

fn clang_says_when_the_toolkit_is_needed(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.refuse(
        &["source", "k.cu", "#include <cooperative_groups.h>"],
        &["cooperative_groups.h", "install nvcc"],
    );
    let source = "__device__ int elsewhere(); __global__ void k(int* out) { *out = elsewhere(); }";
    project.refuse(&["source", "k.cu", source], &["elsewhere", "not defined"]);
}

fn maths_functions_agree_with_the_c_library(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.write("maths.cpp", include_str!("../sources/maths.cpp"));
    project.write("maths.h", include_str!("../../src/prelude/maths.h"));
    project.write(
        "more_maths.h",
        include_str!("../../src/prelude/more_maths.h"),
    );
    // On the GPU clang fuses `a * b + c` unless it is told not to, so both ways must be right.
    #[cfg(target_arch = "x86_64")]
    let fused: &[&str] = if is_x86_feature_detected!("fma") {
        &["-ffp-contract=fast", "-mfma"]
    } else {
        &["-ffp-contract=fast"]
    };
    #[cfg(not(target_arch = "x86_64"))]
    let fused: &[&str] = &["-ffp-contract=fast"];
    for flags in [&["-ffp-contract=off"], fused] {
        let mut clang = Command::new(compiler.program.as_ref().unwrap());
        clang
            .current_dir(&project.root)
            .args(["--driver-mode=g++", "-std=c++17", "-O2"])
            .args(flags)
            .args(["maths.cpp", "-o", "maths"]);
        succeeded(clang.output().unwrap());
        succeeded(Command::new(project.root.join("maths")).output().unwrap());
    }
}
