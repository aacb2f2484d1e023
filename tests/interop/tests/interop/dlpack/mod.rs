//! DLPack, against structs that the tests fill in and read by hand.

mod export;
mod import;
mod parking;
