//! Runs the benchmark, and writes its figures into the documentation.

mod build_time;
mod chart;
mod kernel_time;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use cuda_driver_image::text;

use crate::{cargo, output, root};

const PAGE: &str = "docs/performance.md";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    run: Run,
    /// Rewrite the tables and the chart of docs/performance.md from this file; with --build-time
    /// or --kernel-time it takes no file, and rewrites that table
    #[arg(long, value_name = "FILE", conflicts_with = "Run")]
    publish: Option<Option<PathBuf>>,
    /// Time a clean debug build beside cudarc's; this needs no GPU
    #[arg(long, conflicts_with = "Run")]
    build_time: bool,
    #[command(flatten)]
    sources: kernel_time::Sources,
}

/// What is passed on to the benchmark.
#[derive(clap::Args)]
struct Run {
    /// Where the figures go [default: target/bench.json]
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Verify every row once at a small size, and time nothing
    #[arg(long, conflicts_with = "json")]
    check: bool,
    /// Print the tables of an earlier run's file
    #[arg(long, value_name = "FILE")]
    table: Option<PathBuf>,
    /// Run only the rows whose name holds one of these
    #[arg(value_name = "PART")]
    filters: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let sources = &options.sources;
    if sources.kernel_time.is_some() {
        match (sources.script, &options.publish) {
            (Some(row), _) => kernel_time::script(sources, row)?,
            (None, None) => print!("{}", kernel_time::table(sources)?),
            (None, Some(_)) => rewrite("kernel time", &kernel_time::table(sources)?)?,
        }
        return Ok(());
    }
    match (options.build_time, &options.publish) {
        (false, None) => measure(&options.run)?,
        (false, Some(Some(file))) => publish(file)?,
        (true, None) => print!("{}", build_time::table()?),
        (true, Some(None)) => rewrite("build time", &build_time::table()?)?,
        (_, Some(_)) => bail!("`--publish` goes with either a file of figures or `--build-time`"),
    }
    Ok(())
}

fn measure(run: &Run) -> Result<()> {
    let mut command = benchmark("release")?;
    if let Some(file) = &run.table {
        command.arg("--table").arg(file);
    } else if run.check {
        command.arg("--check");
    } else {
        fs::create_dir_all(root().join("target"))?;
        let default = root().join("target/bench.json");
        command
            .arg("--json")
            .arg(run.json.as_ref().unwrap_or(&default));
    }
    crate::run(command.args(&run.filters))
}

/// The benchmark's binary, run in the user's folder.
fn benchmark(profile: &str) -> Result<Command> {
    let mut command = cargo();
    command.current_dir(std::env::current_dir()?);
    command.args(["run", "--package=cuda-bench", "--profile", profile, "--"]);
    Ok(command)
}

fn publish(file: &Path) -> Result<()> {
    let tables = output(benchmark("dev")?.arg("--table").arg(file))?;
    let json = text::normalize(&fs::read(file)?);
    let chart = chart::draw(&serde_json::from_slice(&json)?)?;
    rewrite("figures", &tables)?;
    fs::write(root().join("docs/performance.svg"), chart)?;
    fs::write(root().join("docs/performance.json"), json)?;
    Ok(())
}

fn rewrite(section: &str, text: &str) -> Result<()> {
    let page = root().join(PAGE);
    fs::write(&page, replace(&fs::read_to_string(&page)?, section, text)?)?;
    println!("rewrote the {section} in {PAGE}");
    Ok(())
}

/// Puts `text` between a section's two comments.
fn replace(page: &str, section: &str, text: &str) -> Result<String> {
    let (start, end) = (
        format!("<!-- {section} -->"),
        format!("<!-- end of {section} -->"),
    );
    let parts = page
        .split_once(&start)
        .and_then(|(before, rest)| Some((before, rest.split_once(&end)?.1)));
    let (before, after) =
        parts.with_context(|| format!("{PAGE} needs `{start}`, and then `{end}`"))?;
    Ok(format!("{before}{start}\n{text}\n{end}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_section_is_replaced() {
        let page = "a\n<!-- x -->\nold\n<!-- end of x -->\nb\n";
        assert_eq!(
            replace(page, "x", "new\n").unwrap(),
            "a\n<!-- x -->\nnew\n\n<!-- end of x -->\nb\n"
        );
        assert!(
            replace(page, "y", "")
                .unwrap_err()
                .to_string()
                .contains("<!-- y -->")
        );
    }
}
