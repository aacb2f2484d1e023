//! The figures as JSON, and as Markdown tables made from that.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use cuda_driver::Driver;
use serde_json::{Value, json};

use crate::measure::{BARE, CUDARC, OURS, Row, Target, Timing, UNTRACKED};
use crate::rig::Rig;

const FORMAT: u64 = 1;

/// The contenders that have a column. Any other shows in the target that names it.
const COLUMNS: [&str; 4] = [OURS, BARE, CUDARC, UNTRACKED];

pub fn whole(rig: &Rig, rows: &[Value]) -> Result<Value> {
    Ok(json!({
        "format": FORMAT,
        "gpu": rig.context.device().name()?,
        "driver": Driver::get()?.version().to_string(),
        "cores": std::thread::available_parallelism()?.get(),
        "rows": rows,
    }))
}

/// JSON with one row to a line.
pub fn text(report: &Value) -> String {
    let rows: Vec<_> = list(&report["rows"]).iter().map(Value::to_string).collect();
    let fields =
        ["format", "gpu", "driver", "cores"].map(|key| format!("\"{key}\":{}", report[key]));
    format!(
        "{{{},\"rows\":[\n{}\n]}}\n",
        fields.join(","),
        rows.join(",\n")
    )
}

pub fn parse(file: &[u8]) -> Result<Value> {
    let report: Value = serde_json::from_slice(&cuda_driver_image::text::decode(file))?;
    let format = &report["format"];
    ensure!(
        format == FORMAT,
        "its format is {format}, and this benchmark reads {FORMAT}; run the benchmark again"
    );
    Ok(report)
}

pub fn row(row: &Row, outcome: &Result<Vec<Timing>>) -> Value {
    let mut value =
        json!({ "name": row.name, "title": row.title, "bytes": row.bytes, "sweep": row.sweep });
    match outcome {
        Ok(timings) => {
            if row.is_memory {
                for timing in timings {
                    value["held_bytes"][timing.contender] = timing.quartiles()[1].into();
                }
            }
            for timing in timings.iter().filter(|_| !row.is_memory) {
                let [low, median, high] = timing.quartiles().map(f64::round);
                value["times"][timing.contender] = json!({ "median_ns": median, "quartiles_ns": [low, high], "samples": timing.samples.len() });
            }
            value["targets"] = row
                .targets
                .iter()
                .filter_map(|target| judge(*target, timings))
                .collect();
        }
        Err(error) => value["error"] = format!("{error:#}").into(),
    }
    value
}

fn judge(target: Target, timings: &[Timing]) -> Option<Value> {
    let timing = |name| timings.iter().find(|timing| timing.contender == name);
    let ours = timing(OURS)?;
    let median = ours.quartiles()[1];
    let (goal, found, met) = match target {
        Target::Within(times, other) | Target::Holds(times, other) => {
            let what = if matches!(target, Target::Holds(..)) {
                "memory"
            } else {
                "time"
            };
            let ratio = ours.over(timing(other)?);
            (
                format!("{what} ≤ {times}x {other}"),
                format!("{ratio:.3}x"),
                ratio <= times,
            )
        }
        Target::WithinPlus(times, other, plus) => {
            let excess = ours.beyond(times, timing(other)?);
            let found = format!(
                "{}{}",
                if excess < 0.0 { "−" } else { "+" },
                duration(excess.abs())
            );
            (
                format!("time ≤ {times}x {other} + {}", duration(plus)),
                found,
                excess <= plus,
            )
        }
        Target::Rate(times, other) => {
            let ratio = timing(other)?.over(ours);
            (
                format!("rate ≥ {times}x {other}"),
                format!("{ratio:.2}x"),
                ratio >= times,
            )
        }
        Target::Beside(other) => (
            format!("(beside {other})"),
            format!("({:.3}x)", ours.over(timing(other)?)),
            true,
        ),
        Target::Under(limit) => (
            format!("time < {}", duration(limit)),
            duration(median),
            median < limit,
        ),
    };
    Some(json!({ "goal": goal, "found": found, "met": met }))
}

