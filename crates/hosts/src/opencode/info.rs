//! What OpenCode says of a session apart from its transcript: its profile, its rights and its built-in goal.

use std::collections::HashMap;

use lookout_core::Time;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::api::{Api, Data, Error};
use crate::json::known_items;

const MAX_LISTED_SESSIONS: &str = "200";
const SHELL_ACTION: &str = "shell";

/// The server's description of a session.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(super) struct Info {
    pub id: String,
    #[serde(rename = "parentID")]
    pub lead: Option<String>,
    pub title: Option<String>,
    pub location: Location,
    pub time: Times,
    /// An undo that the person can still take back.
    pub revert: Option<Value>,
    agent: Option<String>,
    permissions: Option<Vec<Rule>>,
}

/// One rule of an agent's or a session's permissions.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
struct Rule {
    action: Option<String>,
    resource: Option<String>,
    effect: Option<String>,
}

/// An agent in OpenCode's sense: the settings that a session runs with.
#[derive(Deserialize)]
struct Agent {
    id: String,
    permissions: Option<Vec<Rule>>,
}

#[derive(Deserialize)]
struct SessionList {
    #[serde(deserialize_with = "known_items")]
    data: Vec<Info>,
}

#[derive(Default, Deserialize)]
struct GoalAnswer {
    output: Option<BuiltInGoal>,
}

#[derive(Deserialize)]
struct BuiltInGoal {
    status: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(super) struct Location {
    pub directory: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(super) struct Times {
    pub created: Time,
    pub updated: Time,
    busy: Option<Time>,
    /// When its last turn ended.
    pub idle: Option<Time>,
}

impl Info {
    pub(super) async fn of(api: &Api, session: &str) -> Result<Self, Error> {
        api.of_session(session, &[]).await
    }

    /// The most recently updated sessions, or those among the tasks of `lead`.
    pub(super) async fn list(api: &Api, lead: Option<&str>) -> Result<Vec<Self>, Error> {
        let mut query = vec![("limit", MAX_LISTED_SESSIONS)];
        query.extend(lead.map(|lead| ("parentID", lead)));
        Ok(api.get::<SessionList>(&["api", "session"], &query).await?.data)
    }

    pub(super) fn has_rights_of(&self, other: &Self) -> bool {
        (&self.agent, &self.permissions, &self.location) == (&other.agent, &other.permissions, &other.location)
    }

    /// Rights that cannot be read count as none.
    pub(super) async fn asks_first(&self, api: &Api) -> Result<bool, Error> {
        let agents = api.get::<Data<Vec<Agent>>>(&["api", "agent"], &self.place()).await;
        let agents = default_if_refused(agents.map(|agents| agents.data))?;
        // The default agent is listed first.
        let agent = agents.iter().find(|agent| self.agent.as_ref().is_none_or(|own| agent.id == *own));
        Ok(agent.is_none_or(|agent| {
            !runs_any_command(
                agent.permissions.as_deref().unwrap_or_default(),
                self.permissions.as_deref().unwrap_or_default(),
            )
        }))
    }

    /// The call is refused where the built-in goal is turned off.
    pub(super) async fn has_built_in_goal(&self, api: &Api) -> Result<bool, Error> {
        let input = json!({"input": {"sessionID": self.id}});
        let answer = api.post::<GoalAnswer>(&["api", "rpc", "opencode.goal", "get"], &self.place(), &input).await;
        Ok(default_if_refused(answer)?.output.is_some_and(|goal| goal.status == "active"))
    }

    fn place(&self) -> [(&str, &str); 1] {
        [("location[directory]", &self.location.directory)]
    }
}

/// The running sessions.
pub(super) struct Active(HashMap<String, IgnoredAny>);

impl Active {
    pub(super) async fn now(api: &Api) -> Result<Self, Error> {
        match api.get(&["api", "session", "active"], &[]).await {
            Ok(Data { data }) => Ok(Self(data)),
            Err(Error::Malformed(_)) => {
                Err(Error::Away("OpenCode lists its running sessions in an unknown way".into()))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn has(&self, session: &str) -> bool {
        self.0.contains_key(session)
    }
}

pub(super) async fn awaits_person(api: &Api, session: &str) -> Result<bool, Error> {
    for kind in ["permission", "form"] {
        let open: Vec<IgnoredAny> = default_if_refused(api.of_session(session, &[kind]).await)?;
        if !open.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For a question that not every server can answer.
fn default_if_refused<T: Default>(answer: Result<T, Error>) -> Result<T, Error> {
    if matches!(answer, Err(Error::Refused(_) | Error::Malformed(_))) { Ok(T::default()) } else { answer }
}

/// The last rule that fits a command decides. A check can hold any command, so one exception is enough to say no.
fn runs_any_command(of_agent: &[Rule], of_session: &[Rule]) -> bool {
    for rule in of_agent.iter().chain(of_session).rev() {
        let action = rule.action.as_deref();
        if !action.is_none_or(may_mean_shell) {
            continue;
        }
        if rule.effect.as_deref() != Some("allow") {
            return false;
        }
        if rule.resource.as_deref() == Some("*") && matches!(action, Some("*" | SHELL_ACTION)) {
            return true;
        }
    }
    false
}

/// Errs towards yes where the pattern has wildcards.
fn may_mean_shell(pattern: &str) -> bool {
    let mut literals = pattern.split(['*', '?']);
    if pattern.contains(['*', '?']) {
        literals.all(|part| SHELL_ACTION.contains(part))
    } else {
        pattern == SHELL_ACTION
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(rules: &[&str]) -> Vec<Rule> {
        let rule = |rule: &&str| {
            let words: Vec<&str> = rule.splitn(3, ' ').collect();
            Rule::deserialize(json!({"effect": words[0], "action": words[1], "resource": words[2]})).unwrap()
        };
        rules.iter().map(rule).collect()
    }

    #[test]
    fn only_a_blanket_permission_with_no_later_exception_runs_any_command() {
        for (of_agent, of_session, expected) in [
            (&["allow * *", "ask read *.env", "deny mcp_* *"][..], &[][..], true),
            (&["ask shell *"], &["allow shell *"], true),
            (&["allow * *"], &["ask shell *"], false),
            (&["allow * *", "deny shell git push *"], &[], false),
            (&["allow * *", "ask sh* *"], &[], false),
            (&["ask * *", "allow shell cargo *"], &[], false),
            (&[], &[], false),
        ] {
            assert_eq!(runs_any_command(&rules(of_agent), &rules(of_session)), expected, "{of_agent:?} {of_session:?}");
        }
    }
}
