//! What is recorded of each kernel is what the C++ compiler saw.

use cuda_driver_build::image::{Kind, Signatures, Space, Type};

use crate::project::{Compiler, Project, directives};

crate::tests! {
    true_signatures_are_recorded: clang nvcc,
    members_are_listed_or_said_to_be_hidden: clang nvcc,
    kernels_keep_their_types_whatever_their_template_arguments: clang nvcc,
    half_precision_types_are_recognised: recent_clang nvcc,
    toolkit_libraries_disturb_nothing: nvcc,
    a_kernel_that_cpp_cannot_name_keeps_its_sizes_and_warns: clang nvcc,
    five_hundred_instances_are_told_apart: clang,
    short_macro_names_disturb_nothing: clang nvcc,
    a_fatbin_has_the_kernels_of_every_architecture: nvcc,
    parameters_may_not_differ_between_architectures: nvcc,
}

#[track_caller]
fn types(signatures: &Signatures, name: &str) -> Vec<Type> {
    let [kernel] = signatures.kernels_named(name)[..] else {
        panic!(
            "`{name}` in {:?}",
            signatures
                .kernels
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
        )
    };
    kernel
        .params
        .iter()
        .map(|param| param.ty.clone().unwrap_or_else(|| panic!("{kernel}")))
        .collect()
}

fn pointee(ty: &Type) -> &Type {
    let Kind::Pointer(pointee) = &ty.kind else {
        panic!("{ty:?} is no pointer")
    };
    pointee
}

fn true_signatures_are_recorded(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.write("s.cu", include_str!("../sources/signatures.cu"));
    let instances = [
        "blas::scale<float>",
        "blas::scale<uint8_t, 2>",
        "apply<Op::Mul, true, 7>",
    ];
    let instantiate = instances.map(|name| ["instantiate", "s.cu", name]).concat();
    let output = project.build(&[&["file", "s.cu"], &instantiate[..]].concat());
    assert_eq!(directives(&output, "warning"), [""; 0]);
    let signatures = &project.find("s.cu").unwrap().signatures;

    for (name, expected) in [
        ("saxpy", "int, float, const float*, float*"),
        ("nothing", ""),
        (
            "scalars",
            "bool, char, signed char, unsigned short, long long, unsigned long long, double, Op",
        ),
        (
            "records",
            "unsigned char, float4, Padded, Line, const Line*",
        ),
        ("c_in_namespace", "const short*"),
        ("outer::inner::c_in_namespace", "const short*"),
        ("outer::inner::nested", "const Padded*, unsigned int"),
        ("anonymous", "Private*"),
        ("twin", "float*"),
        ("internal", "const int*"),
        ("fill(float*, float)", "float*, float"),
        ("fill(const int *, int)", "const int*, int"),
        ("shared_name", "const double*"),
        ("blas::scale<float>", "float*, const float*"),
        ("blas::scale<float,4>", "float*, const float*"),
        (
            "blas::scale<uint8_t, 2>",
            "unsigned char*, const unsigned char*",
        ),
        ("apply<Op::Mul, true, 7>", "const char*"),
        ("twice<int>(int*)", "int*"),
        ("twice<int>(const int*, int)", "const int*, int"),
        ("pack<int, const float*>", "int, const float*"),
    ] {
        let spellings: Vec<_> = types(signatures, name)
            .into_iter()
            .map(|ty| ty.spelling)
            .collect();
        assert_eq!(spellings.join(", "), expected, "{name}");
    }
    assert_eq!(signatures.kernels_named("fill").len(), 2);
    assert_eq!(
        signatures.kernels_named("saxpy")[0].max_threads,
        Some([128, 1, 1])
    );

    let scalars: Vec<_> = types(signatures, "scalars")
        .into_iter()
        .map(|ty| (ty.kind, ty.size))
        .collect();
    let kinds = [
        Kind::Bool,
        Kind::Char,
        Kind::Signed,
        Kind::Unsigned,
        Kind::Signed,
        Kind::Unsigned,
        Kind::Float,
        Kind::Enum,
    ];
    assert_eq!(
        scalars,
        kinds
            .into_iter()
            .zip([1, 1, 1, 2, 8, 8, 8, 1])
            .collect::<Vec<_>>()
    );

    let records = types(signatures, "records");
    let layouts: Vec<_> = records.iter().map(|ty| (ty.size, ty.align)).collect();
    assert_eq!(layouts, [(1, 1), (16, 16), (16, 8), (64, 64), (8, 8)]);
    assert_eq!(
        (&pointee(&records[4]).kind, pointee(&records[4]).align),
        (&Kind::Struct, 64)
    );

    let pointers = types(signatures, "pointers");
    let pointees: Vec<_> = pointers
        .iter()
        .map(pointee)
        .map(|ty| (ty.is_const, ty.size))
        .collect();
    assert_eq!(
        pointees,
        [
            (false, 0),
            (true, 0),
            (false, 0),
            (true, 8),
            (false, 4),
            (true, 12),
            (false, 0)
        ]
    );
    assert_eq!(pointee(&pointers[1]).kind, Kind::Void);
    assert_eq!(pointers[3].spelling, "const float* const*");
    assert_eq!(pointers[5].spelling, "const float(*)[3]");

    for (name, space, size, spelling) in [
        ("weights", Space::Constant, 32, "float[4][2]"),
        ("counter", Space::Global, 4, "unsigned int"),
        ("hidden", Space::Global, 4, "int"),
        ("tables::row", Space::Constant, 16, "Padded"),
    ] {
        let variable = signatures
            .variable_named(name)
            .unwrap_or_else(|| panic!("{:#?}", signatures.variables));
        let ty = variable.ty.as_ref().unwrap();
        assert_eq!(
            (variable.space, variable.size, &*ty.spelling),
            (space, size, spelling)
        );
    }
}

