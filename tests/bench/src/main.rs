//! Times the safe API beside the bare driver and cudarc, in one process. See `contributing/benchmarks.md`.

mod libraries;
mod measure;
mod report;
mod rig;
mod rows;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use serde_json::Value;

use self::rig::Rig;

/// Times the safe API beside the bare driver and cudarc.
#[derive(Parser)]
struct Options {
    /// Also write the figures to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Verify every row once at a small size, and time nothing; this works on the simulator
    #[arg(long, conflicts_with = "json")]
    check: bool,
    /// Print the tables of an earlier run's file
    #[arg(long, value_name = "FILE")]
    table: Option<PathBuf>,
    /// Run only the rows whose name holds one of these
    #[arg(value_name = "PART")]
    filters: Vec<String>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let Some(file) = &options.table else {
        return run(&options);
    };
    let read = || report::tables(&report::parse(&std::fs::read(file)?)?);
    print!(
        "{}",
        read().with_context(|| format!("cannot read {}", file.display()))?
    );
    Ok(())
}

fn run(options: &Options) -> Result<()> {
    let mut rows = rows::all(options.check);
    if !options.filters.is_empty() {
        let names: Vec<_> = rows.iter().map(|row| row.name.clone()).collect();
        rows.retain(|row| options.filters.iter().any(|part| row.name.contains(part)));
        ensure!(
            !rows.is_empty(),
            "no row matches; the rows are {}",
            names.join(", ")
        );
    }
    let rig = Rig::new(options.check)?;
    rows.retain(|row| !row.needs_gpu || rig.cudarc.is_some());
    let (mut figures, mut failed) = (Vec::<Value>::new(), Vec::new());
    for row in &rows {
        let start = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| measure::row(row, &rig)))
            .unwrap_or_else(|_| Err(anyhow!("it panicked")));
        figures.push(report::row(row, &outcome));
        match &outcome {
            Ok(_) if options.check => eprintln!("{}: verified", row.name),
            Ok(_) => eprintln!(
                "{}: verified and timed in {:.1?}",
                row.name,
                start.elapsed()
            ),
            Err(error) => {
                eprintln!("{}: {error:#}", row.name);
                failed.push(row.name.as_str());
            }
        }
        // After each row, so that a run that is cut short leaves its figures.
        if let Some(file) = &options.json {
            let text = report::text(&report::whole(&rig, &figures)?);
            std::fs::write(file, text)
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
    }
    if !options.check {
        print!("{}", report::tables(&report::whole(&rig, &figures)?)?);
    }
    ensure!(
        failed.is_empty(),
        "these rows failed: {}",
        failed.join(", ")
    );
    Ok(())
}
