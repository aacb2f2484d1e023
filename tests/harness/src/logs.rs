//! Prints what the library logs, and keeps its warnings and errors for the test to inspect.

use std::mem;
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
        eprintln!("[{}] {message}", record.level());
        if record.level() <= Level::Warn {
            kept().push(message);
        }
    }

    fn flush(&self) {}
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

/// The warnings and errors logged during this test, since the last call.
#[must_use]
pub fn take_logs() -> Vec<String> {
    mem::take(&mut kept())
}
