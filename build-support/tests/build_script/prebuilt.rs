//! Committed output stands in for a compiler, as long as it is not stale.

use std::{fs, path::Path};

use cuda_driver_build::image::Answer;

use crate::project::{Compiler, KERNEL, Project};

crate::tests! {
    prebuilt_output_of_format_version_1_needs_no_compiler: fake,
    prebuilt_output_of_format_version_2_needs_no_compiler: fake,
    line_endings_do_not_make_prebuilt_output_stale: fake,
    stale_prebuilt_output_is_an_error: fake,
    prebuilt_output_can_be_ignored_or_overridden: fake,
    a_published_crate_is_never_updated: fake,
    prebuilt_output_follows_the_project_to_another_machine: clang nvcc,
}

/// The calls that wrote the fixtures. Never rewrite them: they stand for what users have committed.
const SCRIPT: [&str; 14] = [
    "file",
    "kernels/blas.cu",
    "include",
    "kernels",
    "define",
    "UNROLL",
    "4",
    "instantiate",
    "kernels/blas.cu",
    "scale<real>",
    "architectures",
    "70",
    "prebuilt",
    "prebuilt",
];

/// A copy of the fixture, with each file edited, on a machine with no compiler.
fn checkout(compiler: &Compiler, edit: impl Fn(&Path, String) -> String) -> Project {
    checkout_of("version-1", compiler, edit)
}

fn checkout_of(
    version: &str,
    compiler: &Compiler,
    edit: impl Fn(&Path, String) -> String,
) -> Project {
    let mut project = Project::new(compiler);
    project
        .env("CUDA_DRIVER_COMPILER", "none")
        .env("DOCS_RS", "1");
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(version);
    for folder in ["kernels", "prebuilt"] {
        for entry in fs::read_dir(fixture.join(folder)).unwrap() {
            let path = entry.unwrap().path();
            let text = fs::read_to_string(&path).unwrap().replace('\r', "");
            project.write(path.strip_prefix(&fixture).unwrap(), edit(&path, text));
        }
    }
    project
}

fn prebuilt_output_of_format_version_1_needs_no_compiler(compiler: &Compiler) {
    let project = checkout(compiler, |_, text| text);
    project.build(&SCRIPT);
    let signatures = project.find("kernels/blas.cu").unwrap().signatures;
    let describe = |name| signatures.kernels_named(name)[0].to_string();
    assert_eq!(describe("saxpy"), "saxpy(int, float, const float*, float*)");
    assert_eq!(describe("scale<real>"), "scale<float>(float*, Range)");
    assert_eq!(signatures.variable_named("bias").unwrap().size, 16);
    assert!(project.ptx("kernels/blas.cu").contains(".entry saxpy"));
    // What the kernels do is read from the PTX, since this format does not record it.
    assert_eq!(
        signatures.kernels_named("saxpy")[0].behaviours[0].stores(3, 0),
        Answer::Yes
    );
}

fn prebuilt_output_of_format_version_2_needs_no_compiler(compiler: &Compiler) {
    let project = checkout_of("version-2", compiler, |_, text| text);
    project.build(&SCRIPT);
    let signatures = project.find("kernels/blas.cu").unwrap().signatures;
    let saxpy = &signatures.kernels_named("saxpy")[0].behaviours[0];
    assert_eq!(
        [saxpy.stores(2, 0), saxpy.stores(3, 0)],
        [Answer::No, Answer::Yes]
    );
    assert_eq!(
        signatures.kernels_named("scale<real>")[0].behaviours[0].variables,
        [("bias".into(), Answer::No)]
    );
    assert_eq!(signatures.structs[0].members[1].offset, 4);
}

fn line_endings_do_not_make_prebuilt_output_stale(compiler: &Compiler) {
    let project = checkout(compiler, |_, text| {
        format!("\u{FEFF}{}", text.replace('\n', "\r\n"))
    });
    project.build(&SCRIPT);
    let ptx = project.ptx("kernels/blas.cu");
    assert!(ptx.is_ascii() && !ptx.contains('\r'));
}

