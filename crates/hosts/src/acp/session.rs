//! One ACP session. The editor's prompt stays open while the agent takes turn after turn under it.

use std::collections::VecDeque;

use lookout_core::{Event, Failure, Money, Outcome, Spend, Status, Tokens};
use lookout_protocol::{Error, Result, client, request::ClientEvent};
use lookout_ui::slash::{self, Slash};
use serde_json::{Value, json};

use super::{
    Awaited,
    shapes::{self, Route},
    wire::{self, AGENT_DIED, Wire},
};
use crate::thin::{
    self, Kind,
    link::{Link, Update},
};

const MAX_QUEUED_PROMPTS: usize = 64;
/// Past this, the middle of a reply is dropped.
const MAX_REPLY_BYTES: usize = 1024 * 1024;

pub(super) struct Prompt {
    pub id: Value,
    pub line: Vec<u8>,
    pub slash: Option<(Route, Result<Slash>)>,
}

pub(super) struct Session {
    id: String,
    link: Link,
    /// False for one that is known only by a goal command.
    is_loaded: bool,
    open: Option<Open>,
    turn: Option<Turn>,
    /// Prompts that wait for the running turn to end.
    queued: VecDeque<Prompt>,
    /// The requests behind the goal commands that the service has not answered yet, in order.
    asked: VecDeque<Asked>,
    published: Value,
    warned_of_cost: bool,
    reports_usage: bool,
}

struct Open {
    id: Value,
    cancelled: bool,
    /// The agent's answer to its latest turn.
    answer: Option<Value>,
    /// A goal has run under this prompt, so the editor is told how it came out.
    had_goal: bool,
}

#[derive(Default)]
struct Turn {
    reply: String,
    message_id: Value,
    used_tool: bool,
    has_cost: bool,
    interrupted: bool,
}

enum Asked {
    /// The pause that goes with a cancel.
    Silently,
    ForOpenPrompt(Route),
    Aside(Route, Value),
}

impl Session {
    pub(super) fn new(id: &str, link: Link) -> Self {
        let (queued, asked) = Default::default();
        Self {
            id: id.into(),
            link,
            is_loaded: false,
            open: None,
            turn: None,
            queued,
            asked,
            published: Value::Null,
            warned_of_cost: false,
            reports_usage: false,
        }
    }

    pub(super) fn opened(&mut self, folder: Option<String>, is_new: bool) {
        // The editor is owed a snapshot after every load.
        self.published = Value::Null;
        if std::mem::replace(&mut self.is_loaded, true) {
            return self.link.tell(Vec::new(), None);
        }
        let nothing_spent = is_new.then_some(Spend { cost: Some(Money::ZERO), ..Spend::default() });
        self.link.tell([Kind::Acp.introduce(folder), vec![Event::Idle.into()]].concat(), nothing_spent);
    }

    pub(super) fn is_settled(&self) -> bool {
        self.link.is_settled()
    }

    pub(super) fn prompted(&mut self, wire: &mut Wire, prompt: Prompt) {
        let (route, slash) = match &prompt.slash {
            None if !self.is_loaded
                || (self.turn.is_some() && !self.link.goal_is_running() && self.queued.is_empty()) =>
            {
                // What a second prompt means without a goal is the agent's affair.
                wire.expect(&prompt.id, Awaited::Other);
                return wire.relay_to_agent(prompt.line);
            }
            None => return self.enqueue(wire, prompt),
            Some((route, Err(error))) => return self.refuse(wire, *route, &prompt.id, error),
            Some((route, Ok(slash))) => (*route, slash.clone()),
        };
        if slash.starts_work() || matches!(slash, Slash::Pause | Slash::Clear) {
            self.drop_queued(wire, |queued| queued.slash.is_some());
        }
        if !slash.starts_work() {
            match self.link.slash(slash) {
                Ok(()) => self.asked.push_back(Asked::Aside(route, prompt.id)),
                Err(error) => self.refuse(wire, route, &prompt.id, &error),
            }
        } else if self.is_loaded {
            self.enqueue(wire, prompt);
        } else {
            wire.fail(&prompt.id, &Error::Usage("that session is not loaded".into()));
        }
    }

    fn enqueue(&mut self, wire: &Wire, prompt: Prompt) {
        if self.queued.len() >= MAX_QUEUED_PROMPTS {
            return wire.fail(&prompt.id, &Error::Failed("too many prompts wait for the running turn".into()));
        }
        self.queued.push_back(prompt);
    }

    fn drop_queued(&mut self, wire: &Wire, which: impl Fn(&Prompt) -> bool) {
        self.queued.iter().filter(|prompt| which(prompt)).for_each(|prompt| wire.end_prompt(&prompt.id, "cancelled"));
        self.queued.retain(|prompt| !which(prompt));
    }

    /// A person who typed the command reads the refusal where they typed it.
    fn refuse(&self, wire: &Wire, route: Route, id: &Value, error: &Error) {
        if route != Route::Typed {
            return wire.fail(id, error);
        }
        wire.say(&self.id, &format!("lookout: {error}"));
        wire.end_prompt(id, "end_turn");
    }

