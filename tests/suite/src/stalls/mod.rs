//! Nobody waits for a stranger.

mod dam;
mod full_queue;
mod waiters;
