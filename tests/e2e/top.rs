//! The live board, in a real terminal of 80 by 24.

use lookout_tests::{Lookout, Process, Scratch, Text, eventually};
use serde_json::json;

use crate::operating::{log, with_agents};

struct Terminal(Scratch);

impl Terminal {
    fn open(scratch: &Scratch, lookout: &Lookout, variables: &str) -> Self {
        let terminal = Self(scratch.clone());
        let command = format!("{variables} {} top; echo top exited $?; sleep 60", lookout.in_shell());
        terminal.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", &command]);
        terminal
    }

    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.env("LANG", "C.UTF-8").arg("-S").arg(self.0.short_path("tmux")).args(args);
        Process::start(&mut tmux).finish().stdout
    }

    /// The screen with its escape codes, once it shows `text`.
    #[track_caller]
    fn shows(&self, text: &str) -> String {
        eventually(text, || {
            self.tmux(&["capture-pane", "-p"]).contains(text).then(|| self.tmux(&["capture-pane", "-p", "-e"]))
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

fn with_goals(scratch: &Scratch) -> Lookout {
    let lookout = with_agents(scratch);
    lookout.start();
    lookout.run(&["set", "a1", "the first goal", "--check", "echo first output; false", "--max-turns", "2"]).ok();
    log(&lookout, json!({"event": "turn_ended", "agent": "a1", "turn": 1, "status": "completed"}));
    lookout
        .run(&[
            "set",
            "a2",
            "a\x1b]2;TITLE\x07 goal",
            "--check",
            r"printf '\033]2;TITLE\007\033[2Jsecond output\n'; false",
        ])
        .ok();
    lookout
}

#[test]
fn keys_select_pause_resume_and_clear() {
    let scratch = Scratch::default();
    let lookout = with_goals(&scratch);
    let terminal = Terminal::open(&scratch, &lookout, "");
    terminal.shows("\nsecond output");
    terminal.shows("✗").has("████").has("\x1b[38;5;").has("q quit");
    terminal.tmux(&["display-message", "-p", "#{pane_title}"]).lacks("TITLE");
    terminal.tmux(&["send-keys", "Down", "p"]);
    terminal.shows("\nfirst output");
    lookout.reaches("g1", "paused");
    terminal.tmux(&["send-keys", "c", "n", "r"]);
    lookout.reaches("g1", "active");
    terminal.tmux(&["send-keys", "c", "y"]);
    lookout.reaches("g1", "cleared");
    lookout.stop();
    terminal.shows("not running");
    terminal.tmux(&["send-keys", "q"]);
    terminal.shows("top exited 0");
}

#[test]
fn without_colour_it_still_shows_everything() {
    let scratch = Scratch::default();
    let lookout = with_goals(&scratch);
    let terminal = Terminal::open(&scratch, &lookout, "NO_COLOR=1");
    terminal.shows("✗").has("> g2").has("active").lacks("\x1b[38;").lacks("\x1b[31m");
}
