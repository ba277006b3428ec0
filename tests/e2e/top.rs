//! The live board, in a real terminal.

use lookout_tests::{Host, Jsonl, Lookout, Scratch, Screen, Text, World, write};
use serde_json::json;

use crate::operating::{log, with_agents};

fn open(scratch: &Scratch, lookout: &Lookout, variables: &str, columns: u16) -> Screen {
    Screen::of_shell(scratch, &format!("{variables} {} top; echo top exited $?", lookout.in_shell()), columns)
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
    let terminal = open(&scratch, &lookout, "", 80);
    terminal.settles_on("\nsecond output");
    terminal.settles_on("✗").has("████").has("\x1b[38;5;").has("q quit");
    terminal.tmux(&["display-message", "-p", "#{pane_title}"]).lacks("TITLE");
    terminal.tmux(&["send-keys", "Down", "p"]);
    terminal.settles_on("\nfirst output");
    lookout.reaches("g1", "paused");
    terminal.tmux(&["send-keys", "c", "n", "r"]);
    lookout.reaches("g1", "active");
    terminal.tmux(&["send-keys", "c", "y"]);
    lookout.reaches("g1", "cleared");
    lookout.stop();
    terminal.settles_on("not running");
    terminal.tmux(&["send-keys", "q"]);
    terminal.settles_on("top exited 0");
}

#[test]
fn without_colour_it_still_shows_everything() {
    let scratch = Scratch::default();
    let lookout = with_goals(&scratch);
    let terminal = open(&scratch, &lookout, "NO_COLOR=1", 80);
    terminal.settles_on("✗").has("> g2").has("active").lacks("\x1b[38;").lacks("\x1b[31m");
}

#[test]
fn among_300_goals_the_failed_ones_come_first_the_counts_are_true_and_paging_and_the_filter_find_any() {
    let scratch = Scratch::default();
    let lookout = with_agents(&scratch);
    lookout.start();
    for number in 1..=300 {
        let agent = format!("n{number}");
        log(&lookout, json!({"event": "turn_started", "agent": agent, "turn": 1}));
        lookout.run(&["set", &format!("team:{agent}"), &format!("item {number}")]).ok();
        let reply = match number {
            1..=3 => "GOAL BLOCKED: I have no login",
            4..=73 => "GOAL DONE",
            _ => continue,
        };
        log(&lookout, json!({"event": "turn_ended", "agent": agent, "turn": 1, "status": "completed", "reply": reply}));
    }
    let terminal = open(&scratch, &lookout, "NO_COLOR=1", 80);
    terminal.settles_on("3 need you; 227 open, 70 met, 3 blocked");
    terminal.settles_on("g300").has("g1 *").has("g2 *").has("g3 *").lacks("g292");
    terminal.tmux(&["send-keys", "Home", "PageDown"]);
    terminal.settles_on("12/300").has("> g292").lacks("g300");
    terminal.tmux(&["send-keys", "End"]);
    terminal.settles_on("300/300").has("met");
    terminal.tmux(&["send-keys", "/", "ITEM 157", "Enter"]);
    terminal.settles_on("1/1 with").has("> g157");
    terminal.tmux(&["send-keys", "?"]);
    terminal.settles_on("Press any key").has("PgDn");
}

#[test]
fn a_wide_board_has_whole_names_the_folder_and_the_diff() {
    let w = World::<Jsonl>::start();
    let agent = w.another_agent("storefront.checkout.refunds");
    write(agent.folder.join("price.txt"), "old price\n");
    w.set_on(&agent, &["--check", "echo still red; false"]);
    w.host.shell(&agent, "echo new price >price.txt");
    w.host.reply(&agent, "Done.");
    w.host.turn(&agent);
    let terminal = open(&w.scratch, &w.lookout, "NO_COLOR=1", 200);
    terminal.settles_on("\nstill red").has("FOLDER").has(" storefront.checkout.refunds active");
    terminal.tmux(&["send-keys", "d"]);
    terminal.settles_on("+new price").has("-old price");
}
