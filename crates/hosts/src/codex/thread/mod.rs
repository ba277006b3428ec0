//! One followed thread: its place in its rollout file, and what the core has been told of it.
//!
//! A thread is first read from its start, to learn its settings, its tasks and whether a turn runs. Records from before
//! it was wanted give no events; one announcement of the state that they left stands for them.

mod turns;

use std::{
    collections::VecDeque,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use lookout_core::{Event, Profile, Time};

pub(super) use self::turns::SideTurn;
use super::{
    errors::RateLimits,
    locate,
    record::{Record, Task, task_name},
    replies::Status,
    rights::Limits,
    rollout,
    sandbox::Settings,
};
use crate::{followed::AgentLog, lines::Position, port::Port, wake::Wake};

/// What a thread needs of its host to read its log.
pub(super) struct Surroundings<'a> {
    pub home: &'a Path,
    pub wake: &'a Wake,
    pub port: &'a Port,
    /// Why the daemon is too old to work with.
    pub too_old: Option<String>,
}

/// The place in the log, and all that was learned on the way to it. It is stored as the thread's cursor.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct State {
    pub log: Option<PathBuf>,
    pub position: Position,
    pub since: Time,
    /// The core has been told of the thread, so its records now give events.
    pub announced: bool,
    /// The records before this one are a copy of its lead's history.
    pub first_own_ordinal: u64,
    pub lead: Option<String>,
    pub name: Option<String>,
    /// A sub-agent under multi-agent v2.
    pub refuses_input: bool,
    /// Its turn runs in a process other than the daemon.
    pub elsewhere: bool,
    pub settings: Option<Settings>,
    /// The turn that has no end record yet.
    pub running: Option<String>,
    /// The core has not been told of the running turn, for this reason.
    pub side_turn: Option<SideTurn>,
    pub in_plan_mode: bool,
    /// Codex made this thread for a `/review` of its lead. It is no agent, and its usage is its lead's.
    pub is_review: bool,
    /// The running turn came from the queue, and its message is not logged yet.
    pub dequeuing: bool,
    /// Codex's queue stalls after a turn that did not run to its end.
    pub queue_stalled: bool,
    pub turns_ended: u64,
    pub model_calls: u64,
    pub has_own_goal: bool,
    pub awaits_person: bool,
    pub unknown_to_daemon: bool,
    /// Why lookout must not drive it, as the core was last told.
    pub barred: Option<String>,
}

/// One followed thread.
pub(super) struct Thread {
    id: String,
    pub state: State,
    /// What the daemon last said of it, while connected.
    pub status: Option<Status>,
    /// The daemon has been asked about it since the connection was made.
    pub reconciled: bool,
    pub messages: VecDeque<String>,
    /// How many messages from other agents its log has shown, in this run of the service.
    pub mails_read: u64,
    /// A command that shows the person a line has been sent, and may not be in the log yet.
    pub is_showing: bool,
    /// Why its log cannot be read.
    pub log_trouble: Option<String>,
    /// Why nothing is known of its running turn.
    pub daemon_trouble: Option<String>,
    /// Since when the daemon has said that it is idle, while its log has stood still in a turn.
    pub idle_since: Option<Instant>,
    grew_at: Instant,
    /// Why it is away, as the core was last told.
    away: Option<String>,
    /// The limits in Codex's config, as the core was last told.
    limits: Option<Limits>,
    /// The last that were logged in this turn.
    rate_limits: RateLimits,
    /// The turn whose end was inferred, until another starts.
    presumed_dead: Option<String>,
    reader: rollout::Reader,
    spawned_at: Option<Instant>,
    watched: Option<PathBuf>,
    may_have_moved: bool,
    log_is_missing: bool,
    deleted: bool,
    events: Vec<Event>,
    tasks: Vec<Task>,
}

impl AgentLog for Thread {
    fn lead(&self) -> Option<&str> {
        self.state.lead.as_deref()
    }

    fn since(&self) -> Time {
        self.state.since
    }
}

impl Thread {
    pub(super) fn new(id: &str, log: Option<PathBuf>, since: Time) -> Self {
        Self {
            id: id.into(),
            state: State { log, since, ..State::default() },
            grew_at: Instant::now(),
            status: None,
            reconciled: false,
            messages: VecDeque::new(),
            mails_read: 0,
            is_showing: false,
            log_trouble: None,
            daemon_trouble: None,
            idle_since: None,
            away: None,
            limits: None,
            rate_limits: RateLimits::default(),
            presumed_dead: None,
            reader: rollout::Reader::default(),
            spawned_at: None,
            watched: None,
            may_have_moved: false,
            log_is_missing: false,
            deleted: false,
            events: Vec::new(),
            tasks: Vec::new(),
        }
    }