fn members_are_listed_or_said_to_be_hidden(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.write("s.cu", include_str!("../sources/structs.cu"));
    project.build(&["file", "s.cu"]);
    let structs = project.find("s.cu").unwrap().signatures.structs;
    let unlisted = "has members that are private, or that C++ cannot list";
    for (name, expected) in [
        ("Flat", "0 float factor, 4 unsigned int offset"),
        (
            "Nested",
            "0 char tag, 4 Flat[2] pair, 24 const float* from, 32 float* to",
        ),
        ("Typedefed", "0 short a, 2 short[3] b"),
        ("Unnamed::{unnamed type#1}", "0 int a, 4 float b"),
        (
            "Derived",
            "0 float factor, 4 unsigned int offset, 8 double more",
        ),
        (
            "Behind",
            "0 const Typedefed* rows, 8 Behind* next, 16 void (int)* callback",
        ),
        ("Array<Flat, 2>", "0 Flat[2] items"),
        ("Spaced", "0 char first, 16 int second"),
        ("Empty", ""),
        ("Busy", "0 int width, 4 int height"),
        ("Two::{unnamed type#1}", "0 int a, 4 float b"),
        ("Two::{unnamed type#2}", "0 float a, 4 int b"),
        ("Trailing", "0 int n"),
        ("Flexible", "0 int n"),
        ("Rows", "0 const float(*)[4] rows, 8 int n"),
        (
            "Constructed",
            "0 float factor, 4 unsigned int offset, 8 char tag, 16 double more",
        ),
        ("Shifts", "0 long first, 8 int a, 12 int b"),
        ("Dependent<int>", "0 long first, 8 int a, 12 float b"),
        ("Twin", "shares its name with another type"),
        ("Union", "is a union"),
        ("HoldsUnion", "0 int kind, 4 float real, 4 int whole"),
        ("Bits", "has a bit-field or a reference"),
        ("Private", unlisted),
        ("AllPrivate", unlisted),
        ("InPadding", unlisted),
        ("Virtual", unlisted),
    ] {
        let found = structs
            .iter()
            .find(|it| it.name == name)
            .unwrap_or_else(|| panic!("{name} in {structs:#?}"));
        let members = found
            .members
            .iter()
            .filter(|it| it.ty.size > 0)
            .map(|it| format!("{} {} {}", it.offset, it.ty.spelling, it.name));
        let told = Vec::from_iter(members.chain(found.hidden.clone())).join(", ");
        assert_eq!(told, expected, "{name}");
    }
}

