//! The rows on snapshots, long outputs and the size of continuations.

use std::{fs, os::unix::fs::MetadataExt, path::Path, process::Command};

use lookout_fuzz::Dice;
use lookout_tests::{Jsonl, Scratch, World, append, write};

use crate::{
    ratio, row, started,
    team::{Team, percentile, timed},
};

const SOURCE_FILES: usize = 20_000;

fn source_path(project: &Path, number: usize) -> std::path::PathBuf {
    project.join(format!("src/{}/{}/{number}.c", number / 1000, number / 25))
}

/// Files of 20 to 300 lines, no two alike, that compress about as well as code does.
fn write_sources(project: &Path) {
    let mut dice = Dice(1);
    let words =
        ["order", "total", "price", "count", "item", "tax", "rate", "index", "buffer", "length", "result", "next"];
    for number in 0..SOURCE_FILES {
        let lines = 20 + dice.below(280);
        let line = |_| {
            let [a, b, c, d] = [(); 4].map(|()| dice.pick(&words));
            format!("    {a}_{b} = {c}({d}, {});\n", dice.below(1000))
        };
        write(source_path(project, number), (0..lines).map(line).collect::<String>());
    }
    timed(Command::new("sync").arg("--file-system").arg(project));
}

/// The blocks that a file or a folder takes, in megabytes.
fn disk_use(path: &Path) -> f64 {
    let inside = fs::read_dir(path).into_iter().flatten().map(|entry| disk_use(&entry.unwrap().path()));
    fs::metadata(path).unwrap().blocks() as f64 * 512.0 / 1e6 + inside.sum::<f64>()
}

/// Times a script of git commands. The repository is outside the folder, so that both sides see the same files.
fn git_in(scratch: &Scratch, project: &Path, script: &str) -> f64 {
    let mut shell = scratch.command("sh");
    shell.env("GIT_DIR", scratch.path("repository")).env("GIT_WORK_TREE", project);
    timed(shell.args(["-c", script]).current_dir(project))
}

/// Compares rounds with git's own snapshot, after `change` has changed ten files.
fn later_rounds(measure: &str, scratch: &Scratch, team: &mut Team, change: impl Fn(usize)) {
    let sample = |round: usize| {
        change(round);
        (team.round_trip(), git_in(scratch, &scratch.path("project"), "git add -A && git write-tree"))
    };
    let (own, other) = (0..15).map(sample).unzip();
    ratio(measure, percentile(own, 50), percentile(other, 50), "`git add -A && git write-tree`", 1.5);
}

pub(crate) fn checkout(scratch: &Scratch) {
    let project = scratch.folder("project");
    let path = |top: &str, number: usize| project.join(format!("{top}/{}/{}/{number}.c", number / 2500, number / 50));
    write(project.join(".gitignore"), "/build/\n");
    for number in 0..100_000 {
        write(path("src", number), format!("int x{number};\n"));
        write(path("build", number), "ignored\n");
    }
    git_in(scratch, &project, "git init -q 2>/dev/null && git add -A && sync --file-system .");
    let change = |round| (0..10).for_each(|file| append(path("src", file * 9973 + round), "int y;\n"));
    later_rounds("A round among 100,000 files and as many ignored, median", scratch, &mut started(scratch, 1), change);
}

pub(crate) fn snapshot(scratch: &Scratch) {
    let project = scratch.folder("project");
    write_sources(&project);
    let git = |script: &str| git_in(scratch, &project, script);
    git("git init -q 2>/dev/null");

    let mut team = Team::new(scratch);
    team.lookout.start();
    let empty = disk_use(&team.lookout.home);
    let own = team.hire(1, &project);
    ratio("First snapshot of 20,000 files", own, git("git add -A"), "`git add -A`", 1.0);
    let (own, other) = (disk_use(&team.lookout.home) - empty, disk_use(&scratch.path("repository")));
    row(
        "The same, on the disk",
        &format!("{own:.1} MB against {other:.1} MB: {:.2}x", own / other),
        "at most 1x",
        own <= other,
    );

    let change =
        |round| (0..10).for_each(|file| append(source_path(&project, file * 1999 + round), "    changed();\n"));
    later_rounds("A later round with 10 of them changed, median", scratch, &mut team, change);
}

pub(crate) fn output(scratch: &Scratch) {
    let mut team = started(scratch, 1);
    let mut dice = Dice(1);
    let lines = (0..).map(|number| format!("item {number} took {} ms\n", dice.below(1000)));
    let megabyte: String = lines.take(50_000).collect();
    write(scratch.path("output"), &megabyte.repeat(200)[..200_000_000]);
    let check = format!("cat {}; false", lookout_tests::quoted(scratch.path("output")));
    team.lookout.run(&["edit", "g1", "--check", &check]).ok();
    let piped = format!("({check}) | cat");
    let (own, other) = (0..7).map(|_| (team.round_trip(), timed(scratch.command("sh").args(["-c", &piped])))).unzip();
    ratio("A check that prints 200 MB, median", percentile(own, 50), percentile(other, 50), "a pipe to `cat`", 4.0);
}

pub(crate) fn continuations(_: &Scratch) {
    const TESTS: &str = "\
import unittest
class Orders(unittest.TestCase):
    pass
for number in range(30):
    setattr(Orders, f'test_total_with_discount_{number}', lambda self, n=number: self.assertEqual(n * 7, -1))
";
    let world = World::<Jsonl>::start();
    write(world.agent.folder.join("test_orders.py"), TESTS);
    world.set(&["--check", "python3 -m unittest"]);
    let bytes: usize = (0..20).map(|_| world.work().len()).sum();
    row("Twenty continuations for the same 30 failing tests", &format!("{bytes} bytes"), "36 KB", bytes <= 36_000);
}
