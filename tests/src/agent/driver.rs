//! Plays the stand-in daemon's bots for the conformance suite.

use std::path::PathBuf;

use serde_json::json;

use super::{Daemon, store::Store};
use crate::{
    Agent, CACHED_TOKENS_PER_CALL, Failure, Host, Process, Scratch, eventually,
    host::{INPUT_TOKENS, OUTPUT_TOKENS},
    wait_until,
};

impl<const EARLIER: bool> Daemon<EARLIER> {
    /// A model call and what it leads to are one step, so that an interrupt cannot come between them.
    #[track_caller]
    fn call_model(&self, agent: &Agent, more_tokens: u64, then: impl FnOnce(&mut Store, &str)) {
        let usage = json!({
            "input_tokens": INPUT_TOKENS,
            "cached_input_tokens": CACHED_TOKENS_PER_CALL,
            "output_tokens": OUTPUT_TOKENS + more_tokens,
        });
        self.turn(agent);
        self.with(agent, |store, name| {
            store.take_steers(name);
            store.announce(&json!({"event": "text_delta", "bot": name, "text": "Hm", "durable": false}));
            store.log("message", name, store.bots[name].running, json!({"node": 1}));
            store.log("usage", name, store.bots[name].running, usage);
            then(store, name);
        });
    }
}

impl<const EARLIER: bool> Host for Daemon<EARLIER> {
    fn start(scratch: &Scratch) -> Self {
        let daemon = Self::at(scratch, &scratch.short_path("agent.sock"));
        daemon.listen();
        daemon
    }

    fn config(&self) -> String {
        format!("{}program = {:?}\n", self.config_without_program("agent"), self.program)
    }

    fn create_agent(&self, folder: PathBuf) -> Agent {
        let name = folder.file_name().unwrap().to_str().unwrap().replace(' ', "-");
        self.create(&name, None, folder)
    }

    fn delete(&self, agent: &Agent) {
        self.with(agent, |store, name| store.delete(name));
    }

    fn prompt(&self, agent: &Agent, text: &str) {
        self.with(agent, |store, name| {
            let id = format!("by-hand-{}", store.last_number);
            store.submit(name, json!({"request_id": id, "prompt": text, "delivery": "queue"}));
        });
    }

    /// A turn that was held back for a usage limit goes on.
    #[track_caller]
    fn turn(&self, agent: &Agent) -> String {
        eventually("a turn of the bot", || {
            self.with(agent, |store, name| {
                let turn = store.bot(name).running?;
                if std::mem::take(&mut store.bot(name).paced) {
                    store.log("turn_resumed", name, Some(turn), json!({}));
                }
                store.bot(name).submissions[&turn].request["prompt"].as_str().map(Into::into)
            })
        })
    }

    fn has_work(&self, agent: &Agent) -> bool {
        self.with(agent, |store, name| {
            let bot = store.bot(name);
            (bot.running.is_some() && !bot.paced) || bot.submissions.values().any(|sent| sent.status == "queued")
        })
    }

    #[track_caller]
    fn shell(&self, agent: &Agent, command: &str) -> String {
        self.spend(agent, 0);
        let mut shell = self.scratch.command("sh");
        shell.args(["-c", command]).current_dir(&agent.folder);
        let outcome =
            Process::start(shell.env("AGENT_BOT", self.name(agent)).env("AGENT_BOT_ID", agent.local())).finish();
        outcome.stdout + &outcome.stderr
    }

    #[track_caller]
    fn spend(&self, agent: &Agent, tokens: u64) {
        let call = json!({"name": "shell", "call_id": "c1"});
        self.call_model(agent, tokens, |store, name| store.log("tool_started", name, store.bots[name].running, call));
    }

    #[track_caller]
    fn reply(&self, agent: &Agent, text: &str) {
        self.call_model(agent, 0, |store, name| store.finish(name, "completed", None, text));
    }

    #[track_caller]
    fn fail(&self, agent: &Agent, failure: Failure) {
        match failure {
            Failure::Overloaded => self.end(agent, "failed", "provider_http_529"),
            Failure::RevokedLogin => self.end(agent, "failed", "provider_login_expired"),
            Failure::UsageLimit { resets } => {
                self.log_in_turn(agent, "turn_paced", json!({"resume_at_ms": resets.as_millisecond()}));
                self.with(agent, |store, name| store.bot(name).paced = true);
            }
        }
    }

    #[track_caller]
    fn interrupt(&self, agent: &Agent) {
        self.end(agent, "interrupted", "cancelled");
    }

    #[track_caller]
    fn interrupted(&self, agent: &Agent) {
        wait_until("lookout to interrupt the turn", || {
            self.with(agent, |store, name| {
                store.bot(name).submissions.values().any(|sent| sent.status == "interrupted")
            })
        });
    }
}
