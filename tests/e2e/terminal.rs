//! What a person at a terminal sees.

use std::{fs::File, io, thread};

use lookout_tests::{Jsonl, Lookout, Process, Scratch, Text, World, quoted, read, wait_until};
use nix::{pty::openpty, unistd::ttyname};

type W = World<Jsonl>;

fn on_terminal(w: &W, args: &str, variables: &[(&str, &str)]) -> (Process, impl Fn() -> String + use<>) {
    on_terminal_of(&w.scratch, &w.lookout, args, variables)
}

/// Starts lookout with its output on a terminal. The closure gives all that it has drawn.
pub(crate) fn on_terminal_of(
    scratch: &Scratch,
    lookout: &Lookout,
    args: &str,
    variables: &[(&str, &str)],
) -> (Process, impl Fn() -> String + use<>) {
    let terminal = openpty(None, None).unwrap();
    let device = quoted(ttyname(&terminal.slave).unwrap());
    let recording = scratch.path("screen");
    let mut file = File::create(&recording).unwrap();
    thread::spawn(move || io::copy(&mut File::from(terminal.master), &mut file).ok());

    let mut shell = scratch.command("sh");
    shell.args(["-c", &format!("exec {} {args} >{device} 2>&1", lookout.in_shell())]).env("TERM", "xterm");
    shell.envs(variables.iter().copied());
    // Reading the terminal fails while nothing has its other end open.
    let kept_open = terminal.slave;
    let drawn = move || {
        let _ = &kept_open;
        read(&recording)
    };
    (Process::start(&mut shell), drawn)
}

#[test]
fn wait_shows_live_progress_in_colour() {
    let w = W::start();
    let goal = w.set_busy(&["--check", &w.gate.check]);
    let (mut waiting, drawn) = on_terminal(&w, &format!("wait {goal}"), &[]);
    wait_until("word of the turn", || drawn().contains("the agent is working"));
    w.work();
    wait_until("word of the check", || drawn().contains("its check is running"));
    w.gate.exit(1, 0);
    waiting.finish().ok();
    wait_until("word of the ending", || drawn().contains("its check exits 0"));
    drawn().has("\x1b[");
}

#[test]
fn no_color_is_honoured() {
    let w = W::start();
    w.set_busy(&["--check", "false"]);
    let (mut list, drawn) = on_terminal(&w, "list", &[("NO_COLOR", "1")]);
    list.finish().ok();
    wait_until("the list", || drawn().contains("active"));
    drawn().lacks("\x1b");
}
