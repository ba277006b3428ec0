//! Types the tutorial's commands into one shell, and compares what they print with what the page shows.
//!
//! An `sh` block must succeed and print nothing. In a `console` block, `$ ` starts a command, and the lines below it are
//! its output. A line of `...` stands for lines that the page leaves out.

use std::fs;

use lookout_tests::{Lookout, Process, Scratch, is_alive, wait_long_until, wait_until};

use super::{Page, root};

const END_OF_STEP: &str = "--- end of step ---\n";

struct Step {
    command: String,
    shown: String,
}

fn steps() -> Vec<Step> {
    let mut blocks = Page::read(&root().join("docs/tutorial.md")).blocks.into_iter();
    // The binary under test stands in for the installed one.
    assert!(blocks.next().unwrap().text.starts_with("cargo install "));
    let mut steps = Vec::new();
    for block in blocks {
        if block.language == "sh" {
            steps.push(Step { command: format!("set -e\n{}set +e", block.text), shown: String::new() });
            continue;
        }
        assert_eq!(block.language, "console");
        for line in block.text.lines() {
            match line.strip_prefix("$ ") {
                Some(command) => steps.push(Step { command: command.into(), shown: String::new() }),
                None => steps.last_mut().unwrap().shown += &format!("{line}\n"),
            }
        }
    }
    steps
}

/// The lines that are not empty, without what differs between runs: agents' ids, times, and the widths of columns.
fn steady_lines(text: &str) -> Vec<String> {
    let varies = |word: &str| {
        let word = word.trim_matches(['(', ')', ',', '.']);
        let is_time = word.starts_with(|first: char| first.is_ascii_digit()) && word.contains([':', 'h', 'm', 's']);
        is_time || word.starts_with("exec:")
    };
    let steady = |line: &str| {
        line.split_whitespace().map(|word| if varies(word) { "*" } else { word }).collect::<Vec<_>>().join(" ")
    };
    text.lines().map(steady).filter(|line| !line.is_empty()).collect()
}

fn matches(shown: &[String], printed: &[String]) -> bool {
    match shown.split_first() {
        None => printed.is_empty(),
        Some((line, rest)) if line == "..." => (0..=printed.len()).any(|skip| matches(rest, &printed[skip..])),
        Some((line, rest)) => printed.first() == Some(line) && matches(rest, &printed[1..]),
    }
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    let scratch = Scratch::default();
    let program = Lookout::new(&scratch, "").program.clone();
    // Like a reader's home, this one is in no repository.
    fs::create_dir(scratch.short_path("dev")).unwrap();
    let home = scratch.short_path("dev").canonicalize().unwrap();

    let steps = steps();
    // The marker keeps the exit code, which the tutorial prints.
    let mut script = format!("exec 2>&1\nmark() {{ local code=$?; printf %s '{END_OF_STEP}'; return $code; }}\n");
    for step in &steps {
        script += &format!("{}\nmark\n", step.command);
    }
    let mut shell = scratch.command("bash");
    shell.args(["-c", &script]).current_dir(&home).env("HOME", &home);
    shell.env("PATH", format!("{}:/usr/bin:/bin", program.parent().unwrap().display()));
    let mut shell = Process::start(&mut shell);
    wait_long_until("the tutorial to finish", || !shell.is_running());

    let output = shell.finish().ok().stdout.replace(home.to_str().unwrap(), "/home/dev");
    let printed: Vec<&str> = output.split_terminator(END_OF_STEP).collect();
    assert_eq!(printed.len(), steps.len(), "{output}");
    for (Step { command, shown }, printed) in steps.iter().zip(printed) {
        let agrees = matches(&steady_lines(shown), &steady_lines(printed));
        assert!(agrees, "`{command}` printed:\n{printed}\nThe tutorial shows:\n{shown}");
    }

    let mut status = scratch.command(&program);
    status.args(["status", "--json"]).env("LOOKOUT_HOME", home.join("lookout-tutorial/home"));
    let status = Process::start(&mut status).finish();
    if status.status.success() {
        let pid = status.json()["pid"].as_i64().unwrap().try_into().unwrap();
        wait_until("the service to stop by itself", || !is_alive(pid));
    }
}
