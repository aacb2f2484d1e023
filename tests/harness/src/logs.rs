//! Prints what the library logs, and keeps its warnings and errors for the test to inspect.

use std::sync::{Mutex, MutexGuard};

use log::{Level, LevelFilter, Log, Metadata, Record};

static KEPT: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Logger;

impl Log for Logger {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        let message = record.args().to_string();
        if !is_note(&message) {
            eprintln!("[{}] {message}", record.level());
        }
        if record.level() <= Level::Warn {
            kept().push(message);
        }
    }

    fn flush(&self) {}
}

fn is_note(message: &str) -> bool {
    message.starts_with("check mode: ")
}

fn kept() -> MutexGuard<'static, Vec<String>> {
    KEPT.lock().expect("nothing panics under it")
}

pub(crate) fn install() {
    log::set_logger(&Logger).expect("the harness starts before any other logger");
    log::set_max_level(LevelFilter::Info);
}

pub(crate) fn clear() {
    kept().clear();
}

/// The warnings and errors logged during this test, since the last call, less [check mode's notes](take_check_notes).
#[must_use]
pub fn take_logs() -> Vec<String> {
    take(false)
}

/// What check mode has said that it does not check, since the last call.
#[must_use]
pub fn take_check_notes() -> Vec<String> {
    take(true)
}

fn take(notes: bool) -> Vec<String> {
    let is_wanted = |message: &mut String| is_note(message) == notes;
    kept().extract_if(.., is_wanted).collect()
}
