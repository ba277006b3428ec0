//! Turns the daemon's log, which speaks of names, into events about bot ids. All it remembers is stored as cursors.

use std::collections::{BTreeMap, HashMap, HashSet};

use lookout_core::{AgentId, Event, Failure, Message, Outcome, Profile, Reading, Time};

use super::{
    Config,
    stored::{self, BotRecord, LOG_KEY, LogRecord},
    wire::{BotEvent, Entry, EventKind},
};
use crate::{
    cursor::Stored,
    port::{BatchWriter, Port},
};

/// Of one bot. The oldest is forgotten first, since its end may have been pruned.
const MAX_WAITING: usize = 256;

/// How far the daemon's log has been read.
#[derive(Clone, Default)]
pub(super) struct Log {
    /// The identity of the store that the log is in, if the daemon gives one.
    pub store: Option<String>,
    pub cursor: u64,
    /// It has been read to its end once, so what follows is no history.
    pub attached: bool,
}

/// What is remembered of one bot.
#[derive(Clone, Default)]
pub(super) struct Bot {
    pub name: String,
    pub last_turn: u64,
    pub running: Option<u64>,
    /// Submissions that have not started, by number, with their request id where they are lookout's.
    pub waiting: BTreeMap<u64, Option<String>>,
    /// The submission that lookout last took back.
    pub withdrawn: Option<u64>,
}

/// The daemon's bots as of the cursor, and what the service has not been told of them yet.
pub(super) struct Bots {
    host: String,
    config: Config,
    log: Log,
    bots: HashMap<u64, Bot>,
    ids: HashMap<String, u64>,
    /// Bots whose cursors could not be read. The next listing says whether they still exist.
    unreadable: Vec<u64>,
    events: Vec<(AgentId, Event)>,
    unsaved: HashSet<u64>,
}

impl Bots {
    pub(super) fn restore(config: Config, port: &mut Port) -> Self {
        let log = match port.restore::<LogRecord>(LOG_KEY) {
            Stored::Found(record) => record.into(),
            Stored::Missing => Log::default(),
            Stored::Unreadable => {
                port.summarize_until_current();
                Log { attached: true, ..Log::default() }
            }
        };
        let mut bots = HashMap::new();
        let mut unreadable = Vec::new();
        for key in port.cursor_keys() {
            let Some(id) = stored::bot_of_key(&key) else { continue };
            if let Stored::Found(record) = port.restore::<BotRecord>(&key) {
                bots.insert(id, Bot::from(record));
            } else {
                unreadable.push(id);
            }
        }
        let ids = bots.iter().map(|(id, bot)| (bot.name.clone(), *id)).collect();
        Self {
            host: port.name().into(),
            config,
            log,
            bots,
            ids,
            unreadable,
            events: Vec::new(),
            unsaved: HashSet::new(),
        }
    }

    pub(super) fn cursor(&self) -> u64 {
        self.log.cursor
    }

    pub(super) fn name(&self, id: u64) -> Option<String> {
        self.bots.get(&id).map(|bot| bot.name.clone())
    }

    pub(super) fn unreported(&self) -> usize {
        self.events.len()
    }

    /// How far the log has been read while there is more of it.
    pub(super) fn backlog(&self) -> Reading {
        if self.log.attached { Reading::Behind } else { Reading::History }
    }

    pub(super) fn reached(&mut self, cursor: u64) {
        self.log.cursor = self.log.cursor.max(cursor);
    }

    pub(super) fn attach(&mut self) {
        self.log.attached = true;
    }

    /// Moves the new events into the batch, with the cursors that have changed.
    pub(super) fn write_to(&mut self, batch: &mut BatchWriter<'_>) {
        for (agent, event) in self.events.drain(..) {
            batch.push(agent, event);
        }
        for id in self.unsaved.drain() {
            match self.bots.get(&id) {
                Some(bot) => batch.save_cursor(&stored::bot_key(id), &BotRecord::from(bot.clone())),
                None => batch.forget_cursor(&stored::bot_key(id)),
            }
        }
        batch.save_cursor(LOG_KEY, &LogRecord::from(self.log.clone()));
    }

