//! A simulated CUDA driver for tests.

pub mod ptx;
