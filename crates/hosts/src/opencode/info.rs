//! What OpenCode says of a session apart from its transcript: its profile, its rights and its built-in goal.

use lookout_core::Time;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Error, data, items};

const MAX_LISTED_SESSIONS: &str = "200";
const SHELL_ACTION: &str = "shell";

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
    #[serde(default)]
    permissions: Value,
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
        Self::deserialize(api.of_session(session, &[]).await?)
            .map_err(|error| Error::Refused(format!("OpenCode describes a session in an unknown way: {error}")))
    }

    /// The most recently updated sessions, or those among the tasks of `lead`.
    pub(super) async fn list(api: &Api, lead: Option<&str>) -> Result<Vec<Self>, Error> {
        let mut query = vec![("limit", MAX_LISTED_SESSIONS)];
        query.extend(lead.map(|lead| ("parentID", lead)));
        let listed = api.get(&["api", "session"], &query).await?;
        Ok(items(&listed["data"]).iter().filter_map(|info| Self::deserialize(info).ok()).collect())
    }

    pub(super) fn has_rights_of(&self, other: &Self) -> bool {
        (&self.agent, &self.permissions, &self.location) == (&other.agent, &other.permissions, &other.location)
    }

    /// Rights that cannot be read count as none.
    pub(super) async fn asks_first(&self, api: &Api) -> Result<bool, Error> {
        let agents = data(unless_refused(api.get(&["api", "agent"], &self.place()).await)?);
        // The default agent is listed first.
        let agent = items(&agents).iter().find(|agent| self.agent.as_ref().is_none_or(|own| agent["id"] == **own));
        Ok(agent.is_none_or(|agent| !runs_any_command(items(&agent["permissions"]), items(&self.permissions))))
    }

    /// The call is refused where the built-in goal is turned off.
    pub(super) async fn has_built_in_goal(&self, api: &Api) -> Result<bool, Error> {
        let input = json!({"input": {"sessionID": self.id}});
        let answer = api.post(&["api", "rpc", "opencode.goal", "get"], &self.place(), &input).await;
        Ok(unless_refused(answer)?["output"]["status"] == "active")
    }

    fn place(&self) -> [(&str, &str); 1] {
        [("location[directory]", &self.location.directory)]
    }
}

/// The running sessions.
pub(super) struct Active(Value);

impl Active {
    pub(super) async fn now(api: &Api) -> Result<Self, Error> {
        match data(api.get(&["api", "session", "active"], &[]).await?) {
            sessions @ Value::Object(_) => Ok(Self(sessions)),
            _ => Err(Error::Away("OpenCode lists its running sessions in an unknown way".into())),
        }
    }

    pub(super) fn has(&self, session: &str) -> bool {
        self.0.get(session).is_some()
    }
}

pub(super) async fn awaits_person(api: &Api, session: &str) -> Result<bool, Error> {
    for kind in ["permission", "form"] {
        if !items(&unless_refused(api.of_session(session, &[kind]).await)?).is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn unless_refused(answer: Result<Value, Error>) -> Result<Value, Error> {
    if matches!(answer, Err(Error::Refused(_))) { Ok(Value::Null) } else { answer }
}

/// The last rule that fits a command decides. A check can hold any command, so one exception is enough to say no.
fn runs_any_command(of_agent: &[Value], of_session: &[Value]) -> bool {
    let is_for_shell = |rule: &&Value| rule["action"].as_str().is_none_or(may_mean_shell);
    let mut rules = of_agent.iter().chain(of_session).rev().filter(is_for_shell);
    let is_blanket =
        |rule: &Value| rule["resource"] == "*" && (rule["action"] == "*" || rule["action"] == SHELL_ACTION);
    rules.find(|rule| rule["effect"] != "allow" || is_blanket(rule)).is_some_and(|rule| rule["effect"] == "allow")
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

    fn rules(rules: &[&str]) -> Vec<Value> {
        let rule = |rule: &&str| {
            let words: Vec<&str> = rule.splitn(3, ' ').collect();
            json!({"effect": words[0], "action": words[1], "resource": words[2]})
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
