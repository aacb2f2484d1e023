//! A small inference engine for Llama-shaped models, on the public API of `cuda-driver` alone.
//!
//! A [`Checkpoint`] is a model on disk, a [`Model`] is one rank's share of it on a GPU, and an [`Engine`] runs requests
//! on that. It works on tokens; the program `llm` adds the hub and the tokenizer. `README.md` says in which order to read it.

mod cache;
mod checkpoint;
mod config;
mod engine;
pub mod files;
mod kernels;
mod model;
mod weights;

pub use checkpoint::Checkpoint;
pub use config::Config;
pub use engine::{Engine, Output};
pub use model::Model;
