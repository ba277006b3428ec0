//! What hosts that have only hooks share. Their hooks make a session known, report its turns, and hold its stops.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use lookout_core::{Event, MESSAGE_MARK, Outcome, Spend, Status, brief};
use lookout_protocol::{
    Client, Error, Home, Result, client,
    request::{AgentStatus, Claim, Clearing, ClientEvent, ClientUpdate, TranscriptEnd},
    view::GoalView,
};
use serde::Deserialize;
use serde_json::json;

use crate::{
    announce,
    hold::{self, HookCall, LET_IT_STOP, Stopping},
    kind::ThinKind,
};

/// The `source` of a session that a `/clear` starts, and the `reason` of one that it ends.
const CLEAR: &str = "clear";

/// The fields that every hook of a session is given.
#[derive(Deserialize)]
pub(crate) struct Session {
    pub hook_event_name: String,
    pub session_id: String,
    cwd: Option<String>,
    transcript_path: Option<PathBuf>,
    /// Why the session starts.
    source: Option<String>,
    /// Why it ends.
    reason: Option<String>,
    prompt: Option<String>,
}

/// What a hook was run for.
pub(crate) enum HookEvent {
    SessionStarted,
    SessionEnded,
    TurnStarted,
    ToolCalled(String),
    /// One of the session's sub-agents calls a tool. It may do so after the session's own turn has ended.
    SubAgentAtWork,
    /// The turn has failed or was interrupted, and no answer can continue it.
    TurnLost(Outcome),
    /// The turn ends, unless the hook's answer continues it.
    Stopping {
        reply: Option<String>,
    },
    /// The model has stopped, but work in the background will wake it, and it stops again afterwards.
    Waiting,
}

/// The caller that a session is. Until its host has been set up, a command in its shell counts as a person's.
pub(crate) fn caller(kind: &dyn ThinKind, home: &Home, session: &str) -> Option<Claim> {
    home.recorded_environment(kind.name()).exists().then(|| Claim::Id(kind.agent(session).to_string()))
}

/// Tells the service of the event, and returns the hook's output.
///
/// The host names the session's project folder in `project_variable`. `read_totals` adds up the usage in a transcript.
pub(crate) fn answer(
    call: &HookCall<'_>,
    kind: &dyn ThinKind,
    session: &Session,
    event: HookEvent,
    project_variable: &str,
    read_totals: impl Fn(&Path) -> io::Result<Spend>,
) -> Result<String> {
    let claim = Claim::Id(kind.agent(&session.session_id).to_string());
    let client = Client::new(call.home.clone(), Some(claim.clone()));
    let hook = Hook { call, claim, client, session, read_totals: &read_totals };

    let mut update = hook.update_for(&event);
    update.events.splice(..0, super::introduce(kind, hook.folder(project_variable)));
    let totals = update.totals;
    let status = match hook.tell(update) {
        Ok(status) => status,
        // With the service away, the hold looks in the store.
        Err(Error::Unavailable(_)) => match event {
            HookEvent::Stopping { reply } => return hook.hold(reply.as_deref()),
            _ => return Ok(LET_IT_STOP.into()),
        },
        Err(error) => return Err(error),
    };
    match event {
        HookEvent::TurnStarted => Ok(hook.before_turn(&status)),
        HookEvent::ToolCalled(_) => hook.before_tool(status, true),
        HookEvent::SubAgentAtWork => hook.before_tool(status, false),
        HookEvent::Stopping { reply } if status.goal.as_ref().is_some_and(|goal| goal.status.is_open()) => {
            hook.hold(reply.as_deref())
        }
        HookEvent::Stopping { reply } => {
            let events = vec![super::turn_ended(Outcome::Completed, reply)];
            let status = hook.tell(ClientUpdate { events, totals, can_announce: true, ..ClientUpdate::default() })?;
            Ok(show(unannounced(&status)))
        }
        _ => Ok(LET_IT_STOP.into()),
    }
}

/// One run of a session's hook.
struct Hook<'a> {
    call: &'a HookCall<'a>,
    claim: Claim,
    client: Client,
    session: &'a Session,
    read_totals: &'a dyn Fn(&Path) -> io::Result<Spend>,
}

