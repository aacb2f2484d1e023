//! Running whole programs, checking what they leave behind, and reporting the one that fails.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use cuda_driver::sys::CUcontext;
use cuda_driver::{Context, Driver, Error, ErrorKind, StagingOptions};
use cuda_harness::{on_gpu, take_leaks, take_logs};
use cuda_sim::{Config, Failure};

use super::handles::partition;
use super::host::{self, Duties, Host};
use super::machine::{Machine, Site};
use super::program::{Program, Setting};
use super::{Check, Tally, Trouble};
use crate::mix::{Mix, Tiled};

/// A program that takes this long is printed, since it is about to time the test out.
const STUCK: Duration = Duration::from_secs(20);

/// These are never made to fail. The first two only put a thread back as it was, and the driver documents no way
/// for that to fail in a live process. The last ends a capture even when it fails, which an injected failure would not.
const INFALLIBLE: &[&str] = &["cuCtxPopCurrent", "cuThreadExchange", "cuStreamEndCapture"];

pub struct Runner {
    pub tally: Tally,
    /// On a GPU, where opening a context and making partitions are slow.
    kept: Option<Site>,
    watchdog: mpsc::Sender<(Program, Trouble)>,
    /// Whether a leak holds a primary context of a simulator that has since been reset.
    pub has_leaked: bool,
}

impl Runner {
    pub fn new() -> Result<Self, Error> {
        let (watchdog, started) = mpsc::channel::<(Program, Trouble)>();
        std::thread::spawn(move || {
            let mut running = started.recv();
            while let Ok((program, trouble)) = running {
                running = started.recv_timeout(STUCK).or_else(|error| {
                    if error == mpsc::RecvTimeoutError::Timeout {
                        eprintln!("stuck with {trouble:?} in {program}");
                    }
                    started.recv()
                });
            }
        });
        let kept = on_gpu().then(open_for_good).transpose()?;
        Ok(Self {
            tally: Tally::default(),
            kept,
            watchdog,
            has_leaked: false,
        })
    }

    /// Runs a program, and tells whether it met its trouble. If it goes wrong, the error has its text.
    pub fn check(&mut self, program: &Program, trouble: Trouble) -> Check<bool> {
        self.run(program, trouble).map_err(|why| {
            let mut report = format!("{why}\nwith {trouble:?} in {program}");
            // Taking a step out would move the trouble, and a GPU does not repeat itself.
            if trouble == Trouble::None && self.kept.is_none() {
                eprintln!("{report}");
                let (shortest, why) = self.shrink(program.clone(), why);
                report = format!("{why}\nin what is left of {shortest}");
            }
            report
        })
    }

    fn shrink(&mut self, mut program: Program, mut why: String) -> (Program, String) {
        for _ in 0..3 {
            let mut index = 0;
            while let Some(shorter) = program.without(index) {
                match self.run(&shorter, Trouble::None) {
                    Err(reason) => (program, why) = (shorter, reason),
                    Ok(_) => index += 1,
                }
            }
        }
        (program, why)
    }

