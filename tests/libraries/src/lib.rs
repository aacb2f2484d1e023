//! The declarations of the functions in `sources`, each checked against its C++ as this compiles.

#![allow(missing_docs, reason = "only the tests use these")]

#[cfg(nvcc)]
pub mod launchers;
#[cfg(cxx)]
pub mod mock;
