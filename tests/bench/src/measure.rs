//! Timing the contenders of a row against each other.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::rig::Rig;

pub const OURS: &str = "cuda-driver";
pub const BARE: &str = "bare driver";
pub const MARKED: &str = "bare driver with an event";
pub const CUDARC: &str = "cudarc";
pub const UNTRACKED: &str = "cudarc untracked";

/// Takes one sample: does some work, and returns the nanoseconds for each unit of it.
/// Given `true`, it also verifies all its work so far.
pub type Sampler<'a> = Box<dyn FnMut(bool) -> Result<f64> + 'a>;

pub type Contenders<'a> = Vec<(&'static str, Sampler<'a>)>;

type SetUp = Box<dyn Fn(&Rig) -> Result<Contenders<'_>>>;

pub struct Row {
    pub name: String,
    pub title: String,
    pub targets: Vec<Target>,
    /// The bytes that one unit of work moves, where that gives a rate.
    pub bytes: Option<usize>,
    /// Whether its samples are bytes of memory, and not nanoseconds.
    pub is_memory: bool,
    /// Whether it needs one of NVIDIA's libraries, which the simulator cannot run.
    pub needs_gpu: bool,
    /// The heading under which it is listed, if it is one size of many.
    pub sweep: Option<&'static str>,
    /// How often everything is set up afresh, so that no contender keeps a lucky stream or address.
    pub sets: u32,
    /// How long to sample, over all sets.
    pub time: Duration,
    set_up: SetUp,
}

/// What our time should be.
#[derive(Clone, Copy)]
pub enum Target {
    /// At most this multiple of a contender's.
    Within(f64, &'static str),
    /// The same, for a row that measures memory.
    Holds(f64, &'static str),
    /// At most this multiple of a contender's, plus some nanoseconds.
    WithinPlus(f64, &'static str, f64),
    /// Our rate is at least this multiple of a contender's.
    Rate(f64, &'static str),
    /// None: it only shows our time as a multiple of a contender's.
    Beside(&'static str),
    /// Under so many nanoseconds.
    Under(f64),
}

/// One contender's samples, in nanoseconds, one for each round.
pub struct Timing {
    pub contender: &'static str,
    pub samples: Vec<f64>,
}

impl Timing {
    /// The median over the rounds of this time divided by the other's, in which a drift of the machine cancels out.
    pub fn over(&self, other: &Self) -> f64 {
        let ratios =
            std::iter::zip(&self.samples, &other.samples).map(|(ours, theirs)| ours / theirs);
        quartiles(ratios.collect())[1]
    }

    /// The median over the rounds of how much longer this took than so many `times` the other's.
    pub fn beyond(&self, times: f64, other: &Self) -> f64 {
        let excess = std::iter::zip(&self.samples, &other.samples)
            .map(|(ours, theirs)| ours - times * theirs);
        quartiles(excess.collect())[1]
    }

    pub fn quartiles(&self) -> [f64; 3] {
        quartiles(self.samples.clone())
    }
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

impl Row {
    pub fn new(
        name: impl Into<String>,
        title: impl Into<String>,
        targets: &[Target],
        set_up: impl Fn(&Rig) -> Result<Contenders<'_>> + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            title: title.into(),
            targets: targets.to_vec(),
            bytes: None,
            is_memory: false,
            needs_gpu: false,
            sweep: None,
            sets: 8,
            time: Duration::from_millis(500),
            set_up: Box::new(set_up),
        }
    }

    /// For a row that is slow to set up.
    pub fn set_up_once(self) -> Self {
        Self { sets: 1, ..self }
    }
}

/// Samples the contenders in turn, in an order that changes each round. The first and last round of each set are
/// verified; the first only warms up.
pub fn row(row: &Row, rig: &Rig) -> Result<Vec<Timing>> {
    const FEWEST_ROUNDS: usize = 3;
    let mut samples = Vec::<(&str, Vec<f64>)>::new();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..rig.scale(row.sets as usize, 1) {
        let mut contenders = (row.set_up)(rig)?;
        if samples.is_empty() {
            samples.extend(contenders.iter().map(|(name, _)| (*name, Vec::new())));
        }
        for (name, sampler) in &mut contenders {
            sampler(true).context(*name)?;
        }
        let mut order: Vec<_> = (0..contenders.len()).collect();
        let start = Instant::now();
        for round in 1.. {
            let is_last =
                rig.check || round >= FEWEST_ROUNDS && start.elapsed() >= row.time / row.sets;
            random.shuffle(&mut order);
            for &index in &order {
                let (name, sampler) = &mut contenders[index];
                samples[index].1.push(sampler(is_last).context(*name)?);
            }
            if is_last {
                break;
            }
        }
    }
    let timing = |(contender, samples)| Timing { contender, samples };
    Ok(samples.into_iter().map(timing).collect())
}

/// The nanoseconds that one of `times` calls takes.
pub fn time(times: usize, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    for _ in 0..times {
        work()?;
    }
    Ok(start.elapsed().as_secs_f64() * 1e9 / times as f64)
}

pub fn verify(found: &[u32], expected: &[u32]) -> Result<()> {
    ensure!(
        found == expected,
        "the result is wrong from element {} of {}",
        std::iter::zip(found, expected)
            .take_while(|(found, expected)| found == expected)
            .count(),
        expected.len()
    );
    Ok(())
}