/// The main table, and one for each sweep over sizes.
pub fn tables(report: &Value) -> Result<String> {
    let mut out = format!(
        "{}, driver for CUDA {}, {} cores. Medians, ± half the interquartile range.\n",
        string(&report["gpu"])?,
        string(&report["driver"])?,
        report["cores"]
    );
    for rows in list(&report["rows"]).chunk_by(|a, b| a["sweep"] == b["sweep"]) {
        let heading = rows[0]["sweep"].as_str().unwrap_or("Work");
        writeln!(
            out,
            "\n| {heading} | {} | Target | Result |",
            COLUMNS.join(" | ")
        )?;
        writeln!(out, "|---|{}---|---|", "--:|".repeat(COLUMNS.len()))?;
        for row in rows {
            let (mut goals, mut results) = (Vec::new(), Vec::new());
            for target in list(&row["targets"]) {
                let verdict = if target["met"] == true {
                    ""
                } else {
                    " **missed**"
                };
                goals.push(string(&target["goal"])?);
                results.push(format!("{}{verdict}", string(&target["found"])?));
            }
            results.extend(
                row["error"]
                    .as_str()
                    .map(|error| format!("**failed**: {error}")),
            );
            let cells = COLUMNS.map(|name| match row["held_bytes"][name].as_f64() {
                Some(bytes) => format!("{:.0} MiB", bytes / f64::from(1 << 20)),
                None => cell(&row["times"][name], row["bytes"].as_f64()).unwrap_or_default(),
            });
            let title = string(&row["title"])?;
            writeln!(
                out,
                "| {title} | {} | {} | {} |",
                cells.join(" | "),
                goals.join("; "),
                results.join("; ")
            )?;
        }
    }
    Ok(out)
}

fn cell(timing: &Value, bytes: Option<f64>) -> Option<String> {
    let (median, quartiles) = (timing["median_ns"].as_f64()?, &timing["quartiles_ns"]);
    let spread = (quartiles[1].as_f64()? - quartiles[0].as_f64()?) / 2.0 / median * 100.0;
    Some(match bytes {
        Some(bytes) if bytes >= f64::from(1 << 20) => {
            format!("{:.1} GB/s ±{spread:.0}%", bytes / median)
        }
        _ => format!("{} ±{spread:.0}%", duration(median)),
    })
}

/// With three significant digits.
fn duration(nanoseconds: f64) -> String {
    let (value, unit) = match nanoseconds {
        ..1e3 => return format!("{nanoseconds:.0} ns"),
        ..1e6 => (nanoseconds / 1e3, "µs"),
        _ => (nanoseconds / 1e6, "ms"),
    };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> Result<&str> {
    value
        .as_str()
        .with_context(|| format!("found {value} where text belongs"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table_of(targets: &[Target]) -> String {
        let timing = |contender, median| Timing {
            contender,
            samples: vec![0.9 * median, median, 1.1 * median],
        };
        let definition = Row::new("work", "Some work", targets, |_| Ok(Vec::new()));
        let figures = row(
            &definition,
            &Ok(vec![timing(OURS, 2100.0), timing(BARE, 2000.0)]),
        );
        let report = json!({ "format": FORMAT, "gpu": "G", "driver": "13.0", "cores": 2, "rows": [figures] });
        let saved = format!("\u{feff}{}", text(&report).replace('\n', "\r\n"));
        tables(&parse(saved.as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn each_kind_of_target_is_met_or_missed() {
        use Target::{Rate, Under, Within, WithinPlus};
        let met = table_of(&[
            Within(1.06, BARE),
            WithinPlus(1.0, BARE, 150.0),
            Rate(0.95, BARE),
            Under(2200.0),
        ]);
        assert!(
            met.contains("| 2.10 µs ±10% | 2.00 µs ±10% |") && !met.contains("missed"),
            "{met}"
        );
        let missed = table_of(&[
            Within(1.03, BARE),
            WithinPlus(1.0, BARE, 50.0),
            Rate(0.98, BARE),
            Under(2000.0),
        ]);
        assert_eq!(missed.matches("missed").count(), 4, "{missed}");
    }

    #[test]
    fn memory_is_shown_in_mebibytes() {
        let mut definition = Row::new("held", "Held", &[Target::Holds(1.1, BARE)], |_| {
            Ok(Vec::new())
        });
        definition.is_memory = true;
        let held = |contender, mebibytes: u32| Timing {
            contender,
            samples: vec![f64::from(mebibytes << 20)],
        };
        let figures = row(&definition, &Ok(vec![held(OURS, 1024), held(BARE, 512)]));
        let table = tables(&json!({ "gpu": "G", "driver": "13.0", "rows": [figures] })).unwrap();
        assert!(
            table.contains("| 1024 MiB | 512 MiB |") && table.contains("2.000x **missed**"),
            "{table}"
        );
    }

    #[test]
    fn another_format_is_refused() {
        let error = parse(br#"{"format": 2}"#).unwrap_err().to_string();
        assert!(error.contains("its format is 2"), "{error}");
    }
}
