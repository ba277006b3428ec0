//! OpenCode 2. Each session's transcript is its log; the server's event stream says when to read it.

mod api;
mod cursor;
mod hints;
pub mod hook;
mod info;
mod reading;
mod send;
mod session;
pub mod setup;
mod transcript;

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    path::PathBuf,
    rc::Rc,
    time::{Duration, Instant},
};

use lookout_core::{AgentState, Capabilities, Event, Reading, naming::Candidate};
use tokio::sync::{Mutex, Notify};

pub use self::api::parse_url;
use self::{
    api::{Api, Error},
    cursor::Cursor,
    info::{Active, Info},
    session::{Need, Session},
};
use crate::{
    Cursors, Follow, Link,
    driver::{Attempt, FOLLOWED_AT_LEAST, Host, Undelivered},
    now,
    port::Port,
};

pub(crate) const CAPABILITIES: Capabilities = Capabilities {
    tokens: true,
    cost: true,
    interrupts: true,
    withdraws: true,
    takes_input: true,
    sandboxes: false,
    news_before_release: true,
    task_updates: false,
};
pub const CALLER_VARIABLE: &str = "OPENCODE_SESSION_ID";

/// OpenCode requires these at the start of the ids of its inputs and sessions.
const ID_PREFIX: &str = "msg_";
const SESSION_PREFIX: &str = "ses";
/// Finds whatever the event stream missed.
const SLOW_POLL: Duration = Duration::from_secs(10);
/// While the server is away, or a turn may have ended without a word.
const QUICK_POLL: Duration = Duration::from_millis(500);

/// Where the server is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Config {
    /// The file in which OpenCode's shared service gives its address and password.
    Service(PathBuf),
    Url {
        url: String,
        password_env: Option<String>,
    },
}

pub(crate) struct OpenCode {
    config: Config,
    port: Port,
    api: RefCell<Option<Rc<Api>>>,
    sessions: RefCell<HashMap<String, Session>>,
    /// When a command last asked for a session, within [`FOLLOWED_AT_LEAST`].
    wanted_at: RefCell<HashMap<String, Instant>>,
    /// The followed sessions that are to be read.
    hinted: RefCell<HashMap<String, Need>>,
    wake: Notify,
    adopted: Notify,
    worth_a_retry: Notify,
    /// Held for a whole reading, which keeps batches in order.
    reading: Mutex<()>,
    readings_begun: Cell<u64>,
    reported: Cell<Reading>,
    /// The last one that was logged.
    trouble: RefCell<Option<String>>,
    sending: Mutex<()>,
}

impl OpenCode {
    pub(crate) fn new(config: Config, cursors: &Cursors, port: Port) -> Self {
        let restore = |stored| {
            Session::new(serde_json::from_str(stored).unwrap_or_else(|_| Cursor { since: now(), ..Cursor::default() }))
        };
        Self {
            config,
            port,
            api: RefCell::default(),
            sessions: RefCell::new(cursors.iter().map(|(id, stored)| (id.clone(), restore(stored))).collect()),
            wanted_at: RefCell::default(),
            hinted: RefCell::default(),
            wake: Notify::new(),
            adopted: Notify::new(),
            worth_a_retry: Notify::new(),
            reading: Mutex::new(()),
            readings_begun: Cell::new(0),
            reported: Cell::new(Reading::Behind),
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
        if self.sessions.borrow().is_empty() {
            self.api.take();
        }
        self.api().await
    }

    /// Follows a session, if there is one of that id, and reads it.
    async fn adopt(self: &Rc<Self>, id: &str) -> Result<(), Error> {
        if !id.starts_with(SESSION_PREFIX) {
            return Err(Error::NoSession);
        }
        if !self.sessions.borrow().contains_key(id) {
            let info = match async { Info::of(&*self.fresh_api().await?, id).await }.await {
                Ok(info) => info,
                // A session that the core remembers may have been deleted while it was not followed.
                Err(Error::NoSession) => {
                    let _in_order = self.reading.lock().await;
                    let deleted = vec![(self.port.agent(id), Event::Deleted)];
                    self.port.batch(deleted, Vec::new(), self.reported.get()).await;
                    return Err(Error::NoSession);
                }
                Err(error) => return Err(error),
            };
            let mut sessions = self.sessions.borrow_mut();
            // A task belongs to its lead's goal from its first row, even if its hook is the first to name it.
            let since =
                info.lead.as_ref().and_then(|lead| sessions.get(lead)).map_or_else(now, |lead| lead.cursor.since);
            sessions.entry(id.into()).or_insert(Session::new(Cursor { since, lead: info.lead, ..Cursor::default() }));
            self.adopted.notify_one();
        }
        self.wanted_at.borrow_mut().insert(id.into(), Instant::now());
        self.hint(id, Need::Settings);
        self.sync().await;
        Ok(())
    }

    /// Stops following all but these sessions, their tasks, and those that a command has just asked for.
    async fn forget_all_but(&self, mut wanted: HashSet<String>) {
        let _in_order = self.reading.lock().await;
        self.wanted_at.borrow_mut().retain(|_, at| at.elapsed() < FOLLOWED_AT_LEAST);
        wanted.extend(self.wanted_at.borrow().keys().cloned());
        let mut unwanted: HashMap<String, Option<String>> =
            self.sessions.borrow().iter().map(|(id, session)| (id.clone(), session.cursor.lead.clone())).collect();
        loop {
            let is_wanted = |id: &String, lead: &mut Option<String>| {
                wanted.contains(id) || lead.as_ref().is_some_and(|lead| wanted.contains(lead))
            };
            let kept: Vec<String> = unwanted.extract_if(is_wanted).map(|(id, _)| id).collect();
            if kept.is_empty() {
                break;
            }
            wanted.extend(kept);
        }
        if !unwanted.is_empty() {
            self.sessions.borrow_mut().retain(|id, _| !unwanted.contains_key(id));
            self.port.batch(Vec::new(), unwanted.into_keys().map(|id| (id, None)).collect(), self.reported.get()).await;
        }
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
    async fn run(self: Rc<Self>) {
        tokio::task::spawn_local(self.clone().listen());
        self.hint_all(Need::Settings);
        loop {
            self.read_hinted().await;
            let is_unsure = self.reported.get() != Reading::Current
                || self.sessions.borrow().values().any(|session| session.silent_since.is_some());
            let poll = if is_unsure { QUICK_POLL } else { SLOW_POLL };
            if tokio::time::timeout(poll, self.wake.notified()).await.is_err() {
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
        self.forget_all_but(wanted.clone()).await;
        // A goal can be set or resumed while the server is away, when its session cannot be adopted.
        for id in wanted {
            if !self.sessions.borrow().contains_key(&id) && matches!(self.adopt(&id).await, Err(Error::Away(_))) {
                return;
            }
        }
    }

    async fn list(self: &Rc<Self>) -> Vec<Candidate> {
        self.recent_sessions().await.unwrap_or_default()
    }

    async fn send(self: &Rc<Self>, attempt: Attempt<'_>) -> Result<(), Undelivered> {
        self.deliver(attempt).await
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
