//! Host functions are compiled, linked and described.

use std::{env, fs};

use cuda_driver_build::image::{Kind, Signatures};

use crate::project::{Compiler, Project, directives};

crate::tests! {
    every_function_with_c_linkage_is_described: host host_clang nvcc,
    the_hosts_compiler_lists_members_as_the_gpus_does: nvcc,
    c_is_compiled_as_c_and_described: host host_clang,
    c_and_cpp_from_two_builders_are_called_and_follow_their_header: host,
    a_launcher_links_into_a_program_and_a_plug_in: nvcc,
    kernels_are_no_host_functions: nvcc,
    relocatable_code_is_linked_across_files: nvcc,
    only_a_change_that_the_host_or_the_gpu_sees_compiles_again: nvcc,
    a_damaged_cache_is_rebuilt_and_a_dropped_source_forgotten: host,
    mistakes_are_named: host,
}

const LAUNCHER: &str = r#"
    #include <string>
    extern "C" __global__ void fill(int* out, int value) { *out = value; }
    extern "C" __device__ int twice(int x) { return 2 * x; }
    extern "C" __host__ __device__ int both(int x) { return x + 1; }
    extern "C" cudaError_t launch(int* out, int value, cudaStream_t stream) {
        fill<<<1, 1, 0, stream>>>(out, value);
        return cudaGetLastError();
    }
    #ifndef __CUDA_ARCH__
    #include "host.h"
    extern "C" int digits(int x) { return std::to_string(x).size() + EXTRA; }
    #endif
"#;

fn members(signatures: &Signatures, name: &str) -> Vec<String> {
    let found = signatures.structs.iter().find(|it| it.name == name);
    let members = found
        .unwrap_or_else(|| panic!("{signatures:?}"))
        .members
        .iter();
    members
        .map(|it| format!("{} {} {}", it.offset, it.ty.spelling, it.name))
        .collect()
}

fn every_function_with_c_linkage_is_described(compiler: &Compiler) {
    let project = Project::new(compiler);
    let file = if compiler.is_nvcc { "f.cu" } else { "f.cpp" };
    project.write(file, include_str!("../sources/functions.cpp"));
    project.build(&[
        "functions",
        "file",
        file,
        "define",
        "size",
        "size",
        "define",
        "N",
        "4",
    ]);
    assert_eq!(
        project.functions(file),
        [
            "int attend(int, const float*, CUstream_st*)",
            "short deduced(short)",
            "void (int)* handler(int)",
            "unsigned short nested(a::b::Local*)",
            "int other_label(char)",
            "int overloaded(int)",
            "unsigned char parenthesised()",
            "void scale_double(double*, double)",
            "void scale_float(float*, float)",
            "Status submit(const Job&, Range&)",
            "Range widen(Range, bool)",
        ]
    );
    let signatures = project.interface(file).unwrap();
    assert_eq!(
        members(&signatures, "Job"),
        ["0 Range range", "8 const int* rows"]
    );
    assert_eq!(
        members(&signatures, "Range"),
        ["0 float low", "4 float high"]
    );
    let flags = signatures.structs.iter().find(|it| it.name == "Flags");
    assert!(
        flags
            .unwrap()
            .hidden
            .as_ref()
            .unwrap()
            .contains("bit-field")
    );
    let stream = signatures.functions[0].params[2].ty.as_ref().unwrap();
    assert!(matches!(&stream.kind, Kind::Pointer(to) if to.size == 0));
    assert_eq!(signatures.functions[7].result.kind, Kind::Void);
}

fn the_hosts_compiler_lists_members_as_the_gpus_does(compiler: &Compiler) {
    let project = Project::new(compiler);
    let source = include_str!("../sources/structs.cu");
    let for_host = source.replace("__global__", "");
    project.write("k.cu", source).write("f.cu", for_host);
    project.build(&["file", "k.cu", "then", "functions", "file", "f.cu"]);
    let structs = project.find("k.cu").unwrap().signatures.structs;
    assert_eq!(project.interface("f.cu").unwrap().structs, structs);
}

