//! Decides what a run takes over from the one before it, and reads its items where it takes over none.

use lookout_core::text;
use lookout_protocol::{
    Error, Result,
    request::Command,
    run::{Item, RunCommand, RunState, Stage},
    view::GoalView,
};

use super::{MAX_TITLE_BYTES, agents, backlog, place::Place, say, session::Session, terms::RunTerms};

/// What the store has of the last run of the same backlog or goal. It is empty if there was none.
pub(super) struct Earlier {
    key: String,
    state: RunState,
    pub carries_on: bool,
}

impl Earlier {
    pub(super) fn load(session: &mut Session<'_>, key: &str, starts_anew: bool, terms: &RunTerms) -> Result<Self> {
        let loaded: Result<Option<RunState>> = session.ask(&Command::Run(RunCommand::Load { key: key.into() }));
        // Starting anew is also the way out of a record that cannot be read.
        let state = if starts_anew { loaded.unwrap_or_default() } else { loaded? }.unwrap_or_default();
        let carries_on = !starts_anew && !state.items.is_empty();
        if carries_on && state.commands != terms.commands() {
            return Err(Error::Usage(format!(
                "an interrupted run of this had other checks or gates ({}); give the same to carry on, or add --fresh",
                if state.commands.is_empty() { "none".into() } else { text::some_of(&state.commands) }
            )));
        }
        Ok(Self { key: key.into(), state, carries_on })
    }

    /// Takes back the false ticks of an interrupted run, clears its goal, and forgets it.
    pub(super) fn give_up(&self, session: &mut Session<'_>, place: &Place<'_>) -> Result<()> {
        if self.state.items.is_empty() {
            return Ok(());
        }
        if place.exists() {
            place.set_ticks(&self.state.items);
        }
        for goal in session.ask::<Vec<GoalView>>(&Command::List { all: false })? {
            let is_its =
                |item: &Item| matches!(&item.stage, Stage::Started(agent) if goal.agent.as_ref() == Some(agent));
            if self.state.items.iter().any(is_its) {
                session.ask::<GoalView>(&Command::Clear { goal: goal.id.to_string() })?;
                say(&format!("{} of the interrupted run is cleared.", goal.id));
            }
        }
        session.ask(&Command::Run(RunCommand::Save { key: self.key.clone(), state: None }))
    }

    /// The state with which this run begins.
    pub(super) fn into_state(self, place: &Place<'_>, terms: &RunTerms) -> Result<RunState> {
        if self.carries_on {
            say("Carrying on with the interrupted run, as it was first read. `--fresh` would start anew.");
            return Ok(self.state);
        }
        let mut changed_before = Vec::new();
        if let Some(git) = &place.git {
            changed_before = git.changed_files()?;
            changed_before.retain(|path| self.state.leftovers.get(path).is_none_or(|hash| *hash != git.hash(path)));
        }
        let (id, items) = (agents::new_session(), read_items(place, terms)?);
        Ok(RunState { id, items, changed_before, commands: terms.commands(), ..RunState::default() })
    }
}

pub(super) fn read_items(place: &Place<'_>, terms: &RunTerms) -> Result<Vec<Item>> {
    let items = match &place.backlog {
        Some(backlog) => backlog.items()?,
        None => {
            let title = terms.options.text.clone().unwrap_or_default();
            vec![Item {
                title,
                details: String::new(),
                criteria: None,
                checks: Vec::new(),
                rank: 0,
                stage: Stage::ToDo,
            }]
        }
    };
    // The person reads their own file, and would not see that the worktree's copy says something else.
    if let (Some(original), Some(copy)) = (&place.original, &place.backlog)
        && let Some(item) = backlog::first_missing(&original.items()?, &items)
    {
        return Err(Error::Usage(format!(
            "the item `{}` of {} is missing or differs in the worktree's copy; correct {}",
            text::one_line(&item.title, MAX_TITLE_BYTES),
            original.path.display(),
            copy.path.display()
        )));
    }
    terms.validate(items.iter().filter(|item| !backlog::is_done(item)))?;
    Ok(items)
}