    pub(super) fn task(task: &Task, lead: &str, since: Time) -> Self {
        let mut thread = Self::new(&task.id, None, since);
        thread.state.lead = Some(lead.into());
        thread.state.name = task.path.as_deref().map(task_name);
        thread.state.refuses_input = task.path.is_some();
        thread.state.is_review = task.is_review;
        thread.spawned_at = task.just_spawned.then(Instant::now);
        thread.may_have_moved = true;
        thread
    }

    /// Whether the daemon last said that a turn runs.
    pub(super) fn is_active(&self) -> bool {
        self.status.as_ref().is_some_and(Status::is_active)
    }

    /// Whether a turn has no end record, and the log has not grown for this long.
    pub(super) fn is_quiet_for(&self, time: Duration) -> bool {
        self.state.running.is_some() && self.grew_at.elapsed() > time
    }

    pub(super) fn has_had_log(&self) -> bool {
        self.state.position.offset > 0
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.deleted
    }

    /// Just spawned, and its first turn is not in its log yet.
    pub(super) fn is_starting(&self, within: Duration) -> bool {
        self.spawned_at.is_some_and(|at| at.elapsed() < within)
    }

    pub(super) fn emit(&mut self, event: Event) {
        if self.state.announced {
            self.events.push(event);
        }
    }

    /// The agent that its events are about.
    pub(super) fn agent_id(&self) -> &str {
        match &self.state.lead {
            Some(lead) if self.state.is_review => lead,
            _ => &self.id,
        }
    }

    pub(super) fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub(super) fn take_events(&mut self) -> Vec<Event> {
        if self.state.is_review {
            self.events.retain(|event| matches!(event, Event::Usage { .. } | Event::Quota(_)));
        }
        std::mem::take(&mut self.events)
    }

    pub(super) fn take_tasks(&mut self) -> Vec<Task> {
        if self.state.announced { std::mem::take(&mut self.tasks) } else { Vec::new() }
    }

    /// Until the announcement, a restart reads the log from its start again.
    pub(super) fn state_to_store(&self) -> State {
        if self.state.announced {
            self.state.clone()
        } else {
            let State { since, is_review, .. } = self.state;
            State { since, is_review, lead: self.state.lead.clone(), ..State::default() }
        }
    }

    pub(super) fn look_for_log(&mut self) {
        self.may_have_moved = true;
    }

    pub(super) fn delete(&mut self) {
        self.events.push(Event::Deleted);
        self.deleted = true;
    }

    pub(super) fn unwatch(&mut self, wake: &Wake) {
        if let Some(log) = self.watched.take() {
            wake.unwatch(&log);
        }
    }

    /// Reads the next part of the log, and says whether there is more.
    pub(super) fn read(&mut self, around: &Surroundings<'_>) -> bool {
        if self.watched != self.state.log {
            self.unwatch(around.wake);
            self.watched = self.state.log.clone().filter(|log| around.wake.watch(log));
        }
        let read = self.read_or_find_log(around);
        self.log_trouble = read.as_ref().err().map(|error| format!("its Codex log cannot be read: {error}"));
        self.update_away();
        if read.is_ok_and(|more| more) {
            return true;
        }
        self.update_barred(around);
        false
    }

    fn read_or_find_log(&mut self, around: &Surroundings<'_>) -> io::Result<bool> {
        let is_there = match self.read_records(around) {
            Ok(true) => return Ok(true),
            Ok(false) => true,
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(error) => return Err(error),
        };
        let is_lost = !is_there && (self.has_had_log() || self.spawned_at.is_some() || self.status.is_some());
        if self.may_have_moved || is_lost {
            let has_moved = self.relocate(around.home)?;
            self.may_have_moved = false;
            if has_moved {
                return Ok(true);
            }
        }
        if !self.is_starting(super::SPAWN_SHOWS_WITHIN)
            && (is_there || self.state.settings.is_some() || self.lead().is_some())
        {
            self.announce(around);
        }
        Ok(false)
    }

    fn read_records(&mut self, around: &Surroundings<'_>) -> io::Result<bool> {
        let log = self.state.log.as_ref().ok_or(ErrorKind::NotFound)?;
        let (mut position, mut records) = (self.state.position, Vec::new());
        let more = self.reader.read(log, &mut position, |line| match line.bytes.map(Record::parse) {
            Some(Ok(record)) => records.extend(record),
            _ => tracing::warn!(thread = self.id, "skipped line {} of its rollout file: not a record", line.number),
        })?;
        self.log_is_missing = false;
        if position == self.state.position {
            return Ok(more);
        }
        self.state.position = position;
        self.grew_at = Instant::now();
        self.idle_since = None;
        self.daemon_trouble = None;
        for record in records {
            self.apply(record, around);
        }
        // Reasoning and the output of commands give no event of their own.
        let shows_life =
            |event: &Event| matches!(event, Event::TurnStarted { .. } | Event::ToolCalled { .. } | Event::Usage { .. });
        if self.own_turn().is_some() && !self.events.iter().any(shows_life) {
            self.emit(Event::Alive);
        }
        Ok(more)
    }

