//! Runs `Kernels` and `Functions` as a build script would, in a process of its own.
//!
//! A test that needs a compiler is ignored where that compiler is missing, unless `CI` is set,
//! which makes it fail. The others use a stand-in for nvcc.

mod behaviour;
mod compiling;
mod functions;
mod headers;
mod linking;
mod loading;
mod prebuilt;
mod project;
mod rebuilding;
mod roles;
mod settings;
mod signatures;
mod speed;
#[cfg(unix)]
mod toolchains;

use std::{env, process::ExitCode};

use libtest_mimic::{Arguments, Trial};
use project::Compiler;

/// A test, and which compilers it runs with.
struct Test {
    name: &'static str,
    body: fn(&Compiler),
    compilers: &'static [&'static str],
}

/// Lists a module's tests, each with the compilers that it runs with.
macro_rules! tests {
    ($($name:ident: $($compiler:ident)+,)*) => {
        pub const TESTS: &[crate::Test] = &[$(crate::Test {
            name: stringify!($name),
            body: $name,
            compilers: &[$(stringify!($compiler)),+],
        }),*];
    };
}
use tests;

fn main() -> ExitCode {
    if let Some(code) = roles::play() {
        return code;
    }
    let required = env::var_os("CI").is_some();
    let modules = [
        behaviour::TESTS,
        compiling::TESTS,
        functions::TESTS,
        headers::TESTS,
        linking::TESTS,
        loading::TESTS,
        prebuilt::TESTS,
        rebuilding::TESTS,
        settings::TESTS,
        signatures::TESTS,
        speed::TESTS,
        #[cfg(unix)]
        toolchains::TESTS,
    ];
    let mut trials = Vec::new();
    for kind in [
        "fake",
        "host",
        "host_clang",
        "clang",
        "recent_clang",
        "clang_and_nvcc",
        "nvcc",
    ] {
        let compiler = Compiler::find(kind);
        for test in modules
            .into_iter()
            .flatten()
            .filter(|test| test.compilers.contains(&kind))
        {
            let (compiler, ignored) = (compiler.clone(), compiler.is_none() && !required);
            let trial = Trial::test(format!("{kind}::{}", test.name), move || {
                (test.body)(&compiler.ok_or(format!(
                    "there is no {kind}, and with `CI` set no test is skipped"
                ))?);
                Ok(())
            });
            trials.push(trial.with_ignored_flag(ignored));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
