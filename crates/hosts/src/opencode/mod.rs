//! OpenCode 2. Each session's transcript is its log; the server's event stream says when to read it.

mod api;
mod cursor;
mod failure;
mod hints;
mod hook;
mod info;
mod kind;
mod launch;
mod reading;
mod send;
mod session;
mod setup;
mod show;
mod stored;
mod transcript;

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    path::PathBuf,
    rc::Rc,
    time::Duration,
};

use lookout_core::{AgentState, Event, Reading, naming::Candidate};
use tokio::{
    sync::{Mutex, Notify},
    time::{Instant, timeout_at},
};

pub(crate) use self::kind::Kind;
use self::{
    api::{Api, Error},
    cursor::Cursor,
    info::{Active, Info},
    session::{Need, Session},
    stored::SessionRecord,
};
use crate::{
    Follow, Link,
    announce::Shown,
    cursor::Stored,
    driver::{Attempt, Host, Undelivered},
    followed::Followed,
    now,
    port::Port,
    pulse::Pulse,
};

const CALLER_VARIABLE: &str = "OPENCODE_SESSION_ID";

/// OpenCode requires these at the start of the ids of its inputs and sessions.
const ID_PREFIX: &str = "msg_";
const SESSION_PREFIX: &str = "ses";
/// Finds whatever the event stream missed.
const SLOW_POLL: Duration = Duration::from_secs(10);
/// While the server is away, or a turn may have ended without a word.
const QUICK_POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Config {
    server: Server,
    shows_endings: bool,
}

/// Where the server is.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Server {
    /// The file in which OpenCode's shared service gives its address and password.
    Service(PathBuf),
    Url {
        url: String,
        password_env: Option<String>,
    },
}

/// Reads the transcripts of the sessions that have goals, and sends to them, over the server's HTTP API.
struct OpenCode {
    config: Config,
    port: Port,
    api: RefCell<Option<Rc<Api>>>,
    sessions: Followed<Session>,
    /// The followed sessions that are to be read.
    hinted: RefCell<HashMap<String, Need>>,
    /// The sessions that have shown a sign of life since the last reading.
    alive: RefCell<HashSet<String>>,
    pulse: RefCell<Pulse>,
    wake: Notify,
    adopted: Notify,
    worth_a_retry: Notify,
    readings_begun: Cell<u64>,
    /// The last one that was logged.
    trouble: RefCell<Option<String>>,
    sending: Mutex<()>,
}

impl OpenCode {
    fn new(config: Config, mut port: Port) -> Self {
        let sessions = Followed::new();
        for id in port.cursor_keys() {
            let cursor = match port.restore::<SessionRecord>(&id) {
                Stored::Found(record) => record.into(),
                // It is read as a session that is first asked for now, so nothing counts twice.
                Stored::Missing | Stored::Unreadable => Cursor { since: now(), ..Cursor::default() },
            };
            sessions.add(&id, Session::new(cursor));
        }
        Self {
            config,
            port,
            api: RefCell::default(),
            sessions,
            hinted: RefCell::default(),
            alive: RefCell::default(),
            pulse: RefCell::default(),
            wake: Notify::new(),
            adopted: Notify::new(),
            worth_a_retry: Notify::new(),
            readings_begun: Cell::new(0),
            trouble: RefCell::default(),
            sending: Mutex::new(()),
        }
    }

    async fn api(&self) -> Result<Rc<Api>, Error> {
        if let Some(api) = self.api.borrow().clone() {
            return Ok(api);
        }
        let api = Rc::new(Api::connect(&self.config).await?);
        self.api.replace(Some(api.clone()));
        Ok(api)
    }

    /// For a command. With no session followed, nothing notices that the server has been replaced.
    async fn fresh_api(&self) -> Result<Rc<Api>, Error> {
        if self.sessions.is_empty() {
            self.api.take();
        }
        self.api().await
    }

