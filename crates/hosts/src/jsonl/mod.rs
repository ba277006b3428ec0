//! Any daemon that can append to a file.

mod tail;
mod wire;

use std::{
    cell::RefCell,
    fs::OpenOptions,
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use lookout_check::Cancel;
use lookout_core::{Capabilities, Reading};
use tokio::sync::{Mutex, Semaphore};

use self::tail::Tail;
use crate::{
    Cursors, Link, Permit,
    driver::{Attempt, Host, Undelivered},
    port::Port,
    wake::{SLOW_POLL, Wake},
};

const CURSOR_KEY: &str = "events";
const DELIVER_TIMEOUT: Duration = Duration::from_secs(30);
const DELIVERIES_AT_ONCE: usize = 8;
/// Of the bad lines in one batch, so that a file of nothing else cannot flood the service's log.
const MAX_WARNINGS_PER_BATCH: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub events: PathBuf,
    pub outlet: Outlet,
    pub task_updates: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outlet {
    Inbox(PathBuf),
    Command(String),
}

impl Config {
    pub(crate) fn capabilities(&self) -> Capabilities {
        Capabilities {
            tokens: true,
            cost: true,
            interrupts: true,
            takes_input: true,
            task_updates: self.task_updates,
            ..Capabilities::default()
        }
    }
}

pub(crate) struct Jsonl {
    config: Config,
    port: Port,
    /// Locked while a batch is on its way, which keeps batches in the order of the file.
    reader: Mutex<Reader>,
    trouble: RefCell<Option<String>>,
    deliveries: Semaphore,
}

struct Reader {
    tail: Tail,
    stored: Option<String>,
    reading: Reading,
    last_batch_length: usize,
}

impl Jsonl {
    pub(crate) fn new(config: Config, cursors: &Cursors, port: Port) -> Self {
        let stored = cursors.get(CURSOR_KEY).cloned();
        let tail = Tail::new(config.events.clone(), stored.as_deref());
        let reading = if stored.is_some() { Reading::Behind } else { Reading::History };
        let reader = Mutex::new(Reader { tail, stored, reading, last_batch_length: 0 });
        Self { config, port, reader, trouble: RefCell::default(), deliveries: Semaphore::new(DELIVERIES_AT_ONCE) }
    }

    /// Reports one batch, and says whether there is more.
    async fn read_batch(&self, reader: &mut Reader) -> bool {
        let (mut events, mut skipped) = (Vec::with_capacity(reader.last_batch_length), 0);
        let read = reader.tail.read(|path, line| match wire::event(&self.port, line.bytes) {
            Ok(event) => events.extend(event),
            Err(why) => {
                skipped += 1;
                if skipped <= MAX_WARNINGS_PER_BATCH {
                    tracing::warn!("skipped line {} of {}: {why}", line.number, path.display());
                }
            }
        });
        reader.last_batch_length = events.len();
        if skipped > MAX_WARNINGS_PER_BATCH {
            tracing::warn!(
                "skipped {} more bad lines of {}",
                skipped - MAX_WARNINGS_PER_BATCH,
                self.config.events.display()
            );
        }
        let trouble = read.as_ref().err().map(|error| format!("cannot read {}: {error}", self.config.events.display()));
        if let Some(trouble) = trouble.as_ref().filter(|&trouble| self.trouble.borrow().as_ref() != Some(trouble)) {
            tracing::warn!("{trouble}");
        }
        self.trouble.replace(trouble);
        let reading = match (&read, reader.reading) {
            (Ok(false), _) => Reading::Current,
            (_, Reading::History) => Reading::History,
            _ => Reading::Behind,
        };
        let cursor = Some(reader.tail.cursor());
        if cursor != reader.stored || reading != reader.reading {
            (reader.stored, reader.reading) = (cursor.clone(), reading);
            self.port.batch(events, vec![(CURSOR_KEY.into(), cursor)], reading).await;
        }
        read.unwrap_or(false)
    }

    async fn run_deliver(&self, command: &str, line: Vec<u8>, permit: &Permit) -> Result<(), String> {
        let _slot = self.deliveries.acquire().await;
        if permit.is_revoked() {
            return Ok(());
        }
        let cancel = Cancel::new().map_err(|error| error.to_string())?;
        let (command, stop) = (command.to_owned(), cancel.clone());
        let running = tokio::task::spawn_blocking(move || lookout_check::feed(&command, line, DELIVER_TIMEOUT, &stop));
        tokio::select! {
            done = running => done.map_err(|error| error.to_string())?.map(drop),
            () = permit.revoked() => {
                cancel.cancel();
                Ok(())
            }
        }
    }
}

fn append(inbox: &Path, mut line: Vec<u8>, permit: &Permit) -> io::Result<()> {
    let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(inbox)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() || std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type()) {
        return Err(io::Error::other("it is not a regular file; for a pipe, use `deliver`"));
    }
    // A crash or a full disk may have left half a line, which must not swallow this one.
    let mut last = [b'\n'];
    if let Some(at) = metadata.len().checked_sub(1) {
        file.read_at(&mut last, at)?;
    }
    if last != [b'\n'] {
        line.insert(0, b'\n');
    }
    let Some(writing) = permit.begin_write() else { return Ok(()) };
    file.write_all(&line)?;
    drop(writing);
    file.sync_data()
}

impl Host for Jsonl {
    async fn run(self: Rc<Self>) {
        let wake = Wake::for_file(&self.config.events);
        let mut watching = false;
        loop {
            // The folder, and not the file, which may be replaced or not exist yet.
            watching = watching || self.config.events.parent().is_some_and(|folder| wake.watch(folder));
            self.sync().await;
            wake.wait(SLOW_POLL).await;
        }
    }

    async fn sync(self: &Rc<Self>) {
        let mut reader = self.reader.lock().await;
        while self.read_batch(&mut reader).await {}
    }

    async fn send(self: &Rc<Self>, attempt: Attempt<'_>) -> Result<(), Undelivered> {
        let Some(line) = wire::line(attempt.message) else { return Ok(()) };
        let sent = match &self.config.outlet {
            Outlet::Inbox(inbox) => append(inbox, line, attempt.permit)
                .map_err(|error| format!("cannot append to {}: {error}", inbox.display())),
            Outlet::Command(command) => {
                self.run_deliver(command, line, attempt.permit).await.map_err(|why| format!("`deliver` failed: {why}"))
            }
        };
        sent.map_err(Undelivered::Later)
    }

    async fn link(self: &Rc<Self>) -> Link {
        let events = self.config.events.display();
        match self.trouble.borrow().clone() {
            Some(detail) => Link { reachable: false, detail },
            None if self.config.events.exists() => Link { reachable: true, detail: format!("reading {events}") },
            None => Link { reachable: false, detail: format!("waiting for {events} to appear") },
        }
    }
}
