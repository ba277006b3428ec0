//! A host's own interface in a real terminal, read as a person reads it.

use std::process::Command;

use crate::{Process, Scratch, expect::PATIENCE, expect::poll_within, quoted};

/// A program in a tmux server of its own. It is wide, so that no sentence is broken by a border.
pub struct Screen(Scratch);

impl Screen {
    /// Runs the command in its own folder and environment.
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

    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.env("LANG", "C.UTF-8").arg("-S").arg(self.0.short_path("screen")).args(args);
        Process::start(&mut tmux).finish().stdout
    }

    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// These interfaces take long to start on a loaded machine.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        poll_within(4 * PATIENCE, || match self.text() {
            text if holds(&text) => Ok(text),
            text => Err(format!("{what} on the screen:\n{}", text.trim_end())),
        })
    }

    #[track_caller]
    pub fn shows(&self, part: &str) -> String {
        self.until(part, |text| text.contains(part))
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
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}
