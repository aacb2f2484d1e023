//! Runs the benchmark, and writes its figures into the documentation.

mod build_time;
mod chart;
mod kernel_time;
mod summary;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use cuda_driver_image::text;

use crate::{cargo, root};

const README: &str = "README.md";
const FIGURES: &str = "docs/performance.json";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    run: Run,
    /// Rewrite the figures of the README and of docs/performance.md from this file; with
    /// --build-time or --kernel-time it takes no file, and rewrites that table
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
            (None, Some(_)) => {
                let table = kernel_time::table(sources)?;
                rewrite("docs/building-kernels.md", "kernel time", &table)?;
            }
        }
        return Ok(());
    }
    match (options.build_time, &options.publish) {
        (false, None) => measure(&options.run)?,
        (false, Some(Some(file))) => publish(file)?,
        (true, None) => print!("{}", build_time::table()?),
        (true, Some(None)) => rewrite(README, "build time", &build_time::table()?)?,
        (_, Some(_)) => bail!("`--publish` goes with either a file of figures or `--build-time`"),
    }
    Ok(())
}

fn measure(run: &Run) -> Result<()> {
    let mut command = cargo();
    // The paths among the options start at the user's folder.
    command.current_dir(std::env::current_dir()?);
    command.args(["run", "--package=cuda-bench", "--release", "--"]);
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

fn publish(file: &Path) -> Result<()> {
    let files = published(file).with_context(|| format!("cannot publish {}", file.display()))?;
    files.iter().try_for_each(|(name, text)| write(name, text))
}

/// Each file that shows the figures, with the text that it gets from those in `file`.
fn published(file: &Path) -> Result<[(&'static str, String); 4]> {
    let json = read(file)?;
    let report = serde_json::from_str(&json)?;
    let page = |name, rows| {
        let table = summary::table(&report, rows)?;
        anyhow::Ok((name, with_section(name, "figures", &table)?))
    };
    Ok([
        page(README, summary::HEADLINE)?,
        page("docs/performance.md", summary::MANUAL)?,
        ("docs/performance.svg", chart::draw(&report)?),
        (FIGURES, json),
    ])
}

fn rewrite(page: &str, section: &str, text: &str) -> Result<()> {
    write(page, &with_section(page, section, text)?)
}

fn with_section(page: &str, section: &str, text: &str) -> Result<String> {
    replace(&read(&root().join(page))?, section, text)
        .with_context(|| format!("cannot rewrite {page}"))
}

fn read(file: &Path) -> Result<String> {
    Ok(String::from_utf8(
        text::normalize(&fs::read(file)?).to_vec(),
    )?)
}

fn write(name: &str, text: &str) -> Result<()> {
    fs::write(root().join(name), text)?;
    println!("rewrote {name}");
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
    let (before, after) = parts.with_context(|| format!("it needs `{start}`, and then `{end}`"))?;
    Ok(format!("{before}{start}\n{text}\n{end}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_and_the_chart_show_the_committed_figures() {
        for (name, text) in published(&root().join(FIGURES)).unwrap() {
            assert!(
                text == read(&root().join(name)).unwrap(),
                "{name} is stale: run `cargo xtask bench --publish {FIGURES}`"
            );
        }
    }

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
