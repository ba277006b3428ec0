//! Reads the sessions that may have changed, and reports their events together with their cursors.

use std::collections::VecDeque;

use lookout_core::{Event, Reading};

use super::{
    OpenCode,
    api::Error,
    cursor::Cursor,
    info::Active,
    session::{Need, Session},
    stored::SessionRecord,
};
use crate::port::BatchWriter;

impl OpenCode {
    fn note(&self, session: &str, need: Need) {
        let mut hinted = self.hinted.borrow_mut();
        let known = hinted.entry(session.into()).or_insert(need);
        *known = need.max(*known);
    }

    pub(super) fn hint(&self, session: &str, need: Need) {
        if self.sessions.contains(session) {
            self.note(session, need);
            self.wake.notify_one();
        }
    }

    pub(super) fn hint_all(&self, need: Need) {
        self.sessions.ids().iter().for_each(|session| self.hint(session, need));
    }

    /// Takes note of a sign of life, which goes with the next reading.
    pub(super) fn heard_from(&self, session: &str) {
        if self.sessions.is(session, |session| session.cursor.turn.is_some()) {
            self.alive.borrow_mut().insert(session.into());
            if self.pulse.borrow_mut().beat() {
                self.wake.notify_one();
            }
        }
    }

    /// Returns after a reading that began after the call. Callers share one, so none pile up behind a hung server.
    pub(super) async fn read_hinted(&self) {
        let begun = self.readings_begun.get();
        let mut batch = self.port.begin_batch().await;
        if self.readings_begun.get() != begun {
            return;
        }
        self.readings_begun.set(begun + 1);
        for session in self.alive.take() {
            batch.push(self.port.agent(&session), Event::Alive);
        }
        let mut queue: VecDeque<(String, Need)> = self.hinted.take().into_iter().collect();
        let reading = match self.read_sessions(&mut queue, &mut batch).await {
            Ok(()) => Reading::Current,
            Err(error) => {
                self.warn(error.to_string());
                self.api.take();
                queue.iter().for_each(|(session, need)| self.note(session, *need));
                self.sessions.for_each(|session| session.silent_since = None);
                self.sessions.ids().iter().for_each(|id| self.note(id, Need::Glance));
                Reading::Behind
            }
        };
        batch.send(reading).await;
    }

    /// Leaves in the queue what it could not read.
    async fn read_sessions(
        &self,
        queue: &mut VecDeque<(String, Need)>,
        batch: &mut BatchWriter<'_>,
    ) -> Result<(), Error> {
        queue.retain(|(id, _)| self.sessions.contains(id));
        if queue.is_empty() {
            return Ok(());
        }
        let api = self.api().await?;
        let active = Active::now(&api).await?;
        while let Some((id, need)) = queue.front().cloned() {
            let mut session = self.sessions.with(&id, |session| session.clone()).unwrap_or_default();
            let agent = self.port.agent(&id);
            match session.read(&api, &id, need, &active, &self.port).await {
                Ok(found) => {
                    for task in found.tasks {
                        let cursor =
                            Cursor { since: session.cursor.since, lead: Some(id.clone()), ..Cursor::default() };
                        if self.sessions.add(&task, Session::new(cursor)) {
                            queue.push_back((task, Need::Settings));
                        }
                    }
                    for event in found.events {
                        batch.push(agent.clone(), event);
                    }
                    batch.save_cursor(&id, &SessionRecord::from(session.cursor.clone()));
                    self.sessions.with(&id, |old| *old = session);
                }
                Err(Error::NoSession) => {
                    self.sessions.forget(&id, batch);
                    batch.push(agent, Event::Deleted);
                }
                Err(away @ Error::Away(_)) => return Err(away),
                // One session that cannot be read must not hold up the others.
                Err(error) => {
                    self.warn(format!("cannot read {agent}: {error}"));
                    self.note(&id, need);
                    self.sessions.with(&id, |session| session.is_away = true);
                    batch.push(agent, Event::Away(Some(error.to_string())));
                }
            }
            queue.pop_front();
        }
        Ok(())
    }

    fn warn(&self, trouble: String) {
        if self.trouble.replace(Some(trouble.clone())).as_ref() != Some(&trouble) {
            tracing::warn!(host = self.port.name(), "{trouble:?}");
        }
    }
}
