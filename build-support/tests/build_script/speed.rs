//! A source is compiled once, and a long build shows where it is. `cargo xtask bench` has the times.

use crate::project::{Compiler, KERNEL, Project};

crate::tests! {
    signatures_take_no_second_run_on_the_source: nvcc,
    a_macro_in_an_instances_name_means_what_it_does_in_the_source: nvcc,
    parameters_have_their_names: clang nvcc,
    a_long_build_shows_its_file: fake,
}

/// Has the calls of the real compiler logged.
fn watched(compiler: &Compiler) -> Project {
    let mut project = Project::new(compiler);
    let logging = project.install_nvcc("logging");
    project
        .env("REAL_COMPILER", compiler.program.as_ref().unwrap())
        .env("CUDA_DRIVER_COMPILER", logging);
    project
}

fn signatures_take_no_second_run_on_the_source(compiler: &Compiler) {
    let source = r#"
        #include <cuda_fp16.h>
        #include <type_traits>
        #include <vector>
        template <class T> struct Wider { typedef T type; };
        template <> struct Wider<half> { typedef float type; };
        #pragma pack(push, 1)
        struct Packed { char tag; int count; };
        #pragma pack(pop)
        constexpr int lanes() { return 3; }
        __constant__ float table[lanes()];
        namespace ops {
        template <class T> __global__ void sum(const T* x, typename Wider<T>::type* total, std::conditional_t<sizeof(T) == 2, Packed, int>) {}
        }
        namespace { __global__ void hidden(float4*) {} }
        void* keep = (void*)hidden;
    "#;
    let project = watched(compiler);
    let script = [
        "source",
        "k.cu",
        source,
        "instantiate",
        "k.cu",
        "ops::sum<half>",
        "architectures",
        "80,90",
    ];
    project.build(&script);
    let on_source = |project: &Project| {
        let calls = project.take_calls().into_iter().map(|(_, it)| it);
        Vec::from_iter(calls.filter(|it| it.contains(".cu -o")))
    };
    assert_eq!(on_source(&project).len(), 1);
    let signatures = project.find("k.cu").unwrap().signatures;
    let signature = |name| {
        Vec::from_iter(
            signatures
                .kernels_named(name)
                .iter()
                .map(ToString::to_string),
        )
    };
    assert_eq!(
        signature("ops::sum<half>"),
        ["ops::sum<__half>(const __half*, float*, Packed)"]
    );
    assert_eq!(signature("hidden"), ["hidden(float4*)"]);
    assert_eq!(
        signatures.variables[0].ty.as_ref().unwrap().spelling,
        "float[3]"
    );
    let packed = signatures
        .structs
        .iter()
        .find(|it| it.name == "Packed")
        .unwrap();
    assert_eq!(packed.members[1].offset, 1);

    // The text that a build leaves behind is the one that the next compares.
    project.build(&script);
    assert!(on_source(&project).iter().all(|it| it.contains(" -E ")));
}

fn a_macro_in_an_instances_name_means_what_it_does_in_the_source(compiler: &Compiler) {
    let source = "typedef int real;\n#define real double
        template <class T> __global__ void k(T*) {}\ntemplate __global__ void k(int*);";
    let project = Project::new(compiler);
    project.build(&["source", "k.cu", source, "instantiate", "k.cu", "k<real>"]);
    let signatures = project.find("k.cu").unwrap().signatures;
    assert_eq!(
        signatures.kernels_named("k<real>")[0].to_string(),
        "k<double>(double*)"
    );
}

fn parameters_have_their_names(compiler: &Compiler) {
    let source = r#"
        template <class A, class B> struct Two { A a; B b; };
        typedef int Count;
        #define KERNEL(name) extern "C" __global__ void __launch_bounds__(128) name
        KERNEL(plain)(int early, const float*);
        KERNEL(plain)(int n, const float* __restrict__ x) {}
        __global__ void odd(Two<int, float> two, float (*rows)[4], int table[], Count, unsigned long, const Count last = (1, 2)) {}
        __global__ void fill(float* reals) {}
        __global__ void fill(int* integers) {}
        template <class... T> __global__ void many(int first, T... rest) {}
        template __global__ void many(int, float, char);
    "#;
    let project = Project::new(compiler);
    project.build(&["source", "k.cu", source]);
    let signatures = project.find("k.cu").unwrap().signatures;
    for (kernel, names) in [
        ("plain", "n x"),
        ("odd", "two rows table _ _ last"),
        ("fill(float*)", "reals"),
        ("fill(int*)", "integers"),
        ("many<float, char>", "first rest rest"),
    ] {
        assert_eq!(
            signatures.kernels_named(kernel)[0].param_names.join(" "),
            names
        );
    }
}

fn a_long_build_shows_its_file(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    let script = ["source", "a.cu", KERNEL, "source", "b.cu", KERNEL];
    let output = project
        .env("COMPILE_SECONDS", "4")
        .env("NUM_JOBS", "2")
        .build(&script);
    assert!(String::from_utf8_lossy(&output.stderr).contains("Compiling b.cu (2 of 2)"));
}
