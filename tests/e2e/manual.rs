//! Keeps the manual true to the binary.

mod links;
mod tutorial;

use std::{
    fs,
    path::{Path, PathBuf},
};

use lookout_tests::{Lookout, Process, Scratch, Text, read, write};

use crate::operating::with_agents;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<PathBuf> {
    let mut pages = ["README.md", "CONTRIBUTING.md", "tests/fixtures/README.md"].map(|page| root().join(page)).to_vec();
    let mut folders = vec![root().join("docs")];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|kind| kind == "md") {
                pages.push(path);
            }
        }
    }
    pages
}

/// A Markdown page, split into its fenced code blocks and the rest.
struct Page {
    prose: String,
    blocks: Vec<Block>,
}

struct Block {
    /// All that follows the opening fence, such as `sh`.
    language: String,
    text: String,
}

impl Page {
    fn read(path: &Path) -> Self {
        let mut page = Self { prose: String::new(), blocks: Vec::new() };
        let text = fs::read_to_string(path).unwrap();
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if !line.starts_with("```") {
                page.prose += &format!("{line}\n");
                continue;
            }
            // A block with a longer fence may hold shorter ones.
            let language = line.trim_start_matches('`');
            let fence = line.strip_suffix(language).unwrap();
            let text = lines.by_ref().take_while(|line| *line != fence).flat_map(|line| [line, "\n"]).collect();
            page.blocks.push(Block { language: language.into(), text });
        }
        page
    }
}

fn blocks(language: &str) -> Vec<String> {
    let all = pages().into_iter().flat_map(|page| Page::read(&page).blocks);
    let blocks: Vec<String> = all.filter(|block| block.language == language).map(|block| block.text).collect();
    assert!(!blocks.is_empty());
    blocks
}

#[test]
fn the_reference_has_every_command_flag_and_field() {
    let scratch = Scratch::default();
    let lookout = with_agents(&scratch);
    let reference = read(root().join("docs/commands.md"));
    let help = lookout.run(&["-h"]).ok().stdout;
    let listed = help.split_once("Commands:\n").unwrap().1.split("\n\n").next().unwrap();
    let commands =
        listed.lines().filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        reference.has(&format!("`{command}"));
        let help = lookout.run(&[command, "-h"]).ok().stdout;
        // A doc comment on a group of options would take the place of the command's own summary.
        listed
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .has(&format!("{command} {}", help.lines().next().unwrap()));
        let flags = help.lines().filter(|line| line.trim_start().starts_with('-'));
        for flag in flags
            .filter_map(|line| line.split_whitespace().find(|word| word.starts_with("--")))
            .filter(|flag| *flag != "--help")
        {
            reference.has(flag);
        }
    }
    lookout.start();
    for field in lookout.goal(&["set", "a1", "x"]).as_object().unwrap().keys() {
        reference.has(&format!("`{field}`"));
    }
}

#[test]
fn every_config_example_is_accepted() {
    let scratch = Scratch::default();
    let lookout = Lookout::new(&scratch, "");
    for example in blocks("toml") {
        write(lookout.home.join("config.toml"), &example);
        // This reads the config and starts none of its hosts or commands.
        let outcome = lookout.run(&["setup", "pi", "--dry-run"]);
        assert!(outcome.status.success(), "{example}\n{}", outcome.stderr);
    }
}

#[test]
fn every_example_of_set_is_accepted() {
    let scratch = Scratch::default();
    let lookout = Lookout::new(&scratch, "");
    let examples = [blocks("sh"), blocks("console")].concat().join("\n");
    let sets: Vec<&str> =
        examples.lines().filter_map(|line| line.trim_start_matches("$ ").strip_prefix("lookout set ")).collect();
    assert!(!sets.is_empty());
    for arguments in sets {
        let line = format!("{} set {arguments}", lookout.in_shell());
        Process::start(scratch.command("sh").args(["-c", &line])).finish().refused().has("service is not running");
    }
}

#[test]
fn the_recipe_for_ci_waits_while_no_check_is_reported() {
    let scratch = Scratch::default();
    let recipes = blocks("sh");
    let recipe = recipes.iter().find(|block| block.contains("gh pr checks")).unwrap();
    let check = recipe.split('\'').nth(1).unwrap();
    for (says, code, expected) in [("no checks reported on the branch", 1, 8), ("test fail", 1, 1), ("test pass", 0, 0)]
    {
        let gh = format!("gh() {{ echo {says} >&2; return {code}; }}; {check}");
        Process::start(scratch.command("sh").args(["-c", &gh])).finish().exits(expected).stdout.has(says);
    }
}
