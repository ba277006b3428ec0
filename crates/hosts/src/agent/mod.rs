//! The `agent` daemon, followed through its socket.

mod bots;
mod calls;
mod connection;
mod feed;
mod kind;
mod locate;
mod sandbox;
mod send;
mod session;
mod stored;
mod wire;

use std::{
    cell::RefCell,
    path::PathBuf,
    rc::Rc,
    time::{Duration, Instant},
};

use lookout_check::Wrapper;
use lookout_core::Reading;
use tokio::{sync::watch, time::timeout};

pub(crate) use self::kind::Kind;
use self::{bots::Bots, calls::Calls, connection::Lost, locate::Place};
use crate::{
    Backoff, Link,
    driver::{Attempt, Host, Undelivered},
    port::Port,
};

const FIRST_RECONNECT: Duration = Duration::from_millis(100);
/// A command has the socket tried at once, so this delays only what nobody is asking about.
const LONGEST_RECONNECT: Duration = Duration::from_secs(5);
/// A daemon that keeps one `sync` waiting this long without headway is not waited for until it has answered.
const PATIENCE: Duration = Duration::from_secs(2);

/// Where one daemon is, and how its bots' checks are confined.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Config {
    place: Place,
    /// Never looked for unasked, because other programs are called `agent` too.
    program: Option<PathBuf>,
    allows_unsandboxed: bool,
    task_updates: bool,
}

/// What the task that reads the log shares with those that serve requests.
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

/// Follows the daemon's log over one connection, and makes requests over another.
struct Daemon {
    config: Config,
    port: Port,
    bots: RefCell<Bots>,
    state: watch::Sender<State>,
    detail: RefCell<String>,
}

impl Daemon {
    fn new(config: Config, mut port: Port) -> Self {
        Self {
            bots: Bots::restore(config.clone(), &mut port).into(),
            state: watch::Sender::default(),
            detail: format!("connecting to the daemon of {}", config.place.path().display()).into(),
            config,
            port,
        }
    }

    async fn report(&self, reading: Reading) {
        let mut batch = self.port.begin_batch().await;
        self.bots.borrow_mut().write_to(&mut batch);
        let cursor = self.bots.borrow().cursor();
        if batch.send(reading).await {
            self.state.send_modify(|state| {
                state.reported = cursor;
                state.stalled = false;
            });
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
    fn port(&self) -> &Port {
        &self.port
    }

    async fn run(self: Rc<Self>) {
        let mut backoff = Backoff::new(FIRST_RECONNECT, LONGEST_RECONNECT);
        let mut last_warning = None;
        let mut state = self.state.subscribe();
        loop {
            let asked = state.borrow().asked;
            let began = Instant::now();
            let Err(why) = self.session().await;
            let was_open = state.borrow().calls.is_some();
            self.state.send_modify(|state| state.calls = None);
            let place = self.config.place.socket().unwrap_or_else(|_| self.config.place.path().into());
            let detail = format!("{why} at {}", place.display());
            if was_open || (!matches!(why, Lost::Absent) && last_warning.as_ref() != Some(&detail)) {
                tracing::warn!(host = self.port.name(), "{detail}; trying again");
                last_warning = Some(detail.clone());
            }
            self.detail.replace(detail);
            // A daemon that has dropped lookout goes on logging, so nothing may be decided meanwhile.
            if self.port.reading() == Reading::Current {
                self.report(Reading::Behind).await;
            }
            self.state.send_modify(|state| {
                state.answered = state.answered.max(asked);
                state.stalled = matches!(why, Lost::Silent);
            });
            // A daemon that drops each connection at once is backed off from, as an absent one is.
            if was_open && began.elapsed() > LONGEST_RECONNECT {
                backoff.reset();
            }
            let _ = timeout(backoff.next_pause(), state.wait_for(|state| state.asked > state.answered)).await;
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