fn c_is_compiled_as_c_and_described(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.write("f.c", include_str!("../sources/functions.c"));
    let output = project.build(&["functions", "file", "f.c", "flag", "-std=c++20"]);
    assert_eq!(
        project.functions("f.c"),
        [
            "bool is_last(list*)",
            "int later(speed)",
            "int shown()",
            "int sum(int, const int*)",
            "point unpack(packed*)",
        ]
    );
    let signatures = project.interface("f.c").unwrap();
    assert_eq!(
        members(&signatures, "list"),
        ["0 list* next", "8 int class"]
    );
    assert_eq!(
        members(&signatures, "packed"),
        ["0 char tag", "1 int value"]
    );
    let warnings = directives(&output, "warning").join("\n");
    assert!(
        warnings.contains("signature of `square` cannot be read"),
        "{warnings}"
    );
}

fn c_and_cpp_from_two_builders_are_called_and_follow_their_header(compiler: &Compiler) {
    let project = Project::new(compiler);
    project
        .write(
            "a/f.c",
            "#include <n.h>\nint from_c(void) { return N + sizeof 'a'; }",
        )
        .write(
            "b/f.cpp",
            "#include <string>\n#ifndef __OPTIMIZE__\n#error not optimised\n#endif\n\
             extern \"C\" int from_cpp(int n) { return std::string(n, 'x').append(WORD).size(); }",
        );
    let main = r#"unsafe extern "C" { safe fn from_c() -> i32; safe fn from_cpp(n: i32) -> i32; }
                  fn main() { print!("{} {}", from_c(), from_cpp(100)) }"#;
    let script = [
        "functions",
        "file",
        "a/f.c",
        "include",
        "inc",
        "then",
        "functions",
        "file",
        "b/f.cpp",
        "define",
        "WORD",
        "\"a, $b\"",
    ];
    for (header, expected) in [("#define N 10", "14 105"), ("#define N 20", "24 105")] {
        project.write("inc/n.h", header);
        assert_eq!(
            project.cargo(&script, ("src/main.rs", main), &["run"]),
            expected
        );
    }
}

fn a_launcher_links_into_a_program_and_a_plug_in(compiler: &Compiler) {
    let project = Project::new(compiler);
    project
        .write("l.cu", LAUNCHER)
        .write("host.h", "#define EXTRA 0");
    let lib = r#"
        unsafe extern "C" { pub safe fn digits(x: i32) -> i32; fn launch(out: *mut i32, value: i32, stream: usize) -> i32; }
        #[unsafe(no_mangle)] pub unsafe extern "C" fn plug_in(out: *mut i32) -> i32 { unsafe { launch(out, 1, 0) } }"#;
    let script = ["functions", "file", "l.cu", "then", "file", "l.cu"];
    project.cargo(
        &script,
        ("src/lib.rs", lib),
        &["rustc", "--lib", "--crate-type=cdylib"],
    );
    let plug_in = format!("target/debug/libuser.{}", env::consts::DLL_EXTENSION);
    let plug_in = fs::read(project.root.join(plug_in)).unwrap();
    let names = |text: &[u8]| plug_in.windows(text.len()).any(|it| it == text);
    assert!(
        names(b"libcuda.so.1") && !names(b"libcudart.so"),
        "the runtime is inside"
    );

    let main = r#"fn main() { std::hint::black_box(user::plug_in as *const ()); print!("{}", user::digits(12345)) }"#;
    assert_eq!(project.cargo(&script, ("src/main.rs", main), &["run"]), "5");
}

fn kernels_are_no_host_functions(compiler: &Compiler) {
    let project = Project::named(compiler, "a $project, `so`");
    project
        .write("l.cu", LAUNCHER)
        .write("host.h", "#define EXTRA 0");
    let script = [
        "file",
        "l.cu",
        "then",
        "functions",
        "file",
        "l.cu",
        "architectures",
        "80,90",
        "debug",
    ];
    project.build(&script);
    assert_eq!(
        project.functions("l.cu"),
        [
            "int both(int)",
            "int digits(int)",
            "cudaError launch(int*, int, CUstream_st*)"
        ]
    );
    let kernels = project.find("l.cu").unwrap().signatures;
    assert_eq!(kernels.kernels[0].to_string(), "fill(int*, int)");
    assert_eq!(kernels.functions, []);
}

