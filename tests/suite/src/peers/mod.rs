//! Memory of another context than the stream's.

mod access;
mod copies;
