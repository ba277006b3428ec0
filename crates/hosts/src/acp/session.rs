//! One ACP session. The editor's prompt stays open while the agent takes turn after turn under it.

use std::collections::VecDeque;

use lookout_core::{Event, Money, Spend, Status, Tokens, text};
use lookout_protocol::{Error, client, request::ClientEvent};
use lookout_ui::slash::{self, Slash};
use serde_json::{Value, json};

use super::{
    Kind,
    goal::{self, GoalCommand, Route},
    messages::{Message, SessionUpdate, UpdateKind},
    turn::Turn,
    wire::{self, AGENT_DIED, Awaited, Wire},
};
use crate::thin::{
    self,
    link::{ServiceLink, Update},
};

const MAX_QUEUED_PROMPTS: usize = 64;
/// The title of a tool call can hold a whole script.
const MAX_TOOL_NAME_BYTES: usize = 1024;

/// A prompt or a goal request from the editor.
pub(super) struct Prompt {
    pub id: Value,
    pub line: Vec<u8>,
    pub slash: Option<GoalCommand>,
}

/// Passes one session's prompts to the agent, and its turns to the service.
pub(super) struct Session {
    id: String,
    link: ServiceLink,
    /// False for one that is known only by a goal command.
    is_loaded: bool,
    is_deleted: bool,
    is_closed: bool,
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

/// The editor's prompt that has not been answered yet.
struct Open {
    id: Value,
    cancelled: bool,
    /// The agent's answer to its latest turn.
    answer: Option<AgentAnswer>,
    /// A goal has run under this prompt, so the editor is told how it came out.
    had_goal: bool,
}

struct AgentAnswer {
    line: Vec<u8>,
    is_cancelled: bool,
}

/// Who gets the answer to a goal command.
enum Asked {
    /// The pause that goes with a cancel.
    Silently,
    ForOpenPrompt(Route),
    Aside(Route, Value),
}

impl Session {
    pub(super) fn new(id: &str, link: ServiceLink) -> Self {
        Self {
            id: id.into(),
            link,
            is_loaded: false,
            is_deleted: false,
            is_closed: false,
            open: None,
            turn: None,
            queued: VecDeque::new(),
            asked: VecDeque::new(),
            published: Value::Null,
            warned_of_cost: false,
            reports_usage: false,
        }
    }

    pub(super) fn opened(&mut self, folder: Option<String>, is_new: bool) {
        self.is_deleted = false;
        self.is_closed = false;
        // The editor is owed a snapshot after every load.
        self.published = Value::Null;
        if std::mem::replace(&mut self.is_loaded, true) {
            return self.link.refresh();
        }
        self.link.report([thin::introduce(&Kind, folder), vec![Event::Idle.into()]].concat());
        if is_new {
            self.link.report_totals(Spend { cost: Some(Money::ZERO), ..Spend::default() });
        }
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

    fn refuse_open_prompt(&mut self, wire: &Wire, route: Route, error: &Error) {
        if let Some(open) = self.open.take() {
            self.refuse(wire, route, &open.id, error);
        }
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
            self.link.report(vec![Event::Approval(awaited).into()]);
        }
    }

    pub(super) fn agent_updated(&mut self, update: &SessionUpdate) {
        if let Some(dollars) = update.dollars() {
            self.link.report_totals(Spend { cost: Some(Money::from_dollars(dollars)), ..Spend::default() });
        }
        let Some(turn) = &mut self.turn else { return };
        turn.has_cost |= update.dollars().is_some();
        match update.kind {
            UpdateKind::ToolCall => {
                turn.called_tool();
                let names: Vec<&str> =
                    [&update.name, &update.title].into_iter().flatten().map(String::as_str).collect();
                let tool = if names.is_empty() { thin::UNNAMED_TOOL.into() } else { names.join(" ") };
                self.link.report(vec![ClientEvent::ToolCalled { tool: text::clip(&tool, MAX_TOOL_NAME_BYTES).into() }]);
            }
            UpdateKind::AgentMessageChunk => turn.add_to_reply(update),
            _ => {}
        }
        self.link.alive();
    }

