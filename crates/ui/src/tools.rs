//! The `goal` and `goal_report` tools: what a model is told of them, and what they do.

use std::time::Duration;

use lookout_core::{Options, ReportKind, Status, Tokens, text, units};
use lookout_protocol::{
    Client, Error, Result, client,
    request::{Command, SetTarget},
    view::GoalView,
};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::Deserialize;
use serde_json::Value;

const MAX_LISTED_GOALS: u32 = 50;
const MAX_ECHO_BYTES: usize = 200;

const GOAL: &str = "Give a sub-agent (a task), or yourself, a goal with a shell check. Each time the agent stops, the \
check runs in its folder; while it fails, the agent is sent back to work with the failure, and you hear nothing. When \
the goal ends you get one line of news: met, or stopped short and why. Only \"met its goal\" means success. A task \
cannot change a goal that you gave it.\n\
To delegate: FIRST call this with action \"set\", upcoming true, task (the name that you will give the sub-agent), \
done_when and check; THEN spawn the sub-agent; then wait for it as usual, without polling. A goal set after spawning \
can come too late to hold a fast task. Leave out `task` to set a goal on yourself, and do that only when asked to.";

const REPORT: &str = "Report on your own goal. \"progress\": a short note of what you did and what is next; the latest \
notes come back to you. \"done\": only after you have verified each requirement; a check or a judge, if there is one, \
still decides. \"blocked\": you cannot go on without a person, and have tried to get round it; this ends the goal as \
not met. \"waiting\": you can only wait for a long job that you started; you get no turn until there may be news. \
After any of the last three, end your turn.";

/// Each tool's name, description and input schema.
pub fn definitions() -> [(&'static str, &'static str, Value); 2] {
    [("goal", GOAL, schema::<GoalCall>()), ("goal_report", REPORT, schema::<ReportCall>())]
}

/// A schema in the plainest form, which every model provider accepts: no references, formats or nulls.
fn schema<T: JsonSchema>() -> Value {
    let simplify = RecursiveTransform(|schema: &mut Schema| {
        for key in ["$schema", "title", "format", "default"] {
            schema.remove(key);
        }
        if let Some(kind) = schema.get_mut("type")
            && let Some(first) = kind.get(0)
        {
            *kind = first.clone();
        }
        if let Some(Value::String(description)) = schema.get_mut("description") {
            *description = description.replace('\n', " ");
        }
    });
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(simplify).into_generator().into_root_schema_for::<T>().to_value()
}

// The doc comments of these fields are what a model reads.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GoalCall {
    action: Action,
    /// The name or id of a sub-agent that you created, or with `upcoming` will create. Without it, the goal is your own.
    task: Option<String>,
    /// With `set`: the goal is for the next sub-agent that you spawn within 10 minutes (of the name in `task`, if
    /// given). Use it whenever you delegate, before you spawn.
    upcoming: Option<bool>,
    /// With `set`: what done looks like, in full. The agent is reminded of it at each turn.
    done_when: Option<String>,
    /// A shell command that fails now, and exits 0 only once the goal is met, such as `cargo test -p shop`. Exit 75
    /// means "not yet". Without a check, the agent's own word decides.
    #[schemars(with = "Option<String>")]
    check: Option<Strings>,
    /// A shell command that passes now and must still pass at the end, such as the existing tests while the task builds
    /// something new. It does not meet the goal by passing.
    #[schemars(with = "Option<String>")]
    gate: Option<Strings>,
    /// The most new input and output tokens that it may use.
    #[schemars(range(min = 1))]
    budget_tokens: Option<u64>,
    /// The most turns that it may take. Usually 50.
    #[schemars(range(min = 1))]
    max_turns: Option<u64>,
    /// The most seconds that one run of the check may take. Usually 600.
    #[schemars(extend("exclusiveMinimum" = 0))]
    timeout_s: Option<f64>,
    /// Gitignore patterns of existing files that must not change, such as the tests.
    #[schemars(with = "Option<Vec<String>>")]
    protect: Option<Strings>,
    /// Gitignore patterns of existing tests or settings that the task is meant to change. A pass that rests on a change
    /// to any others is refused.
    #[schemars(with = "Option<Vec<String>>")]
    may_change: Option<Strings>,
    /// Where the check runs, if the agent will not work in your folder: its git worktree, such as `.worktrees/tax`. With
    /// `upcoming` it need not exist yet. Tell the agent to work there.
    folder: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Set,
    List,
    Pause,
    Resume,
    Clear,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`check`, `gate`, `protect` and `may_change` take a string, or a list of strings")]
enum Strings {
    One(String),
    Many(Vec<String>),
}

impl From<Strings> for Vec<String> {
    fn from(strings: Strings) -> Self {
        match strings {
            Strings::One(one) => vec![one],
            Strings::Many(many) => many,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["status", "note"]))]
struct ReportCall {
    #[schemars(with = "String", extend("enum" = ["progress", "done", "blocked", "waiting"]))]
    status: ReportKind,
    /// What you did and how you verified it, or what blocks you.
    #[serde(default)]
    note: String,
}

