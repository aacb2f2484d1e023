//! A build that succeeds loads: on the architectures that it names, and on the oldest driver that can run it.

use std::{fs, process::Command};

use cuda_driver_build::{Format, image::Image};

use crate::project::{Compiler, KERNEL, Project, directives, succeeded};

crate::tests! {
    ptx_has_the_version_of_the_oldest_driver_that_can_run_it: nvcc,
    a_fatbin_holds_what_each_spelling_asks_for: nvcc,
    a_launchers_ptx_suits_drivers_older_than_its_nvcc: nvcc,
    an_instruction_that_is_too_new_names_architectures: clang nvcc,
    a_kernel_over_a_limit_of_the_gpu_does_not_build: nvcc,
    flags_that_choose_architectures_are_obeyed_or_refused: clang nvcc,
    groups_of_architectures_are_those_of_the_compiler: fake,
    ptx_covers_every_architecture_or_is_refused: clang nvcc,
    debug_output_with_an_assert_assembles: clang_and_nvcc,
    clangs_everyday_names_assemble: clang_and_nvcc,
}

const REDUX: &str = r#"extern "C" __global__ void k(unsigned* y) {
    asm volatile("redux.sync.add.u32 %0, %1, 0xffffffff;" : "=r"(y[0]) : "r"(y[1]));
}"#;

/// Each entry of the first fatbin in `bytes`, as `sm_80` or as `compute_80 8.0`. No driver may lack its compression.
pub fn entries(bytes: &[u8]) -> Vec<String> {
    let field = |bytes: &[u8], at: usize| {
        u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize
    };
    let start = bytes
        .windows(8)
        .position(|it| it == [0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0]);
    let fatbin = &bytes[start.expect("there is no fatbin")..];
    let (mut rest, mut found) = (&fatbin[16..][..field(fatbin, 8)], Vec::new());
    while !rest.is_empty() {
        assert_eq!(
            field(rest, 40) & 0x8000,
            0,
            "drivers before 12.4 have no Zstandard"
        );
        let (version, architecture) = (field(rest, 24), field(rest, 28));
        found.push(match rest[0] {
            1 => format!(
                "compute_{architecture} {}.{}",
                version >> 16,
                version & 0xFFFF
            ),
            _ => format!("sm_{architecture}"),
        });
        rest = &rest[field(rest, 4) + field(rest, 8)..];
    }
    found.sort();
    found
}

pub fn image(project: &Project, file: &str) -> Vec<u8> {
    fs::read(project.find(file).unwrap().image).unwrap()
}

/// Has the assembler of the nvcc that the tests use compile a source's PTX, as a driver would.
#[track_caller]
pub fn assemble(project: &Project, file: &str) {
    let nvcc = Compiler::find("nvcc").and_then(|it| it.program).unwrap();
    project.write("image.ptx", project.ptx(file));
    let mut command = Command::new(nvcc);
    command
        .current_dir(&project.root)
        .args(["--cubin", "-arch=sm_90", "image.ptx"]);
    succeeded(command.output().unwrap());
}

fn ptx_has_the_version_of_the_oldest_driver_that_can_run_it(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.build(&["source", "k.cu", KERNEL, "flag", "-Werror=all-warnings"]);
    assert!(project.ptx("k.cu").contains("\n.version 8.0\n"));

    // These came with PTX 8.1, so the first release of CUDA 12 refuses them.
    let newer = [
        r#"extern "C" __global__ void k(unsigned* y) { asm volatile("mov.u32 %0, %%aggr_smem_size;" : "=r"(*y)); }"#,
        r#"struct Large { int n[2000]; }; extern "C" __global__ void k(Large x, int* y) { *y = x.n[*y]; }"#,
    ];
    let version = Command::new(compiler.program.as_ref().unwrap())
        .arg("--version")
        .output();
    let is_first = String::from_utf8_lossy(&version.unwrap().stdout).contains("release 12.0");
    for source in newer {
        let script = ["source", "k.cu", source, "architectures", "90", "ptx"];
        if is_first {
            project.refuse(&script, &["cannot build `k.cu`"]);
        } else {
            project.build(&script);
            assert!(project.ptx("k.cu").contains("\n.version 8.1\n"), "{source}");
        }
    }
}

fn a_fatbin_holds_what_each_spelling_asks_for(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.build(&[
        "source",
        "k.cu",
        KERNEL,
        "architectures",
        "80-real;8.6+PTX,89-virtual",
    ]);
    let fatbin = image(&project, "k.cu");
    assert_eq!(
        entries(&fatbin),
        ["compute_86 8.0", "compute_89 8.0", "sm_80", "sm_86"]
    );

    // What a driver is offered if it cannot read the machine code.
    let Some(Image::Binary { words, .. }) = Image::new(&fatbin).unwrap().without_machine_code()
    else {
        panic!("it has PTX");
    };
    let rest = Vec::from_iter(words.iter().flat_map(|it| it.to_ne_bytes()));
    assert_eq!(entries(&rest), ["compute_86 8.0", "compute_89 8.0"]);
    assert!(Image::new(&rest).unwrap().without_machine_code().is_none());
}

