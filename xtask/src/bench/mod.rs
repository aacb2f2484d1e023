//! Runs the benchmark, and writes its figures into the documentation.

mod build_time;
mod chart;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use cuda_driver_image::text;

use crate::{cargo, output, root};

const USAGE: &str = "usage: cargo xtask bench [--json <file>] [--check] [<part of a row's name>]...
       cargo xtask bench --publish <file>
       cargo xtask bench --build-time [--publish]

    --json          where the figures go (default: target/bench.json)
    --check         verify every row once at a small size, and time nothing
    --publish       rewrite the tables and the chart of docs/performance.md
    --build-time    time a clean debug build beside cudarc's; this needs no GPU";

const PAGE: &str = "docs/performance.md";

pub fn run(args: &[String]) -> Result<()> {
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    match args[..] {
        ["--help" | "-h"] => println!("{USAGE}"),
        ["--publish", file] if !file.starts_with('-') => publish(Path::new(file))?,
        ["--build-time"] => print!("{}", build_time::table()?),
        ["--build-time", "--publish"] => rewrite("build time", &build_time::table()?)?,
        _ if args.contains(&"--publish") || args.contains(&"--build-time") => {
            bail!("unexpected `{}`\n\n{USAGE}", args.join(" "))
        }
        _ => {
            let mut command = benchmark("release")?;
            if !args.contains(&"--json") && !args.contains(&"--check") {
                fs::create_dir_all(root().join("target"))?;
                command.arg("--json").arg(root().join("target/bench.json"));
            }
            crate::run(command.args(args))?;
        }
    }
    Ok(())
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
