//! Capturing and replaying.

mod caches;
mod default_streams;
pub mod foreign;
mod leases;
mod operations;
mod parallel;
mod raw_calls;
mod replay;
mod sharing;
mod temporaries;
mod timing;
mod unreplayed;
mod update;