fn kernels_keep_their_types_whatever_their_template_arguments(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.write("a.cu", include_str!("../sources/arguments.cu"));
    let output = project.build(&[
        "file",
        "a.cu",
        "instantiate",
        "a.cu",
        "apply<negate>",
        "nvcc_flag",
        "--extended-lambda",
    ]);
    assert_eq!(directives(&output, "warning"), [""; 0]);
    let signatures = &project.find("a.cu").unwrap().signatures;
    let spellings =
        |name| Vec::from_iter(types(signatures, name).into_iter().map(|ty| ty.spelling));
    for name in [
        "apply<negate>",
        "apply<&negate>",
        "apply<halve>",
        "map<twice<float>, float>",
    ] {
        assert_eq!(spellings(name), ["const float*", "float*"], "{name}");
    }
    let each = signatures
        .kernels
        .iter()
        .find(|it| it.name.starts_with("each<"))
        .unwrap();
    assert_eq!(spellings(&each.symbol)[..2], ["const short*", "float*"]);
    assert!(
        signatures
            .struct_of(&types(signatures, &each.symbol)[2])
            .unwrap()
            .hidden
            .is_some()
    );

    let copy = signatures
        .kernels
        .iter()
        .find(|it| it.name.starts_with("copy<"))
        .unwrap();
    let local = copy.name["copy<".len()..copy.name.len() - 1].trim();
    assert_eq!(
        spellings(&copy.symbol),
        [format!("const {local}*"), format!("{local}**")]
    );
    let Kind::Pointer(pointee) = &types(signatures, &copy.symbol)[0].kind else {
        panic!("`x` is a pointer");
    };
    let hidden = signatures.struct_of(pointee).unwrap().hidden.as_deref();
    assert_eq!(hidden, Some("is local to a function"));
}

fn half_precision_types_are_recognised(compiler: &Compiler) {
    let start = if compiler.is_nvcc {
        "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\ntypedef half H; typedef nv_bfloat16 B;"
    } else {
        "typedef _Float16 H; typedef __bf16 B;"
    };
    let source = format!("{start} template <class T> __global__ void k(T value, const T*) {{}}");
    let project = Project::new(compiler);
    project.build(&[
        "source",
        "h.cu",
        &source,
        "instantiate",
        "h.cu",
        "k<H>",
        "instantiate",
        "h.cu",
        "k<B>",
    ]);
    let signatures = &project.find("h.cu").unwrap().signatures;
    for (name, kind) in [("k<H>", Kind::Half), ("k<B>", Kind::BFloat16)] {
        let types = types(signatures, name);
        assert_eq!(
            (&types[0].kind, &pointee(&types[1]).kind, types[0].size),
            (&kind, &kind, 2)
        );
    }
}

fn a_kernel_that_cpp_cannot_name_keeps_its_sizes_and_warns(compiler: &Compiler) {
    let source = "extern \"C\" __global__ void k(const float*) {}\n__global__ void k(int) {}";
    let project = Project::new(compiler);
    for _cached in [false, true] {
        let output = project.build(&["source", "k.cu", source]);
        assert!(
            directives(&output, "warning")
                .concat()
                .contains("cannot name the kernel `k`")
        );
    }
    let signatures = &project.find("k.cu").unwrap().signatures;
    assert_eq!(signatures.kernels_named("k")[0].params[0].size, 8);
    assert_eq!(signatures.kernels_named("k")[0].params[0].ty, None);
    assert_eq!(types(signatures, "k(int)")[0].kind, Kind::Signed);
}