fn a_launchers_ptx_suits_drivers_older_than_its_nvcc(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.write(
        "f.cu",
        format!("{KERNEL}extern \"C\" void launch(int* out) {{ k<<<1, 1>>>(out); }}"),
    );
    project.build(&["functions", "file", "f.cu"]);
    let cache = fs::read_dir(project.out_dir.join("cuda-driver-functions-cache")).unwrap();
    let mut paths = cache.map(|it| it.unwrap().path());
    let archive = paths.find(|it| it.extension().is_some_and(|it| it == "a"));
    let archive = fs::read(archive.unwrap()).unwrap();
    assert!(matches!(&entries(&archive)[..], [only] if only.ends_with(" 8.0")));
    assert!(String::from_utf8_lossy(&archive).contains(".version 8.0\n"));

    project.write("f.cu", REDUX).refuse(
        &["functions", "file", "f.cu"],
        &["redux", "`architectures`"],
    );
}

fn an_instruction_that_is_too_new_names_architectures(compiler: &Compiler) {
    let project = Project::new(compiler);
    for architectures in ["", "75,80", "75-virtual"] {
        let script = ["source", "k.cu", REDUX, "architectures", architectures];
        project.refuse(&script, &["redux", "sm_80", "`architectures`"]);
    }
    project.build(&["source", "k.cu", REDUX, "architectures", "80"]);
}

fn a_kernel_over_a_limit_of_the_gpu_does_not_build(compiler: &Compiler) {
    let project = Project::new(compiler);
    let shared = "__global__ void k(int* i) { __shared__ int s[20000]; s[i[0]] = 1; __syncthreads(); i[0] = s[i[1]]; }";
    project.refuse(&["source", "k.cu", shared], &["too much shared"]);
    let constant =
        "__constant__ int a[10000], b[10000]; __global__ void k(int* i) { *i = a[*i] + b[*i]; }";
    project.refuse(&["source", "k.cu", constant], &["too much", "constant"]);
}

fn flags_that_choose_architectures_are_obeyed_or_refused(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    let source = ["source", "k.cu", REDUX];
    let spellings: [&[&str]; 3] = [
        &["flag", "-arch=sm_90"],
        &[
            "nvcc_flag",
            "-arch",
            "nvcc_flag",
            "compute_90",
            "clang_flag",
            "--cuda-gpu-arch=sm_90",
        ],
        &[
            "flag",
            "-gencode",
            "flag",
            "arch=compute_90,code=[sm_90,compute_90]",
        ],
    ];
    for flags in spellings {
        let output = project.build(&[&source, flags, &["ptx"]].concat());
        assert!(project.ptx("k.cu").contains(".target sm_90"), "{flags:?}");
        assert_eq!(directives(&output, "warning"), [""; 0]);
    }
    for flag in ["-code=sm_90", "-gencode=arch=compute_80,code=sm_90"] {
        project.refuse(
            &[&source[..], &["flag", flag]].concat(),
            &["cannot obey", "`architectures`"],
        );
    }
    if compiler.is_nvcc {
        project
            .env("NVCC_APPEND_FLAGS", "-lineinfo -arch=sm_86")
            .build(&source);
        assert_eq!(
            entries(&image(&project, "k.cu")),
            ["compute_86 8.0", "sm_86"]
        );
    }
}

fn groups_of_architectures_are_those_of_the_compiler(compiler: &Compiler) {
    let mut project = Project::new(compiler);
    let assembled = |project: &Project, group| {
        let output = project.build(&["source", "k.cu", KERNEL, "architectures", group]);
        let calls = project.take_calls();
        let words = calls
            .iter()
            .filter(|(_, it)| it.contains(".ptx -o"))
            .flat_map(|(_, it)| it.split(' '));
        let codes = words.filter_map(|it| Some(it.split_once(",code=")?.1.to_owned()));
        (
            Vec::from_iter(codes),
            directives(&output, "warning").concat(),
        )
    };
    assert_eq!(
        assembled(&project, "all").0,
        ["[sm_990,compute_990]", "sm_995", "[sm_1000,compute_1000]"]
    );
    assert_eq!(
        assembled(&project, "all-major").0,
        ["[sm_990,compute_990]", "[sm_1000,compute_1000]"]
    );
    assert!(assembled(&project, "native").1.contains("no GPU was found"));
    assert_eq!(project.find("k.cu").unwrap().format, Format::Ptx);
    assert_eq!(
        assembled(project.env("NATIVE_GPU", "995"), "native").0,
        ["[sm_995,compute_995]"]
    );
}

fn ptx_covers_every_architecture_or_is_refused(compiler: &Compiler) {
    let project = Project::new(compiler);
    let script = |list| ["source", "k.cu", KERNEL, "architectures", list, "ptx"];
    project.refuse(&script("90a,100"), &["sm_90a", "sm_100", "`architectures`"]);
    project.refuse(&script("100f,120"), &["sm_100f", "sm_120"]);
    project.build(&script("90a,80,100"));
    assert!(project.ptx("k.cu").contains(".target sm_80"));
}

fn debug_output_with_an_assert_assembles(compiler: &Compiler) {
    let project = Project::new(compiler);
    let source = "#include <assert.h>
        extern \"C\" __global__ void k(int n) { const int table[] = {1, 2, 3}; assert(table[dim3(threadIdx).x] < n); }";
    project.build(&["source", "k.cu", source, "debug"]);
    assert!(project.ptx("k.cu").contains(".debug_info"));
    assemble(&project, "k.cu");
}

fn clangs_everyday_names_assemble(compiler: &Compiler) {
    let project = Project::new(compiler);
    project.build(&["source", "k.cu", include_str!("../sources/builtins.cu")]);
    assemble(&project, "k.cu");
}