    /// `line` is the text of `answer`.
    pub(super) fn turn_ended(&mut self, answer: &Message, line: &[u8]) {
        let (Some(mut turn), Some(open)) = (self.turn.take(), &mut self.open) else { return };
        turn.interrupted |= open.cancelled;
        let outcome = turn.outcome(answer, self.reports_usage);
        let spend = answer.result.usage.unwrap_or_default().spend();
        self.warned_of_cost |= turn.has_cost;
        self.reports_usage |= spend.tokens > Tokens(0);
        self.link.report(vec![ClientEvent::Usage(spend), thin::turn_ended(outcome, Some(turn.reply))]);
        open.answer = Some(AgentAnswer { line: line.into(), is_cancelled: answer.result.is_cancelled() });
    }

    /// The agent has confirmed that the session is deleted.
    pub(super) fn deleted(&mut self, wire: &mut Wire) {
        self.is_deleted = true;
        self.is_loaded = false;
        self.turn = None;
        self.drop_queued(wire, |_| true);
        if let Some(open) = self.open.take() {
            wire.end_prompt(&open.id, "cancelled");
        }
        // This comes first, since any later word of the session would make it known again.
        self.link.set_takes_input(false);
        self.link.report(vec![Event::Deleted.into()]);
    }

    /// The agent has confirmed that the session is closed. Its prompt, which the close cancelled, is still answered.
    pub(super) fn closed(&mut self) {
        self.is_closed = true;
    }

    /// It is deleted or closed, and nothing is left to tell the editor or the service.
    pub(super) fn is_over(&self) -> bool {
        (self.is_deleted || (self.is_closed && self.open.is_none())) && self.is_settled()
    }

    pub(super) fn agent_died(&mut self, wire: &mut Wire) {
        self.link.set_takes_input(false);
        if self.turn.take().is_some() {
            self.link.report(vec![Event::Idle.into()]);
        }
        let open = self.open.take().map(|open| open.id);
        for id in open.into_iter().chain(self.queued.drain(..).map(|prompt| prompt.id)) {
            wire.fail(&id, &Error::Failed(AGENT_DIED.into()));
        }
    }

    pub(super) fn updated(&mut self, wire: &mut Wire, update: Update) {
        self.link.apply(&update);
        let asked = update.answer.and_then(|answer| Some((self.asked.pop_front()?, answer)));
        let snapshot = goal::snapshot(self.link.goal());
        // A pressed button waits for a snapshot, even where nothing changed.
        if (snapshot != self.published && !self.is_deleted)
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
                self.refuse_open_prompt(wire, route, &error);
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
        if let Err(error) = &update.status
            && self.turn.is_none()
            && let Some(open) = self.open.take()
        {
            wire.fail(&open.id, error);
        }
    }

    /// Does whatever the last input has made possible.
    pub(super) fn advance(&mut self, wire: &mut Wire) {
        let running = self.link.goal_is_running();
        if let Some(open) = &mut self.open {
            open.had_goal |= running;
        }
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
        } else if self.open.is_some()
            && let Some((message, text)) = self.link.continuation()
        {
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
            Err(error) => self.refuse_open_prompt(wire, route, &error),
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
        self.link.report(vec![ClientEvent::TurnStarted { message }]);
        wire.expect(id, Awaited::Turn { session: self.id.clone() });
        wire.relay_to_agent(request);
    }

    fn close_prompt(&mut self, wire: &Wire) {
        let Some(open) = self.open.take() else { return };
        let goal = if open.had_goal { self.link.goal() } else { None };
        if let Some(goal) = goal
            && (!goal.status.is_open() || goal.needs_person)
            && goal.status != Status::Cleared
        {
            wire.say(&self.id, &slash::outcome(goal));
        }
        match open.answer {
            _ if open.cancelled => wire.end_prompt(&open.id, "cancelled"),
            // A turn that lookout cut short was not cancelled by the editor.
            Some(answer) if goal.is_none() || !answer.is_cancelled => wire.relay_answer_as(&open.id, &answer.line),
            _ => wire.end_prompt(&open.id, "end_turn"),
        }
    }
}
