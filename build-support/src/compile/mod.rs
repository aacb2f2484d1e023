//! From `.cu` files to images and signature files.
//!
//! [`builder`] collects the settings and [`plan`] checks them. For each source, [`unit`] preprocesses
//! it to learn what it depends on, compiles it unless the result is cached, and has [`probe`] ask the
//! compiler for the true signatures. [`prebuilt`] stands in for all that where output is committed.

mod architecture;
mod builder;
mod cargo;
mod clang;
mod compiler;
mod hash;
mod jobs;
mod nvcc;
mod output;
mod plan;
mod prebuilt;
mod preprocessed;
mod probe;
mod scratch;
mod search;
mod union;
mod unit;

pub use builder::Kernels;
