//! The pages' `compile_fail` blocks, as doctests. All other blocks are in `tests/pages.rs`.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/compile_fail.rs"));