fn toolkit_libraries_disturb_nothing(compiler: &Compiler) {
    let source = "#include <cooperative_groups.h>\n#include <cuda/atomic>\n__managed__ int shared[3];\n\
                  namespace app { extern \"C\" __global__ void k(const int*) { cooperative_groups::this_grid().sync(); } }";
    let project = Project::new(compiler);
    project.build(&["source", "k.cu", source]);
    let signatures = &project.find("k.cu").unwrap().signatures;
    assert_eq!(types(signatures, "k")[0].spelling, "const int*");
    let [shared] = &signatures.variables[..] else {
        panic!("{:#?}", signatures.variables)
    };
    assert_eq!(shared.ty.as_ref().unwrap().spelling, "int[3]");
}

fn short_macro_names_disturb_nothing(compiler: &Compiler) {
    let source = "#define type float\n#define size 4\n#define T type\ntemplate <class E, int> __global__ void k(const E*) {}";
    let mut script = vec![
        "source",
        "k.cu",
        source,
        "instantiate",
        "k.cu",
        "k<T, N>",
        "define",
        "N",
        "size",
    ];
    // nvcc's own headers would not survive this one.
    script.extend(
        ["define", "value", "1"]
            .iter()
            .filter(|_| !compiler.is_nvcc),
    );
    let project = Project::new(compiler);
    project.build(&script);
    let signatures = &project.find("k.cu").unwrap().signatures;
    assert_eq!(types(signatures, "k<T, N>")[0].spelling, "const float*");
}

fn five_hundred_instances_are_told_apart(compiler: &Compiler) {
    let source =
        "template <int N> struct B { char b[N]; }; template <int N> __global__ void k(B<N>*) {}";
    let names: Vec<_> = (0..500).map(|n| format!("k<{n} + 1>")).collect();
    let mut script = vec!["source", "k.cu", source];
    script.extend(names.iter().flat_map(|name| ["instantiate", "k.cu", name]));
    let project = Project::new(compiler);
    project.build(&script);
    let signatures = &project.find("k.cu").unwrap().signatures;
    for (name, size) in names.iter().zip(1..).step_by(7) {
        assert_eq!(pointee(&types(signatures, name)[0]).size, size);
    }
}

fn a_fatbin_has_the_kernels_of_every_architecture(compiler: &Compiler) {
    let source = "extern \"C\" __global__ void both(int) {}\n\
                  #if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900\n\
                  extern \"C\" __global__ void __cluster_dims__(2, 1, 1) newer(const float*) {}\n#endif";
    let project = Project::new(compiler);
    project.build(&["source", "k.cu", source, "architectures", "sm_90a,8.0"]);
    let built = project.find("k.cu").unwrap();
    assert_eq!(
        std::fs::read(built.image).unwrap()[..4],
        [0x50, 0xED, 0x55, 0xBA]
    );
    assert_eq!(types(&built.signatures, "both")[0].spelling, "int");
    assert_eq!(
        types(&built.signatures, "newer")[0].spelling,
        "const float*"
    );
    assert_eq!(
        built.signatures.kernels_named("newer")[0].required_cluster,
        Some([2, 1, 1])
    );
}

fn parameters_may_not_differ_between_architectures(compiler: &Compiler) {
    let source = "#if __CUDA_ARCH__ >= 900\ntypedef float T;\n#else\ntypedef const float T;\n#endif\n\
                  extern \"C\" __global__ void k(T*) {}";
    let script = ["source", "k.cu", source, "architectures", "80,90"];
    Project::new(compiler).refuse(&script, &["k(const float*)", "sm_90", "k(float*)"]);
}
