//! Follows one goal of a run until it ends, or until the run has to leave it.

use std::{
    io::IsTerminal,
    time::{Duration, Instant},
};

use lookout_core::{AgentId, Decider, Status};
use lookout_protocol::{
    Error, Result,
    client::Answers,
    request::Command,
    run::{NewGoal, RunCommand, RunUpdate},
    view::GoalView,
};

use super::{agents::Agents, progress::Progress, session::Session, signals};
use crate::cli::exit_code;

const TICK: Duration = Duration::from_millis(100);
/// How long a goal may wait for a person, when the run is on a terminal and when it is not.
const PERSON_ANSWERS_WITHIN: Duration = Duration::from_mins(10);
const UNATTENDED_PATIENCE: Duration = Duration::from_secs(5);
const INTERRUPT_WORKS_WITHIN: Duration = Duration::from_secs(10);

/// Why the run no longer follows a goal.
pub(super) enum AttemptEnd {
    Ended(GoalView),
    /// The goal is paused, and the run exits with this code.
    Left(GoalView, u8),
}

pub(super) struct Attempt<'a, 'b> {
    session: &'a mut Session<'b>,
    agent: AgentId,
    answers: Answers,
    update: RunUpdate,
}

impl<'a, 'b> Attempt<'a, 'b> {
    /// From now until this is dropped, the service stops the agent if the run dies.
    pub(super) fn begin(session: &'a mut Session<'b>, agent: &AgentId, new_goal: Option<NewGoal>) -> Result<Self> {
        let (update, answers) = session.open(&Command::Run(RunCommand::Oversee { agent: agent.clone(), new_goal }))?;
        Ok(Self { session, agent: agent.clone(), answers, update })
    }

    pub(super) fn goal(&self) -> &GoalView {
        &self.update.goal
    }

    /// Gives a command that changes the goal.
    pub(super) fn control(&mut self, command: &Command) -> Result<()> {
        self.update.goal = self.session.ask(command)?;
        Ok(())
    }

    pub(super) fn follow(mut self, agents: &Agents, heading: String) -> Result<AttemptEnd> {
        let mut progress = Progress::new(heading, self.goal());
        let patience = if std::io::stderr().is_terminal() { PERSON_ANSWERS_WITHIN } else { UNATTENDED_PATIENCE };
        let mut needs_person_since = None;
        let mut left_with = None;
        while self.goal().status.is_open() && left_with.is_none() {
            self.tick()?;
            progress.show(&self.update, agents.exec().and_then(|exec| exec.last_line()));
            if !self.goal().needs_person {
                needs_person_since = None;
            } else if needs_person_since.get_or_insert_with(Instant::now).elapsed() > patience {
                if self.update.awaits_approval && self.goal().status == Status::Waiting {
                    self.control(&Command::Run(RunCommand::NobodyApproves { goal: self.goal().id }))?;
                } else {
                    left_with = Some(exit_code(Status::Blocked));
                }
            }
            left_with = signals::received().or(left_with);
        }
        self.stop_agent()?;
        progress.show(&self.update, None);
        let goal = self.update.goal;
        progress.say(&format!("{} is {}: {}.", goal.id, goal.status, goal.reason));
        if let Some(error) = goal.last_error.as_ref().filter(|_| goal.status == Status::Broken) {
            progress.say(&format!("Error: {error}"));
        }
        if let Some(launcher) = agents.launcher().filter(|_| goal.decided_by == Some(Decider::Lookout)) {
            progress.say(launcher.advice_on_approvals());
        }
        Ok(match left_with {
            Some(code) if goal.status.is_open() => AttemptEnd::Left(goal, code),
            _ => AttemptEnd::Ended(goal),
        })
    }

    /// Waits at most a tick for a change.
    fn tick(&mut self) -> Result<()> {
        match self.answers.next::<RunUpdate>(Some(TICK)) {
            Ok(Some(mut update)) => {
                update.goal.add_earlier_turns(&mut self.update.goal);
                // The answer to a command may have overtaken it. Its turns are not sent again, so those are kept.
                if update.goal.updated_at >= self.goal().updated_at || !update.goal.status.is_open() {
                    self.update = update;
                } else {
                    self.update.goal.turn_log = update.goal.turn_log;
                }
            }
            Ok(None) => {}
            Err(Error::Unavailable(_)) => {
                self.session.reconnect()?;
                let again = Command::Run(RunCommand::Oversee { agent: self.agent.clone(), new_goal: None });
                (self.update, self.answers) = self.session.open(&again)?;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Pauses the goal if it is still open, and waits until no turn runs, so that no file changes afterwards.
    fn stop_agent(&mut self) -> Result<()> {
        self.session.ask::<()>(&Command::Run(RunCommand::Stop { agent: self.agent.clone() }))?;
        let began = Instant::now();
        while self.update.is_at_work && began.elapsed() < INTERRUPT_WORKS_WITHIN {
            self.tick()?;
        }
        self.control(&Command::Show { goal: self.goal().id.to_string() })
    }
}