fn relocatable_code_is_linked_across_files(compiler: &Compiler) {
    let project = Project::new(compiler);
    project
        .write("a.cu", "__device__ int seven() { return 7; }")
        .write(
            "b.cu",
            "__device__ int seven();\n__global__ void k(int* out) { *out = seven(); }\n\
             extern \"C\" int launch(int* out) { if (out) k<<<1, 1>>>(out); return 3; }",
        )
        .write(
            "c.cpp",
            "#include <cuda_runtime.h>\nextern \"C\" char first() { return *cudaGetErrorName(cudaSuccess); }",
        );
    let main = r#"unsafe extern "C" { fn launch(out: usize) -> i32; safe fn first() -> u8; }
                  fn main() { print!("{} {}", unsafe { launch(0) }, first() as char) }"#;
    let script = [
        "functions",
        "file",
        "a.cu",
        "file",
        "b.cu",
        "file",
        "c.cpp",
        "nvcc_flag",
        "-rdc=true",
    ];
    assert_eq!(
        project.cargo(&script, ("src/main.rs", main), &["run"]),
        "3 c"
    );
}

fn only_a_change_that_the_host_or_the_gpu_sees_compiles_again(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    let logging = project.install_nvcc("logging");
    project
        .env("CUDA_DRIVER_COMPILER", logging)
        .env("REAL_COMPILER", compiler.program.as_ref().unwrap())
        .write(
            "l.cu",
            format!("{LAUNCHER}\n#ifdef __CUDA_ARCH__\n#include \"gpu.h\"\n#endif"),
        )
        .write("host.h", "#define EXTRA 0")
        .write("gpu.h", "");
    let compiles = || {
        let output = project.build(&["functions", "file", "l.cu"]);
        let watched = directives(&output, "rerun-if-changed");
        for header in ["host.h", "gpu.h"] {
            assert!(watched.iter().any(|it| it.ends_with(header)), "{header}");
        }
        let calls = project.take_calls();
        let builds = calls
            .iter()
            .map(|(_, call)| call)
            .filter(|it| it.contains(" --cuda "));
        builds
            .inspect(|it| assert!(it.contains(" -O3 ") && !it.contains(" -G "), "{it}"))
            .count()
    };
    assert_eq!([compiles(), compiles()], [1, 0]);
    project.write("host.h", "#define EXTRA 1");
    assert_eq!(compiles(), 1, "after a change for the host");
    project.write("gpu.h", "__device__ int more() { return 1; }");
    assert_eq!(compiles(), 1, "after a change for the GPU");
}

fn a_damaged_cache_is_rebuilt_and_a_dropped_source_forgotten(compiler: &Compiler) {
    let project = Project::new(compiler);
    project
        .write("a.c", "int a(void) { return 1; }")
        .write("b.c", "void b(long x) {}");
    project.build(&["functions", "file", "a.c", "file", "b.c"]);
    for extension in ["o", "sig"] {
        for entry in fs::read_dir(project.out_dir.join("cuda-driver-functions-cache")).unwrap() {
            let path = entry.unwrap().path();
            if path.extension().is_some_and(|it| it == extension) {
                fs::write(path, "damaged").unwrap();
            }
        }
        project.build(&["functions", "file", "b.c"]);
        assert_eq!(project.functions("b.c"), ["void b(long)"]);
    }
    let error = project.interface("a.c").unwrap_err().to_string();
    assert!(
        error.contains("(only `b.c`)") && error.contains("Functions::new().file(\"a.c\")"),
        "{error}"
    );
}

fn mistakes_are_named(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    project
        .write("l.cu", "")
        .write("f.h", "")
        .write("f.c", "")
        .write("bad.cpp", "\nint x = nonsense;");
    for (script, expected) in [
        (&[][..], &["no source was given"][..]),
        (&["file", "gone.c"], &["gone.c", "no file"]),
        (&["file", "f.h"], &["`f.h`", "give a header to `header`"]),
        (&["file", "bad.cpp"], &["bad.cpp:2", "nonsense"]),
        (&["file", "l.cu"], &["`l.cu`", "need nvcc", "pip install"]),
        (
            &["file", "f.c", "then", "functions", "file", "f.c", "debug"],
            &["twice with different settings"],
        ),
    ] {
        project.refuse(&[&["functions"], script].concat(), expected);
    }
    let is_missing = |project: &Project, file| {
        project.run(&["functions", "file", file]).status.code()
            == Some(crate::roles::NO_COMPILER.into())
    };
    assert!(is_missing(&project, "l.cu") && !is_missing(&project, "bad.cpp"));
    project.unset("CUDA_DRIVER_COMPILER");
    project.refuse(
        &["functions", "file", "l.cu", "compiler", "clang"],
        &["`clang`", "need nvcc"],
    );
    project.env("CC", "no-such-compiler");
    project.refuse(
        &["functions", "file", "f.c"],
        &["no C compiler", "no-such-compiler", "`CC`"],
    );
}
