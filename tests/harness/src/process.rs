//! Starts this binary again in another role, and talks to a worker.
//!
//! A worker reads test names from its standard input. All that it prints comes back through one
//! pipe, in which a marked line ends each test.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use crate::TestResult;
use crate::backend::{self, Backend};

const ROLE: &str = "CUDA_HARNESS_ROLE";
const MARK: &str = "\u{1}verdict ";

/// This binary, set to play `role`.
pub(crate) fn command(role: &str) -> Command {
    let mut command = Command::new(env::current_exe().expect("a test binary knows its path"));
    command.env(ROLE, role);
    command
}

/// The role of this process, or `None` for the runner. Any other dies with its parent.
pub(crate) fn role() -> Option<String> {
    let role = env::var(ROLE).ok()?;
    // SAFETY: this is the start of `main`, so no other thread reads the environment.
    unsafe { env::remove_var(ROLE) };
    #[cfg(target_os = "linux")]
    // SAFETY: this request takes no pointer.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong)
    };
    Some(role)
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Passed,
    Skipped(String),
    /// The reason is in the output.
    Failed,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => write!(f, "{MARK}passed"),
            Self::Skipped(reason) => write!(f, "{MARK}skipped {}", reason.replace('\n', " ")),
            Self::Failed => write!(f, "{MARK}failed"),
        }
    }
}

impl Verdict {
    fn parse(text: &str) -> Self {
        match text.strip_prefix("skipped ") {
            Some(reason) => Self::Skipped(reason.into()),
            None if text == "passed" => Self::Passed,
            None => Self::Failed,
        }
    }
}

/// A child process that runs tests. Dropping it kills the process.
#[derive(Debug)]
pub(crate) struct Worker {
    process: Child,
    lines: Receiver<String>,
}

impl Worker {
    pub(crate) fn start(role: &str, backend: Backend) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let process = command(role)
            .env(backend::VARIABLE, backend.word())
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(reader).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Ok(Self { process, lines })
    }

    /// Runs a test, passing each line that it prints to `print`. After an error the worker is of
    /// no more use.
    pub(crate) fn run(
        &mut self,
        name: &str,
        limit: Duration,
        print: &mut dyn FnMut(&str),
    ) -> TestResult<Verdict> {
        if let Some(input) = &mut self.process.stdin {
            // If the worker has died, its output and status say more than this error does.
            let _ = writeln!(input, "{name}");
        }
        match self.listen(limit, print)? {
            Some(verdict) => Ok(verdict),
            None => Err(format!("the process ended early ({})", self.process.wait()?).into()),
        }
    }

    /// Lets the worker exit, and fails unless it does so cleanly.
    pub(crate) fn finish(mut self, limit: Duration, print: &mut dyn FnMut(&str)) -> TestResult {
        self.process.stdin = None;
        while self.listen(limit, print)?.is_some() {}
        match self.process.wait()? {
            status if status.success() => Ok(()),
            status => Err(format!("the process failed as it exited ({status})").into()),
        }
    }

    /// Reads up to the next verdict, or to the end of the output.
    fn listen(&self, limit: Duration, print: &mut dyn FnMut(&str)) -> TestResult<Option<Verdict>> {
        let start = Instant::now();
        while let Some(left) = limit.checked_sub(start.elapsed()) {
            let line = match self.lines.recv_timeout(left) {
                Ok(line) => line,
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(RecvTimeoutError::Timeout) => break,
            };
            let Some((unfinished_line, verdict)) = line.split_once(MARK) else {
                print(&line);
                continue;
            };
            if !unfinished_line.is_empty() {
                print(unfinished_line);
            }
            return Ok(Some(Verdict::parse(verdict)));
        }
        Err(format!("timed out after {} s", limit.as_secs()).into())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
