//! How far a session has been read, and the events that further rows make. It is stored with those events.

use lookout_core::{Event, Message, Outcome, Spend, Time};

use super::{
    ID_PREFIX,
    transcript::{Call, Kind, Mark, Row},
};

/// A place in a session's transcript, and the turn that is open there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Cursor {
    /// What the session did before this is history.
    pub since: Time,
    pub lead: Option<String>,
    /// The last row that has been reported.
    pub read: Option<Mark>,
    pub turn: Option<Turn>,
    /// The turn that was taken for dead, until another begins. It alone is not stored.
    pub presumed_dead: Option<Turn>,
}

/// OpenCode gives an execution no id, so a turn takes that of its first row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Turn {
    pub id: String,
    /// The process of the server that was last seen to run it.
    pub server: u64,
    pub awaits_person: bool,
    pub is_lookouts: bool,
    pub reply: Option<String>,
    /// Its latest model call was cut off.
    pub aborted: bool,
}

fn lookout_message(row: &str) -> Option<&str> {
    row.strip_prefix(ID_PREFIX).filter(|id| id.starts_with(Message::ID_PREFIX))
}

impl Cursor {
    /// Takes in the rows that can no longer change.
    pub(super) fn advance(&mut self, rows: Vec<Row>, server: u64, events: &mut Vec<Event>) {
        // A call that was cut off is never completed, but a later call or an ending shows that it is over.
        let last = rows.iter().rposition(|row| !matches!(row.kind, Kind::Input | Kind::Restart | Kind::Other));
        for (index, Row { mark, kind }) in rows.into_iter().enumerate() {
            if matches!(kind, Kind::Step(_) | Kind::Ending(_)) && self.turn.is_none() {
                // With no new input before it, the row is of the turn that was taken for dead.
                self.turn = self.presumed_dead.take();
            }
            if matches!(kind, Kind::Step(_)) && self.turn.is_none() {
                self.input(&mark.id, server, events);
            }
            match kind {
                Kind::Step(call) | Kind::Compaction(call) if call.completed.is_none() && Some(index) == last => return,
                Kind::Input => self.input(&mark.id, server, events),
                Kind::Restart => self.resume(&mark.id, server, events),
                Kind::Step(call) => self.step(&mark.id, call, events),
                Kind::Compaction(call) => self.charge(&mark.id, &call, events),
                Kind::Ending(outcome) => self.end(outcome, events),
                Kind::Other => {}
            }
            self.read = Some(mark);
        }
    }

    /// Ends a turn that has stopped without a row to say so. `last` is the transcript's last row, if it is unread.
    pub(super) fn end_silently(&mut self, last: Option<Mark>, server: u64, events: &mut Vec<Event>) {
        // A server that is shutting down aborts its steps just as a person's refusal does.
        let refused = self.turn.as_ref().is_some_and(|turn| turn.aborted && turn.server == server);
        if refused {
            self.end(Outcome::Interrupted, events);
        } else {
            self.presumed_dead = self.turn.take();
            events.push(Event::Idle);
        }
        self.read = last.or(self.read.take());
    }

    /// Input in mid-turn is announced too: the core may take the turn for over, having let its stop go.
    fn input(&mut self, row: &str, server: u64, events: &mut Vec<Event>) {
        self.presumed_dead = None;
        let is_first = self.turn.is_none();
        let message = lookout_message(row).map(String::from);
        let is_lookouts = message.is_some();
        let turn = self.turn.get_or_insert_with(|| Turn { id: row.into(), server, is_lookouts, ..Turn::default() });
        turn.aborted = false;
        let turn = turn.id.as_str().into();
        if is_first {
            events.push(Event::TurnStarted { turn, message, folder: None });
        } else {
            events.push(Event::TurnStarted { turn, message: None, folder: None });
            events.extend(message.map(Event::MessageSeen));
        }
    }

    /// The turn goes on under a new id. That ends a hold on it, whose hook may have outlived the server.
    fn resume(&mut self, row: &str, server: u64, events: &mut Vec<Event>) {
        let is_lookouts = self.turn.as_ref().is_some_and(|turn| turn.is_lookouts);
        self.turn = Some(Turn { id: row.into(), server, is_lookouts, ..Turn::default() });
        self.input(row, server, events);
    }

