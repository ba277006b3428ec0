//! One followed session, and one reading of it.

use std::time::{Duration, Instant};

use lookout_core::{AgentSandbox, Event, Profile, Time};
use serde::Deserialize;

use super::{
    api::{Api, Error},
    cursor::Cursor,
    hook::HELD_ID_PREFIX,
    info::{self, Active, Info},
    transcript,
};
use crate::{followed::AgentLog, port::Port};

/// A turn that stopped with no row counts as ended only after this long, in which a server that is stopping goes away.
const SILENCE_IS_AN_ENDING_AFTER: Duration = Duration::from_secs(2);
/// The same for a turn of an earlier run of the server, which the new one may be about to resume.
const RESUMES_WITHIN: Duration = Duration::from_secs(8);
const BUILT_IN_GOAL: &str = "OpenCode's own /goal is driving it";

/// One followed session.
#[derive(Clone, Default)]
pub(super) struct Session {
    pub cursor: Cursor,
    /// As of the last reading in this run of lookout.
    pub info: Option<Info>,
    pub silent_since: Option<Instant>,
    /// Its last reading failed, though the server was there.
    pub is_away: bool,
}

/// Why a session is to be read. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    /// Only if it shows a sign of change.
    Glance,
    Transcript,
    /// Its rights and its built-in goal too.
    Settings,
}

/// What one reading of a session found.
#[derive(Default)]
pub(super) struct Findings {
    pub events: Vec<Event>,
    /// Its tasks that have worked since it has been followed.
    pub tasks: Vec<String>,
}

/// Input that a session has not read yet.
#[derive(Deserialize)]
struct InboxItem {
    id: String,
}

impl AgentLog for Session {
    fn lead(&self) -> Option<&str> {
        self.cursor.lead.as_deref()
    }

    fn since(&self) -> Time {
        self.cursor.since
    }
}

impl Session {
    pub(super) fn new(cursor: Cursor) -> Self {
        Self { cursor, ..Self::default() }
    }

    /// After an error the session is half changed, so this is for a copy. `active` must be older than the call.
    pub(super) async fn read(
        &mut self,
        api: &Api,
        id: &str,
        need: Need,
        active: &Active,
        port: &Port,
    ) -> Result<Findings, Error> {
        let info = Info::of(api, id).await?;
        let mut found = Findings::default();
        let is_active = active.has(id);
        let old = self.info.replace(info.clone());
        // The core may remember it as away from when it was last followed.
        if std::mem::take(&mut self.is_away) || old.is_none() {
            found.events.push(Event::Away(None));
        }
        if need == Need::Glance && !is_active && self.cursor.turn.is_none() && old.as_ref() == Some(&info) {
            return Ok(found);
        }
        self.cursor.lead.clone_from(&info.lead);
        if need == Need::Settings || old.as_ref().is_none_or(|old| !info.has_rights_of(old)) {
            // Rights come first, because a goal that waits for this task is bound as soon as the task is seen.
            let asks_first = info.asks_first(api).await?;
            found.events.push(Event::Rights { sandbox: AgentSandbox::None, asks_first });
            found.events.push(Event::Barred(info.has_built_in_goal(api).await?.then(|| BUILT_IN_GOAL.into())));
        }
        if old.is_none_or(|old| (&old.title, &old.location) != (&info.title, &info.location)) {
            found.events.push(Event::Seen(Box::new(Profile {
                name: info.title.clone(),
                lead: info.lead.as_ref().map(|lead| port.agent(lead)),
                folder: Some(info.location.directory.clone()),
                created_at: Some(info.time.created),
                random_name: false,
            })));
        }
        self.read_turns(api, &info, is_active, &mut found.events).await?;
        if is_active && let Some(turn) = &mut self.cursor.turn {
            turn.server = api.pid;
            let awaits_person = info::awaits_person(api, id).await?;
            if std::mem::replace(&mut turn.awaits_person, awaits_person) != awaits_person {
                found.events.push(Event::Approval(awaits_person));
            }
        }
        if info.lead.is_some() && self.cursor.turn.is_none() {
            drop_parked_answers(api, id).await?;
        }
        let has_worked = |task: &Info| task.time.updated >= self.cursor.since || active.has(&task.id);
        let mut tasks = Info::list(api, Some(id)).await?;
        // Goals for upcoming tasks are bound in the order of creation.
        tasks.sort_by_key(|task| task.time.created);
        found.tasks = tasks.into_iter().filter(has_worked).map(|task| task.id).collect();
        Ok(found)
    }

    async fn read_turns(&mut self, api: &Api, info: &Info, active: bool, events: &mut Vec<Event>) -> Result<(), Error> {
        let cursor = &mut self.cursor;
        let is_first = cursor.read.is_none() && cursor.turn.is_none();
        let rows = transcript::unread(api, &info.id, cursor.read.as_ref(), cursor.since).await?;
        let last = rows.last().map(|row| row.mark.clone());
        if is_first && !active && last.as_ref().is_none_or(|last| last.created < cursor.since) {
            // The core may still know of a turn from when the session was last followed.
            events.push(Event::Idle);
            cursor.read = last;
            return Ok(());
        }
        cursor.advance(rows, api.pid, events);
        let (Some(turn), false) = (&cursor.turn, active) else {
            self.silent_since = None;
            return Ok(());
        };
        let patience = if turn.server == api.pid { SILENCE_IS_AN_ENDING_AFTER } else { RESUMES_WITHIN };
        if self.silent_since.get_or_insert_with(Instant::now).elapsed() < patience {
            return Ok(());
        }
        // It may have been woken since `active` was read.
        if !Active::now(api).await?.has(&info.id) && Info::of(api, &info.id).await?.time == info.time {
            cursor.end_silently(last, api.pid, events);
        }
        self.silent_since = None;
        Ok(())
    }
}

/// An interrupt can overtake the answer to a held stop, which would then surface in some later turn.
async fn drop_parked_answers(api: &Api, session: &str) -> Result<(), Error> {
    let inbox: Vec<InboxItem> = api.of_session(session, &["inbox"]).await?;
    let parked = inbox.iter().map(|input| input.id.as_str());
    let parked: Vec<&str> = parked.filter(|id| id.starts_with(HELD_ID_PREFIX)).collect();
    if !parked.is_empty() && !Active::now(api).await?.has(session) {
        for id in parked {
            api.delete(&["api", "session", session, "inbox", id]).await?;
        }
    }
    Ok(())
}
