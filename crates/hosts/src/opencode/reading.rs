//! Reads the sessions that may have changed, and reports their events together with their cursors.

use std::collections::VecDeque;

use lookout_core::{AgentId, Event, Reading};

use super::{
    OpenCode,
    api::Error,
    cursor::Cursor,
    info::Active,
    session::{Need, Session},
};

impl OpenCode {
    fn note(&self, session: &str, need: Need) {
        let mut hinted = self.hinted.borrow_mut();
        let known = hinted.entry(session.into()).or_insert(need);
        *known = need.max(*known);
    }

    pub(super) fn hint(&self, session: &str, need: Need) {
        if self.sessions.borrow().contains_key(session) {
            self.note(session, need);
            self.wake.notify_one();
        }
    }

    pub(super) fn hint_all(&self, need: Need) {
        self.sessions.borrow().keys().for_each(|session| self.hint(session, need));
    }

    /// Returns after a reading that began after the call. Callers share one, so none pile up behind a hung server.
    pub(super) async fn read_hinted(&self) {
        let begun = self.readings_begun.get();
        let _in_order = self.reading.lock().await;
        if self.readings_begun.get() != begun {
            return;
        }
        self.readings_begun.set(begun + 1);
        let mut queue: VecDeque<(String, Need)> = self.hinted.take().into_iter().collect();
        let (mut events, mut cursors) = (Vec::new(), Vec::new());
        let reading = match self.read_sessions(&mut queue, &mut events, &mut cursors).await {
            Ok(()) => Reading::Current,
            Err(error) => {
                self.warn(error.to_string());
                self.api.take();
                queue.iter().for_each(|(session, need)| self.note(session, *need));
                for (id, session) in self.sessions.borrow_mut().iter_mut() {
                    session.silent_since = None;
                    self.note(id, Need::Glance);
                }
                Reading::Behind
            }
        };
        if self.reported.replace(reading) != reading || !events.is_empty() || !cursors.is_empty() {
            self.port.batch(events, cursors, reading).await;
        }
    }

    /// Leaves in the queue what it could not read.
    async fn read_sessions(
        &self,
        queue: &mut VecDeque<(String, Need)>,
        events: &mut Vec<(AgentId, Event)>,
        cursors: &mut Vec<(String, Option<String>)>,
    ) -> Result<(), Error> {
        queue.retain(|(id, _)| self.sessions.borrow().contains_key(id));
        if queue.is_empty() {
            return Ok(());
        }
        let api = self.api().await?;
        let active = Active::now(&api).await?;
        while let Some((id, need)) = queue.front().cloned() {
            let old = self.sessions.borrow().get(&id).cloned().unwrap_or_default();
            let (mut session, agent) = (old.clone(), self.port.agent(&id));
            match session.read(&api, &id, need, &active, &self.port).await {
                Ok(found) => {
                    let mut sessions = self.sessions.borrow_mut();
                    for task in found.tasks {
                        sessions.entry(task).or_insert_with_key(|task| {
                            queue.push_back((task.clone(), Need::Settings));
                            Session::new(Cursor {
                                since: old.cursor.since,
                                lead: Some(id.clone()),
                                ..Cursor::default()
                            })
                        });
                    }
                    if old.info.is_none() || old.cursor != session.cursor {
                        cursors.push((id.clone(), serde_json::to_string(&session.cursor).ok()));
                    }
                    events.extend(found.events.into_iter().map(|event| (agent.clone(), event)));
                    sessions.insert(id, session);
                }
                Err(Error::NoSession) => {
                    self.sessions.borrow_mut().remove(&id);
                    events.push((agent, Event::Deleted));
                    cursors.push((id, None));
                }
                Err(away @ Error::Away(_)) => return Err(away),
                // One session that cannot be read must not hold up the others.
                Err(error) => {
                    self.warn(format!("cannot read {agent}: {error}"));
                    self.note(&id, need);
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
