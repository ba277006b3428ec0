//! A program in a real terminal, read as a person reads it.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use crate::{Process, Scratch, eventually, expect::PATIENCE, expect::poll_within, quoted};

const PRESS_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// A tmux server of its own.
pub struct Screen(Scratch);

impl Screen {
    /// Runs the command in its own folder and environment. It is wide, so that no sentence is broken by a border.
    pub fn open(scratch: &Scratch, command: &Command) -> Self {
        let mut words = vec!["exec env".to_owned()];
        for (name, value) in command.get_envs() {
            words.extend(value.map(|value| format!("{}={}", name.display(), quoted(value))));
        }
        words.extend(std::iter::once(command.get_program()).chain(command.get_args()).map(quoted));
        let folder = command.get_current_dir().unwrap().to_str().unwrap();
        let screen = Self(scratch.clone());
        screen.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", "240", "-y", "70", "-c", folder, &words.join(" ")]);
        screen
    }

    /// Runs a shell command in 24 rows, and stays open after it.
    pub fn of_shell(scratch: &Scratch, command: &str, columns: u16) -> Self {
        let screen = Self(scratch.clone());
        let (command, columns) = (format!("{command}; sleep 600"), columns.to_string());
        screen.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", &columns, "-y", "24", &command]);
        screen
    }

    pub fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.env("LANG", "C.UTF-8").arg("-S").arg(self.0.short_path("screen")).args(args);
        Process::start(&mut tmux).finish().stdout
    }

    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// These interfaces take long to start on a loaded machine.
    #[track_caller]
    pub fn until(&self, what: &str, mut holds: impl FnMut(&str) -> bool) -> String {
        poll_within(4 * PATIENCE, || match self.text() {
            text if holds(&text) => Ok(text),
            text => Err(format!("{what} on the screen:\n{}", text.trim_end())),
        })
    }

    #[track_caller]
    pub fn shows(&self, part: &str) -> String {
        self.until(part, |text| text.contains(part))
    }

    /// The screen with its escape codes, once it shows `part` and has stopped changing.
    #[track_caller]
    pub fn settles_on(&self, part: &str) -> String {
        eventually(part, || {
            let before = self.tmux(&["capture-pane", "-p", "-e", "-J"]);
            let has_part = self.tmux(&["capture-pane", "-p", "-J"]).contains(part);
            (has_part && self.tmux(&["capture-pane", "-p", "-e", "-J"]) == before).then_some(before)
        })
    }

    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Enter follows only once the line is drawn, or it would be taken for part of a paste.
    #[track_caller]
    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line]);
        self.shows(line);
        self.press("Enter");
    }

    /// For an interface that may drop an Enter when it is busy. One too many meets an empty line, and does nothing.
    #[track_caller]
    pub fn enter_until(&self, line: &str, has_arrived: impl Fn() -> bool) {
        self.enter(line);
        let mut pressed_at = Instant::now();
        self.until(&format!("`{line}` to be taken"), |_| {
            let has_arrived = has_arrived();
            if !has_arrived && pressed_at.elapsed() > PRESS_AGAIN_AFTER {
                self.press("Enter");
                pressed_at = Instant::now();
            }
            has_arrived
        });
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}