pub fn call(client: &Client, tool: &str, arguments: Value) -> Result<String> {
    if client.identity.claim.is_none() {
        let why = "the host did not say which agent is calling; start `lookout mcp` through `lookout setup`, or with LOOKOUT_AGENT set";
        return Err(Error::Failed(why.into()));
    }
    let bad = |error: serde_json::Error| Error::Usage(format!("bad arguments: {error}"));
    match tool {
        "goal" => goal(client, serde_json::from_value(arguments).map_err(bad)?),
        "goal_report" => {
            let ReportCall { status: kind, note } = serde_json::from_value(arguments).map_err(bad)?;
            Ok(reported(&client.ask(Command::Report { kind, note })?, kind))
        }
        _ => Err(Error::Usage(format!("there is no tool `{tool}`; use goal or goal_report"))),
    }
}

fn goal(client: &Client, call: GoalCall) -> Result<String> {
    let task = call.task.filter(|task| !task.trim().is_empty());
    let goal = task.clone().unwrap_or_else(|| ".".into());
    let command = match call.action {
        Action::List => {
            let goals: Vec<GoalView> = client.ask(Command::OwnGoals { most: MAX_LISTED_GOALS })?;
            let lines: Vec<String> = goals.iter().map(line).collect();
            return Ok(if lines.is_empty() {
                "Neither you nor your tasks have a goal.".into()
            } else {
                lines.join("\n")
            });
        }
        Action::Pause => Command::Pause { goal },
        Action::Resume => Command::Resume { goal, reset_budget: false, environment: None, refresh_env: false },
        Action::Clear => Command::Clear { goal },
        Action::Set => {
            let options = Options {
                text: Some(
                    call.done_when.ok_or_else(|| {
                        Error::Usage("`set` needs `done_when`, which says what done looks like".into())
                    })?,
                ),
                checks: call.check.map(Into::into),
                gates: call.gate.map(Into::into),
                may_change: call.may_change.map(Into::into),
                protect: call.protect.map(Into::into),
                folder: call.folder.filter(|folder| !folder.trim().is_empty()),
                max_tokens: call.budget_tokens.map(Tokens),
                max_turns: call.max_turns,
                check_timeout: call.timeout_s.map(|seconds| Duration::from_millis((seconds * 1000.0).ceil() as u64)),
                ..Options::default()
            };
            let whom = if call.upcoming == Some(true) { SetTarget::Upcoming(task) } else { SetTarget::Agent(goal) };
            return Ok(just_set(&client.ask(Command::Set {
                whom,
                options: Box::new(options),
                environment: client::environment(&[]),
            })?));
        }
    };
    Ok(line(&client.ask(command)?))
}

fn line(goal: &GoalView) -> String {
    let who =
        goal.name.clone().or(goal.agent.as_ref().map(ToString::to_string)).unwrap_or_else(|| "your next task".into());
    format!(
        "{} for {} is {}: {}. Used {} of {} and {} tokens. Done when: {:?}",
        goal.id,
        text::one_line(&who, MAX_ECHO_BYTES),
        goal.status,
        goal.reason,
        goal.budget_used.turns,
        units::count(goal.limits.max_turns, "turn"),
        goal.tokens,
        text::one_line(&goal.done_when, MAX_ECHO_BYTES),
    )
}

fn just_set(goal: &GoalView) -> String {
    let what = if goal.duplicate == Some(true) { "That goal was already set." } else { "The goal is set." };
    let unverified = if goal.has_checks() { "" } else { " It has no check, so the agent's own report decides." };
    let next = match (&goal.agent, goal.agent == goal.set_by, goal.wakeable) {
        (None, ..) => "Now spawn the task, and wait for it. You will get one line of news when its goal ends.",
        (_, true, _) => "Work on it now; it is checked each time you stop.",
        (_, _, true) => "You will get one line of news when it ends.",
        _ => {
            "You will get one line of news when it ends. If the task has already finished and its check fails, only you can start its next turn, with a follow-up."
        }
    };
    let replaced = goal.replaced.as_ref().map(|old| format!(" It replaces {}.", old.id)).unwrap_or_default();
    format!("{what}{replaced}{unverified} {next}\n{}", line(goal))
}

pub fn reported(goal: &GoalView, kind: ReportKind) -> String {
    let id = goal.id;
    match kind {
        _ if goal.status == Status::Blocked => format!("{id} has ended as blocked."),
        ReportKind::Progress => format!("Noted for {id}. Carry on."),
        ReportKind::Waiting => {
            format!("Noted. End your turn now; {id} wakes you when its check's result changes, or after a while.")
        }
        ReportKind::Blocked => {
            format!("{id} ends as blocked when you stop. End your turn now, and say what is needed.")
        }
        ReportKind::Done if goal.has_checks() => {
            format!("Noted. The check of {id} still decides, when you end your turn.")
        }
        ReportKind::Done if goal.judge => format!("Noted. The judge of {id} still decides, when you end your turn."),
        ReportKind::Done if goal.runs_commands() => {
            format!("Noted. {id} ends as met when you stop, if its gates pass.")
        }
        ReportKind::Done => format!("Noted. {id} ends as met when you stop."),
    }
}
