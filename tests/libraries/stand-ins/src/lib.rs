//! A shared library that stands in for cuBLAS and NCCL on the simulator.
//!
//! It has their ways where those matter to a caller: destroying a handle synchronises the device, setting the stream
//! forgets the workspace, and NCCL's work is only queued some time after its group has ended.

#![allow(non_snake_case, reason = "the names are NVIDIA's")]

mod cublas;
mod driver;
mod nccl;
mod peer;