    /// Takes in the listing that precedes a follow, and says whether it is of another store than the last one.
    pub(super) fn take_listing(&mut self, store: Option<&str>, listed: &[Entry]) -> bool {
        // Within a store no id changes its name, which is the only sign that a daemon without an identity gives.
        let renamed = listed.iter().any(|entry| self.bots.get(&entry.id).is_some_and(|bot| bot.name != entry.name));
        // A greeting that names no store is no proof of another one.
        let is_other = renamed || self.log.store.as_deref().zip(store).is_some_and(|(old, new)| old != new);
        if is_other {
            self.log = Log::default();
        }
        if let Some(store) = store {
            self.log.store = Some(store.into());
        }
        for id in std::mem::take(&mut self.unreadable) {
            if is_other || listed.iter().all(|entry| entry.id != id) {
                self.unsaved.insert(id);
                self.emit(id, Event::Deleted);
            }
        }
        self.keep_only(if is_other { &[] } else { listed });
        listed.iter().for_each(|entry| self.announce(entry, None));
        is_other
    }

    /// Deletions are never replayed, so a bot that is not listed is gone.
    pub(super) fn keep_only(&mut self, listed: &[Entry]) {
        let listed: HashSet<u64> = listed.iter().map(|entry| entry.id).collect();
        let mut gone: Vec<u64> = self.bots.keys().copied().filter(|id| !listed.contains(id)).collect();
        gone.sort_unstable();
        gone.into_iter().for_each(|id| self.forget(id));
    }

    /// Starts the turns that were running before the replay, and that it did not show because they were pruned.
    pub(super) fn start_unlogged_turns(&mut self, listed: &[Entry]) {
        for entry in listed {
            let is_new = |turn: &u64| self.bots.get(&entry.id).is_some_and(|bot| bot.last_turn < *turn);
            if let Some(turn) = entry.running.filter(is_new) {
                self.start_turn(entry.id, turn, None, entry.folder.clone());
            }
        }
    }

    /// The id, name and turn of each bot that is thought to be working.
    pub(super) fn running(&self) -> Vec<(u64, String, u64)> {
        self.bots.iter().filter_map(|(id, bot)| Some((*id, bot.name.clone(), bot.running?))).collect()
    }

    /// The number of lookout's message, if it still waits. It is remembered as taken back.
    pub(super) fn withdraw(&mut self, id: u64, message: &str) -> Option<u64> {
        let bot = self.change(id)?;
        let (number, _) = bot.waiting.iter().find(|(_, request)| request.as_deref() == Some(message))?;
        bot.withdrawn = Some(*number);
        bot.withdrawn
    }

    /// `reply` is that of a turn which this event completes.
    pub(super) fn apply(&mut self, cursor: Option<u64>, event: Option<BotEvent>, reply: Option<String>) {
        if let Some(cursor) = cursor {
            if cursor <= self.log.cursor {
                return;
            }
            self.log.cursor = cursor;
        }
        let Some(BotEvent { bot, kind }) = event else { return };
        if let EventKind::Created { entry, at } = &kind {
            self.announce(entry, *at);
        }
        if let Some(&id) = self.ids.get(&bot) {
            self.translate(id, kind, reply);
        }
    }

    fn translate(&mut self, id: u64, event: EventKind, reply: Option<String>) {
        let if_ours = |request_id: Option<String>| request_id.filter(|id| id.starts_with(Message::ID_PREFIX));
        match event {
            EventKind::Created { .. } => {}
            EventKind::Deleted => self.forget(id),
            EventKind::Queued { submission, request_id } => {
                let Some(bot) = self.change(id) else { return };
                bot.waiting.insert(submission, if_ours(request_id));
                if bot.waiting.len() > MAX_WAITING {
                    bot.waiting.pop_first();
                }
            }
            EventKind::Dequeued { submission } => {
                self.dequeue(id, submission);
            }
            EventKind::TurnStarted { turn, request_id, folder } => {
                self.start_turn(id, turn, if_ours(request_id), folder)
            }
            EventKind::ToolStarted { turn, tool } => {
                self.emit(id, Event::ToolCalled { turn: turn.to_string().into(), tool: tool.into() });
            }
            EventKind::Usage { turn, spend } => self.emit(id, Event::Usage { turn: turn.to_string().into(), spend }),
            EventKind::AwaitsApproval => self.emit(id, Event::Approval(true)),
            EventKind::Paced { until } => self.emit(id, Event::Paced(Some(until))),
            EventKind::Resumed => {
                self.emit(id, Event::Approval(false));
                self.emit(id, Event::Paced(None));
            }
            EventKind::TurnFinished { turn, ending } => {
                // An earlier daemon also says this of a submission that never became a turn.
                let never_started = self.dequeue(id, turn);
                if let Some(outcome) = ending.outcome()
                    && (!never_started || outcome == Outcome::Completed)
                {
                    self.end_turn(id, turn, outcome, reply);
                }
            }
        }
    }