fn stale_prebuilt_output_is_an_error(compiler: &Compiler) {
    let way_out = "CUDA_DRIVER_PREBUILT=update";
    for (extension, cause) in [
        ("cu", "`kernels/blas.cu` has changed"),
        ("h", "`kernels/types.h` has changed"),
        ("ptx", "is not the image"),
    ] {
        let edit = |path: &Path, text| {
            if path.extension().unwrap() == extension {
                text + "// edited"
            } else {
                text
            }
        };
        checkout(compiler, edit).refuse(&SCRIPT, &[cause, way_out]);
    }
    let project = checkout(compiler, |_, text| text);
    project.refuse(
        &[&SCRIPT[..], &["define", "MORE", "1"]].concat(),
        &["settings", way_out],
    );
    project.refuse(
        &[&SCRIPT[..], &["source", "new.cu", KERNEL]].concat(),
        &["`new.cu`", way_out],
    );
}

fn prebuilt_output_can_be_ignored_or_overridden(compiler: &Compiler) {
    let mut project = checkout(compiler, |_, text| text);
    let nvcc = project.install_nvcc("own");
    project
        .unset("CUDA_DRIVER_COMPILER")
        .env("NVCC", &nvcc)
        .build(&SCRIPT);
    assert_eq!(project.take_calls(), [], "fresh output was not used");

    project
        .env("CUDA_DRIVER_COMPILER", nvcc)
        .env("CUDA_DRIVER_ARCHITECTURES", " ")
        .build(&SCRIPT);
    assert!(project.ptx("kernels/blas.cu").contains(".version 99"));
    project
        .write("kernels/blas.cu", KERNEL)
        .refuse(&SCRIPT, &["stale"]);
    project.env("CUDA_DRIVER_PREBUILT", "ignore").build(&SCRIPT);
    project
        .env("CUDA_DRIVER_PREBUILT", "yes")
        .refuse(&SCRIPT, &["`yes`", "`update`"]);
}

fn a_published_crate_is_never_updated(compiler: &Compiler) {
    let mut project = checkout(compiler, |_, text| text);
    project
        .env("CUDA_DRIVER_PREBUILT", "update")
        .refuse(&SCRIPT, &["no CUDA compiler"]);
    project.write("Cargo.toml.orig", "").build(&SCRIPT);

    // Nor is Cargo's checkout of a git dependency.
    let mut checkout = Project::named(compiler, "git/checkouts/dependency");
    let home = checkout.outside("");
    checkout
        .env("CARGO_HOME", home)
        .env("CUDA_DRIVER_PREBUILT", "update");
    checkout.refuse(
        &["source", "k.cu", KERNEL, "prebuilt", "prebuilt"],
        &["stale"],
    );
    assert!(!checkout.root.join("prebuilt").exists());
}

fn prebuilt_output_follows_the_project_to_another_machine(compiler: &Compiler) {
    let source = "#include <stdint.h>\n#include <library.h>\n#include \"../../common.h\"\n__global__ void k(T*) {}";
    let [mut author, mut user] = ["author", "user"].map(|name| Project::named(compiler, name));
    let libraries = [&author, &user].map(|project| {
        project
            .write("kernels/k.cu", source)
            .write("../common.h", "typedef U T;");
        project.outside("library").display().to_string()
    });
    let [write, read] = libraries.each_ref().map(|library| {
        [
            "file",
            "kernels/k.cu",
            "include",
            library,
            "architectures",
            "80",
            "prebuilt",
            "prebuilt",
        ]
    });
    author.write("../library/library.h", "typedef int32_t U;");
    author.env("CUDA_DRIVER_PREBUILT", "update").build(&write);
    fs::rename(author.root.join("prebuilt"), user.root.join("prebuilt")).unwrap();

    user.env("CUDA_DRIVER_COMPILER", "none").build(&read);
    let [built, found] = [&author, &user].map(|project| project.find("kernels/k.cu").unwrap());
    assert_eq!(
        fs::read(built.image).unwrap(),
        fs::read(found.image).unwrap()
    );
    assert_eq!(built.signatures, found.signatures);
    user.write("../common.h", "typedef float T;")
        .refuse(&read, &["common.h` has changed"]);
    user.write("../common.h", "typedef U T;")
        .write("../library/library.h", "typedef float U;");
    user.refuse(&read, &["library.h` has changed"]);
}
