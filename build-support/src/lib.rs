//! Builds CUDA kernels from a build script.
