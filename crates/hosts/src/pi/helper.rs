//! `lookout pi`: the pi extension's helper. It takes a line of JSON for each thing that pi did, and prints the goal's
//! state whenever that may have changed.

use std::{io::Write, sync::mpsc, thread, time::Duration};

use lookout_core::{Event, Failure, Outcome, Spend, Time, brief, text};
use lookout_protocol::{Home, request::ClientEvent, view::GoalView};
use lookout_ui::slash::{self, Slash};
use serde::Deserialize;
use serde_json::json;

use super::Kind;
use crate::{
    Offline,
    kind::ThinKind,
    provider_error,
    thin::{
        self,
        link::{ServiceLink, Update},
    },
};

const QUEUED_INPUTS: usize = 256;
const MAX_DOING_BYTES: usize = 300;

/// A line from the extension.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    /// pi can start a turn by itself from now on.
    Ready,
    Slash {
        text: String,
    },
    TurnStarted {
        message: Option<String>,
    },
    /// The model or a tool has put out something.
    Alive,
    Tool {
        name: String,
    },
    Usage {
        input: u64,
        cached: u64,
        output: u64,
        cost: Option<f64>,
    },
    TurnEnded {
        aborted: bool,
        error: Option<String>,
        refusal: Option<Refusal>,
        reply: Option<String>,
    },
}

/// The HTTP answer with which the provider refused the turn's last call.
#[derive(Deserialize)]
struct Refusal {
    status: u16,
    /// Its `Retry-After` header: seconds, or a date.
    retry_after: Option<String>,
}

impl Refusal {
    fn retry_at(&self) -> Option<Time> {
        let header = self.retry_after.as_deref()?.trim();
        match header.parse::<f64>() {
            Ok(seconds) => Some(crate::now() + Duration::try_from_secs_f64(seconds).ok()?),
            Err(_) => Some(jiff::fmt::rfc2822::parse(header).ok()?.timestamp().into()),
        }
    }
}

/// The words come first, since one status stands for several classes.
fn classify(error: &str, refusal: Option<Refusal>) -> Failure {
    let by_words = provider_error::classify(error);
    let Some(refusal) = refusal else { return by_words };
    let failure = if by_words == Failure::Unnamed { Failure::of_status(refusal.status) } else { by_words };
    match failure {
        Failure::UsageLimit { .. } => Failure::UsageLimit { retry_at: refusal.retry_at() },
        Failure::Outage { .. } => Failure::Outage { retry_at: refusal.retry_at() },
        other => other,
    }
}

enum Input {
    Line(Option<Line>),
    Update(Box<Update>),
    End,
}

pub fn run(home: Home, offline: Offline, session: &str) {
    let (inputs, inbox) = mpsc::sync_channel(QUEUED_INPUTS);
    let updates = inputs.clone();
    let mut link = ServiceLink::open(home, offline, Kind.agent(session), None, move |update| {
        let _ = updates.send(Input::Update(Box::new(update)));
    });
    thread::spawn(move || {
        for line in thin::lines(std::io::stdin().lock()) {
            let _ = inputs.send(Input::Line(serde_json::from_slice(&line).ok()));
        }
        let _ = inputs.send(Input::End);
    });
    let folder = std::env::current_dir().ok().map(|folder| folder.to_string_lossy().into());
    // A turn that an earlier pi left running in this session is over.
    link.report([thin::introduce(&Kind, folder), vec![Event::Idle.into()]].concat());
    let mut lines_read = 0_u64;
    let mut ending = false;
    let mut was_running = false;
    for input in inbox {
        let mut say = None;
        let mut lost = false;
        match input {
            Input::End => ending = true,
            Input::Line(line) => {
                lines_read += 1;
                say = line.and_then(|line| pass_on(&mut link, line).err()).map(Err);
            }
            Input::Update(update) => {
                link.apply(&update);
                lost = update.status.is_err();
                say = match (update.answer, update.status) {
                    (Some(answer), _) => Some(answer),
                    (None, Err(error)) if was_running => Some(Err(error)),
                    _ if was_running && !link.goal_is_running() => link.goal().map(|goal| Ok(outcome(goal))),
                    _ => None,
                };
                was_running = link.goal_is_running();
            }
        }
        let interrupt = link.take_interrupt();
        let running = if link.goal_is_running() { link.goal() } else { None };
        // What the service last said is no ground to act on once it is lost.
        let (goal, continuation) = if lost { (None, None) } else { (link.goal(), link.continuation()) };
        let state = json!({
            "settled_at": link.is_settled().then_some(lines_read),
            "status": goal.map(|goal| goal.status),
            "brief": running.map(|goal| brief(&goal.done_when, goal.criteria.as_deref(), &goal.checks, &goal.notes, true)),
            "doing": running.map(|goal| format!("{}: {}", goal.id, text::one_line(&goal.reason, MAX_DOING_BYTES))),
            "continuation": continuation.map(|(id, text)| json!({"id": id, "text": text})),
            "takes_input": link.goal().is_some_and(|goal| goal.wakeable),
            "interrupt": interrupt,
            "failed": say.as_ref().is_some_and(Result::is_err),
            "say": say.map(|say| say.unwrap_or_else(|error| format!("lookout: {error}"))),
        });
        // pi may be gone already, and the service must still hear how its last turn ended.
        let _ = writeln!(std::io::stdout(), "{state}");
        if ending && (link.is_settled() || lost) {
            return;
        }
    }
}

/// A goal's reason names the command for a shell, and in pi's shell that would count as the agent's.
fn outcome(goal: &GoalView) -> String {
    slash::outcome(goal).replace(&format!("`lookout resume {}`", goal.id), "`/goal resume`")
}

fn pass_on(link: &mut ServiceLink, line: Line) -> lookout_protocol::Result<()> {
    let event = match line {
        Line::Ready => {
            link.set_takes_input(true);
            return Ok(());
        }
        Line::Alive => {
            link.alive();
            return Ok(());
        }
        Line::Slash { text } => {
            let slash = Slash::parse(&text)?;
            if slash.starts_work() {
                link.set_takes_input(true);
            }
            return link.slash(slash);
        }
        Line::TurnStarted { message } => ClientEvent::TurnStarted { message },
        Line::Tool { name } => ClientEvent::ToolCalled { tool: name },
        // pi gives zeros for a call that was refused, which must not pass for work.
        Line::Usage { input: 0, cached: 0, output: 0, cost: None | Some(0.0) } => return Ok(()),
        Line::Usage { input, cached, output, cost } => {
            ClientEvent::Usage(Spend::new(input.saturating_add(cached), cached, output, cost))
        }
        Line::TurnEnded { aborted: true, .. } => thin::turn_ended(Outcome::Interrupted, None),
        Line::TurnEnded { error: Some(error), refusal, .. } => {
            thin::turn_ended(thin::failed(classify(&error, refusal), &error), None)
        }
        Line::TurnEnded { reply, .. } => thin::turn_ended(Outcome::Completed, reply),
    };
    link.report(vec![event]);
    Ok(())
}
