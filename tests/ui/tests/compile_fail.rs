//! Each case under `cases` fails to compile with the messages in the `.stderr` file beside it.
//! `TRYBUILD=overwrite` rewrites those files.

/// These messages are the macro's own.
#[test]
fn wrong_declarations_are_explained() {
    trybuild::TestCases::new().compile_fail("cases/macro/*.rs");
}

#[test]
#[cfg_attr(not(cxx), ignore = "needs a C++ compiler")]
fn functions_that_differ_from_their_header_are_explained() {
    trybuild::TestCases::new().compile_fail("cases/header/*.rs");
}

/// These are worded partly by rustc, and differently by each version.
#[rustversion::attr(
    not(stable(1.95)),
    ignore = "the expected messages are those of Rust 1.95"
)]
#[test]
fn the_compiler_refuses_what_the_macro_cannot_see() {
    trybuild::TestCases::new().compile_fail("cases/rustc/*.rs");
}

#[rustversion::not(stable(1.95))]
#[test]
fn with_ci_set_those_cases_are_not_skipped() {
    assert!(
        std::env::var_os("CI").is_none(),
        "the expected messages are those of Rust 1.95; use it, or update them and the version here"
    );
}