    /// Follows an archiving, a revert or a deletion, and says whether there is another file to read.
    fn relocate(&mut self, home: &Path) -> io::Result<bool> {
        let mut found = locate::log_of(home, &self.id)?;
        if found.is_none() {
            // A file that is being moved can be missed in both folders.
            found = locate::log_of(home, &self.id)?;
        }
        let Some(log) = found else {
            self.note_missing_log(home)?;
            return Ok(false);
        };
        self.state.unknown_to_daemon = false;
        let old = self.state.log.replace(log.clone());
        if old.as_deref().and_then(Path::file_name) != log.file_name() {
            // A revert's file reuses the ordinals of the turns that it undid.
            self.state.position = Position::default();
            self.state.first_own_ordinal = 0;
        }
        Ok(old != Some(log))
    }

    /// A thread is deleted only if its log is in no folder and the daemon does not know it either.
    fn note_missing_log(&mut self, home: &Path) -> io::Result<()> {
        // If all of Codex's logs have gone, as with a disk that is not mounted, the daemon knows of none.
        if self.has_had_log() && !home.join(locate::SESSIONS).is_dir() {
            return Err(io::Error::other(format!("{} is missing", home.join(locate::SESSIONS).display())));
        }
        if self.state.unknown_to_daemon && !self.deleted {
            self.delete();
        }
        if self.deleted || !self.has_had_log() {
            return Ok(());
        }
        // The daemon is asked once. It tells of a later deletion unasked.
        if !std::mem::replace(&mut self.log_is_missing, true) {
            self.reconciled = false;
        }
        Err(io::Error::other("the file is missing"))
    }

    pub(super) fn update_away(&mut self) {
        let away = self.log_trouble.clone().or_else(|| self.daemon_trouble.clone());
        if self.state.announced && !self.deleted && away != self.away {
            self.away.clone_from(&away);
            self.emit(Event::Away(away));
        }
    }

    fn update_barred(&mut self, around: &Surroundings<'_>) {
        let archive = around.home.join(locate::ARCHIVE);
        let barred = if self.state.log.as_ref().is_some_and(|log| log.starts_with(archive)) {
            Some("its thread is archived; `codex unarchive` brings it back")
        } else if self.state.has_own_goal {
            Some("Codex's own goal is active on that thread; `/goal clear` in Codex ends it")
        } else if self.state.in_plan_mode {
            Some("its thread is in Plan mode, which cannot edit files; leave that mode in Codex and send any prompt")
        } else {
            around.too_old.as_deref()
        };
        if self.state.announced && !self.deleted && barred != self.state.barred.as_deref() {
            self.state.barred = barred.map(String::from);
            self.emit(Event::Barred(self.state.barred.clone()));
        }
    }

    /// Reads the limits in Codex's config again, and tells the core if the thread's rights have changed.
    pub(super) fn update_rights(&mut self, home: &Path) {
        if self.state.announced && self.read_limits(home) {
            self.tell_settings();
        }
    }

    /// Says whether they have changed.
    fn read_limits(&mut self, home: &Path) -> bool {
        let Some(settings) = &self.state.settings else { return false };
        let limits = Limits::read(home, settings).unwrap_or_else(|error| {
            tracing::warn!(thread = self.id, "cannot read Codex's rules and permission profiles: {error}");
            self.limits.unwrap_or(Limits::ALL)
        });
        self.limits.replace(limits) != Some(limits)
    }

    fn tell_settings(&mut self) {
        let limits = self.limits.unwrap_or(Limits::ALL);
        self.events.extend(self.state.settings.iter().flat_map(|settings| settings.events(limits)));
    }

    pub(super) fn announce(&mut self, around: &Surroundings<'_>) {
        if std::mem::replace(&mut self.state.announced, true) {
            return;
        }
        let state = &self.state;
        self.events.push(Event::Seen(Box::new(Profile {
            name: state.name.clone(),
            lead: state.lead.as_ref().map(|lead| around.port.agent(lead)),
            folder: None,
            created_at: locate::created_at(&self.id),
            random_name: !state.refuses_input,
        })));
        self.events.extend([Event::TakesInput(!state.refuses_input), Event::Barred(None)]);
        self.read_limits(around.home);
        self.tell_settings();
        let running = self.own_turn().map(|turn| Event::TurnStarted { turn: turn.into(), message: None, folder: None });
        self.events.push(running.unwrap_or(Event::Idle));
    }
}
