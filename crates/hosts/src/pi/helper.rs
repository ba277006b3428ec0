//! `lookout pi`: the pi extension's helper. It takes a line of JSON for each thing that pi did, and prints the goal's
//! standing whenever that may have changed.

use std::{io::Write, sync::mpsc, thread};

use lookout_core::{Event, Outcome, Spend, brief};
use lookout_protocol::{Home, request::ClientEvent};
use lookout_ui::slash::{self, Slash};
use serde::Deserialize;
use serde_json::json;

use super::{
    Kind,
    link::{Link, Update},
};
use crate::Offline;

const QUEUED_INPUTS: usize = 256;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Said {
    /// pi can start a turn by itself from now on.
    Ready,
    Slash {
        text: String,
    },
    TurnStarted {
        message: Option<String>,
    },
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
        reply: Option<String>,
    },
}

enum Input {
    Said(Option<Said>),
    Update(Box<Update>),
    End,
}

pub fn run(home: Home, offline: Offline, session: &str) {
    let (inputs, inbox) = mpsc::sync_channel(QUEUED_INPUTS);
    let updates = inputs.clone();
    let mut link = Link::open(home, offline, Kind::Pi.agent(session), None, move |update| {
        drop(updates.send(Input::Update(Box::new(update))))
    });
    thread::spawn(move || {
        super::lines(std::io::stdin().lock())
            .for_each(|line| drop(inputs.send(Input::Said(serde_json::from_slice(&line).ok()))));
        drop(inputs.send(Input::End));
    });
    let folder = std::env::current_dir().ok().map(|folder| folder.to_string_lossy().into());
    // A turn that an earlier pi left running in this session is over.
    link.tell([Kind::Pi.introduce(folder), vec![Event::Idle.into()]].concat(), None);
    let (mut heard, mut ending, mut was_running) = (0_u64, false, false);
    for input in inbox {
        let mut say = None;
        let mut lost = false;
        match input {
            Input::End => ending = true,
            Input::Said(said) => {
                heard += 1;
                say = said.and_then(|said| pass_on(&mut link, said).err()).map(Err);
            }
            Input::Update(update) => {
                link.absorb(&update);
                lost = update.standing.is_err();
                say = update.answer.or(update.standing.err().filter(|_| was_running).map(Err));
                let has_stopped = was_running && !link.goal_is_running();
                say = say.or(link.goal().filter(|_| has_stopped).map(|goal| Ok(slash::outcome(goal))));
                was_running = link.goal_is_running();
            }
        }
        let interrupt = link.take_interrupt();
        let running = link.goal().filter(|_| link.goal_is_running());
        let state = json!({
            "settled_at": link.is_settled().then_some(heard),
            "status": link.goal().filter(|_| !lost).map(|goal| goal.status),
            "brief": running.map(|goal| brief(&goal.done_when, goal.criteria.as_deref(), &goal.checks, &goal.notes)),
            "continuation": link.continuation().filter(|_| !lost).map(|(id, text)| json!({"id": id, "text": text})),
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

fn pass_on(link: &mut Link, said: Said) -> lookout_protocol::Result<()> {
    let event = match said {
        Said::Ready => {
            link.set_takes_input(true);
            return Ok(());
        }
        Said::Slash { text } => {
            let slash = Slash::parse(&text)?;
            if slash.starts_work() {
                link.set_takes_input(true);
            }
            return link.slash(slash);
        }
        Said::TurnStarted { message } => super::turn_started(message),
        Said::Tool { name } => super::tool_called(&name),
        Said::Usage { input, cached, output, cost } => {
            ClientEvent::Usage(Spend::new(input.saturating_add(cached), cached, output, cost))
        }
        Said::TurnEnded { aborted: true, .. } => super::turn_ended(Outcome::Interrupted, None),
        Said::TurnEnded { error: Some(error), .. } => super::turn_ended(super::failed(&error), None),
        Said::TurnEnded { reply, .. } => super::turn_ended(Outcome::Completed, reply),
    };
    link.tell(vec![event], None);
    Ok(())
}
