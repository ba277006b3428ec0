//! A backlog's file: reads its items, and sets their ticks without changing any other byte.

mod json;
mod markdown;

use std::{
    fs,
    io::Write,
    ops::Range,
    path::{Path, PathBuf},
};

use lookout_protocol::{
    Error, Result,
    run::{Item, Stage},
};
use lookout_workspace::{content, walk::DRAFT_PREFIX};

const MAX_BYTES: u64 = 1024 * 1024;
const MAX_ITEMS: usize = 1000;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// An item, and where its tick is in the file.
#[derive(Debug)]
struct Entry {
    item: Item,
    tick: Range<usize>,
}

#[derive(Clone, Copy)]
enum Format {
    Markdown,
    Json,
}

impl Format {
    fn parse(self, source: &str) -> Result<Vec<Entry>, String> {
        match self {
            Self::Markdown => markdown::parse(source),
            Self::Json => json::parse(source),
        }
    }

    fn tick(self, is_ticked: bool) -> &'static str {
        match (self, is_ticked) {
            (Self::Markdown, true) => "x",
            (Self::Markdown, false) => " ",
            (Self::Json, true) => "true",
            (Self::Json, false) => "false",
        }
    }
}

pub(super) struct Backlog {
    /// It has no links in it, and none is followed later: an agent could point one anywhere.
    pub path: PathBuf,
    format: Format,
}

/// How the file differed from the run's own record of it.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Differences {
    pub false_ticks: Vec<String>,
    pub edited: Vec<String>,
    /// Met items that the file no longer has.
    pub lost: Vec<String>,
}

impl Backlog {
    pub(super) fn at(path: PathBuf) -> Self {
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        Self { path, format: if is_json { Format::Json } else { Format::Markdown } }
    }

    pub(super) fn items(&self) -> Result<Vec<Item>> {
        let entries = self.entries(&self.source()?)?;
        if entries.is_empty() {
            let example = match self.format {
                Format::Markdown => "- [ ] What to do",
                Format::Json => r#"[{"title": "What to do", "passes": false}]"#,
            };
            return Err(self.fault(&format!("it has no items; write one like `{example}`")));
        }
        Ok(entries.into_iter().map(|entry| entry.item).collect())
    }

    /// Ticks the items that are done, and no others.
    pub(super) fn set_ticks(&self, items: &[Item]) -> Result<Differences> {
        let source = self.source()?;
        let (ticked, differences) = with_ticks(&source, &self.entries(&source)?, items, self.format);
        if ticked != source {
            self.replace(&ticked).map_err(Error::cannot(format_args!("write {}", self.path.display())))?;
        }
        Ok(differences)
    }

    fn fault(&self, why: &str) -> Error {
        Error::Usage(format!("{}: {why}", self.path.display()))
    }

    fn source(&self) -> Result<String> {
        let bytes = content::read(&self.path, MAX_BYTES)
            .ok_or_else(|| self.fault("a backlog must be a file that you can read, of 1 MiB at most"))?;
        String::from_utf8(bytes).map_err(|_| self.fault("it is not UTF-8 text; save it as UTF-8"))
    }

    fn entries(&self, source: &str) -> Result<Vec<Entry>> {
        let entries = self.format.parse(source).map_err(|why| self.fault(&why))?;
        if entries.len() > MAX_ITEMS {
            return Err(self.fault(&format!("it has over {MAX_ITEMS} items; split it")));
        }
        Ok(entries)
    }

    /// In one step, so that a crash leaves the old file or the new.
    fn replace(&self, source: &str) -> std::io::Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("/"));
        if folder.canonicalize()? != folder {
            return Err(std::io::Error::other("its folder has been replaced by a link"));
        }
        // Always the same name, so that the next tick removes a draft that a crash has left.
        let draft = folder.join(format!("{DRAFT_PREFIX}backlog"));
        if draft.symlink_metadata().is_ok() {
            fs::remove_file(&draft)?;
        }
        let mut file = fs::File::create_new(&draft)?;
        file.set_permissions(fs::metadata(&self.path)?.permissions())?;
        file.write_all(source.as_bytes())?;
        file.sync_all()?;
        fs::rename(draft, &self.path)
    }
}

/// The first open item of `original` that `copy` lacks, or has in other words.
pub(super) fn first_missing<'a>(original: &'a [Item], copy: &[Item]) -> Option<&'a Item> {
    let has = |item: &Item| {
        copy.iter().any(|other| Item { rank: item.rank, stage: item.stage.clone(), ..other.clone() } == *item)
    };
    original.iter().find(|item| !is_done(item) && !has(item))
}

pub(super) fn is_done(item: &Item) -> bool {
    matches!(item.stage, Stage::Ticked | Stage::Met(_))
}

/// For each item, the entry that it now is. In doubt it has none, since a wrong one would get a tick that it has not earned.
fn find_entries(entries: &[Entry], items: &[Item]) -> Vec<Option<usize>> {
    let likenesses: [fn(&Item, &Item) -> bool; 3] = [
        |item, now| (&item.title, &item.details, &item.checks) == (&now.title, &now.details, &now.checks),
        |item, now| item.title == now.title,
        |item, now| now.title.contains(&item.title) && item.checks == now.checks,
    ];
    let mut found = vec![None; items.len()];
    let mut is_taken = vec![false; entries.len()];
    for is_like in likenesses {
        for (index, item) in items.iter().enumerate() {
            if found[index].is_some() {
                continue;
            }
            let fitting: Vec<usize> =
                (0..entries.len()).filter(|&entry| !is_taken[entry] && is_like(item, &entries[entry].item)).collect();
            let twins = items.iter().zip(&found).filter(|(other, entry)| entry.is_none() && is_like(item, other));
            // Identical items are matched by their order, unless one of them was deleted.
            if fitting.len() == twins.count()
                && let Some(&entry) = fitting.first()
            {
                found[index] = Some(entry);
                is_taken[entry] = true;
            }
        }
    }
    found
}

fn with_ticks(source: &str, entries: &[Entry], items: &[Item], format: Format) -> (String, Differences) {
    let mut differences = Differences::default();
    // An entry that the run does not know has not been met, whoever has ticked it.
    let mut wanted = vec![false; entries.len()];
    for (item, entry) in items.iter().zip(find_entries(entries, items)) {
        let Some(entry) = entry else {
            differences.lost.extend(matches!(item.stage, Stage::Met(_)).then(|| item.title.clone()));
            continue;
        };
        wanted[entry] = is_done(item);
        let now = Item { rank: item.rank, stage: item.stage.clone(), ..entries[entry].item.clone() };
        differences.edited.extend((now != *item).then(|| item.title.clone()));
    }
    let mut ticked = source.to_owned();
    // From the end, because `true` is shorter than `false`.
    for (entry, is_wanted) in entries.iter().zip(wanted).rev() {
        if is_done(&entry.item) != is_wanted {
            ticked.replace_range(entry.tick.clone(), format.tick(is_wanted));
            differences.false_ticks.extend((!is_wanted).then(|| entry.item.title.clone()));
        }
    }
    (ticked, differences)
}

#[cfg(test)]
mod tests;
