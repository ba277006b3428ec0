//! Chooses the environment that a goal's checks run in: when it is set, and when a person records it anew.

use std::io::ErrorKind;

use lookout_core::{Caller, Goal, Refusal, Status, environment::Environment};
use lookout_protocol::{Error, Result};

use crate::state::Service;

impl Service {
    /// An agent's goal runs in the environment that `setup` recorded for its host, where there is one.
    pub(crate) fn environment_for(&self, caller: &Caller, own: Environment) -> Result<Environment> {
        let Some(agent) = caller.agent() else { return Ok(own) };
        let path = self.home.recorded_environment(agent.host());
        let recorded = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(own),
            read => read.map_err(Error::cannot(format_args!("read {}", path.display())))?,
        };
        serde_json::from_slice(&recorded).map_err(|error| {
            Error::Failed(format!("{} is damaged ({error}); run `lookout setup` again", path.display()))
        })
    }

    /// The caller's environment for a goal. An `--env` variable that the caller lacks keeps its stored value.
    pub(crate) fn refreshed_environment(
        &self,
        caller: &Caller,
        goal: &Goal,
        passed: &[String],
        mut fresh: Environment,
    ) -> Result<Environment> {
        // A PATH decides which program a check runs.
        if *caller != Caller::Person {
            return Err(Refusal::PersonOnly("--env or --refresh-env").into());
        }
        let lacking: Vec<&String> = passed.iter().filter(|name| !fresh.variables.contains_key(*name)).collect();
        if lacking.is_empty() {
            return Ok(fresh);
        }
        fresh.keep_from(&self.store.environment(goal.id)?.unwrap_or_default(), lacking);
        match passed.iter().find(|name| !fresh.variables.contains_key(*name)) {
            Some(name) if !goal.status().is_final() => Err(Error::Failed(format!(
                "the value that `--env {name}` gave {0} is no longer stored; export {name}, and run `lookout resume {0} --refresh-env`",
                goal.id
            ))),
            _ => Ok(fresh),
        }
    }

    /// Not for a goal whose agent is gone, which has a better reason to be refused.
    fn is_erased(&self, goal: &Goal) -> Result<bool> {
        let Some(id) = &goal.agent else { return Ok(false) };
        let is_its_agent = self.read_agent(id, |agent| agent.first_goal.is_some_and(|first| first <= goal.id))?;
        Ok(is_its_agent == Some(true) && !self.store.has_environment(goal.id)?)
    }

    /// The environment with which a goal resumes, if that is not the one that it has.
    pub(crate) fn environment_at_resume(
        &self,
        caller: &Caller,
        goal: &Goal,
        offered: Option<Environment>,
        is_asked_for: bool,
    ) -> Result<Option<Environment>> {
        let is_erased = !goal.status().is_open() && !goal.can_never_resume() && self.is_erased(goal)?;
        if is_erased && (*caller != Caller::Person || offered.is_none()) {
            return Err(Error::Failed(format!(
                "the environment of {0} is no longer stored; a person can give it theirs with `lookout resume {0}`",
                goal.id
            )));
        }
        let Some(mut offered) = offered else { return Ok(None) };
        if !is_asked_for && !is_erased {
            // What broke the goal may be its PATH, which the person has mended in their shell.
            if *caller != Caller::Person || goal.status() != Status::Broken {
                return Ok(None);
            }
            if !goal.spec.env.is_empty() {
                offered.keep_from(&self.store.environment(goal.id)?.unwrap_or_default(), &goal.spec.env);
            }
        }
        self.refreshed_environment(caller, goal, &goal.spec.env, offered).map(Some)
    }
}
