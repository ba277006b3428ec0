//! The `agent` daemon, followed through its socket.

mod bots;
mod calls;
mod connection;
mod feed;
mod locate;
mod sandbox;
mod send;
mod session;
mod wire;

use std::{
    cell::{Cell, RefCell},
    path::PathBuf,
    rc::Rc,
    time::{Duration, Instant},
};

use lookout_check::Wrapper;
use lookout_core::{Capabilities, Reading};
use tokio::{sync::watch, time::timeout};

pub use self::locate::Place;
use self::{bots::Bots, calls::Calls, connection::Lost};
use crate::{
    Cursors, Link, Report,
    driver::{Attempt, Host, Undelivered},
    port::Port,
};

/// The daemon sets both in a bot's shell. Only the id says which bot, but the name alone shows that it is no person.
pub const CALLER_VARIABLE: &str = "AGENT_BOT_ID";
pub const NAME_VARIABLE: &str = "AGENT_BOT";

const FIRST_RECONNECT: Duration = Duration::from_millis(100);
/// A command has the socket tried at once, so this delays only what nobody is asking about.
const LONGEST_RECONNECT: Duration = Duration::from_secs(5);
/// A daemon that keeps one `sync` waiting this long without headway is not waited for until it has answered.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub place: Place,
    /// Never looked for unasked, because other programs are called `agent` too.
    pub program: Option<PathBuf>,
    pub allows_unsandboxed: bool,
    pub task_updates: bool,
}

impl Config {
    pub fn usual() -> Self {
        let program = std::env::var_os("AGENT_BIN").filter(|program| !program.is_empty()).map(Into::into);
        Self { place: Place::usual(), program, allows_unsandboxed: false, task_updates: false }
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        Capabilities {
            tokens: true,
            interrupts: true,
            withdraws: true,
            takes_input: true,
            sandboxes: true,
            task_updates: self.task_updates,
            ..Capabilities::default()
        }
    }
}

#[derive(Default)]
struct State {
    /// Present from when the log has been read to its end until the connection is lost.
    calls: Option<Rc<Calls>>,
    /// Calls of `sync` are numbered, and one look at the daemon answers all that came before it.
    asked: u64,
    answered: u64,
    /// The cursor up to which the service has been told.
    reported: u64,
    /// The daemon is there, but is starting or silent.
    stalled: bool,
}

pub(crate) struct Daemon {
    config: Config,
    port: Port,
    bots: RefCell<Bots>,
    /// What the service was last told.
    reading: Cell<Reading>,
    state: watch::Sender<State>,
    detail: RefCell<String>,
}

impl Daemon {
    pub(crate) fn new(config: Config, cursors: &Cursors, port: Port) -> Self {
        Self {
            bots: Bots::new(port.name(), config.clone(), cursors).into(),
            reading: Cell::default(),
            state: watch::Sender::default(),
            detail: format!("connecting to the daemon of {}", config.place.path().display()).into(),
            config,
            port,
        }
    }

    /// Only `run` reports, which keeps batches in the order of the log.
    async fn report(&self, reading: Reading) {
        let (batch, cursor) = {
            let mut bots = self.bots.borrow_mut();
            (bots.take_batch(reading), bots.cursor())
        };
        if self.reading.replace(reading) != reading || !batch.events.is_empty() || !batch.cursors.is_empty() {
            self.port.report(Report::Batch(batch)).await;
            self.state.send_modify(|state| (state.reported, state.stalled) = (cursor, false));
        } else {
            self.state.send_if_modified(|state| std::mem::replace(&mut state.reported, cursor) != cursor);
        }
    }

    fn stall(&self, detail: String) {
        self.detail.replace(detail);
        self.state.send_modify(|state| state.stalled = true);
    }

    fn trouble(&self) -> String {
        let state = self.state.borrow();
        if state.stalled && state.calls.is_some() { Lost::Silent.to_string() } else { self.detail.borrow().clone() }
    }

    /// Whether all that the daemon has logged has been reported.
    async fn caught_up(&self) -> bool {
        self.state.send_modify(|state| state.asked += 1);
        let mut state = self.state.subscribe();
        let asked = state.borrow().asked;
        loop {
            let (reported, is_open) = (state.borrow().reported, state.borrow().calls.is_some());
            let is_over = |state: &State| state.stalled || state.answered >= asked;
            let moved =
                |state: &State| is_over(state) || state.reported != reported || state.calls.is_some() != is_open;
            if timeout(PATIENCE, state.wait_for(moved)).await.is_err() {
                self.state.send_modify(|state| state.stalled = true);
            }
            let state = state.borrow();
            if is_over(&state) {
                return !state.stalled && state.calls.is_some();
            }
        }
    }
}

impl Host for Daemon {
    async fn run(self: Rc<Self>) {
        let (mut pause, mut last_warning) = (FIRST_RECONNECT, String::new());
        let mut state = self.state.subscribe();
        loop {
            let (asked, began) = (state.borrow().asked, Instant::now());
            let Err(why) = self.session().await;
            let was_open = state.borrow().calls.is_some();
            self.state.send_modify(|state| state.calls = None);
            let place = self.config.place.socket().unwrap_or_else(|_| self.config.place.path().into());
            let detail = format!("{why} at {}", place.display());
            if was_open || (!matches!(why, Lost::Absent) && detail != last_warning) {
                tracing::warn!(host = self.port.name(), "{detail}; trying again");
                last_warning.clone_from(&detail);
            }
            self.detail.replace(detail);
            // A daemon that has dropped lookout goes on logging, so nothing may be decided meanwhile.
            if self.reading.get() == Reading::Current {
                self.report(Reading::Behind).await;
            }
            self.state.send_modify(|state| {
                (state.answered, state.stalled) = (state.answered.max(asked), matches!(why, Lost::Silent));
            });
            // A daemon that drops each connection at once is backed off from, as an absent one is.
            pause = if was_open && began.elapsed() > LONGEST_RECONNECT {
                FIRST_RECONNECT
            } else {
                (pause * 2).min(LONGEST_RECONNECT)
            };
            let _ = timeout(pause, state.wait_for(|state| state.asked > state.answered)).await;
        }
    }

    async fn sync(self: &Rc<Self>) {
        self.caught_up().await;
    }

    async fn send(self: &Rc<Self>, attempt: Attempt<'_>) -> Result<(), Undelivered> {
        self.deliver(attempt).await
    }

    async fn link(self: &Rc<Self>) -> Link {
        let state = self.state.borrow();
        Link { reachable: state.calls.is_some() && !state.stalled, detail: self.trouble() }
    }

    fn wrapper(&self, sandbox: &str, _folder: &str) -> Result<Wrapper, String> {
        self.config.wrapper(sandbox)
    }

    async fn reconnected(&self) {
        let mut state = self.state.subscribe();
        for is_open in [false, true] {
            let _ = state.wait_for(|state| state.calls.is_some() == is_open).await;
        }
    }
}
