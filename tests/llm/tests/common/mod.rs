//! Generated models, and what they should compute.

#![allow(dead_code, reason = "neither test binary uses all of it")]

pub mod reference;
pub mod tiny;

use std::fmt::Debug;

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from: {text}");
    }
}

#[track_caller]
pub fn assert_error<T: Debug>(result: anyhow::Result<T>, parts: &[&str]) {
    assert_says(&format!("{:#}", result.expect_err("it succeeded")), parts);
}
