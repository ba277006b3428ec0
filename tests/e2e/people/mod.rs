//! What a person touches: choosing an agent, seeing what needs them, and mending it.

mod choosing;
mod doctor;
mod listing;
mod mending;

use lookout_tests::{Jsonl, Process, Scratch, World, eventually};

type W = World<Jsonl>;

/// A shell command in a terminal of 24 rows, on a tmux server of its own.
pub(crate) struct Screen(Scratch);

impl Screen {
    pub(crate) fn open(scratch: &Scratch, command: &str, columns: u16) -> Self {
        let screen = Self(scratch.clone());
        let (command, columns) = (format!("{command}; sleep 600"), columns.to_string());
        screen.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", &columns, "-y", "24", &command]);
        screen
    }

    pub(crate) fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.env("LANG", "C.UTF-8").arg("-S").arg(self.0.short_path("tmux")).args(args);
        Process::start(&mut tmux).finish().stdout
    }

    /// The screen with its escape codes, once it shows `text` and has stopped changing.
    #[track_caller]
    pub(crate) fn shows(&self, text: &str) -> String {
        eventually(text, || {
            let before = self.tmux(&["capture-pane", "-p", "-e", "-J"]);
            let has_text = self.tmux(&["capture-pane", "-p", "-J"]).contains(text);
            (has_text && self.tmux(&["capture-pane", "-p", "-e", "-J"]) == before).then_some(before)
        })
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}
