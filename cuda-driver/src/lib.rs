//! A safe layer over the CUDA driver API.
