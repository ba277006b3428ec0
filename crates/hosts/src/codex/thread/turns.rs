//! Turns the records of a thread's log into events.
//!
//! Codex also logs a person's `/review`, `/compact` and `!` commands as turns. The core is not told of these side
//! turns, only of what they spend. A prompt and a `!` command start alike, so such a turn is kept back until it shows
//! that it calls the model, which it does before it can change a file.

use jiff::{Timestamp, tz::TimeZone};
use lookout_core::{Event, Message, Outcome, Time};

use super::{Surroundings, Thread};
use crate::codex::{
    errors::{Circumstances, RateLimits},
    locate,
    record::{Cause, Ending, Header, Record, Stamped, Task},
    sandbox::Settings,
};

/// How many of a lead's earlier tasks are followed with it.
const MAX_EARLIER_TASKS: usize = 64;
const REMEMBERED_MESSAGES: usize = 256;

/// Why the running turn is not, or not yet, a turn of the agent's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::codex) enum SideTurn {
    /// A prompt or a `!` command. Only a prompt has settings logged for it.
    Undecided,
    /// A `/compact`, unless a message or a tool call follows.
    Unattributed,
    /// A `/review`, whose start record is still to come.
    ReviewStarting,
    Review,
}

impl Thread {
    /// The running turn, if the core knows of it.
    pub(in crate::codex) fn own_turn(&self) -> Option<&str> {
        if self.state.side_turn.is_some() { None } else { self.state.running.as_deref() }
    }

    pub(super) fn apply(&mut self, Stamped { at, ordinal, record }: Stamped, around: &Surroundings<'_>) {
        if let Record::Header(header) = record {
            return self.take_header(header);
        }
        if ordinal < self.state.first_own_ordinal {
            return;
        }
        if Time::from(at) >= self.state.since {
            self.announce(around);
        }
        match record {
            Record::Header(_) => {}
            Record::Settings { settings, in_plan_mode, for_turn } => {
                self.state.in_plan_mode = in_plan_mode.unwrap_or(self.state.in_plan_mode);
                if for_turn && self.state.side_turn == Some(SideTurn::Undecided) {
                    self.confirm_turn();
                }
                self.take_settings(settings, around);
            }
            Record::TurnStarted { turn, cause, in_plan_mode } => self.start_turn(turn, cause, in_plan_mode),
            Record::ReviewEntered { turn } => self.begin(turn, Some(SideTurn::ReviewStarting)),
            Record::Message { id, thread } => self.take_message(id, thread),
            Record::ToolsCalled(tools) => self.take_tool_calls(tools),
            Record::Usage { turn, spend } => {
                self.state.model_calls += 1;
                self.emit(Event::Usage { turn: turn.into(), spend });
            }
            Record::AutoReviewUsage { turn, spend } => self.emit(Event::Usage { turn: turn.into(), spend }),
            Record::RateLimits(limits) => {
                if let Some(percent) = limits.quota(at) {
                    self.emit(Event::Quota(percent));
                }
                self.rate_limits = limits;
            }
            Record::Tasks(tasks) => tasks.into_iter().for_each(|task| self.note_task(task)),
            Record::Mail => self.mails_read += 1,
            Record::TurnEnded { turn, ending, reply } => self.end_turn(turn, ending, reply, at),
        }
    }

    fn take_header(&mut self, header: Header) {
        if header.id == self.id {
            self.state.name = header.name();
            self.state.first_own_ordinal = header.subagent_history_start_ordinal;
            self.state.refuses_input = header.parent_thread_id.is_some() && header.agent_path.is_some();
            self.state.lead = header.parent_thread_id;
        }
    }

    fn take_settings(&mut self, settings: Settings, around: &Surroundings<'_>) {
        if self.state.settings.as_ref() != Some(&settings) {
            self.state.settings = Some(settings);
            // What was read for the old folder and profile says nothing of these.
            self.limits = None;
        }
        self.update_rights(around.home);
    }

    fn start_turn(&mut self, turn: String, cause: Cause, in_plan_mode: Option<bool>) {
        if self.state.side_turn == Some(SideTurn::ReviewStarting) && matches!(cause, Cause::Automatic | Cause::Unstated)
        {
            self.state.side_turn = Some(SideTurn::Review);
            return;
        }
        self.state.in_plan_mode = in_plan_mode.unwrap_or(self.state.in_plan_mode);
        let side_turn = match cause {
            // A lead's goal must see its task at work from the first moment.
            _ if self.state.lead.is_some() && self.state.turns_ended == 0 => None,
            Cause::Queue | Cause::Automatic => None,
            Cause::Person => Some(SideTurn::Undecided),
            Cause::Unstated => Some(SideTurn::Unattributed),
        };
        self.begin(turn, side_turn);
        self.state.dequeuing = cause == Cause::Queue;
    }

