//! Turns the daemon's log, which speaks of names, into events about bot ids. All it remembers is stored as cursors.

use std::collections::{BTreeMap, HashMap, HashSet};

use lookout_core::{AgentId, Event, Failure, Message, Outcome, Profile, Reading, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Config,
    wire::{self, Entry},
};
use crate::{Batch, Cursors};

const LOG_KEY: &str = "log";
const BOT_KEY: &str = "bot:";
/// Of one bot. The oldest is forgotten first, since its end may have been pruned.
const MAX_WAITING: usize = 256;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Log {
    store: String,
    cursor: u64,
    /// It has been read to its end once, so what follows is no history.
    attached: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Bot {
    name: String,
    last_turn: u64,
    running: Option<u64>,
    /// Submissions that have not started, by number, with their request id where they are lookout's.
    waiting: BTreeMap<u64, Option<String>>,
    /// The submission that lookout last took back.
    withdrawn: Option<u64>,
}

pub(super) struct Bots {
    host: String,
    config: Config,
    log: Log,
    stored_log: Log,
    bots: HashMap<u64, Bot>,
    ids: HashMap<String, u64>,
    events: Vec<(AgentId, Event)>,
    unsaved: HashSet<u64>,
}

impl Bots {
    pub(super) fn new(host: &str, config: Config, cursors: &Cursors) -> Self {
        let log: Log = cursors.get(LOG_KEY).and_then(|log| serde_json::from_str(log).ok()).unwrap_or_default();
        let stored = cursors
            .iter()
            .filter_map(|(key, bot)| Some((key.strip_prefix(BOT_KEY)?.parse().ok()?, serde_json::from_str(bot).ok()?)));
        let bots: HashMap<u64, Bot> = stored.collect();
        let ids = bots.iter().map(|(id, bot)| (bot.name.clone(), *id)).collect();
        let (events, unsaved) = Default::default();
        Self { host: host.into(), config, stored_log: log.clone(), log, bots, ids, events, unsaved }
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

    pub(super) fn take_batch(&mut self, reading: Reading) -> Batch {
        let bot = |id| (format!("{BOT_KEY}{id}"), self.bots.get(&id).and_then(|bot| serde_json::to_string(bot).ok()));
        let mut cursors: Vec<_> = self.unsaved.drain().map(bot).collect();
        if self.log != self.stored_log {
            self.stored_log = self.log.clone();
            cursors.push((LOG_KEY.into(), serde_json::to_string(&self.log).ok()));
        }
        Batch { host: self.host.as_str().into(), events: std::mem::take(&mut self.events), cursors, reading }
    }

    /// Takes in the listing that precedes a follow, and says whether it is of another store than the last one.
    pub(super) fn meet(&mut self, store: &str, listed: &[Entry]) -> bool {
        // Within a store no id changes its name, which is the only sign that a daemon without an identity gives.
        let renamed = listed.iter().any(|entry| self.bots.get(&entry.id).is_some_and(|bot| bot.name != entry.name));
        let is_other = renamed || (!self.log.store.is_empty() && self.log.store != store);
        if is_other {
            self.log = Log::default();
        }
        self.log.store = store.into();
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
    pub(super) fn apply(&mut self, event: &Value, reply: Option<String>) {
        if let Some(cursor) = event["cursor"].as_u64() {
            if cursor <= self.log.cursor {
                return;
            }
            self.log.cursor = cursor;
        }
        self.translate(event, reply);
    }

    /// `None` is an event that lacks what it needs, or that is about no known bot.
    fn translate(&mut self, event: &Value, reply: Option<String>) -> Option<()> {
        let (kind, data, turn) = (event["event"].as_str()?, &event["data"], event["turn"].as_u64());
        if matches!(kind, "created" | "forked") {
            self.announce(&Entry::read(&event["bot"], data)?, event["written_ms"].as_u64().map(Time::from_millis));
        }
        let id = *self.ids.get(event["bot"].as_str()?)?;
        let ours = data["request_id"].as_str().filter(|id| id.starts_with(Message::ID_PREFIX)).map(String::from);
        match kind {
            "deleted" => self.forget(id),
            "queued" => {
                let waiting = &mut self.change(id)?.waiting;
                waiting.insert(wire::submission(event)?, ours);
                if waiting.len() > MAX_WAITING {
                    waiting.pop_first();
                }
            }
            "accepted" => self.start_turn(id, turn?, ours, data["workspace"].as_str().map(Into::into)),
            "steered" => drop(self.change(id)?.waiting.remove(&data["message"].as_u64()?)),
            "message_ended" => drop(self.change(id)?.waiting.remove(&wire::submission(event)?)),
            "tool_started" => {
                let tool = data["name"].as_str().unwrap_or_default().into();
                self.tell(id, Event::ToolCalled { turn: turn?.to_string().into(), tool });
            }
            "usage" => self.tell(id, Event::Usage { turn: turn?.to_string().into(), spend: wire::spend(data) }),
            "turn_waiting" if !matches!(data["approval"], Value::Null | Value::Bool(false)) => {
                self.tell(id, Event::Approval(true));
            }
            "turn_paced" => self.tell(id, Event::Paced(Some(Time::from_millis(data["resume_at_ms"].as_u64()?)))),
            "turn_resumed" => [Event::Approval(false), Event::Paced(None)].into_iter().for_each(|it| self.tell(id, it)),
            "turn_finished" => {
                // An earlier daemon also says this of a submission that never became a turn.
                let never_started = self.change(id)?.waiting.remove(&turn?).is_some();
                let outcome = wire::outcome(data)?;
                if !never_started || outcome == Outcome::Completed {
                    self.end_turn(id, turn?, outcome, reply);
                }
            }
            _ => {}
        }
        Some(())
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
        self.tell(entry.id, Event::Seen(Box::new(Profile { name, lead, folder, created_at, ..Profile::default() })));
        self.tell(entry.id, self.config.rights(entry.id, &entry.name));
    }

    fn forget(&mut self, id: u64) {
        let Some(bot) = self.bots.remove(&id) else { return };
        self.ids.remove(&bot.name);
        self.unsaved.insert(id);
        self.tell(id, Event::Deleted);
    }

    fn start_turn(&mut self, id: u64, turn: u64, message: Option<String>, folder: Option<String>) {
        let Some(bot) = self.change(id) else { return };
        let message = bot.waiting.remove(&turn).flatten().or(message);
        (bot.last_turn, bot.running) = (bot.last_turn.max(turn), Some(turn));
        self.tell(id, Event::TurnStarted { turn: turn.to_string().into(), message, folder });
    }

    pub(super) fn end_turn(&mut self, id: u64, turn: u64, mut outcome: Outcome, reply: Option<String>) {
        let Some(bot) = self.change(id) else { return };
        bot.last_turn = bot.last_turn.max(turn);
        bot.running.take_if(|running| *running == turn);
        // One call both withdraws and interrupts. If the turn started just before it, no person stopped that turn.
        if outcome == Outcome::Interrupted && bot.withdrawn == Some(turn) {
            let message = "its prompt was withdrawn as it started".into();
            outcome = Outcome::Failed { failure: Failure::Transient, message };
        }
        self.tell(id, Event::TurnEnded { turn: turn.to_string().into(), outcome, reply });
    }

    fn change(&mut self, id: u64) -> Option<&mut Bot> {
        self.bots.get_mut(&id).inspect(|_| {
            self.unsaved.insert(id);
        })
    }

    fn agent(&self, id: u64) -> AgentId {
        AgentId::new(&self.host, &id.to_string())
    }

    fn tell(&mut self, id: u64, event: Event) {
        self.events.push((self.agent(id), event));
    }
}
