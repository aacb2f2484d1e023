//! The parent process: chooses the backend, hands tests to workers, and reports.

use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Completion, Failed, FormatSetting, Trial};

use crate::backend::{Backend, Choice};
use crate::process::{Verdict, Worker};
use crate::{Test, TestResult, worker};

const EXIT_LIMIT: Duration = Duration::from_secs(60);

/// The worker that the GPU's tests share, once one of them has started it.
static SHARED: Mutex<Option<Worker>> = Mutex::new(None);

#[derive(Clone, Copy)]
struct Run {
    backend: Backend,
    gpus: usize,
    shows_output: bool,
    shows_time: bool,
}

pub(crate) fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    let choice = match Choice::make() {
        Ok(choice) => choice,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    };
    if !arguments.list {
        println!("\ntesting on {}", choice.description);
    }
    let on_gpu = choice.backend == Backend::Gpu;
    if on_gpu {
        arguments.test_threads = Some(1);
    }
    let run = Run {
        backend: choice.backend,
        gpus: choice.gpus,
        shows_output: arguments.nocapture,
        shows_time: on_gpu
            && !arguments.quiet
            && matches!(arguments.format, None | Some(FormatSetting::Pretty)),
    };

    let mut tests: Vec<_> = inventory::iter::<Test>().collect();
    tests.sort_by_key(|test| test.name());
    let trials = tests.into_iter().map(|test| {
        Trial::ignorable_test(test.name(), move || run.trial(test)).with_ignored_flag(test.is_long)
    });
    let conclusion = libtest_mimic::run(&arguments, trials.collect());

    if let Some(worker) = take_shared()
        && let Err(error) = worker.finish(EXIT_LIMIT, &mut |line| eprintln!("{line}"))
    {
        eprintln!("error: after the last test, {error}");
        return ExitCode::FAILURE;
    }
    conclusion.exit_code()
}

fn take_shared() -> Option<Worker> {
    SHARED.lock().expect("nothing panics under it").take()
}

impl Run {
    fn trial(self, test: &Test) -> Result<Completion, Failed> {
        if let Some(reason) = test.obstacle(self.backend, self.gpus) {
            return Ok(Completion::ignored_with(reason));
        }
        let (mut output, start) = (String::new(), Instant::now());
        let verdict = self.execute(test, &mut |line| {
            if self.shows_output {
                eprintln!("{line}");
            } else {
                output.extend([line, "\n"]);
            }
        });
        if self.shows_time {
            print!("{:6.2} s ", start.elapsed().as_secs_f64());
        }
        match verdict {
            Ok(Verdict::Passed) => Ok(Completion::Completed),
            Ok(Verdict::Skipped(reason)) => Ok(Completion::ignored_with(reason)),
            Ok(Verdict::Failed) => Err(output.into()),
            Err(error) => Err(format!("{output}error: {error}").into()),
        }
    }

    fn execute(self, test: &Test, print: &mut dyn FnMut(&str)) -> TestResult<Verdict> {
        let is_shared = self.backend == Backend::Gpu && !test.own_process;
        let mut worker = match is_shared.then(take_shared) {
            Some(Some(worker)) => worker,
            Some(None) => Worker::start(worker::SHARED, self.backend)?,
            None => Worker::start(worker::SINGLE, self.backend)?,
        };
        let verdict = worker.run(test.name(), test.time_limit(self.backend), print)?;
        if is_shared {
            *SHARED.lock().expect("nothing panics under it") = Some(worker);
        } else {
            worker.finish(EXIT_LIMIT, print)?;
        }
        Ok(verdict)
    }
}
