//! The commands that give many goals: `list`, `top` and `summary`.

use std::time::Duration;

use lookout_core::{Caller, Goal, GoalId, Status, Time};
use lookout_hosts::now;
use lookout_protocol::{
    Result,
    listing::{Overview, Page, Window},
    view::GoalView,
};

use crate::{commands::may_read, state::Service};

const GOALS_PER_PAGE: u32 = 200;
/// A goal that fell short needs a person for this long, which covers a weekend and a short holiday.
const NEEDS_PERSON_FOR: Duration = Duration::from_hours(7 * 24);
const MAX_FAILED_GOALS: u32 = 1000;
/// Besides those that need a person.
const ENDED_GOALS_ON_BOARD: u32 = 200;
/// As many as the board's chart has room for.
const TURNS_ON_BOARD: u32 = 30;
const MAX_RECENT_GOALS: u32 = 1000;

impl Service {
    fn open_ids(&self, wanted: impl Fn(&Goal) -> bool) -> Vec<GoalId> {
        self.engine(|engine| engine.open_goals().filter(|goal| wanted(goal)).map(|goal| goal.id).collect())
    }

    /// Those of the goals that the caller may read.
    fn read_goals(&self, caller: &Caller, ids: &[GoalId]) -> Result<Vec<Goal>> {
        let mut goals = Vec::new();
        for id in ids {
            goals.extend(self.store.readable_goal(*id)?.filter(|goal| may_read(caller, goal)));
        }
        Ok(goals)
    }

    fn views(&self, caller: &Caller, ids: &[GoalId]) -> Result<Vec<GoalView>> {
        self.read_goals(caller, ids)?.into_iter().map(|goal| self.view(caller, goal)).collect()
    }

    fn views_with_turns(&self, caller: &Caller, ids: &[GoalId]) -> Result<Vec<GoalView>> {
        self.read_goals(caller, ids)?.into_iter().map(|goal| self.view_with_turns(caller, goal, 0)).collect()
    }

    pub(crate) fn page(&self, caller: &Caller, statuses: &[Status], after: GoalId) -> Result<Page> {
        let mut ids = self.open_ids(|goal| goal.id > after && statuses.contains(&goal.status()));
        if let Some(agent) = caller.agent() {
            if statuses.iter().any(|status| !status.is_open()) {
                ids.extend(self.store.ended_of(agent, after, GOALS_PER_PAGE)?);
            }
        } else {
            for ending in Status::ALL.into_iter().filter(|status| !status.is_open() && statuses.contains(status)) {
                ids.extend(self.store.ended_as(ending, after, GOALS_PER_PAGE)?);
            }
        }
        ids.sort_unstable();
        ids.truncate(GOALS_PER_PAGE as usize);
        let mut goals = self.views(caller, &ids)?;
        goals.retain(|goal| statuses.contains(&goal.status));
        Ok(Page { goals, after: ids.get(GOALS_PER_PAGE as usize - 1).copied() })
    }

    pub(crate) fn list(&self, caller: &Caller, all: bool) -> Result<Vec<GoalView>> {
        let statuses: Vec<Status> = Status::ALL.into_iter().filter(|status| all || status.is_open()).collect();
        let (mut goals, mut next) = (Vec::new(), Some(GoalId(0)));
        while let Some(after) = next {
            let page = self.page(caller, &statuses, after)?;
            goals.extend(page.goals);
            next = page.after;
        }
        Ok(goals)
    }

    pub(crate) fn own_goals(&self, caller: &Caller, most: u32) -> Result<Vec<GoalView>> {
        let Some(agent) = caller.agent() else { return Ok(Vec::new()) };
        let mut ids = self.open_ids(|goal| may_read(caller, goal));
        ids.extend(self.store.newest_ended_of(agent, most)?);
        ids.sort_unstable();
        self.views(caller, &ids[ids.len().saturating_sub(most as usize)..])
    }

    fn failed_ids(&self, most: u32) -> Result<Vec<GoalId>> {
        Ok(self.store.failed_since(now() - NEEDS_PERSON_FOR, most)?)
    }

