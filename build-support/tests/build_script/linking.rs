//! Sources use each other's device code, and kernels launch kernels.

use cuda_driver_build::{
    Format,
    image::{Answer, Image},
};

use crate::{
    loading::{assemble, entries, image},
    project::{Compiler, KERNEL, Project},
};

crate::tests! {
    linked_sources_are_one_image_with_all_their_signatures: clang_and_nvcc nvcc,
    what_is_undefined_or_defined_twice_is_named: clang nvcc,
    linked_output_is_stale_when_any_source_changes: clang,
    a_launch_from_a_kernel_is_linked_with_the_device_runtime: nvcc,
}

/// What both sources have: names of their own that are alike, and a template that each instantiates.
const COMMON: &str = r#"
    #include <stdio.h>
    static __device__ int own, mov;
    static __noinline__ __device__ int bump() { printf("bump"); return ++own + ++mov; }
    template <class T> __noinline__ __device__ T square(T x) { return x * x; }
    struct Pair { float first; int second; };
"#;
const MAIN: &str = r#"
    extern __device__ int total;
    __device__ int* where = &total;
    extern __device__ void store(float* to, float value);
    static __global__ void hidden(Pair pair) { own = pair.second; }
    void* keep = (void*)hidden;
    extern "C" __global__ void doubled(const float* x, float* y) {
        extern __shared__ float staged[];
        staged[threadIdx.x] = square(*x) + bump();
        store(y, staged[0]);
    }
"#;
const HELPERS: &str = r#"
    __device__ int total;
    __device__ void store(float* to, float value) { *to = square(value) + bump(); total++; }
    extern "C" __global__ void count(int* out) { extern __shared__ int staged[]; *out = total + staged[0]; }
"#;
const CHILD_LAUNCH: &str = r#"
    static __global__ void child(int* p) { p[threadIdx.x] = 7; }
    extern "C" __global__ void parent(int* p) { child<<<1, 4>>>(p); }
"#;

const BOTH: [&str; 4] = ["file", "main.cu", "file", "helpers.cu"];

fn two_sources(compiler: &Compiler) -> Project {
    let project = Project::new(compiler);
    project
        .write("main.cu", [COMMON, MAIN].concat())
        .write("helpers.cu", [COMMON, HELPERS].concat());
    project
}

fn linked_sources_are_one_image_with_all_their_signatures(compiler: &Compiler) {
    let project = two_sources(compiler);
    for more in [&["link"][..], &["flag", "-rdc=true", "debug"]] {
        project.build(&[&BOTH, more].concat());
        assert_eq!(project.ptx("main.cu"), project.ptx("helpers.cu"));
        assemble(&project, "main.cu");

        let signatures = project.find("helpers.cu").unwrap().signatures;
        let mut kernels = Vec::from_iter(signatures.kernels.iter().map(ToString::to_string));
        kernels.sort();
        assert_eq!(
            kernels,
            [
                "count(int*)",
                "doubled(const float*, float*)",
                "hidden(Pair)"
            ]
        );
        assert_eq!(signatures.structs[0].members[1].name, "second");
        assert_eq!(
            signatures
                .variables
                .iter()
                .filter(|it| it.name == "own")
                .count(),
            2
        );
        let total = signatures.variable_named("total").unwrap();
        assert_eq!(total.ty.as_ref().unwrap().spelling, "int");

        // What a kernel does is followed into the other source.
        let doubled = signatures.kernels_named("doubled")[0];
        assert_eq!(doubled.param_names, ["x", "y"]);
        let behaviour = &doubled.behaviours[0];
        assert!(
            behaviour
                .variables
                .iter()
                .any(|(name, writes)| name == "total" && *writes != Answer::No)
        );
        assert_ne!(behaviour.stores(1, 0), Answer::No);
    }
    if compiler.is_nvcc {
        project.build(&[&BOTH[..], &["link", "debug", "architectures", "80,90"]].concat());
        assert_eq!(
            entries(&image(&project, "main.cu")),
            ["compute_80 8.0", "compute_90 8.0", "sm_80", "sm_90"]
        );
    }
}

fn what_is_undefined_or_defined_twice_is_named(compiler: &Compiler) {
    let project = Project::new(compiler);
    let call = [
        "source",
        "k.cu",
        "extern __device__ float twice(float); __global__ void k(float* y) { *y = twice(*y); }",
    ];
    project.refuse(&call, &["`twice(float)`", "not defined", "Kernels::link"]);
    project.refuse(
        &[&call[..], &["flag", "-rdc=true"]].concat(),
        &["`twice(float)`", "add the source"],
    );
    let read = "extern __device__ int absent; __global__ void k(int* y) { *y = absent; }";
    project.refuse(
        &["source", "k.cu", read, "link"],
        &["`absent`", "not defined"],
    );
    project.refuse(
        &["source", "a.cu", KERNEL, "source", "b.cu", KERNEL, "link"],
        &["`k` is defined in both `a.cu` and `b.cu`"],
    );
}

fn linked_output_is_stale_when_any_source_changes(compiler: &Compiler) {
    let mut project = two_sources(compiler);
    let script = [&BOTH[..], &["link", "prebuilt", "prebuilt"]].concat();
    project.env("CUDA_DRIVER_PREBUILT", "update").build(&script);
    project
        .write(
            "helpers.cu",
            [COMMON, HELPERS]
                .concat()
                .replace("total++", "total += 1234"),
        )
        .build(&script);
    assert!(project.ptx("main.cu").contains("1234"));

    project
        .unset("CUDA_DRIVER_PREBUILT")
        .env("CUDA_DRIVER_COMPILER", "none")
        .build(&script);
    project.refuse(&script[2..], &["`helpers.cu` is stale"]);
    project
        .write("helpers.cu", "")
        .refuse(&script, &["`main.cu` is stale", "`helpers.cu` has changed"]);
}

fn a_launch_from_a_kernel_is_linked_with_the_device_runtime(compiler: &Compiler) {
    let project = Project::new(compiler);
    let source = ["source", "k.cu", CHILD_LAUNCH];
    project.refuse(&source, &["Kernels::link"]);
    project.refuse(
        &[&source[..], &["link", "ptx"]].concat(),
        &["device runtime", "`format`"],
    );

    project.build(&[&source[..], &["flag", "-rdc=true"]].concat());
    let (built, fatbin) = (project.find("k.cu").unwrap(), image(&project, "k.cu"));
    assert_eq!(built.format, Format::Fatbin);
    Image::new(&fatbin).unwrap();
    assert!(
        ["sm_80", "sm_90"]
            .iter()
            .all(|it| entries(&fatbin).contains(&it.to_string()))
    );
    for name in ["parent", "child"] {
        assert_eq!(
            built.signatures.kernels_named(name)[0].to_string(),
            format!("{name}(int*)")
        );
    }

    project.build(&[&source[..], &["link", "architectures", "86,90"]].concat());
    assert_eq!(entries(&image(&project, "k.cu")), ["sm_86", "sm_90"]);
}
