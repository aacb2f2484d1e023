//! The features `cublas` and `nccl`, outside the crate that they belong to. If this compiles, they use nothing private.

include!(concat!(env!("OUT_DIR"), "/modules.rs"));
