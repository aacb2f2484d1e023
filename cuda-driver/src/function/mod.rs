//! Other libraries' C functions as ordered operations.
//!
//! `#[functions]` generates a method for each. It hands its arguments to an `Invocation`, which checks them and submits
//! the call like a launch, or adds it to a [`Group`]. `library` finds the function, and `passing` lays out structs.
//! A [`Handle`] is a resource with no memory, so that its calls take turns.

mod checked;
mod group;
mod handle;
mod idle;
mod invocation;
mod library;
pub(crate) mod macros;
mod passing;
pub(crate) mod search;
mod status;
mod watch;

pub use self::group::Group;
pub use self::handle::{Binding, Handle};
pub use self::status::Status;

/// What the output of `#[functions]` refers to. It can change in any release.
pub mod private {
    pub use super::invocation::Invocation;
    pub use super::library::{DeclaredFunction, Functions};
    pub use super::passing::{Carrier, Carry};
    pub use super::search::library_folders;
    pub use super::status::check_status;
}
