//! Turns the code blocks of every Markdown page into tests, as `contributing/testing.md` describes.
//!
//! After editing a kernel: `CUDA_DRIVER_PREBUILT=update cargo build -p cuda-docs`.

mod page;
mod rust;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use cuda_driver_build::Kernels;

use self::page::Kind;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const ROOT: &str = "../..";

fn main() -> ExitCode {
    let Err(error) = generate() else {
        return ExitCode::SUCCESS;
    };
    eprintln!("{error}");
    ExitCode::FAILURE
}

fn generate() -> Result {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let (mut modules, mut failing, mut sources) = (String::new(), String::new(), BTreeMap::new());
    for path in pages()? {
        let name = path.strip_prefix(ROOT)?.to_string_lossy();
        let text = read(&path).ok_or_else(|| format!("cannot read {name}"))?;
        let blocks = page::blocks(&text, |file| read(&Path::new(ROOT).join(file)));
        for block in blocks.map_err(|error| format!("{name}:{error}"))? {
            match &block.kind {
                Kind::Kernels(file) => {
                    let earlier = sources.insert(file.clone(), block.code.clone());
                    if earlier.is_some_and(|earlier| earlier != block.code) {
                        Err(format!(
                            "{name}:{}: another block is `{file}` too",
                            block.line
                        ))?;
                    }
                }
                Kind::Rust(options) => {
                    // Each has its own file, so that rustc's messages name the page and the line.
                    let module = rust::module_name(&name, block.line);
                    let file = out.join(format!("{module}.rs"));
                    fs::write(&file, rust::module(&block, options))?;
                    modules += &format!("#[path = {file:?}] mod {module};\n");
                    failing.extend(rust::failing_doctest(&module, &block, options));
                }
            }
        }
    }
    fs::write(out.join("blocks.rs"), modules)?;
    fs::write(out.join("compile_fail.rs"), failing)?;

    let mut kernels = Kernels::new();
    for (file, text) in sources {
        kernels.source(file, text);
    }
    kernels.files(files_under("kernels".as_ref(), "cu")?);
    Ok(kernels.compiler("clang-19").prebuilt("prebuilt").build()?)
}

/// Every README of the root and of the packages in it, `CONTRIBUTING.md`, and all of `docs/` and `contributing/`.
fn pages() -> Result<Vec<PathBuf>> {
    let mut pages = Vec::from(["README.md", "CONTRIBUTING.md"].map(|it| Path::new(ROOT).join(it)));
    for entry in fs::read_dir(ROOT)? {
        pages.push(entry?.path().join("README.md"));
    }
    pages.retain(|page| page.is_file());
    for folder in ["docs", "contributing"] {
        pages.extend(files_under(&Path::new(ROOT).join(folder), "md")?);
    }
    pages.sort();
    Ok(pages)
}

fn files_under(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_under(&path, extension)?);
        } else if path.extension().is_some_and(|it| it == extension) {
            files.push(path);
        }
    }
    Ok(files)
}

/// A file's text, if there is such a file, which Cargo then watches.
fn read(path: &Path) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    println!("cargo::rerun-if-changed={}", path.display());
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