    pub(crate) fn failed(&self, caller: &Caller) -> Result<Vec<GoalView>> {
        self.views(caller, &self.failed_ids(GOALS_PER_PAGE)?)
    }

    pub(crate) fn recent(&self, caller: &Caller, since: Duration) -> Result<Vec<GoalView>> {
        let mut ids = self.open_ids(|_| true);
        ids.extend(self.store.ended_since(now() - since, MAX_RECENT_GOALS)?);
        self.views_with_turns(caller, &ids)
    }

    /// The rows that need a person, and the others: first the open goals, and then those that ended last.
    fn board_rows(&self) -> Result<(Vec<GoalId>, Vec<GoalId>)> {
        let mut urgent = self.open_ids(Goal::needs_person);
        urgent.reverse();
        urgent.extend(self.failed_ids(MAX_FAILED_GOALS)?);
        let mut others = self.open_ids(|goal| !goal.needs_person());
        others.reverse();
        let ended = self.store.ended_since(Time::default(), ENDED_GOALS_ON_BOARD)?;
        others.extend(ended.into_iter().filter(|id| !urgent.contains(id)));
        Ok((urgent, others))
    }

    pub(crate) fn board(&self, caller: &Caller) -> Result<Vec<GoalView>> {
        let (mut ids, others) = self.board_rows()?;
        ids.extend(others);
        if caller.agent().is_some() {
            ids = self.matching(caller, ids, "")?;
        }
        ids.truncate(GOALS_PER_PAGE as usize);
        self.views_with_turns(caller, &ids)
    }

    pub(crate) fn overview(&self, caller: &Caller, window: &Window) -> Result<Overview> {
        let (mut order, mut others) = self.board_rows()?;
        if caller.agent().is_some() || !window.filter.is_empty() {
            order = self.matching(caller, order, &window.filter)?;
            others = self.matching(caller, others, &window.filter)?;
        }
        let needing_person = order.len();
        order.extend(others);
        let rows = window.rows.min(GOALS_PER_PAGE as usize);
        let shown: Vec<GoalId> = order.iter().copied().skip(window.first_row).take(rows).collect();
        let mut goals = Vec::new();
        for goal in self.read_goals(caller, &shown)? {
            let first_turn = goal.turn_number().saturating_sub(TURNS_ON_BOARD);
            goals.push(self.view_with_turns(caller, goal, first_turn)?);
        }
        Ok(Overview { counts: self.counts()?, order, needing_person, goals })
    }

    /// How many goals have each status.
    pub(crate) fn counts(&self) -> Result<Vec<(Status, u32)>> {
        let mut counts = self.store.count_endings()?;
        for status in Status::ALL.into_iter().filter(|status| status.is_open()) {
            counts.push((status, self.open_ids(|goal| goal.status() == status).len() as u32));
        }
        Ok(counts)
    }

    /// Those that the caller may read, and that have each word of the filter.
    fn matching(&self, caller: &Caller, ids: Vec<GoalId>, filter: &str) -> Result<Vec<GoalId>> {
        let filter = filter.to_lowercase();
        let fits = |goal: &Goal| {
            let agent = goal.agent.as_ref().map_or("", |agent| agent.as_str());
            let [name, folder] = [&goal.name, &goal.folder].map(|text| text.as_deref().unwrap_or_default());
            let text = format!("{} {} {agent} {name} {folder} {}", goal.id, goal.status(), goal.spec.text);
            let text = text.to_lowercase();
            may_read(caller, goal) && filter.split_whitespace().all(|word| text.contains(word))
        };
        let mut found = Vec::new();
        for id in ids {
            let is_found = match self.engine(|engine| engine.open_goal(id).map(fits)) {
                Some(is_found) => is_found,
                None => self.store.readable_goal(id)?.is_some_and(|goal| fits(&goal)),
            };
            if is_found {
                found.push(id);
            }
        }
        Ok(found)
    }
}