impl Hook<'_> {
    fn tell(&self, update: ClientUpdate) -> Result<AgentStatus> {
        super::update::send(ClientUpdate { id: client::unique_id(), ..update }, |command| self.client.ask(command))
    }

    fn folder(&self, project_variable: &str) -> Option<String> {
        let project = std::env::var(project_variable).ok().filter(|folder| !folder.is_empty()).or_else(|| {
            // An update with no events only asks. If the service is away, the next update meets that too.
            self.tell(ClientUpdate::default()).ok()?.folder
        });
        let cwd = &self.session.cwd;
        project.map(|project| super::folder::choose(&project, cwd.as_deref())).or(cwd.clone())
    }

    fn totals(&self) -> Option<Spend> {
        let Some(transcript) = &self.session.transcript_path else { return Some(Spend::default()) };
        // Totals that are too low would have the difference charged again at the next stop.
        let complain = |error: &io::Error| {
            let _ = writeln!(io::stderr(), "lookout cannot count tokens in {}: {error}", transcript.display());
        };
        (self.read_totals)(transcript).inspect_err(complain).ok()
    }

    fn update_for(&self, event: &HookEvent) -> ClientUpdate {
        let mut update = ClientUpdate::default();
        let is_clear = |cause: &Option<String>| cause.as_deref() == Some(CLEAR);
        match event {
            HookEvent::SessionStarted if is_clear(&self.session.source) => update.clearing = Some(Clearing::NewSession),
            HookEvent::SessionEnded => {
                update.events.push(Event::Closed.into());
                update.clearing = is_clear(&self.session.reason).then_some(Clearing::OldSession);
                // A host gives this hook very little time.
                return update;
            }
            HookEvent::TurnStarted => {
                update.events.push(ClientEvent::TurnStarted { message: None });
                update.can_announce = true;
            }
            HookEvent::ToolCalled(tool) => update.events.push(ClientEvent::ToolCalled { tool: tool.clone() }),
            HookEvent::SubAgentAtWork => update.events.push(Event::Alive.into()),
            HookEvent::TurnLost(outcome) => update.events.push(super::turn_ended(outcome.clone(), None)),
            HookEvent::SessionStarted | HookEvent::Stopping { .. } | HookEvent::Waiting => {}
        }
        // Tool calls are many, and counting reads every transcript.
        if !matches!(event, HookEvent::ToolCalled(_) | HookEvent::SubAgentAtWork) {
            update.totals = self.totals();
        }
        update.transcript = self.session.transcript_path.clone().map(|path| {
            // A host makes the file only when it first has something to write.
            let offset = path.metadata().map_or(0, |file| file.len());
            TranscriptEnd { path, offset }
        });
        update
    }

    /// Tells the model the goal, unless the prompt is a continuation and does that itself.
    fn before_turn(&self, status: &AgentStatus) -> String {
        let Some(goal) = status.goal.as_ref().filter(|goal| is_running(goal)) else { return show(unannounced(status)) };
        if self.session.prompt.as_ref().is_some_and(|prompt| prompt.starts_with(MESSAGE_MARK)) {
            return LET_IT_STOP.into();
        }
        let context = brief(&goal.done_when, goal.criteria.as_deref(), &goal.checks, &goal.notes, false);
        let for_model = json!({"hookEventName": self.session.hook_event_name, "additionalContext": context});
        json!({"hookSpecificOutput": for_model}).to_string()
    }

    /// Stops the caller if a budget is spent. No stop hook follows that, so the end of a turn is reported here.
    fn before_tool(&self, mut status: AgentStatus, ends_turn: bool) -> Result<String> {
        if status.goal.as_ref().is_some_and(|goal| is_running(goal) && goal.limits.max_tokens.is_some()) {
            status = self.tell(ClientUpdate { totals: self.totals(), ..ClientUpdate::default() })?;
        }
        let Some(goal) = status.goal.filter(|_| status.must_stop) else { return Ok(LET_IT_STOP.into()) };
        if ends_turn {
            let events = vec![super::turn_ended(Outcome::Interrupted, None)];
            self.tell(ClientUpdate { events, totals: self.totals(), ..ClientUpdate::default() })?;
        }
        let why = if is_running(&goal) {
            let id = goal.id;
            format!(
                "lookout: a budget of {id} is spent. For the result of its last check, run `lookout show {id}` in another terminal."
            )
        } else {
            announce::line(&goal)
        };
        Ok(json!({"continue": false, "stopReason": why}).to_string())
    }

    fn hold(&self, reply: Option<&str>) -> Result<String> {
        let held =
            self.call.hold(&Stopping { reply, ..Stopping::new(self.claim.clone(), &self.session.session_id) })?;
        if held.is_some() {
            return Ok(hold::decision(held));
        }
        // The session stops whether or not the service is still there to say why.
        let status = self.tell(ClientUpdate { can_announce: true, ..ClientUpdate::default() }).unwrap_or_default();
        Ok(show(status.goal.as_ref().filter(|goal| !is_running(goal))))
    }
}

fn is_running(goal: &GoalView) -> bool {
    matches!(goal.status, Status::Active | Status::Waiting)
}

fn unannounced(status: &AgentStatus) -> Option<&GoalView> {
    status.goal.as_ref().filter(|_| status.is_unannounced)
}

/// The output that shows the person how this goal stands, and changes nothing else.
fn show(goal: Option<&GoalView>) -> String {
    match goal {
        Some(goal) => json!({"systemMessage": announce::line(goal)}).to_string(),
        None => LET_IT_STOP.into(),
    }
}
