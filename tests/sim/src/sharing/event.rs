//! Interprocess events.
//!
//! The records of all processes are numbered. Each queues an operation that publishes its number as reached. A
//! process that finds a record newer than its own puts in that one's place an operation that cannot start until then.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use cuda_sys::{CUevent, CUstream};

use super::SharedFile;
use crate::FindingKind;
use crate::past::Past;
use crate::queue::Origin;
use crate::state::State;
use crate::stream::Record;
use crate::table::Status;
use crate::work::Work;

/// The words of the header.
#[derive(Clone, Copy)]
enum Word {
    /// The number of the latest record, and the highest that has been reached.
    Recorded,
    Reached,
    /// Not zero once the event's maker has destroyed it.
    Destroyed,
    /// The process that made the latest record, and its descriptor of the file.
    Recorder,
    Descriptor,
}

fn word(file: &SharedFile, word: Word) -> &AtomicU64 {
    &file.header()[word as usize]
}

/// One process's view of an event.
pub(crate) struct Interprocess {
    file: Arc<SharedFile>,
    pub is_imported: bool,
    /// The number of the record that the event stands for here.
    seen: u64,
}

/// One record.
#[derive(Clone)]
pub(crate) struct Ticket {
    file: Arc<SharedFile>,
    number: u64,
    /// The name under which its recorder keeps the file open, at least until it is reached.
    recorder: [u64; 3],
}

impl Interprocess {
    pub fn create() -> io::Result<Self> {
        Ok(Self {
            file: Arc::new(SharedFile::create(0)?),
            is_imported: false,
            seen: 0,
        })
    }

    pub fn open(name: [u64; 3]) -> io::Result<Self> {
        Ok(Self {
            file: Arc::new(SharedFile::open(name)?),
            is_imported: true,
            seen: 0,
        })
    }

    pub fn name(&self) -> [u64; 3] {
        self.file.name()
    }
}

impl Drop for Interprocess {
    fn drop(&mut self) {
        word(&self.file, Word::Destroyed).fetch_or((!self.is_imported).into(), SeqCst);
    }
}

impl Ticket {
    pub fn reach(&self) {
        word(&self.file, Word::Reached).fetch_max(self.number, SeqCst);
    }

    pub fn is_reached(&self) -> bool {
        word(&self.file, Word::Reached).load(SeqCst) >= self.number
    }

    /// Whether it is reached, or never will be because its process has ended.
    pub fn is_settled(&self) -> bool {
        self.is_reached() || SharedFile::open(self.recorder).is_err()
    }
}

impl State {
    /// Reports the use of an imported event that its maker has destroyed, which the driver leaves undefined.
    fn check_maker(&mut self, event: CUevent) {
        let shared = self.events[event].shared.as_ref();
        if shared.is_some_and(|it| word(&it.file, Word::Destroyed).load(SeqCst) != 0) {
            let message = format!(
                "{} was given an event that its exporter has destroyed",
                self.call
            );
            self.report(FindingKind::StaleHandle, message);
        }
    }

    /// If `event` is shared, tells other processes that it stands for `past`, and adds to that the news of its end.
    pub fn publish_record(&mut self, event: CUevent, stream: CUstream, past: &mut Past) {
        self.check_maker(event);
        let Some(Interprocess { file, seen, .. }) = &mut self.events[event].shared else {
            return;
        };
        let recorder = file.name();
        word(file, Word::Recorder).store(recorder[0], SeqCst);
        word(file, Word::Descriptor).store(recorder[1], SeqCst);
        *seen = word(file, Word::Recorded).fetch_add(1, SeqCst) + 1;
        let ticket = Ticket {
            file: file.clone(),
            number: *seen,
            recorder,
        };
        self.enqueue(stream, past, Work::Signal(ticket));
    }

    /// What `event` stands for, whichever process recorded it last.
    pub fn latest_record(&mut self, event: CUevent) -> Status<Record> {
        self.events.get(event)?;
        self.check_maker(event);
        let event = &mut self.events[event];
        if let Some(Interprocess { file, seen, .. }) = &mut event.shared {
            let number = word(file, Word::Recorded).load(SeqCst);
            if std::mem::replace(seen, number) != number {
                let [process, descriptor] =
                    [Word::Recorder, Word::Descriptor].map(|it| word(file, it).load(SeqCst));
                let ticket = Ticket {
                    file: file.clone(),
                    number,
                    recorder: [process, descriptor, file.name()[2]],
                };
                // The other process may have waited for anything that this one has signalled.
                let mut past = self.signalled.clone();
                if !ticket.is_reached() {
                    let origin = Origin::host("another process's record");
                    self.queue
                        .push(&mut past, origin, None, Some(Work::Await(ticket)));
                }
                event.record = Record::Work(past, None);
            }
        }
        Ok(event.record.clone())
    }
}
