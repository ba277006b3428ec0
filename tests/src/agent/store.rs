//! The stand-in daemon's bots and log.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::server::Peer;

#[derive(Default)]
pub(super) struct Store {
    /// It speaks the protocol as it was before handles, messages and `starting` changed.
    pub earlier: bool,
    pub identity: u32,
    pub bots: BTreeMap<String, Bot>,
    pub log: Vec<Value>,
    pub last_cursor: u64,
    pub pruned_before: u64,
    pub last_bot: u64,
    pub last_number: u64,
    pub followers: Vec<Follower>,
    /// Live events reach a follower only when another follow begins.
    pub slow_fan_out: bool,
    /// Nothing that waits is started.
    pub paused: bool,
    pub resumes_before_interrupt: bool,
}

pub(super) struct Follower {
    pub peer: Peer,
    pub kinds: Option<Vec<Value>>,
    pub unsent: Vec<Value>,
}

pub(super) struct Bot {
    pub id: u64,
    pub fields: Value,
    pub running: Option<u64>,
    pub paced: bool,
    pub submissions: BTreeMap<u64, Submission>,
}

pub(super) struct Submission {
    pub request: Value,
    pub status: &'static str,
    pub reply: String,
}

impl Follower {
    pub(super) fn wants(&self, event: &Value) -> bool {
        self.kinds.as_ref().is_none_or(|kinds| kinds.contains(&event["event"]))
    }

    pub(super) fn flush(&mut self) {
        self.unsent.drain(..).for_each(|event| self.peer.send_live(&event));
    }
}

impl Store {
    pub(super) fn bot(&mut self, name: &str) -> &mut Bot {
        self.bots.get_mut(name).unwrap()
    }

    pub(super) fn announce(&mut self, event: &Value) {
        for follower in self.followers.iter_mut().filter(|follower| follower.wants(event)) {
            follower.unsent.push(event.clone());
            if !self.slow_fan_out {
                follower.flush();
            }
        }
    }

    pub(super) fn log(&mut self, kind: &str, bot: &str, turn: Option<u64>, data: Value) {
        self.append(json!({"event": kind, "bot": bot, "turn": turn, "data": data}));
    }

    fn log_of_message(&mut self, kind: &str, bot: &str, message: u64, data: Value) {
        self.append(json!({"event": kind, "bot": bot, "turn": null, "message": message, "data": data}));
    }

    fn append(&mut self, mut event: Value) {
        self.last_cursor += 1;
        event["cursor"] = self.last_cursor.into();
        event["written_ms"] = jiff::Timestamp::now().as_millisecond().into();
        event["a_key_from_the_future"] = true.into();
        self.announce(&event);
        self.log.push(event);
    }

    pub(super) fn create(&mut self, name: &str, mut fields: Value) -> u64 {
        self.last_bot += 1;
        fields[if self.earlier { "id" } else { "bot_id" }] = self.last_bot.into();
        self.log("created", name, None, fields.clone());
        let bot = Bot { id: self.last_bot, fields, running: None, paced: false, submissions: BTreeMap::new() };
        assert!(self.bots.insert(name.into(), bot).is_none(), "the name is taken");
        self.last_bot
    }

    pub(super) fn delete(&mut self, name: &str) {
        assert!(self.bots.remove(name).unwrap().running.is_none(), "a busy bot cannot be deleted");
        self.erase(name, u64::MAX);
        self.announce(&json!({"event": "deleted", "bot": name, "durable": false}));
    }

    /// Removes the bot's events up to a cursor.
    pub(super) fn erase(&mut self, name: &str, through: u64) {
        let goes = |event: &mut Value| event["bot"] == name && event["cursor"].as_u64().unwrap() <= through;
        if let Some(last) = self.log.extract_if(.., goes).last() {
            self.pruned_before = self.pruned_before.max(last["cursor"].as_u64().unwrap() + 1);
        }
    }

    pub(super) fn submit(&mut self, name: &str, request: Value) -> u64 {
        self.last_number += 1;
        let number = self.last_number;
        let data = json!({"request_id": request["request_id"], "status": "queued", "delivery": request["delivery"]});
        self.bot(name).submissions.insert(number, Submission { request, status: "queued", reply: String::new() });
        match (self.bot(name).running.is_some() || self.paused, self.earlier) {
            (false, _) => self.start_next(name),
            (true, true) => self.log("queued", name, Some(number), data),
            (true, false) => self.log_of_message("queued", name, number, data),
        }
        number
    }

    pub(super) fn start_next(&mut self, name: &str) {
        let may_start = !self.paused && self.bot(name).running.is_none();
        let bot = self.bot(name);
        let next = bot.submissions.iter_mut().find(|(_, submission)| may_start && submission.status == "queued");
        let Some((&turn, submission)) = next else { return };
        (submission.status, bot.running) = ("running", Some(turn));
        let data = json!({"request_id": submission.request["request_id"], "workspace": bot.fields["workspace"]});
        self.log("accepted", name, Some(turn), data);
    }

    /// What happens before each model call.
    pub(super) fn take_steers(&mut self, name: &str) {
        let bot = self.bot(name);
        let (turn, mut taken) = (bot.running, Vec::new());
        for (&number, submission) in &mut bot.submissions {
            if submission.status == "queued" && submission.request["delivery"] == "steer" {
                submission.status = "taken";
                taken.push(number);
            }
        }
        for number in taken {
            if self.earlier {
                self.log("steered", name, turn, json!({"steer": number}));
                self.log("turn_finished", name, Some(number), json!({"status": "steered", "into": turn}));
            } else {
                self.log("steered", name, turn, json!({"message": number}));
            }
        }
    }

    pub(super) fn finish(&mut self, name: &str, status: &'static str, error: Option<&str>, reply: &str) {
        let bot = self.bot(name);
        let turn = bot.running.take().unwrap();
        bot.paced = false;
        let submission = bot.submissions.get_mut(&turn).unwrap();
        (submission.status, submission.reply) = (status, reply.into());
        let checkpoint = (status == "completed").then_some(turn);
        let data = json!({"status": status, "checkpoint": checkpoint, "error": error, "detail": null});
        self.log("turn_finished", name, Some(turn), data);
        self.start_next(name);
    }

    /// Stops a turn, or withdraws a submission that waits. Says whether there is such a thing.
    pub(super) fn interrupt(&mut self, name: &str, number: u64) -> bool {
        if self.resumes_before_interrupt {
            self.paused = false;
            self.start_next(name);
        }
        let Some(submission) = self.bot(name).submissions.get_mut(&number) else { return false };
        if submission.status == "running" {
            self.finish(name, "interrupted", Some("cancelled"), "");
        } else if submission.status == "queued" {
            submission.status = "withdrawn";
            if self.earlier {
                self.log("turn_finished", name, Some(number), json!({"status": "interrupted", "error": "cancelled"}));
            } else {
                self.log_of_message("message_ended", name, number, json!({"status": "withdrawn"}));
            }
        }
        true
    }
}
