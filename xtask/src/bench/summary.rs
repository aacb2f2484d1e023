//! Picks the few figures that the README and the manual show.

use anyhow::{Context, Result};
use serde_json::Value;

use super::chart::{SERIES, median, rate};

/// The README's rows, by the benchmark's names for them.
pub const HEADLINE: &[&str] = &[
    "launch-4",
    "function-cublas",
    "allocate-step",
    "upload-256MiB",
    "download-vec-256MiB",
];

/// The rows of the performance page.
pub const MANUAL: &[&str] = &[
    "launch-4",
    "launch-12",
    "launch-4-wrapped",
    "launch-batch",
    "launch-threads",
    "function-cublas",
    "replay-1000",
    "allocate-step",
    "pipeline",
    "pinned-upload",
    "upload-256MiB",
    "download-slice-256MiB",
    "download-vec-256MiB",
];

/// The machine, and a Markdown table of these rows.
pub fn table(report: &Value, names: &[&str]) -> Result<String> {
    let mut table = format!(
        "{}, driver for CUDA {}, {} cores. Medians, with default settings.\n\n| Work | {} |\n|---|{}\n",
        text(report, "gpu")?,
        text(report, "driver")?,
        report["cores"],
        SERIES.map(|(name, _)| name).join(" | "),
        "--:|".repeat(SERIES.len())
    );
    for name in names {
        let mut rows = report["rows"].as_array().into_iter().flatten();
        let row = rows
            .find(|row| row["name"] == *name && row["times"].is_object())
            .with_context(|| format!("the figures have no times for `{name}`; run every row"))?;
        let title = match row["sweep"].as_str() {
            Some(sweep) => format!("{sweep}, {}", text(row, "title")?),
            None => text(row, "title")?.into(),
        };
        let cells = SERIES.map(|(contender, _)| cell(row, contender).unwrap_or_default());
        table += &format!("| {title} | {} |\n", cells.join(" | "));
    }
    Ok(table)
}

/// A copy's rate, or any other row's time with three significant digits.
fn cell(row: &Value, contender: &str) -> Option<String> {
    if let Some(rate) = rate(row, contender) {
        return Some(format!("{rate:.1} GB/s"));
    }
    let (time, unit) = match median(row, contender)? / 1e3 {
        microseconds @ ..1e3 => (microseconds, "µs"),
        microseconds => (microseconds / 1e3, "ms"),
    };
    let decimals = usize::from(time < 100.0) + usize::from(time < 10.0);
    Some(format!("{time:.decimals$} {unit}"))
}

fn text<'a>(value: &'a Value, key: &str) -> Result<&'a str> {
    value[key]
        .as_str()
        .with_context(|| format!("the figures have no `{key}`"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn report() -> Value {
        let time = |nanoseconds: f64| json!({ "median_ns": nanoseconds });
        json!({ "gpu": "G", "driver": "13.0", "cores": 2, "rows": [
            { "name": "step", "title": "A step", "targets": [{ "goal": "less", "met": false }],
              "times": { "cuda-driver": time(3530.0), "bare driver": time(12.5e6) } },
            { "name": "copy", "title": "1 GB", "sweep": "Upload", "bytes": 1e9, "times": { "cudarc": time(1e8) } },
            { "name": "broken", "title": "Broken", "error": "no memory" },
        ] })
    }

    #[test]
    fn the_chosen_rows_show_times_or_rates_and_no_verdict() {
        let table = table(&report(), &["copy", "step"]).unwrap();
        let rows = "| Upload, 1 GB |  |  | 10.0 GB/s |\n| A step | 3.53 µs | 12.5 ms |  |\n";
        assert!(table.ends_with(rows), "{table}");
    }

    #[test]
    fn a_row_that_is_missing_or_failed_is_named() {
        for name in ["absent", "broken"] {
            let error = table(&report(), &[name]).unwrap_err().to_string();
            assert!(error.contains(name), "{error}");
        }
    }
}
