//! The functions that a library's header declares are described, and nothing is linked.

use crate::project::{Compiler, Project, directives};

crate::tests! {
    a_header_gives_its_own_c_functions: host host_clang,
    a_library_is_told_from_libc_in_a_system_folder: host host_clang,
    a_header_for_c_alone_is_read_as_c: host host_clang,
    the_toolkits_headers_and_those_for_nvcc_alone_are_read: nvcc,
    a_header_that_cannot_be_used_is_named: host,
}

const API: &str = r#"
    #include <stdio.h>
    #include <stdlib.h>
    #include "detail/more.h"
    #include "cuda_runtime.h"
    extern "C" {
    typedef struct context* handle;
    typedef enum { fine } status;
    typedef struct { char bytes[128]; } id;
    struct never_defined;
    typedef void (*logger)(const char*, ...);
    __attribute__((deprecated("see (gemm)"))) status create(handle*, id), destroy(handle);
    status gemm(handle, int kind);
    void set_logger(logger);
    int print(const char*, ...);
    void by_value(struct never_defined);
    static inline int helper(void) { return 1; }
    }
    static inline status gemm(handle it, long kind) { return gemm(it, (int)kind); }
    void only_cpp(int);
"#;

const FUNCTIONS: [&str; 5] = [
    "status create(context**, id)",
    "status destroy(context*)",
    "status gemm(context*, int)",
    "const char* more()",
    "void set_logger(void (char const*, ...)*)",
];

fn write_library(project: &Project) {
    project
        .write("lib/api.h", API)
        .write("lib/cuda_runtime.h", "extern \"C\" int of_cuda();")
        .write("lib/detail/more.h", "extern \"C\" const char* more();");
}

fn a_header_gives_its_own_c_functions(compiler: &Compiler) {
    let project = Project::new(compiler);
    write_library(&project);
    let script = [
        "functions",
        "header",
        "lib/api.h",
        "header",
        "api.h",
        "include",
        "lib",
    ];
    let output = project.build(&script);
    for name in ["lib/api.h", "api.h"] {
        assert_eq!(project.functions(name), FUNCTIONS);
    }
    let structs = project.interface("api.h").unwrap().structs;
    assert_eq!(structs[0].members[0].ty.spelling, "char[128]");
    assert!(!String::from_utf8_lossy(&output.stdout).contains("rustc-link"));

    let watched = directives(&output, "rerun-if-changed");
    assert!(watched.iter().any(|it| it.ends_with("more.h")));
    project
        .write("lib/detail/more.h", "extern \"C\" int more(int);")
        .build(&script);
    assert_eq!(project.functions("api.h")[3], "int more(int)");
}

fn a_library_is_told_from_libc_in_a_system_folder(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    write_library(&project);
    let folder = project.root.join("lib");
    project
        .env("CPLUS_INCLUDE_PATH", folder)
        .write(
            "lib/stdio.h",
            "#include <bits/puts.h>\n#include_next <stdio.h>",
        )
        .write("lib/bits/puts.h", "extern \"C\" int of_libc(int);")
        .build(&["functions", "header", "api.h", "header", "string.h"]);
    assert_eq!(project.functions("api.h"), FUNCTIONS);
    let asked_for = project.functions("string.h");
    assert!(asked_for.contains(&"int strcmp(const char*, const char*)".into()));
}

fn a_header_for_c_alone_is_read_as_c(compiler: &Compiler) {
    let project = Project::new(compiler);
    project
        .write("plain.h", "#include <stdlib.h>\nint plain(float);")
        .write(
            "strict.h",
            "typedef int bool;\nbool strict(char* restrict new);",
        )
        .build(&["functions", "header", "plain.h", "header", "strict.h"]);
    assert_eq!(project.functions("plain.h"), ["int plain(float)"]);
    assert_eq!(project.functions("strict.h"), ["int strict(char*)"]);
}

fn the_toolkits_headers_and_those_for_nvcc_alone_are_read(compiler: &Compiler) {
    let project = Project::new(compiler);
    project
        .write(
            "l.cuh",
            "#include <cuda_fp16.h>\nextern \"C\" __global__ void k(int* out) { *out = threadIdx.x; }\n\
             extern \"C\" void launch(const __half*, cudaStream_t);",
        )
        .build(&["functions", "header", "l.cuh", "header", "cuda_runtime.h"]);
    assert_eq!(
        project.functions("l.cuh"),
        ["void launch(const __half*, CUstream_st*)"]
    );
    // It has a template for an overload.
    let malloc = "cudaError cudaMalloc(void**, unsigned long)".into();
    assert!(project.functions("cuda_runtime.h").contains(&malloc));
}

fn a_header_that_cannot_be_used_is_named(compiler: &Compiler) {
    let project = Project::new(compiler);
    project
        .write("cpp.h", "namespace a { void f(int); }")
        .write("bad.h", "\nnonsense f();");
    for (header, expected) in [
        ("gone.h", ["cannot read `gone.h`", "given to `include`"]),
        (
            "cpp.h",
            ["cannot read `cpp.h`", "no function with C linkage"],
        ),
        ("bad.h", ["bad.h:2", "nonsense"]),
        ("a>\n#error", ["no such file", "cannot spell"]),
    ] {
        project.refuse(&["functions", "header", header], &expected);
    }
    let error = project.interface("gone.h").unwrap_err().to_string();
    assert!(
        error.contains("Functions::new().header(\"gone.h\")"),
        "{error}"
    );
}
