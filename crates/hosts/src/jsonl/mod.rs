//! Any daemon that can append to a file.

mod deliver;
mod ids;
mod kind;
mod parse;
mod stored;
mod tail;
mod trimmed;
mod wire;

use std::{
    cell::RefCell,
    fs::OpenOptions,
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    rc::Rc,
};

use lookout_core::Reading;

pub(crate) use self::kind::Kind;
use self::{
    deliver::Deliveries,
    parse::Parser,
    stored::{CURSOR_KEY, TailRecord},
    tail::Tail,
};
use crate::{
    Link, Permit,
    cursor::Stored,
    driver::{Attempt, Host, Undelivered},
    port::{BatchWriter, Port},
    wake::{LogWake, SLOW_POLL},
};

/// The file that a daemon logs to, and how messages reach it.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Config {
    events: PathBuf,
    outlet: Outlet,
    task_updates: bool,
}

/// Where messages go: into a file, or to the standard input of a shell command.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Outlet {
    Inbox(PathBuf),
    Command(String),
}

/// Tails the event log, and hands messages to the outlet.
struct Jsonl {
    config: Config,
    port: Port,
    reader: RefCell<Reader>,
    trouble: RefCell<Option<String>>,
    deliveries: Deliveries,
}

struct Reader {
    tail: Tail,
    parser: Parser,
    /// What the unread part of the file counts as: history, until the end has been reached for the first time.
    backlog: Reading,
}

impl Jsonl {
    fn new(config: Config, mut port: Port) -> Self {
        let (cursor, backlog) = match port.restore(CURSOR_KEY) {
            Stored::Found(cursor) => (cursor, Reading::Behind),
            Stored::Missing => (TailRecord::default(), Reading::History),
            Stored::Unreadable => {
                port.summarize_until_current();
                (TailRecord::default(), Reading::Behind)
            }
        };
        let reader =
            Reader { tail: Tail::new(config.events.clone(), cursor), parser: Parser::new(port.name()), backlog };
        Self { config, port, reader: reader.into(), trouble: RefCell::default(), deliveries: Deliveries::new() }
    }

    /// Reads the next part of the file into the batch, and says whether there is more.
    fn read(&self, batch: &mut BatchWriter<'_>) -> io::Result<bool> {
        let Reader { tail, parser, .. } = &mut *self.reader.borrow_mut();
        let read = tail.read(|path, lines| {
            let parsed = parser.parse(lines);
            parsed.warn_of_faults(path);
            batch.push_all(parsed.events);
        });
        batch.save_cursor(CURSOR_KEY, tail.cursor());
        let trouble = read.as_ref().err().map(|error| format!("cannot read {}: {error}", self.config.events.display()));
        if let Some(trouble) = trouble.as_ref().filter(|&trouble| self.trouble.borrow().as_ref() != Some(trouble)) {
            tracing::warn!("{trouble}");
        }
        self.trouble.replace(trouble);
        read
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
    fn port(&self) -> &Port {
        &self.port
    }

    async fn run(self: Rc<Self>) {
        let wake = LogWake::new(&self.config.events);
        loop {
            self.sync().await;
            wake.wait(SLOW_POLL).await;
        }
    }

    async fn sync(self: &Rc<Self>) {
        let mut batch = self.port.begin_batch().await;
        loop {
            let more = self.read(&mut batch);
            if let Ok(false) = more {
                self.reader.borrow_mut().backlog = Reading::Behind;
                batch.send(Reading::Current).await;
                return;
            }
            let backlog = self.reader.borrow().backlog;
            batch.send(backlog).await;
            if more.is_err() {
                return;
            }
        }
    }

    async fn send(self: &Rc<Self>, attempt: Attempt<'_>) -> Result<(), Undelivered> {
        let Some(line) = wire::line(attempt.message) else { return Ok(()) };
        let sent = match &self.config.outlet {
            Outlet::Inbox(inbox) => append(inbox, line, attempt.permit)
                .map_err(|error| format!("cannot append to {}: {error}", inbox.display())),
            Outlet::Command(command) => {
                let ran = self.deliveries.run(command, line, attempt, &self.port).await;
                ran.map_err(|why| format!("`deliver` failed: {why}"))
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
