//! `lookout diff`. The service names two snapshots, and this process compares them, so the service never waits for that.

use std::io::{IsTerminal, Write};

use lookout_core::{text, units};
use lookout_protocol::{Client, Error, Result, request::Command, turn::Span, view::SnapshotPair};
use lookout_ui::style::{BAD, CAUTION, FAINT, GOOD, PLAIN, STRONG, paint};
use lookout_workspace::snapshot::{self, Change, Snapshots, patch::Binary};
use serde::Serialize;
use serde_json::json;

use super::Printer;

const MAX_PATH_BYTES: usize = 300;
const MAX_BAR_CELLS: u64 = 40;

/// The files that differ between two of a goal's snapshots.
pub(super) struct Diff {
    ends: SnapshotPair,
    snapshots: Snapshots,
    changes: Vec<Change>,
    /// What either snapshot does not hold.
    unrecorded: Option<String>,
}

/// A row of `--stat`. The counts are null if the file's contents were not recorded.
#[derive(Serialize)]
pub(super) struct FileStat {
    pub path: String,
    change: &'static str,
    binary: bool,
    pub lines_added: Option<u64>,
    pub lines_removed: Option<u64>,
}

fn failed(error: snapshot::Error) -> Error {
    Error::Failed(format!("cannot compare the turns: {error}"))
}

impl Diff {
    pub(super) fn open(client: &Client, goal: String, span: Span) -> Result<Self> {
        let ends: SnapshotPair = client.ask(Command::Diff { goal, span })?;
        let snapshots = Snapshots::new(client.home.snapshots());
        let (from, to) = (snapshots.open(&ends.from).map_err(failed)?, snapshots.open(&ends.to).map_err(failed)?);
        let changes = snapshots.compare(&from, &to).map_err(failed)?;
        Ok(Self { ends, snapshots, changes, unrecorded: to.unrecorded.or(from.unrecorded) })
    }

    pub(super) fn stats(&self) -> Result<Vec<FileStat>> {
        let stat = |change: &Change| {
            let diff = self.snapshots.diff(change).map_err(failed)?;
            let counts = diff.as_ref().map(|diff| diff.line_counts());
            Ok(FileStat {
                path: change.path.to_string_lossy().into(),
                change: match (change.old, change.new) {
                    (None, _) => "created",
                    (_, None) => "removed",
                    _ => "changed",
                },
                binary: diff.is_some_and(|diff| diff.is_binary()),
                lines_added: counts.map(|(added, _)| added),
                lines_removed: counts.map(|(_, removed)| removed),
            })
        };
        self.changes.iter().map(stat).collect()
    }

    /// Gives each file's patch to `write`, until that says that nobody reads any more.
    fn patches(&self, binary: Binary, mut write: impl FnMut(Vec<u8>) -> bool) -> Result<()> {
        for change in &self.changes {
            if let Some(diff) = self.snapshots.diff(change).map_err(failed)?
                && !write(diff.patch(binary))
            {
                break;
            }
        }
        Ok(())
    }

    /// The patch for a person to read, cut off after about `most` bytes.
    pub(super) fn start(&self, most: usize) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        self.patches(Binary::Named, |patch| {
            text.extend(patch);
            text.len() <= most
        })?;
        if text.len() > most {
            text.truncate(most);
            text.extend(format!("\n[`lookout diff {}` prints the rest]", self.ends.goal).into_bytes());
        }
        Ok(text)
    }

    /// For standard error, so that standard output stays a patch.
    fn remarks(&self) -> Vec<String> {
        let left_out = self.changes.iter().filter(|change| !change.is_recorded());
        let left_out: Vec<String> = left_out.map(|change| change.path.to_string_lossy().into()).collect();
        let mut remarks = Vec::from_iter(self.unrecorded.clone());
        if !left_out.is_empty() {
            remarks.push(format!("these files differ, and are not in the diff: {}", text::some_of(&left_out)));
        }
        remarks
    }
}

pub(super) fn run(client: &Client, goal: String, span: Span, stat: bool, printer: Printer) -> Result<()> {
    let diff = Diff::open(client, goal, span)?;
    if printer.json {
        let mut patch = Vec::new();
        if !stat {
            diff.patches(Binary::InFull, |part| patch.write_all(&part).is_ok())?;
        }
        let patch = (!stat).then(|| String::from_utf8_lossy(&patch));
        let object =
            json!({"goal": diff.ends.goal, "files": diff.stats()?, "patch": patch, "warnings": diff.remarks()});
        printer.print(&object, |_| String::new());
        return Ok(());
    }
    if diff.changes.is_empty() {
        let _ = writeln!(std::io::stderr(), "No file differs.");
    } else if stat {
        printer.print(&diff.stats()?, |stats| stat_table(stats));
    } else if std::io::stdout().is_terminal() {
        diff.patches(Binary::Named, |patch| write!(anstream::stdout(), "{}", coloured(&patch)).is_ok())?;
    } else {
        // A patch has to be exact, so only a terminal is spared a file's control codes.
        diff.patches(Binary::InFull, |patch| super::has_reader(std::io::stdout().write_all(&patch)))?;
    }
    for remark in diff.remarks() {
        let _ = writeln!(anstream::stderr(), "{} {}", paint(CAUTION, "note:"), paint(PLAIN, remark));
    }
    Ok(())
}

fn coloured(patch: &[u8]) -> String {
    let mut is_in_hunks = false;
    let mut page = String::new();
    for line in String::from_utf8_lossy(patch).lines() {
        is_in_hunks = line.starts_with("@@") || (is_in_hunks && !line.starts_with("diff "));
        let style = match line.chars().next() {
            _ if !is_in_hunks => STRONG,
            Some('+') => GOOD,
            Some('-') => BAD,
            Some('@') => FAINT,
            _ => PLAIN,
        };
        page = page + &paint(style, line) + "\n";
    }
    page
}

fn stat_table(stats: &[FileStat]) -> String {
    let paths: Vec<String> = stats.iter().map(|stat| text::one_line(&stat.path, MAX_PATH_BYTES)).collect();
    let width = paths.iter().map(|path| path.chars().count()).max().unwrap_or(0);
    let lines_of = |stat: &FileStat| (stat.lines_added.unwrap_or(0), stat.lines_removed.unwrap_or(0));
    let most = stats.iter().map(lines_of).map(|(added, removed)| added + removed).max().unwrap_or(0);
    let cells = |lines: u64| (lines * MAX_BAR_CELLS).div_ceil(most.max(MAX_BAR_CELLS)) as usize;
    let (mut page, mut all_added, mut all_removed) = (String::new(), 0, 0);
    for (stat, path) in stats.iter().zip(paths) {
        let (added, removed) = lines_of(stat);
        let size = if stat.lines_added.is_none() {
            "not recorded".into()
        } else if stat.binary {
            "binary".into()
        } else {
            let bar = paint(GOOD, "+".repeat(cells(added))) + &paint(BAD, "-".repeat(cells(removed)));
            format!("{:>4} {bar}", added + removed)
        };
        page += &format!(" {path:width$} | {size}\n");
        all_added += added;
        all_removed += removed;
    }
    let files = units::count(stats.len() as u64, "file");
    page + &format!(" {files} changed, {} added, {all_removed} removed", units::count(all_added, "line"))
}