    fn begin(&mut self, turn: String, side_turn: Option<SideTurn>) {
        // A thread runs one turn at a time. The start of a side turn would not tell the core that the last is over.
        if side_turn.is_some() && self.own_turn().is_some() {
            self.presume_turn_dead();
        }
        if side_turn.is_none() {
            self.emit(Event::TurnStarted { turn: turn.as_str().into(), message: None, folder: None });
        }
        self.state.running = Some(turn);
        self.state.side_turn = side_turn;
        self.spawned_at = None;
        self.presumed_dead = None;
        self.rate_limits = RateLimits::default();
    }

    /// The running turn has shown that the model works in it.
    fn confirm_turn(&mut self) {
        if matches!(self.state.side_turn, Some(SideTurn::Undecided | SideTurn::Unattributed))
            && let Some(turn) = self.state.running.clone()
        {
            self.state.side_turn = None;
            self.emit(Event::TurnStarted { turn: turn.into(), message: None, folder: None });
        }
    }

    fn take_message(&mut self, id: Option<String>, thread: Option<String>) {
        self.confirm_turn();
        if self.state.side_turn == Some(SideTurn::Review)
            && let Some(reviewer) = thread.filter(|thread| *thread != self.id)
        {
            self.note_task(Task { id: reviewer, path: None, just_spawned: true, is_review: true });
        }
        let Some(id) = id else { return };
        self.state.dequeuing = false;
        if id.starts_with(Message::ID_PREFIX) {
            self.messages.truncate(REMEMBERED_MESSAGES - 1);
            self.messages.push_front(id.clone());
            self.emit(Event::MessageSeen(id));
        }
    }

    fn take_tool_calls(&mut self, tools: Vec<String>) {
        self.confirm_turn();
        // The turn was not dead after all, as the core also concludes from these events.
        if let Some(turn) = self.presumed_dead.take() {
            self.state.running = Some(turn);
            self.state.turns_ended = self.state.turns_ended.saturating_sub(1);
        }
        let Some(turn) = self.own_turn().map(String::from) else { return };
        for tool in tools {
            self.emit(Event::ToolCalled { turn: turn.as_str().into(), tool: tool.into() });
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

    fn end_turn(&mut self, turn: String, ending: Ending, reply: Option<String>, at: Timestamp) {
        let was_running = self.state.running.as_ref() == Some(&turn);
        // A prompt can fail before it is logged, as when the compaction before it meets a usage limit.
        let failed_at_once = matches!(ending, Ending::Failed(_)) && self.state.side_turn == Some(SideTurn::Undecided);
        if was_running && (failed_at_once || reply.is_some()) {
            self.confirm_turn();
        }
        self.state.queue_stalled = matches!(ending, Ending::Interrupted | Ending::Lost);
        if was_running {
            self.forget_running_turn();
            if self.state.side_turn.take().is_some() {
                return;
            }
        } else if matches!(ending, Ending::Lost) {
            // Its death has been reported already.
            return;
        }
        if self.presumed_dead.take_if(|dead| *dead == turn).is_none() {
            self.state.turns_ended += 1;
        }
        let outcome = self.outcome_of(ending, at);
        self.emit(Event::TurnEnded { turn: turn.into(), outcome, reply });
        self.return_to_daemon();
    }

    fn outcome_of(&self, ending: Ending, at: Timestamp) -> Outcome {
        match ending {
            Ending::Completed => Outcome::Completed,
            Ending::Interrupted => Outcome::Interrupted,
            Ending::Lost => Outcome::died(),
            Ending::Failed(error) => {
                let zone = self.state.log.as_deref().and_then(locate::zone_of).unwrap_or_else(TimeZone::system);
                error.into_outcome(&Circumstances { at, limits: &self.rate_limits, zone })
            }
        }
    }

    /// Ends the running turn without an end record. A later record of that turn corrects this.
    pub(in crate::codex) fn presume_turn_dead(&mut self) {
        let turn = self.forget_running_turn();
        self.state.queue_stalled = true;
        if self.state.side_turn.take().is_none() {
            self.presumed_dead = turn;
            self.state.turns_ended += 1;
            self.emit(Event::Idle);
            self.return_to_daemon();
        }
    }

    fn forget_running_turn(&mut self) -> Option<String> {
        self.state.dequeuing = false;
        self.state.running.take()
    }

    /// Between turns, a thread that ran in another process can be given a message through the daemon.
    fn return_to_daemon(&mut self) {
        if std::mem::take(&mut self.state.elsewhere) {
            self.emit(Event::TakesInput(true));
        }
    }
}
