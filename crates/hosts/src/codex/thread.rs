//! One followed thread: its place in its rollout file, and the events that the file's records become.
//!
//! A thread is first read from its start, to learn its settings, its tasks and whether a turn runs. Records from before
//! it was wanted give no events; one announcement of the state that they left stands for them.

use std::{
    collections::VecDeque,
    fs::File,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use lookout_core::{Event, Message, Outcome, Profile, Time};

use super::{
    locate,
    record::{Record, Stamped, Task, task_name},
    replies::Status,
    sandbox::Settings,
};
use crate::{followed::AgentLog, lines::Position, port::Port, wake::Wake};

/// How many of a lead's earlier tasks are followed with it.
const MAX_EARLIER_TASKS: usize = 64;
const REMEMBERED_MESSAGES: usize = 256;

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
    pub running: Option<String>,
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
    pub grew_at: Instant,
    /// What the daemon last said of it, while connected.
    pub status: Option<Status>,
    /// The daemon has been asked about it since the connection was made.
    pub reconciled: bool,
    pub messages: VecDeque<String>,
    spawned_at: Option<Instant>,
    watched: Option<PathBuf>,
    may_have_moved: bool,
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
            spawned_at: None,
            watched: None,
            may_have_moved: false,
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
        thread.spawned_at = task.just_spawned.then(Instant::now);
        thread.may_have_moved = true;
        thread
    }

    /// Whether the daemon last said that a turn runs.
    pub(super) fn is_active(&self) -> bool {
        self.status.as_ref().is_some_and(Status::is_active)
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

    pub(super) fn take_events(&mut self) -> Vec<Event> {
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
            State { since: self.state.since, lead: self.state.lead.clone(), ..State::default() }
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
    pub(super) fn read(&mut self, home: &Path, wake: &Wake, port: &Port) -> bool {
        if self.watched != self.state.log {
            self.unwatch(wake);
            self.watched = self.state.log.clone().filter(|log| wake.watch(log));
        }
        let file = self.state.log.as_ref().and_then(|log| File::open(log).ok());
        if let Some(file) = &file {
            let (mut position, mut records) = (self.state.position, Vec::new());
            let read = position.read(file, false, |line| match line.bytes.map(Record::parse) {
                Some(Ok(record)) => records.extend(record),
                _ => tracing::warn!(thread = self.id, "skipped line {} of its rollout file: not a record", line.number),
            });
            if position != self.state.position {
                self.state.position = position;
                self.grew_at = Instant::now();
            }
            records.into_iter().for_each(|record| self.apply(record, port));
            if read.is_ok_and(|more| more) {
                return true;
            }
        }
        let lost =
            file.is_none() && (self.state.position.offset > 0 || self.spawned_at.is_some() || self.status.is_some());
        if (std::mem::take(&mut self.may_have_moved) || lost) && self.relocate(home) {
            return true;
        }
        if !self.is_starting(super::SPAWN_SHOWS_WITHIN)
            && (file.is_some() || self.state.settings.is_some() || self.lead().is_some())
        {
            self.announce(port);
        }
        self.update_barred(home);
        false
    }

    /// Follows an archiving, a revert or a deletion, and says whether there is another file to read.
    fn relocate(&mut self, home: &Path) -> bool {
        // A second look, because a file that is being moved can be missed in both folders.
        let Some(log) = locate::log_of(home, &self.id).or_else(|| locate::log_of(home, &self.id)) else {
            let had_log = self.state.position.offset > 0 && home.join("sessions").is_dir();
            if (had_log || self.state.unknown_to_daemon) && !self.deleted {
                self.delete();
            }
            return false;
        };
        let old = self.state.log.replace(log.clone());
        if old.as_deref().and_then(Path::file_name) != log.file_name() {
            // A revert's file reuses the ordinals of the turns that it undid.
            self.state.position = Position::default();
            self.state.first_own_ordinal = 0;
        }
        old != Some(log)
    }

    fn update_barred(&mut self, home: &Path) {
        let archived = self.state.log.as_ref().is_some_and(|log| log.starts_with(home.join(locate::ARCHIVE)));
        let barred = match (archived, self.state.has_own_goal) {
            (true, _) => Some("its thread is archived; `codex unarchive` brings it back".to_owned()),
            (_, true) => Some("Codex's own goal is active on that thread; `/goal clear` in Codex ends it".to_owned()),
            _ => None,
        };
        if self.state.announced && barred != self.state.barred {
            self.state.barred.clone_from(&barred);
            self.emit(Event::Barred(barred));
        }
    }

    pub(super) fn announce(&mut self, port: &Port) {
        if std::mem::replace(&mut self.state.announced, true) {
            return;
        }
        let state = &self.state;
        self.events.push(Event::Seen(Box::new(Profile {
            name: state.name.clone(),
            lead: state.lead.as_ref().map(|lead| port.agent(lead)),
            folder: None,
            created_at: locate::created_at(&self.id),
            random_name: !state.refuses_input,
        })));
        self.events.extend([Event::TakesInput(!state.refuses_input), Event::Barred(None)]);
        self.events.extend(state.settings.iter().flat_map(Settings::events));
        let running =
            state.running.clone().map(|turn| Event::TurnStarted { turn: turn.into(), message: None, folder: None });
        self.events.push(running.unwrap_or(Event::Idle));
    }

    fn apply(&mut self, Stamped { at, ordinal, record }: Stamped, port: &Port) {
        if let Record::Header(header) = record {
            if header.id == self.id {
                self.state.name = header.name();
                self.state.first_own_ordinal = header.subagent_history_start_ordinal;
                self.state.refuses_input = header.parent_thread_id.is_some() && header.agent_path.is_some();
                self.state.lead = header.parent_thread_id;
            }
            return;
        }
        if ordinal < self.state.first_own_ordinal {
            return;
        }
        if at >= self.state.since {
            self.announce(port);
        }
        match record {
            Record::Header(_) => {}
            Record::Settings(settings) if self.state.settings.as_ref() == Some(&settings) => {}
            Record::Settings(settings) => {
                settings.events().into_iter().for_each(|event| self.emit(event));
                self.state.settings = Some(settings);
            }
            Record::TurnStarted { turn, from_queue } => {
                self.state.running = Some(turn.clone());
                self.state.dequeuing = from_queue;
                self.spawned_at = None;
                self.emit(Event::TurnStarted { turn: turn.into(), message: None, folder: None });
            }
            Record::Message { id } => {
                self.state.dequeuing = false;
                if id.starts_with(Message::ID_PREFIX) {
                    self.messages.truncate(REMEMBERED_MESSAGES - 1);
                    self.messages.push_front(id.clone());
                    self.emit(Event::MessageSeen(id));
                }
            }
            Record::ToolsCalled(tools) => {
                let Some(turn) = self.state.running.clone() else { return };
                for tool in tools {
                    self.emit(Event::ToolCalled { turn: turn.as_str().into(), tool: tool.into() });
                }
            }
            Record::Usage { turn, spend } => {
                self.state.model_calls += 1;
                self.emit(Event::Usage { turn: turn.into(), spend });
            }
            Record::Tasks(tasks) => tasks.into_iter().for_each(|task| self.note_task(task)),
            Record::TurnEnded { turn, outcome, reply } => self.end_turn(turn, outcome, reply),
        }
    }

    fn note_task(&mut self, mut task: Task) {
        if !self.state.announced {
            task.just_spawned = false;
            self.tasks.retain(|earlier| earlier.id != task.id);
            if self.tasks.len() >= MAX_EARLIER_TASKS {
                self.tasks.remove(0);
            }
        }
        // A task's log names its lead in the same way when it writes to it.
        if task.id > self.id || task.just_spawned {
            self.tasks.push(task);
        }
    }

    pub(super) fn end_turn(&mut self, turn: String, outcome: Outcome, reply: Option<String>) {
        self.state.running.take_if(|running| *running == turn);
        self.state.queue_stalled = outcome == Outcome::Interrupted || outcome == Outcome::died();
        self.state.dequeuing = false;
        self.state.turns_ended += 1;
        self.emit(Event::TurnEnded { turn: turn.into(), outcome, reply });
        if std::mem::take(&mut self.state.elsewhere) {
            self.emit(Event::TakesInput(true));
        }
    }
}
