//! Holds the failing tests of one run until its summary shows that they really are a runner's.

use crate::{
    message::{Message, clean_name},
    tally::{MAX_FAILING, Tally},
};

pub(super) struct Failure {
    pub(super) name: String,
    pub(super) message: Message,
}

/// At most [`MAX_FAILING`] failures, of which one may be being read.
#[derive(Default)]
pub(super) struct Failures {
    list: Vec<Failure>,
    current: Option<usize>,
}

impl Failures {
    /// Starts to read another failure, if there is room for it.
    pub(super) fn begin(&mut self, name: &str) {
        self.current = None;
        if self.list.len() < MAX_FAILING {
            self.current = Some(self.list.len());
            self.list.push(Failure { name: clean_name(name), message: Message::default() });
        }
    }

    /// Goes on reading the failure of this name, or else begins it.
    pub(super) fn resume(&mut self, name: &str) {
        self.current = self.position(name);
        if self.current.is_none() {
            self.begin(name);
        }
    }

    /// The lines that follow belong to no failure.
    pub(super) fn end(&mut self) {
        self.current = None;
    }

    /// The message that is being read.
    pub(super) fn message(&mut self) -> Option<&mut Message> {
        Some(&mut self.list.get_mut(self.current?)?.message)
    }

    /// Takes out the first failure of this name, and gives its message.
    pub(super) fn remove(&mut self, name: &str) -> Option<Message> {
        self.current = None;
        let index = self.position(name)?;
        Some(self.list.remove(index).message)
    }

    pub(super) fn add(&mut self, name: &str, message: Message) {
        self.begin(name);
        if let Some(empty) = self.message() {
            *empty = message;
        }
        self.end();
    }

    pub(super) fn take_all(&mut self) -> Vec<Failure> {
        std::mem::take(self).list
    }

    /// Moves all failures to the tally.
    pub(super) fn report(&mut self, tally: &mut Tally) {
        for failure in self.take_all() {
            tally.failure(&failure.name, failure.message);
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        if self.list.is_empty() {
            return None;
        }
        let name = clean_name(name);
        self.list.iter().position(|failure| failure.name == name)
    }
}
