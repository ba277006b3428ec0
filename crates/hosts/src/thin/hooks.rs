//! What hosts that have only hooks share. Their hooks make a session known, report its turns, and hold its stops.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use lookout_core::{Event, Outcome, Spend};
use lookout_protocol::{
    Client, Error, Home, Result, client,
    request::{AgentStatus, Claim, ClientEvent, ClientUpdate, Command},
};
use serde::Deserialize;

use crate::{
    hold::{self, HookCall, LET_IT_STOP, Stopping},
    kind::ThinKind,
};

/// The fields that every hook of a session is given.
#[derive(Deserialize)]
pub(crate) struct Session {
    pub session_id: String,
    cwd: Option<String>,
    transcript_path: Option<PathBuf>,
}

/// What a hook was run for.
pub(crate) enum HookEvent {
    SessionStarted,
    SessionEnded,
    TurnStarted,
    ToolCalled(String),
    TurnFailed(Outcome),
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
    let totals = match (&event, &session.transcript_path) {
        (HookEvent::SessionEnded | HookEvent::ToolCalled(_), _) => None,
        (_, None) => Some(Spend::default()),
        (_, Some(transcript)) => match read_totals(transcript) {
            Ok(totals) => Some(totals),
            // Totals that are too low would have the difference charged again at the next stop.
            Err(error) => {
                let _ = writeln!(io::stderr(), "lookout cannot count tokens in {}: {error}", transcript.display());
                None
            }
        },
    };
    let report = |events| {
        let update = ClientUpdate { id: client::unique_id(), totals, events, takes_input: None };
        super::update::send(update, |command| client.ask(command))
    };

    let project = std::env::var(project_variable).ok().filter(|folder| !folder.is_empty()).or_else(|| {
        // An update with no events only asks. If the service is away, the update below meets that too.
        let question = ClientUpdate { id: client::unique_id(), ..ClientUpdate::default() };
        client.ask::<AgentStatus>(Command::Tell(question)).ok()?.folder
    });
    let folder = project.map(|project| super::folder::choose(&project, session.cwd.as_deref()));
    let mut events = super::introduce(kind, folder.or(session.cwd.clone()));
    events.extend(match &event {
        HookEvent::SessionEnded => Some(Event::Closed.into()),
        HookEvent::TurnStarted => Some(ClientEvent::TurnStarted { message: None }),
        HookEvent::ToolCalled(tool) => Some(ClientEvent::ToolCalled { tool: tool.clone() }),
        HookEvent::TurnFailed(outcome) => Some(super::turn_ended(outcome.clone(), None)),
        HookEvent::SessionStarted | HookEvent::Stopping { .. } | HookEvent::Waiting => None,
    });
    let has_goal = match report(events) {
        Ok(status) => status.goal.is_some_and(|goal| goal.status.is_open()),
        // With the service away, the hold looks in the store.
        Err(Error::Unavailable(_)) => true,
        Err(error) => return Err(error),
    };

    let HookEvent::Stopping { reply } = event else { return Ok(LET_IT_STOP.into()) };
    if !has_goal {
        report(vec![super::turn_ended(Outcome::Completed, reply)])?;
        return Ok(LET_IT_STOP.into());
    }
    let held = call.hold(&Stopping { reply: reply.as_deref(), ..Stopping::new(claim, &session.session_id) })?;
    Ok(hold::decision(held))
}
