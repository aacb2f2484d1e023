//! Writes the Rust that compiles and runs one block.

use crate::page::{Block, ERROR_MARK, is_program};

/// Examples leave things unused, and leave the proof of their `unsafe` to the text around them.
const ALLOW: &str =
    "#![allow(unused, missing_docs, clippy::all, clippy::undocumented_unsafe_blocks)]";

pub fn module_name(page: &str, line: usize) -> String {
    let page = page.trim_end_matches(".md").to_lowercase();
    let page = page.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{page}_line_{line}")
}

/// The block as a module, with a test that runs it unless its options say otherwise.
pub fn module(block: &Block, options: &[String]) -> String {
    if options.iter().any(|option| option == "compile_fail") {
        // The rest has to compile, or the doctest could fail for any reason at all.
        let rest = block.code.lines().filter(|line| !line.contains(ERROR_MARK));
        return program(&rest.collect::<Vec<_>>().join("\n"));
    }
    let mut module = program(&block.code);
    if options.iter().all(|option| option != "no_run") {
        module += &format!(
            "#[cuda_harness::cuda_test({}, when(crate::kernels_can_run, \"nvcc's output needs a GPU\"))]
             fn runs() -> cuda_harness::TestResult {{ cuda_harness::Outcome::into_result(main()) }}",
            options.join(", ")
        );
    }
    module
}

/// An empty module whose doctest is the block, if that must not compile.
pub fn failing_doctest(module: &str, block: &Block, options: &[String]) -> Option<String> {
    let doctest = format!("```compile_fail\n{}```", program(&block.code));
    (options.iter().any(|option| option == "compile_fail"))
        .then(|| format!("#[doc = {doctest:?}] mod {module} {{}}\n"))
}

/// The code with a `main`, which a fragment gets along with the usual names.
fn program(code: &str) -> String {
    if is_program(code) {
        return format!("{ALLOW}\n{code}\n");
    }
    format!(
        "{ALLOW}
use cuda_driver::*;
fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {{
let context = Context::primary(0)?;
let stream = context.create_stream()?;
{code}
Ok(())
}}
"
    )
}
