//! Draws the benchmark's figures as SVG: bars for the main rows, and a plot for each sweep over sizes.

use std::fmt::Write;

use anyhow::{Context, Result};
use serde_json::Value;

const BARE: &str = "bare driver";

/// The contenders that are drawn, in colours that can be told apart without seeing red or green.
pub const SERIES: [(&str, &str); 3] = [
    ("cuda-driver", "#0072b2"),
    (BARE, "#8c8c8c"),
    ("cudarc", "#e69f00"),
];

const WIDTH: f64 = 900.0;
const ROW_HEIGHT: f64 = 30.0;

/// Where the bars start, how long the bare driver's is, and the ratio beyond which one is cut short.
const BARS: (f64, f64, f64) = (330.0, 220.0, 2.2);

/// The size of a plot, and the distance from one to the next.
const PLOT: (f64, f64, f64) = (240.0, 180.0, 290.0);

pub fn draw(report: &Value) -> Result<String> {
    let rows = report["rows"]
        .as_array()
        .context("the figures have no rows")?;
    let mut svg = Svg::default();
    svg.text(
        16.0,
        24.0,
        "start",
        report["gpu"].as_str().unwrap_or_default(),
    )?;
    for (index, (name, colour)) in SERIES.into_iter().enumerate() {
        let x = 540.0 + 120.0 * index as f64;
        svg.bar(x, 16.0, 14.0, colour)?;
        svg.text(x + 20.0, 24.0, "start", name)?;
    }
    let compared = |row: &&Value| row["sweep"].is_null() && median(row, BARE).is_some();
    let bottom = bars(&mut svg, 60.0, rows.iter().filter(compared))?;

    let swept: Vec<_> = rows.iter().filter(|row| row["sweep"].is_string()).collect();
    let rates = swept
        .iter()
        .flat_map(|row| SERIES.map(|(name, _)| rate(row, name)));
    let ceiling = (rates.flatten().fold(1.0, f64::max) / 10.0).ceil() * 10.0;
    for (index, sweep) in swept.chunk_by(|a, b| a["sweep"] == b["sweep"]).enumerate() {
        plot(
            &mut svg,
            (46.0 + PLOT.2 * index as f64, bottom + 56.0),
            ceiling,
            sweep,
        )?;
    }
    let height = bottom + PLOT.1 + 90.0;
    Ok(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" font-family=\"sans-serif\" font-size=\"12\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
        svg.0
    ))
}

/// Returns where the bars end.
fn bars<'a>(svg: &mut Svg, top: f64, rows: impl Iterator<Item = &'a Value>) -> Result<f64> {
    let (left, unit, longest) = BARS;
    svg.text(
        left + unit,
        top - 8.0,
        "middle",
        "Time, where the bare driver's is 1 (shorter is better)",
    )?;
    let mut y = top;
    for row in rows {
        svg.text(
            left - 10.0,
            y + 16.0,
            "end",
            row["title"].as_str().unwrap_or_default(),
        )?;
        for (index, (name, colour)) in SERIES
            .into_iter()
            .filter(|(name, _)| *name != BARE)
            .enumerate()
        {
            if let Some((time, bare)) = median(row, name).zip(median(row, BARE)) {
                let (length, y) = (
                    (time / bare).min(longest) * unit,
                    y + 2.0 + 12.0 * index as f64,
                );
                let cut = if time / bare > longest { "▸ " } else { "" };
                svg.bar(left, y, length, colour)?;
                svg.text(
                    left + length + 6.0,
                    y + 9.0,
                    "start",
                    &format!("{cut}{:.2}", time / bare),
                )?;
            }
        }
        y += ROW_HEIGHT;
    }
    svg.line(&[(left + unit, top), (left + unit, y)], SERIES[1].1, 1.0)?;
    Ok(y)
}

/// Rate against size. The sizes grow by a constant factor, so even steps make a logarithmic axis.
fn plot(svg: &mut Svg, (left, top): (f64, f64), ceiling: f64, rows: &[&Value]) -> Result<()> {
    let (width, height, _) = PLOT;
    let x = |index: usize| left + width * index as f64 / (rows.len() - 1).max(1) as f64;
    let y = |rate: f64| top + height * (1.0 - rate / ceiling);
    let title = format!("{}, GB/s", rows[0]["sweep"].as_str().unwrap_or_default());
    svg.text(left + width / 2.0, top - 14.0, "middle", &title)?;
    for rate in (0..=ceiling as u32).step_by(10).map(f64::from) {
        svg.line(&[(left, y(rate)), (left + width, y(rate))], "#e4e4e4", 1.0)?;
        svg.text(left - 6.0, y(rate) + 4.0, "end", &rate.to_string())?;
    }
    for (index, row) in rows.iter().enumerate().step_by(3) {
        svg.text(
            x(index),
            top + height + 18.0,
            "middle",
            row["title"].as_str().unwrap_or_default(),
        )?;
    }
    for (name, colour) in SERIES.into_iter().rev() {
        let point = |(index, row): (usize, &&Value)| Some((x(index), y(rate(row, name)?)));
        let points: Vec<_> = rows.iter().enumerate().filter_map(point).collect();
        // cudarc makes the bare call, so its line is drawn wider to show from underneath.
        svg.line(&points, colour, if name == "cudarc" { 4.5 } else { 2.0 })?;
    }
    Ok(())
}

pub fn median(row: &Value, contender: &str) -> Option<f64> {
    row["times"][contender]["median_ns"].as_f64()
}

pub fn rate(row: &Value, contender: &str) -> Option<f64> {
    Some(row["bytes"].as_f64()? / median(row, contender)?)
}

#[derive(Default)]
struct Svg(String);

impl Svg {
    fn text(&mut self, x: f64, y: f64, anchor: &str, text: &str) -> std::fmt::Result {
        let text = text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('`', "");
        writeln!(
            self.0,
            r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{text}</text>"#
        )
    }

    fn bar(&mut self, x: f64, y: f64, length: f64, colour: &str) -> std::fmt::Result {
        writeln!(
            self.0,
            r#"<rect x="{x:.0}" y="{y:.0}" width="{length:.1}" height="10" fill="{colour}"/>"#
        )
    }

    fn line(&mut self, points: &[(f64, f64)], colour: &str, width: f64) -> std::fmt::Result {
        let points: Vec<_> = points
            .iter()
            .map(|(x, y)| format!("{x:.1},{y:.1}"))
            .collect();
        let points = points.join(" ");
        writeln!(
            self.0,
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>"#
        )
    }
}
