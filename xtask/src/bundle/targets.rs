//! Decides what belongs in a bundle, builds it, and gives each file its place.
//!
//! A bundle holds the examples of `cuda-driver`, and the integration tests, examples, benchmarks,
//! binaries and shared libraries of every package that depends on it. A package leaves targets out
//! by listing them as `skip` under `[package.metadata.bundle]`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{cargo, output};

const LIBRARY: &str = "cuda-driver";
const HARNESS: &str = "cuda-harness";

/// Builds the `chosen` packages, or all. Returns each built file with its path in the bundle.
pub fn build(chosen: &[String]) -> Result<Vec<(PathBuf, PathBuf)>> {
    let metadata = output(cargo().args(["metadata", "--format-version=1", "--no-deps"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let members = list(&metadata["packages"]);
    let eligible: Vec<_> = members.iter().filter(|p| is_eligible(p)).collect();
    let names: Vec<_> = eligible.iter().map(|p| name(p)).collect();
    for package in chosen {
        let known = names.contains(&package.as_str());
        ensure!(
            known,
            "cannot bundle `{package}`; the choices are {}",
            names.join(", ")
        );
    }

    let mut flags = BTreeSet::new();
    for package in eligible {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name(package)) {
            flags.extend(selection(package));
        }
    }
    ensure!(!flags.is_empty(), "there is nothing to bundle");
    // `target/bundle`, where the profile would build, is the result's place.
    let messages = output(
        cargo()
            .args([
                "build",
                "--profile=bundle",
                "--target-dir=target/bundle-build",
            ])
            .arg("--message-format=json-render-diagnostics")
            .args(flags),
    )?;

    let mut artifacts = Vec::new();
    for line in messages.lines().filter(|line| line.starts_with('{')) {
        let message: Value = serde_json::from_str(line)?;
        let package = members.iter().find(|p| p["id"] == message["package_id"]);
        if let Some(package) = package
            && message["reason"] == "compiler-artifact"
        {
            artifacts.extend(placed(package, &message)?);
        }
    }
    artifacts.sort_by(|a, b| a.1.cmp(&b.1));
    Ok(artifacts)
}

fn is_eligible(package: &Value) -> bool {
    let uses_library = |dependency| matches!(name(dependency), LIBRARY | HARNESS);
    let is_unpublished = package["publish"].as_array().is_some_and(Vec::is_empty);
    name(package) == LIBRARY
        || is_unpublished && list(&package["dependencies"]).iter().any(uses_library)
}

/// The options with which cargo builds this package's part.
fn selection(package: &Value) -> Vec<String> {
    let mut flags = Vec::new();
    for target in list(&package["targets"]) {
        let is_library = name(package) == LIBRARY;
        let flag = match kind(target) {
            _ if is_skipped(package, target) => continue,
            kind if is_library && kind != "example" => continue,
            "cdylib" => "--lib".to_owned(),
            kind @ ("bench" | "bin" | "example" | "test") => format!("--{kind}={}", name(target)),
            _ => continue,
        };
        let features = list(&target["required-features"])
            .iter()
            .filter_map(Value::as_str);
        flags.extend(features.map(|feature| format!("--features={}/{feature}", name(package))));
        flags.extend([flag, format!("--package={}", name(package))]);
    }
    flags
}

/// Helpers and libraries lie one folder above the tests, as they do under cargo.
fn placed(package: &Value, artifact: &Value) -> Result<Option<(PathBuf, PathBuf)>> {
    let target = &artifact["target"];
    let is_shared_library = |file: &&Value| file.as_str().is_some_and(|file| file.ends_with(".so"));
    let file = match kind(target) {
        "cdylib" => list(&artifact["filenames"]).iter().find(is_shared_library),
        _ => artifact.get("executable"),
    };
    let Some(file) = file.and_then(Value::as_str).map(PathBuf::from) else {
        return Ok(None);
    };
    let place = match kind(target) {
        _ if is_skipped(package, target) => return Ok(None),
        "test" => Path::new("tests").join(format!("{}.{}", name(package), name(target))),
        "example" => Path::new("examples").join(name(target)),
        "bench" => Path::new("bench").join(name(target)),
        "bin" if name(package).ends_with("bench") => Path::new("bench").join(name(target)),
        _ => file.file_name().context("cargo named no file")?.into(),
    };
    Ok(Some((file, place)))
}

fn is_skipped(package: &Value, target: &Value) -> bool {
    list(&package["metadata"]["bundle"]["skip"]).contains(&target["name"])
}

fn kind(target: &Value) -> &str {
    let mut kinds = list(&target["kind"]).iter().filter_map(Value::as_str);
    kinds
        .find(|kind| !matches!(*kind, "lib" | "rlib"))
        .unwrap_or("lib")
}

fn name(item: &Value) -> &str {
    item["name"].as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
