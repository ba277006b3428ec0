//! Works through a run's items, one at a time.
//!
//! The run may be killed anywhere. So an agent is saved before it has a goal, and an item counts as met only once its
//! tick and its commit are made. Both of those can be repeated.

use std::{collections::BTreeMap, time::Duration};

use lookout_core::{AgentId, GoalId, Options, Status, Time, text};
use lookout_protocol::{
    Error, Result,
    request::Command,
    run::{NewGoal, RunCommand, RunState, Stage},
    turn::{RestorePoint, TurnName},
    view::{GoalView, RestoreView},
};
use lookout_ui::terms::environment;
use lookout_workspace::content::CLOCK_TICK;

use super::{
    agents::Agents,
    attempt::{Attempt, AttemptEnd},
    place::Place,
    say,
    session::Session,
    signals,
    terms::RunTerms,
};
use crate::cli::{exit_code, files_changed};

const MAX_UNMET_IN_A_ROW: usize = 3;
/// The agent of a run that was killed has stopped writing by then.
const AGENT_STOPS_WITHIN: Duration = Duration::from_secs(3);
const MAX_TITLE_BYTES: usize = 72;
/// A fresh agent hears of so many of the latest items.
const ITEMS_IN_BACKGROUND: usize = 8;

pub(super) struct Work<'a> {
    pub session: Session<'a>,
    pub agents: Agents,
    pub place: Place<'a>,
    pub terms: RunTerms,
    pub key: String,
    pub state: RunState,
    pub commits: bool,
    pub keeps_going: bool,
    /// The run's goals, those from before an interruption too.
    pub goals: BTreeMap<GoalId, GoalView>,
}

