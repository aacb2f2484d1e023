//! Nothing here: the cases are compiled by `tests/compile_fail.rs`.