    pub(super) fn cancel(&mut self, wire: &mut Wire) {
        self.drop_queued(wire, |_| true);
        let Some(open) = &mut self.open else { return };
        open.cancelled = true;
        // The goal may be one that the service has not told of yet.
        if (self.link.goal_is_running() || !self.asked.is_empty()) && self.link.slash(Slash::Pause).is_ok() {
            self.asked.push_back(Asked::Silently);
        }
    }

    pub(super) fn awaits_approval(&mut self, awaited: bool) {
        if self.turn.is_some() {
            self.link.tell(vec![Event::Approval(awaited).into()], None);
        }
    }

    pub(super) fn agent_updated(&mut self, update: &Value) {
        if let Some(usd) = update["cost"]["amount"].as_f64().filter(|_| update["cost"]["currency"] == "USD") {
            self.turn.iter_mut().for_each(|turn| turn.has_cost = true);
            self.link.tell(Vec::new(), Some(Spend { cost: Some(Money::from_dollars(usd)), ..Spend::default() }));
        }
        let Some(turn) = &mut self.turn else { return };
        match update["sessionUpdate"].as_str() {
            Some("tool_call") => {
                (turn.reply, turn.used_tool) = (String::new(), true);
                let names = ["name", "title"].map(|key| update[key].as_str().unwrap_or_default());
                let is_ours = names.iter().any(|name| name.contains("goal_report"));
                self.link.tell(vec![thin::tool_called(if is_ours { "goal_report" } else { "tool" })], None);
            }
            // An agent's own warnings come without a message id, and are no part of a reply that has one.
            Some("agent_message_chunk") if update["messageId"].is_null() && !turn.message_id.is_null() => {}
            Some("agent_message_chunk") => {
                if update["messageId"] != turn.message_id {
                    (turn.reply, turn.message_id) = (String::new(), update["messageId"].clone());
                }
                turn.reply += update["content"]["text"].as_str().unwrap_or_default();
                if turn.reply.len() > MAX_REPLY_BYTES {
                    turn.reply = crate::hook::bounded_reply(&turn.reply);
                }
            }
            _ => {}
        }
    }

    pub(super) fn turn_ended(&mut self, answer: Value) {
        let (Some(turn), Some(open)) = (self.turn.take(), &mut self.open) else { return };
        let (result, usage) = (&answer["result"], &answer["result"]["usage"]);
        let used_nothing = result.get("usage").is_some_and(|usage| usage.is_null() || usage["totalTokens"] == 0);
        let outcome = if open.cancelled || turn.interrupted || result["stopReason"] == "cancelled" {
            Outcome::Interrupted
        } else if let Some(error) = answer.get("error") {
            thin::failed(&error.to_string())
        } else if used_nothing && !turn.used_tool && (self.reports_usage || turn.reply.trim().is_empty()) {
            // Some agents end a turn normally when the model has refused the request, with the error for a reply.
            Outcome::Failed { failure: Failure::Transient, message: turn.reply.clone() }
        } else {
            Outcome::Completed
        };
        let count = |name: &str| usage[name].as_u64().unwrap_or(0);
        let tokens =
            ["inputTokens", "cachedWriteTokens", "outputTokens"].map(count).into_iter().fold(0, u64::saturating_add);
        let spend = Spend { tokens: Tokens(tokens), cached_tokens: Tokens(count("cachedReadTokens")), cost: None };
        self.warned_of_cost |= turn.has_cost;
        self.reports_usage |= tokens > 0;
        self.link.tell(vec![ClientEvent::Usage(spend), thin::turn_ended(outcome, Some(turn.reply))], None);
        open.answer = Some(answer);
    }

    pub(super) fn agent_died(&mut self, wire: &mut Wire) {
        self.link.set_takes_input(false);
        if self.turn.take().is_some() {
            self.link.tell(vec![Event::Idle.into()], None);
        }
        let open = self.open.take().map(|open| open.id);
        for id in open.into_iter().chain(self.queued.drain(..).map(|prompt| prompt.id)) {
            wire.fail(&id, &Error::Failed(AGENT_DIED.into()));
        }
    }

