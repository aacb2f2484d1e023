//! Copies, fills and downloads.

mod advice;
pub(crate) mod download;
mod fill;
mod foreign_capture;
mod linear;
mod other_context;
pub(crate) mod rectangle;
mod transfer;