    /// Says whether the submission was waiting.
    fn dequeue(&mut self, id: u64, submission: u64) -> bool {
        self.change(id).is_some_and(|bot| bot.waiting.remove(&submission).is_some())
    }

    fn announce(&mut self, entry: &Entry, created_at: Option<Time>) {
        if let Some(namesake) = self.ids.get(&entry.name).copied().filter(|id| *id != entry.id) {
            self.forget(namesake);
        }
        self.bots.entry(entry.id).or_insert_with(|| {
            self.ids.insert(entry.name.clone(), entry.id);
            self.unsaved.insert(entry.id);
            Bot { name: entry.name.clone(), ..Bot::default() }
        });
        // A creator that is gone is no lead: its id might come to mean a bot of another store.
        let lead = entry.creator.filter(|creator| self.bots.contains_key(creator)).map(|creator| self.agent(creator));
        let (name, folder) = (Some(entry.name.clone()), entry.folder.clone());
        self.emit(entry.id, Event::Seen(Box::new(Profile { name, lead, folder, created_at, ..Profile::default() })));
        self.emit(entry.id, self.config.rights(entry.id, &entry.name));
    }

    fn forget(&mut self, id: u64) {
        let Some(bot) = self.bots.remove(&id) else { return };
        self.ids.remove(&bot.name);
        self.unsaved.insert(id);
        self.emit(id, Event::Deleted);
    }

    fn start_turn(&mut self, id: u64, turn: u64, message: Option<String>, folder: Option<String>) {
        let Some(bot) = self.change(id) else { return };
        let message = bot.waiting.remove(&turn).flatten().or(message);
        bot.last_turn = bot.last_turn.max(turn);
        bot.running = Some(turn);
        self.emit(id, Event::TurnStarted { turn: turn.to_string().into(), message, folder });
    }

    pub(super) fn end_turn(&mut self, id: u64, turn: u64, mut outcome: Outcome, reply: Option<String>) {
        let Some(bot) = self.change(id) else { return };
        bot.last_turn = bot.last_turn.max(turn);
        bot.running.take_if(|running| *running == turn);
        // One call both withdraws and interrupts. If the turn started just before it, no person stopped that turn.
        if outcome == Outcome::Interrupted && bot.withdrawn == Some(turn) {
            let message = "its prompt was withdrawn as it started".into();
            outcome = Outcome::Failed { failure: Failure::Unnamed, message };
        }
        self.emit(id, Event::TurnEnded { turn: turn.to_string().into(), outcome, reply });
    }

    /// For a turn that no longer runs, and whose end the daemon cannot give. If the log still brings it, that counts.
    pub(super) fn presume_dead(&mut self, id: u64) {
        let Some(bot) = self.change(id) else { return };
        bot.running = None;
        self.emit(id, Event::Idle);
    }

    /// The bot, whose cursor is then saved with the next batch.
    fn change(&mut self, id: u64) -> Option<&mut Bot> {
        let bot = self.bots.get_mut(&id)?;
        self.unsaved.insert(id);
        Some(bot)
    }

    fn agent(&self, id: u64) -> AgentId {
        AgentId::new(&self.host, &id.to_string())
    }

    fn emit(&mut self, id: u64, event: Event) {
        self.events.push((self.agent(id), event));
    }
}