    fn step(&mut self, row: &str, call: Call, events: &mut Vec<Event>) {
        self.charge(row, &call, events);
        let Some(turn) = &mut self.turn else { return };
        events.extend(
            call.tools.into_iter().map(|tool| Event::ToolCalled { turn: turn.id.as_str().into(), tool: tool.into() }),
        );
        turn.reply = if call.text.is_empty() { None } else { Some(call.text) };
        turn.aborted = call.aborted;
    }

    fn charge(&self, row: &str, call: &Call, events: &mut Vec<Event>) {
        let turn = self.turn.as_ref().map_or(row, |turn| &turn.id).into();
        // A refused call may be listed with zeros, and must not pass for work.
        if let Some(spend) = call.spend
            && spend != Spend::new(0, 0, 0, Some(0.0))
            && call.completed.is_none_or(|at| at >= self.since)
        {
            events.push(Event::Usage { turn, spend });
        }
    }

    /// An execution that took no input and called no model, as when a message is repeated, is no turn.
    fn end(&mut self, outcome: Outcome, events: &mut Vec<Event>) {
        events.extend(self.turn.take().map(|turn| Event::TurnEnded {
            turn: turn.id.into(),
            outcome,
            reply: turn.reply,
        }));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn row(id: &str, kind: &str, mut more: Value) -> Value {
        (more["id"], more["type"], more["time"]["created"]) = (id.into(), kind.into(), 1.into());
        more
    }

    fn advance(cursor: &mut Cursor, rows: &[Value]) -> Vec<Event> {
        let mut events = Vec::new();
        cursor.advance(rows.iter().map(|row| serde_json::from_value(row.clone()).unwrap()).collect(), 7, &mut events);
        events
    }

    #[test]
    fn a_call_is_counted_once_it_is_complete_with_cache_writes_and_reasoning() {
        let tokens = json!({"input": 1, "output": 2, "reasoning": 4, "cache": {"read": 8, "write": 16}});
        let mut cursor = Cursor::default();
        let rows = [row("u", "user", json!({})), row("a", "assistant", json!({"tokens": tokens}))];
        assert!(matches!(advance(&mut cursor, &rows)[..], [Event::TurnStarted { .. }]));
        assert_eq!(cursor.read.as_ref().unwrap().id, "u");

        let events =
            advance(&mut cursor, &[row("a", "assistant", json!({"tokens": tokens, "time": {"completed": 2}}))]);
        let [Event::Usage { turn, spend }] = &events[..] else { panic!("{events:?}") };
        assert_eq!((turn.as_str(), spend.tokens.0, spend.cached_tokens.0), ("u", 23, 8));
    }

    #[test]
    fn a_compaction_between_turns_is_charged_and_is_no_turn() {
        let compaction = row("c", "compaction", json!({"status": "completed", "tokens": {"input": 5}}));
        let events = advance(&mut Cursor::default(), &[compaction, row("i", "idle", json!({"outcome": "succeeded"}))]);
        assert!(matches!(events[..], [Event::Usage { .. }]), "{events:?}");
    }

    #[test]
    fn an_aborted_turn_was_refused_unless_its_server_has_gone() {
        let refused = Event::TurnEnded { turn: "a".into(), outcome: Outcome::Interrupted, reply: None };
        for (server, expected) in [(7, refused), (8, Event::Idle)] {
            let mut cursor = Cursor::default();
            let aborted = row("a", "assistant", json!({"error": {"type": "aborted"}, "time": {"completed": 2}}));
            let mut events = advance(&mut cursor, &[aborted]);
            cursor.end_silently(None, server, &mut events);
            assert_eq!(events.pop(), Some(expected));
        }
    }

    #[test]
    fn the_real_end_of_a_turn_that_was_taken_for_dead_is_reported() {
        let mut cursor = Cursor::default();
        let mut events = advance(&mut cursor, &[row("u", "user", json!({}))]);
        cursor.end_silently(None, 7, &mut events);
        let events = advance(&mut cursor, &[row("i", "idle", json!({"outcome": "succeeded"}))]);
        assert_eq!(events, [Event::TurnEnded { turn: "u".into(), outcome: Outcome::Completed, reply: None }]);
    }
}
