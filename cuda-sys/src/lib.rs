//! Bindings to the CUDA driver API, loaded at run time.