    pub(super) fn updated(&mut self, wire: &mut Wire, update: Update) {
        self.link.absorb(&update);
        let asked = update.answer.and_then(|answer| Some((self.asked.pop_front()?, answer)));
        let snapshot = shapes::snapshot(self.link.goal());
        // A pressed button waits for a snapshot, even where nothing changed.
        if snapshot != self.published
            || matches!(asked, Some((Asked::Aside(Route::Request | Route::PromptMetadata, _), _)))
        {
            wire.update(
                &self.id,
                &json!({"sessionUpdate": "session_info_update", "_meta": {"lody": {"goal": snapshot}}}),
            );
            self.published = snapshot;
        }
        match asked {
            None | Some((Asked::Silently, _)) => {}
            Some((Asked::ForOpenPrompt(Route::Typed), Ok(text))) => wire.say(&self.id, &text),
            Some((Asked::ForOpenPrompt(_), Ok(_))) => {}
            Some((Asked::ForOpenPrompt(route), Err(error))) => {
                self.open.take().inspect(|open| self.refuse(wire, route, &open.id, &error));
            }
            Some((Asked::Aside(Route::Request, id), _)) if !self.is_loaded && self.link.goal().is_none() => {
                wire.fail(&id, &Error::Usage("there is no such session".into()));
            }
            // An editor's Stop sends a pause whatever became of the goal, so one that has ended is no error.
            Some((Asked::Aside(Route::Request, id), Ok(_) | Err(Error::Failed(_)))) if !self.link.goal_is_running() => {
                wire.answer(&id, &json!({"goal": self.published}));
            }
            Some((Asked::Aside(Route::Request, id), Ok(_))) => wire.answer(&id, &json!({"goal": self.published})),
            Some((Asked::Aside(route, id), Ok(text))) => {
                if route == Route::Typed {
                    wire.say(&self.id, &text);
                }
                wire.end_prompt(&id, "end_turn");
            }
            Some((Asked::Aside(route, id), Err(error))) => self.refuse(wire, route, &id, &error),
        }
        if let (Err(error), None) = (&update.standing, &self.turn) {
            self.open.take().inspect(|open| wire.fail(&open.id, error));
        }
    }

    /// Does whatever the last input has made possible.
    pub(super) fn advance(&mut self, wire: &mut Wire) {
        let running = self.link.goal_is_running();
        self.open.iter_mut().for_each(|open| open.had_goal |= running);
        if let Some(turn) = &mut self.turn {
            if self.link.take_interrupt() {
                turn.interrupted = true;
                wire.relay_to_agent(wire::line(
                    &json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": self.id}}),
                ));
            }
            return;
        }
        let awaits_service =
            !self.link.is_settled() && self.open.as_ref().is_some_and(|open| open.had_goal || open.answer.is_none());
        if awaits_service {
            return;
        }
        if !running || !self.queued.is_empty() || self.open.as_ref().is_some_and(|open| open.cancelled) {
            self.close_prompt(wire);
        }
        if let Some(prompt) = self.queued.pop_front() {
            self.start(wire, prompt);
        } else if let Some((message, text)) = self.link.continuation().filter(|_| self.open.is_some()) {
            self.continue_with(wire, message, &text);
        }
        // Only an editor's prompt starts work.
        self.link.set_takes_input(self.open.is_some());
    }

    fn start(&mut self, wire: &mut Wire, prompt: Prompt) {
        self.open =
            Some(Open { id: prompt.id.clone(), cancelled: false, answer: None, had_goal: self.link.goal_is_running() });
        let Some((route, Ok(slash))) = prompt.slash else {
            return self.begin_turn(wire, &prompt.id, None, prompt.line);
        };
        self.link.set_takes_input(true);
        match self.link.slash(slash) {
            Ok(()) => self.asked.push_back(Asked::ForOpenPrompt(route)),
            Err(error) => drop(self.open.take().inspect(|open| self.refuse(wire, route, &open.id, &error))),
        }
    }

    fn continue_with(&mut self, wire: &mut Wire, message: String, text: &str) {
        let has_cost_budget = self.link.goal().is_some_and(|goal| goal.limits.max_cost_usd.is_some() && goal.turns > 0);
        if has_cost_budget && !std::mem::replace(&mut self.warned_of_cost, true) {
            wire.say(
                &self.id,
                "lookout: this agent reports no cost, so the cost budget is not enforced. The other budgets are.",
            );
        }
        let id = json!(format!("lookout-{}", client::unique_id()));
        let params = json!({"sessionId": self.id, "prompt": [{"type": "text", "text": text}]});
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "session/prompt", "params": params});
        self.begin_turn(wire, &id, Some(message), wire::line(&request));
    }

    fn begin_turn(&mut self, wire: &mut Wire, id: &Value, message: Option<String>, request: Vec<u8>) {
        self.turn = Some(Turn::default());
        self.link.tell(vec![thin::turn_started(message)], None);
        wire.expect(id, Awaited::Turn { session: self.id.clone() });
        wire.relay_to_agent(request);
    }

    fn close_prompt(&mut self, wire: &Wire) {
        let Some(open) = self.open.take() else { return };
        let goal = self.link.goal().filter(|_| open.had_goal);
        if let Some(goal) = goal
            .filter(|goal| !goal.status.is_open() || goal.needs_person)
            .filter(|goal| goal.status != Status::Cleared)
        {
            wire.say(&self.id, &slash::outcome(goal));
        }
        match open.answer {
            _ if open.cancelled => wire.end_prompt(&open.id, "cancelled"),
            // A turn that lookout cut short was not cancelled by the editor.
            Some(mut answer) if goal.is_none() || answer["result"]["stopReason"] != "cancelled" => {
                answer["id"] = open.id;
                wire.tell_editor(&answer);
            }
            _ => wire.end_prompt(&open.id, "end_turn"),
        }
    }
}
