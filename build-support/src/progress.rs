//! Shows which file a long build is on.

use std::{
    env,
    fs::File,
    io::Write,
    sync::{LazyLock, mpsc},
    thread,
    time::{Duration, Instant},
};

use super::plan::{Plan, Source};

/// How long a build runs in silence.
const LONG_BUILD: Duration = Duration::from_secs(3);
/// After that, how long a file must take to be shown.
const LONG_FILE: Duration = Duration::from_millis(300);

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Does the work for a source, and names the source if that takes long.
pub(super) fn during<T>(plan: &Plan, source: &Source, work: impl FnOnce() -> T) -> T {
    let delay = LONG_BUILD.saturating_sub(START.elapsed()).max(LONG_FILE);
    let (working, done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            if done.recv_timeout(delay) == Err(mpsc::RecvTimeoutError::Timeout) {
                let before = plan.sources.iter().take_while(|it| it.name != source.name);
                let (number, total) = (before.count() + 1, plan.sources.len());
                show(&format!(
                    "   Compiling {} ({number} of {total})",
                    source.name
                ));
            }
        });
        let _working = working;
        work()
    })
}

/// Cargo holds back what a script prints unless it is given `-vv`, so the line also goes straight to the terminal.
fn show(line: &str) {
    eprintln!("{line}");
    let is_quiet = env::var_os("CARGO_TERM_QUIET").is_some_and(|it| it == "true");
    let terminal = if cfg!(windows) { "CONOUT$" } else { "/dev/tty" };
    if !is_quiet && let Ok(mut terminal) = File::options().write(true).open(terminal) {
        // It takes the place of Cargo's progress bar, which is drawn again below.
        _ = terminal.write_all(format!("\r\x1b[K{line}\n").as_bytes());
    }
}
