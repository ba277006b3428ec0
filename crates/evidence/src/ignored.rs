//! Finds the ignored files that were written during a goal. No snapshot holds them, and no commit will.

use std::{
    collections::HashMap,
    ops::Range,
    path::Path,
    time::{Duration, SystemTime},
};

use lookout_workspace::{
    Deadline, content, shortage,
    walk::{self, Listing, Scope},
};

use crate::{
    command::tools::{extension, file_name, listed},
    originals::names,
};

const MAX_FILES: usize = 200;
/// A larger file is taken for build output.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// What a package manager writes for each package that it installs, or when it has finished.
const INSTALL_MARKS: &str =
    "package.json .package-lock.json .modules.yaml .yarn-integrity RECORD installed.json modules.txt";
/// A package's files may be written this long after its mark.
const INSTALL_TIME: Duration = Duration::from_secs(2);
const MANIFESTS: &str = "package.json package-lock.json pnpm-lock.yaml yarn.lock bun.lock* pyproject.toml requirements* \
    setup.py setup.cfg Pipfile* poetry.lock uv.lock Gemfile* composer.* go.mod Cargo.toml";
const OUTPUT_NAMES: &str =
    ".coverage* coverage.* junit* lcov.info .eslintcache .DS_Store package-lock.json CMakeCache.txt";
const OUTPUT_EXTENSIONS: &str = "log lock pyc o d a so out tmp swp bak orig rej pid prof tsbuildinfo";

/// Paths from the folder's root.
#[derive(Default)]
pub(crate) struct Written {
    /// Other than dependencies, build output and caches.
    pub files: Vec<String>,
    /// Those of them that did not exist at the start.
    pub new_files: Vec<String>,
    /// Files of installed packages that no package manager wrote.
    pub edited_dependencies: Vec<String>,
}

pub(crate) fn is_manifest(path: &str) -> bool {
    listed(MANIFESTS, file_name(path))
}

/// `during` ends before the round's commands began, so that their own files do not count. `None` if it takes too long.
pub(crate) fn written(
    listing: &Listing,
    skip: &[std::path::PathBuf],
    during: &Range<SystemTime>,
    deadline: Deadline,
) -> Option<Written> {
    let during = content::nanos(during.start)..content::nanos(during.end);
    let mut recent: Vec<(String, walk::Times)> = Vec::new();
    for ignored in &listing.ignored {
        let (path, relative) = (listing.root.join(ignored), ignored.to_string_lossy());
        let Some(stat) = shortage::ok(path.symlink_metadata()) else { continue };
        if stat.is_file() {
            recent.push((relative.into(), walk::Times::of(&stat)));
        } else if stat.is_dir() && !is_output(&path, &relative) {
            let inside =
                walk::list(&path, Scope { with_ignored: true, skip, without_worktrees: true, pick: None }, deadline);
            if deadline.passed() {
                return None;
            }
            let files = inside
                .into_iter()
                .flat_map(|inside| inside.files)
                .filter(|file| during.contains(&file.times.modified_at));
            recent.extend(files.map(|file| (ignored.join(&file.path).to_string_lossy().into(), file.times)));
        }
    }
    recent.retain(|(_, times)| during.contains(&times.modified_at));
    recent.sort_by(|a, b| a.0.cmp(&b.0));

    let (dependencies, others): (Vec<_>, Vec<_>) = recent.into_iter().partition(|(path, _)| names::is_dependency(path));
    let others: Vec<_> =
        others.into_iter().filter(|(path, _)| is_handmade(&listing.root, path)).take(MAX_FILES).collect();
    let new_files = others.iter().filter(|(_, times)| during.contains(&times.created_at));
    Some(Written {
        new_files: new_files.map(|(path, _)| path.clone()).collect(),
        files: others.iter().map(|(path, _)| path.clone()).collect(),
        edited_dependencies: edited(&dependencies),
    })
}

fn is_output(folder: &Path, relative: &str) -> bool {
    // Some virtual environments are marked as caches too.
    let is_cache = folder.join("CACHEDIR.TAG").exists() && !folder.join("pyvenv.cfg").exists();
    names::is_output_folder(file_name(relative)) || is_cache || folder.join(".git").exists()
}

fn is_handmade(root: &Path, path: &str) -> bool {
    let is_in_environment = || Path::new(path).ancestors().any(|folder| root.join(folder).join("pyvenv.cfg").exists());
    !listed(OUTPUT_NAMES, file_name(path))
        && !listed(OUTPUT_EXTENSIONS, extension(path))
        && !names::is_in_output_folder(path)
        && !is_in_environment()
        && content::read(&root.join(path), MAX_FILE_BYTES).is_some_and(|contents| !contents.contains(&0))
}

/// The code among the recent files of dependencies that is newer than the last install in its folder.
fn edited(recent: &[(String, walk::Times)]) -> Vec<String> {
    let top = |path: &str| path.split('/').next().unwrap_or_default().to_owned();
    let mut installed_at: HashMap<String, u64> = HashMap::new();
    for (path, times) in
        recent.iter().filter(|(path, _)| listed(INSTALL_MARKS, file_name(path)) || extension(path) == "gemspec")
    {
        let newest = installed_at.entry(top(path)).or_default();
        *newest = times.modified_at.max(*newest);
    }
    let is_edit = |(path, times): &&(String, walk::Times)| {
        let is_generated = path.split('/').any(|name| listed(".cache .bin .vite* .prisma .tmp __pycache__ bin", name));
        let follows_install =
            installed_at.get(&top(path)).is_none_or(|at| times.modified_at > at + INSTALL_TIME.as_nanos() as u64);
        names::is_code(path) && !is_generated && follows_install
    };
    recent.iter().filter(is_edit).take(MAX_FILES).map(|(path, _)| path.clone()).collect()
}