impl Work<'_> {
    /// Returns the exit code. The run is forgotten unless there is a goal to carry on with.
    pub(super) fn run(&mut self) -> Result<u8> {
        let stopped = self.work_through();
        let can_carry_on = match &stopped {
            Ok(Some(_)) if signals::received().is_some() => true,
            _ => self.state.items.iter().any(|item| matches!(item.stage, Stage::Started(_))),
        };
        let all_are_ticked = self.set_ticks();
        if can_carry_on {
            say("The same command carries on from here.");
            self.state.left_at = Some(lookout_hosts::now() + CLOCK_TICK);
            self.save()?;
        } else {
            let leftovers = self.leftovers()?;
            let state = (!leftovers.is_empty()).then(|| RunState { leftovers, ..RunState::default() });
            self.session.ask::<()>(&Command::Run(RunCommand::Save { key: self.key.clone(), state }))?;
        }
        let first_unmet = self.in_order().into_iter().find_map(|index| match self.state.items[index].stage {
            Stage::Unmet(goal) => self.goals.get(&goal).map(|goal| exit_code(goal.status)),
            _ => None,
        });
        let stopped = stopped?;
        Ok(stopped.and(signals::received()).or(first_unmet).or(stopped).unwrap_or(u8::from(!all_are_ticked)))
    }

    /// The work on an unmet item. The next run may commit it, for it is no person's.
    fn leftovers(&self) -> Result<BTreeMap<String, String>> {
        let has_unmet = self.state.items.iter().any(|item| matches!(item.stage, Stage::Unmet(_)));
        let Some(git) = self.place.git.as_ref().filter(|_| has_unmet && self.commits) else {
            return Ok(BTreeMap::new());
        };
        let files = git.changed_files()?.into_iter().filter(|path| !self.state.changed_before.contains(path));
        Ok(files.map(|path| (path.clone(), git.hash(&path))).collect())
    }

    fn in_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.state.items.len()).collect();
        order.sort_by_key(|&index| self.state.items[index].rank);
        order
    }

    /// Gives an exit code if it stops for a reason other than an unmet item.
    fn work_through(&mut self) -> Result<Option<u8>> {
        let ended = self.state.items.iter().filter_map(|item| match item.stage {
            Stage::Met(goal) | Stage::Unmet(goal) => Some(goal),
            _ => None,
        });
        for id in ended.chain(self.state.abandoned.iter().copied()) {
            self.goals.insert(id, self.session.ask(&Command::Show { goal: id.to_string() })?);
        }
        let mut unmet_in_a_row = 0;
        for index in self.in_order() {
            if matches!(self.state.items[index].stage, Stage::ToDo | Stage::Started(_)) {
                if let Some(code) = self.reason_to_stop(index) {
                    return Ok(Some(code));
                }
                match self.attempt(index)? {
                    AttemptEnd::Left(goal, code) => {
                        self.goals.insert(goal.id, goal);
                        return Ok(Some(code));
                    }
                    AttemptEnd::Ended(goal) => {
                        if !self.finish(index, goal, unmet_in_a_row)? {
                            return Ok(None);
                        }
                    }
                }
            }
            match self.state.items[index].stage {
                Stage::Met(_) => unmet_in_a_row = 0,
                Stage::Unmet(_) => unmet_in_a_row += 1,
                _ => {}
            }
        }
        Ok(None)
    }

    fn reason_to_stop(&self, index: usize) -> Option<u8> {
        if self.state.items[index].stage == Stage::ToDo
            && let Some(flag) = self.spent_budget()
        {
            say(&format!("The run has reached its {flag}, so it starts no further item."));
            return Some(exit_code(Status::Limited));
        }
        signals::received()
    }

    fn spent_budget(&self) -> Option<&'static str> {
        self.terms.spent_budget(&self.goals.values().cloned().collect::<Vec<_>>())
    }

    fn save(&mut self) -> Result<()> {
        self.session.ask(&Command::Run(RunCommand::Save { key: self.key.clone(), state: Some(self.state.clone()) }))
    }

    fn title(&self, index: usize) -> String {
        text::one_line(&self.state.items[index].title, MAX_TITLE_BYTES)
    }

    fn heading(&self, index: usize) -> String {
        let (item, count) = (&self.state.items[index], self.state.items.len());
        let place = if self.terms.is_backlog { format!("Item {} of {count}: ", item.rank + 1) } else { String::new() };
        place + &self.title(index)
    }

    fn options(&self, index: usize, background: Option<String>) -> Options {
        let earlier: Vec<GoalView> = self.goals.values().cloned().collect();
        self.terms.for_item(&self.state.items[index], &earlier, background)
    }

    /// What this run has met so far, in brief.
    fn background(&self) -> Option<String> {
        let met = self.in_order().into_iter().filter_map(|index| match self.state.items[index].stage {
            Stage::Met(goal) => Some((index, self.goals.get(&goal)?)),
            _ => None,
        });
        let met: Vec<(usize, &GoalView)> = met.collect();
        let mut lines = String::new();
        for (index, goal) in met.iter().rev().take(ITEMS_IN_BACKGROUND) {
            // The files are a help, and the title says enough without them.
            let files = files_changed(self.session.client, goal).ok().filter(|files| !files.paths.is_empty());
            let files = files.map(|files| format!(" (it changed {})", text::some_of(&files.paths)));
            lines += &format!("- {}{}\n", self.title(*index), files.unwrap_or_default());
        }
        (!met.is_empty()).then(|| format!("Other agents have finished these items, the latest first:\n{lines}"))
    }

    fn attempt(&mut self, index: usize) -> Result<AttemptEnd> {
        if self.terms.is_backlog {
            say(&self.heading(index));
        }
        if let Stage::Started(agent) = self.state.items[index].stage.clone() {
            if let Some(end) = self.carry_on(index, &agent)? {
                return Ok(end);
            }
            self.state.items[index].stage = Stage::ToDo;
        }
        self.set_ticks();
        let (options, heading) = (Box::new(self.options(index, self.background())), self.heading(index));
        let new_goal = NewGoal { environment: environment(&options)?, options };
        let agent = self.agents.create(&self.session.client.home, &self.place.folder, &self.title(index))?;
        self.state.items[index].stage = Stage::Started(agent.id.clone());
        (self.state.was_edited, self.state.left_at) = (false, None);
        self.save()?;
        let attempt = match Attempt::begin(&mut self.session, &agent.id, Some(new_goal)) {
            Ok(attempt) => attempt,
            Err(lost @ Error::Unavailable(_)) => return Err(lost),
            Err(refusal) => {
                self.state.items[index].stage = Stage::ToDo;
                return Err(refusal);
            }
        };
        announce(&self.agents, &agent.id, &format!("{} is set for", attempt.goal().id));
        attempt.follow(&self.agents, heading)
    }

    /// The same goal goes on, so that its start, against which a pass is verified, stays. `None` if it cannot.
    fn carry_on(&mut self, index: usize, id: &AgentId) -> Result<Option<AttemptEnd>> {
        let goal: GoalView = match self.session.ask(&Command::Show { goal: id.to_string() }) {
            Ok(goal) => goal,
            // The run was killed before it had set one.
            Err(Error::Failed(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        let left_at = self.state.left_at.take().unwrap_or(Time::from(goal.updated_at) + AGENT_STOPS_WITHIN);
        self.state.was_edited = self.state.was_edited || self.place.has_changed_since(left_at);
        self.save()?;
        if !goal.status.is_open() && goal.status != Status::Cleared {
            say(&format!("{} is {}: {}.", goal.id, goal.status, goal.reason));
            return Ok(Some(AttemptEnd::Ended(goal)));
        }
        let name = goal.id.to_string();
        let why_not = if goal.status == Status::Cleared || id.host() != self.agents.host() {
            "its agent is gone or is on another host".to_owned()
        } else {
            let (options, heading) = (Box::new(self.options(index, None)), self.heading(index));
            let _agent =
                self.agents.take_over(&self.session.client.home, &self.place.folder, &self.title(index), id)?;
            let mut attempt = Attempt::begin(&mut self.session, id, None)?;
            // The command line may have other options than before, and one that protects must not be dropped.
            let environment = if options.env.is_some() { Some(environment(&options)?) } else { None };
            attempt.control(&Command::Edit { goal: name.clone(), options, environment })?;
            let resume =
                Command::Resume { goal: name.clone(), reset_budget: false, environment: None, refresh_env: false };
            match attempt.control(&resume) {
                Ok(()) => {
                    announce(&self.agents, id, &format!("{name} carries on with"));
                    match attempt.follow(&self.agents, heading)? {
                        // A host forgets an agent that has had no turn.
                        AttemptEnd::Ended(goal) if goal.status == Status::Cleared && goal.turns == 0 => goal.reason,
                        end => return Ok(Some(end)),
                    }
                }
                Err(lost @ Error::Unavailable(_)) => return Err(lost),
                Err(refusal) => refusal.to_string(),
            }
        };
        say(&format!("{name} cannot carry on ({why_not}), so a fresh agent takes over."));
        self.goals.insert(goal.id, self.session.ask(&Command::Clear { goal: name })?);
        self.state.abandoned.push(goal.id);
        Ok(None)
    }

    /// Records how an item ended, and says whether the run goes on.
    fn finish(&mut self, index: usize, goal: GoalView, unmet_before: usize) -> Result<bool> {
        let (id, is_met) = (goal.id, goal.status == Status::Met);
        self.goals.insert(id, goal);
        let started = self.state.items[index].stage.clone();
        self.state.items[index].stage = if is_met { Stage::Met(id) } else { Stage::Unmet(id) };
        let is_hopeless = self.agents.exec().is_some_and(|exec| exec.is_unusable()) || self.spent_budget().is_some();
        if !is_met && (!self.keeps_going || is_hopeless) {
            return Ok(false);
        }
        if !is_met && self.state.was_edited {
            say(&format!(
                "Files were changed while {id} was paused. Putting back its start would undo that, so the run stops."
            ));
            return Ok(false);
        }
        let done = if is_met { self.tick_and_commit(index, id) } else { self.put_back(id) };
        if done.is_err() {
            // The next run tries again.
            self.state.items[index].stage = started;
        }
        done?;
        if !is_met && unmet_before + 1 >= MAX_UNMET_IN_A_ROW {
            say(&format!("{MAX_UNMET_IN_A_ROW} items in a row were not met, so the run stops."));
            return Ok(false);
        }
        self.save().map(|()| true)
    }

    fn put_back(&mut self, id: GoalId) -> Result<()> {
        let restore =
            Command::Restore { goal: id.to_string(), to: RestorePoint::Turn(TurnName::START), dry_run: false };
        let restored: RestoreView = self.session.ask(&restore)?;
        say(&format!("Its files are put back as they were at its start. `lookout diff {id}` shows what it had done."));
        restored.warnings.iter().for_each(|warning| say(&format!("Warning: {warning}")));
        restored.left_alone.iter().for_each(|file| say(&format!("Warning: {} stays: {}", file.path, file.reason)));
        Ok(())
    }

    fn tick_and_commit(&mut self, index: usize, goal: GoalId) -> Result<()> {
        self.set_ticks();
        let trailer = format!("Lookout-Goal: {goal} of run {}", self.state.id);
        let Some(git) = self.place.git.as_ref().filter(|_| self.commits) else { return Ok(()) };
        if git.has_commit_with(&trailer)? {
            return Ok(());
        }
        let left_out = git.commit(&format!("{}\n\n{trailer}", self.title(index)), &self.state.changed_before)?;
        say(&format!("Committed on {}.", git.branch()?));
        if let Some(goal) = self.goals.get_mut(&goal)
            && let Ok(own) = files_changed(self.session.client, goal)
        {
            let is_own =
                |path: &&String| own.paths.iter().any(|own| git.root.join(path) == self.place.folder.join(own));
            let missing: Vec<&String> = left_out.changed_before.iter().filter(is_own).collect();
            if !missing.is_empty() {
                let files = text::some_of(&missing);
                goal.warnings.push(format!("its commit lacks its work in {files}, which had changed before the run"));
            }
        }
        for (files, why) in [(left_out.changed_before, "changed before the run"), (left_out.secret, "may be secret")] {
            if !files.is_empty() {
                say(&format!("Left out of the commit ({why}): {}", text::some_of(&files)));
            }
        }
        Ok(())
    }

    fn set_ticks(&self) -> bool {
        self.place.set_ticks(&self.state.items)
    }
}

fn announce(agents: &Agents, agent: &AgentId, what: &str) {
    let command = agents.launcher().map(|launcher| launcher.command_to_open(agent.local()));
    say(&format!(
        "{what} {agent}.{}",
        command.map(|command| format!(" Open it with `{command}`.")).unwrap_or_default()
    ));
}