    /// Follows a session, if there is one of that id, and reads it.
    async fn adopt(self: &Rc<Self>, id: &str) -> Result<(), Error> {
        if !id.starts_with(SESSION_PREFIX) {
            return Err(Error::NoSession);
        }
        if !self.sessions.contains(id) {
            let info = match async { Info::of(&*self.fresh_api().await?, id).await }.await {
                Ok(info) => info,
                // A session that the core remembers may have been deleted while it was not followed.
                Err(Error::NoSession) => {
                    let mut batch = self.port.begin_batch().await;
                    batch.push(self.port.agent(id), Event::Deleted);
                    batch.send(self.port.reading()).await;
                    return Err(Error::NoSession);
                }
                Err(error) => return Err(error),
            };
            let since = self.sessions.since_for(info.lead.as_deref());
            self.sessions.add(id, Session::new(Cursor { since, lead: info.lead, ..Cursor::default() }));
            self.adopted.notify_one();
        }
        self.sessions.renew(id);
        self.hint(id, Need::Settings);
        self.sync().await;
        Ok(())
    }

    async fn forget_all_but(&self, wanted: &HashSet<String>) {
        let mut batch = self.port.begin_batch().await;
        self.sessions.forget_all_but(wanted, &mut batch);
        batch.send(self.port.reading()).await;
    }

    async fn recent_sessions(&self) -> Result<Vec<Candidate>, Error> {
        let api = self.fresh_api().await?;
        let active = Active::now(&api).await?;
        let candidate = |info: Info| Candidate {
            id: self.port.agent(&info.id),
            name: info.title,
            lead: info.lead.map(|lead| self.port.agent(&lead)),
            folder: Some(info.location.directory),
            state: if active.has(&info.id) { AgentState::Busy } else { AgentState::Idle },
            goal: None,
            activity: info.time.updated.as_millis().saturating_mul(1000),
            takes_input: true,
        };
        Ok(Info::list(&api, None).await?.into_iter().map(candidate).collect())
    }
}

impl Host for OpenCode {
    fn port(&self) -> &Port {
        &self.port
    }

    async fn run(self: Rc<Self>) {
        tokio::task::spawn_local(self.clone().listen());
        self.hint_all(Need::Settings);
        let mut polled_at = Instant::now();
        loop {
            self.read_hinted().await;
            let is_unsure =
                self.port.reading() != Reading::Current || self.sessions.any(|session| session.silent_since.is_some());
            let poll = if is_unsure { QUICK_POLL } else { SLOW_POLL };
            // Counted from the last poll, so that one busy session does not keep the others from being looked at.
            let next_poll = (polled_at + poll).max(Instant::now() + QUICK_POLL);
            if timeout_at(next_poll, self.wake.notified()).await.is_err() {
                polled_at = Instant::now();
                self.hint_all(Need::Glance);
            }
        }
    }

    async fn sync(self: &Rc<Self>) {
        self.hint_all(Need::Glance);
        self.read_hinted().await;
    }

    async fn follow(self: &Rc<Self>, follow: Follow) {
        // The caller finds out from whether the core knows the session.
        let _ = self.adopt(&follow.agent).await;
    }

    async fn keep(self: &Rc<Self>, wanted: HashSet<String>) {
        self.forget_all_but(&wanted).await;
        let mut is_away = false;
        for id in wanted {
            if self.sessions.contains(&id) || !id.starts_with(SESSION_PREFIX) {
                continue;
            }
            if !is_away {
                is_away = !matches!(self.adopt(&id).await, Ok(()) | Err(Error::NoSession));
            }
            // A goal can be set or resumed while the server is away. It waits for as long as its readings fail.
            if is_away && self.sessions.add(&id, Session::new(Cursor { since: now(), ..Cursor::default() })) {
                self.adopted.notify_one();
                self.hint(&id, Need::Settings);
            }
        }
    }

    async fn list(self: &Rc<Self>) -> Vec<Candidate> {
        self.recent_sessions().await.unwrap_or_default()
    }

    async fn send(self: &Rc<Self>, attempt: Attempt<'_>) -> Result<(), Undelivered> {
        self.deliver(attempt).await
    }

    async fn show(self: &Rc<Self>, agent: &str, line: &str) -> Result<Shown, String> {
        self.show_line(agent, line).await.map_err(|error| error.to_string())
    }

    async fn link(self: &Rc<Self>) -> Link {
        match Api::connect(&self.config).await {
            Ok(api) => Link { reachable: true, detail: format!("OpenCode {} at {}", api.version, api.address()) },
            Err(error) => Link { reachable: false, detail: error.to_string() },
        }
    }

    async fn reconnected(&self) {
        self.worth_a_retry.notified().await;
    }
}