    fn run(&mut self, program: &Program, trouble: Trouble) -> Check<bool> {
        drop(self.watchdog.send((program.clone(), trouble)));
        let run = || match self.kept.clone() {
            Some(site) => self.on_gpu(program, &site).map(|()| false),
            None => self.on_simulator(program, trouble),
        };
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err("it panicked".into()))
    }

    fn on_gpu(&mut self, program: &Program, site: &Site) -> Check {
        let mut duties = Duties::default();
        let machine = Machine::new(
            vec![site.clone()],
            Setting {
                virtual_memory: true,
                ..program.setting
            },
            Trouble::None,
            &mut duties,
            &mut self.tally,
        );
        as_caller(program.setting, &site.host, || {
            machine.run_to_end(&program.steps)
        })?;
        // The driver lets go of the host's graphs on a thread of its own.
        let start = Instant::now();
        while !duties.outstanding().is_empty() && start.elapsed() < STUCK / 4 {
            site.host.settle();
            flush()?;
        }
        site.host.settle();
        check_empty("never released", &duties.outstanding())?;
        check_empty("logged", &take_logs())
    }

    fn on_simulator(&mut self, program: &Program, trouble: Trouble) -> Check<bool> {
        let Setting {
            devices,
            pools,
            virtual_memory,
            ..
        } = program.setting;
        let seed = program.seed;
        cuda_sim::reset(Config {
            seed,
            devices,
            pools,
            virtual_memory,
            stages_pageable: false,
            ..Config::default()
        });
        let hosts: Vec<_> = (0..devices).map(Host::new).collect();
        if let Trouble::Failure(after, code) = trouble {
            cuda_sim::inject(Failure::new(code).except(INFALLIBLE).after(after));
        }
        let (mut duties, steps) = (Duties::default(), self.tally.steps);
        let failed_releases = self.tally.failed_releases;
        let ran = as_caller(program.setting, &hosts[devices - 1], || {
            match open_all(&hosts, program.setting, self.has_leaked) {
                Ok(sites) => Machine::new(
                    sites,
                    program.setting,
                    trouble,
                    &mut duties,
                    &mut self.tally,
                )
                .run_to_end(&program.steps),
                Err(error) if matches!(trouble, Trouble::Failure(_, code) if error.code() == Some(code)) => {
                    Ok(())
                }
                Err(error) => Err(error.to_string()),
            }
        });
        flush()?;
        let failed = cuda_sim::take_failure();
        take_leaks().map_err(|error| error.to_string())?;
        let mut findings = cuda_sim::take_findings();
        drop(hosts);
        let logs = take_logs();
        // A release that fails is not tried again. It may leak, but only if it logs the call or returns its error.
        let was_returned = self.tally.failed_releases > failed_releases;
        let is_reported = |call: &str| was_returned || logs.iter().any(|line| line.contains(call));
        let (leaks, outstanding) = (cuda_sim::leaks(), duties.outstanding());
        let may_leak =
            failed.is_some_and(is_reported) && !(leaks.is_empty() && outstanding.is_empty());
        self.tally.leaks += u64::from(may_leak);
        // The background threads go on looking after a context that was leaked, also once its host has destroyed it.
        findings.extend(cuda_sim::take_findings().into_iter().filter(|_| !may_leak));
        findings.retain(|it| !(self.has_leaked && it.message.ends_with("since the reset")));
        // A stream that was leaked does not keep its partition.
        findings
            .retain(|it| !(may_leak && it.message.ends_with("streams have not been destroyed")));
        self.has_leaked |= may_leak;
        let clean = || {
            check_empty("the simulator found", &findings)?;
            ran?;
            if !may_leak {
                check_empty("never released", &outstanding)?;
                check_empty("leaked", &leaks)?;
            }
            check_empty("logged", if trouble == Trouble::None { &logs } else { &[] })
        };
        clean().map_err(|why| {
            failed
                .iter()
                .fold(why, |why, call| format!("{why}\nafter {call} failed"))
        })?;
        Ok(match trouble {
            Trouble::Fault(step) => step < self.tally.steps - steps,
            _ => failed.is_some(),
        })
    }
}

fn open(host: &Arc<Host>, ordinal: usize, borrow: bool) -> Result<Site, Error> {
    let context = match borrow {
        // SAFETY: the host keeps its context until the library has been flushed.
        true => unsafe { Context::borrow_raw(host.context) }?,
        false => Context::primary(ordinal)?,
    };
    let kernels = Arc::new(Mix::load(&context)?);
    let has_tiles = context.device().compute_capability()?.major >= 9;
    let tiled = has_tiles.then(|| Tiled::load(&context)).transpose()?;
    Ok(Site {
        host: Arc::clone(host),
        context,
        kernels,
        tiled: tiled.map(Arc::new),
        // Partitioning compares with `Context::primary`, which a leak keeps at that of an earlier simulator.
        partitions: borrow.then(Vec::new),
    })
}

fn open_for_good() -> Result<Site, Error> {
    let site = open(&Host::new(0), 0, false)?;
    let partitions = match partition(&site.context) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Vec::new(),
        partitions => partitions?,
    };
    Ok(Site {
        partitions: Some(partitions),
        ..site
    })
}

fn open_all(hosts: &[Arc<Host>], setting: Setting, borrow: bool) -> Result<Vec<Site>, Error> {
    let sites = hosts
        .iter()
        .zip(0..)
        .map(|(host, ordinal)| open(host, ordinal, borrow));
    let sites = sites.collect::<Result<Vec<_>, _>>()?;
    let staging = StagingOptions::new().pinned_bytes(setting.staging_mebibytes << 20);
    (sites.iter()).try_for_each(|site| site.context.set_staging(&staging))?;
    if !setting.keeps_memory {
        (sites.iter()).try_for_each(|site| site.context.set_pool_threshold(0))?;
    }
    if let (true, [first, second]) = (setting.peers, &sites[..]) {
        first.context.enable_peer_access(&second.context)?;
        second.context.enable_peer_access(&first.context)?;
    }
    Ok(sites)
}

/// Runs `body` with the host's context current or with none, and checks that the thread is left so.
fn as_caller(setting: Setting, host: &Host, body: impl FnOnce() -> Check) -> Check {
    let mut ran = Ok(());
    if setting.context_current {
        // SAFETY: the host has retained its context.
        unsafe {
            host::with_context(host.context, || {
                ran = body().and(host::check_thread(host.context))
            })
        };
    } else {
        ran = body();
    }
    ran.and(host::check_thread(CUcontext::default()))
}

fn flush() -> Check {
    Driver::get()
        .and_then(Driver::flush)
        .map_err(|error| error.to_string())
}

fn check_empty(what: &str, items: &[impl ToString]) -> Check {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    match items.is_empty() {
        true => Ok(()),
        false => Err(format!("{what}: {}", items.join("; "))),
    }
}
