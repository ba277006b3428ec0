//! Where a run works: this folder, or its twin in a worktree. One run at a time has a given backlog or goal there.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use lookout_core::{Time, text};
use lookout_protocol::{Error, Home, Result, run::Item};
use lookout_workspace::{
    Deadline,
    walk::{self, Scope},
};

use super::{
    RunArgs,
    backlog::{self, Backlog},
    git::{self, Git},
    say,
};

/// The `git` of a run that was killed holds its lock until it has finished.
const LOCK_FREED_WITHIN: Duration = Duration::from_secs(2);
const TRY_LOCK_EVERY: Duration = Duration::from_millis(20);

pub(super) fn lock(home: &Home, key: &str) -> Result<File> {
    home.create()?;
    let path = home.lock(&format!("run-{:016x}", text::fingerprint(key)));
    let cannot = || Error::cannot(format!("lock {}", path.display()));
    let file = File::options().read(true).append(true).create(true).open(&path).map_err(cannot())?;
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(cannot()(error)),
            Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_FREED_WITHIN => std::thread::sleep(TRY_LOCK_EVERY),
            Err(TryLockError::WouldBlock) => {
                return Err(Error::Failed(
                    "another `lookout run` is working on this already; watch it with `lookout top`, or stop it first"
                        .into(),
                ));
            }
        }
    }
}

pub(super) struct Place<'a> {
    pub folder: PathBuf,
    pub backlog: Option<Backlog>,
    /// The working tree of `folder`, under `--worktree` or `--commit`.
    pub git: Option<Git<'a>>,
    /// The branch of a worktree that has yet to be made.
    pending_branch: Option<String>,
    /// The backlog that the person named, where `backlog` is a worktree's copy of it.
    pub original: Option<Backlog>,
    /// Two backlogs or goals may have the same name, and so the same worktree.
    worktree_lock: Option<File>,
}

impl<'a> Place<'a> {
    /// Changes nothing. `name` is what a worktree's branch is named for.
    pub(super) fn find(
        home: &Home,
        args: &RunArgs,
        here: &Path,
        backlog: Option<&Path>,
        name: &str,
        lock: &'a File,
    ) -> Result<Self> {
        let backlog = backlog.map(|path| Backlog::at(path.into()));
        let mut place =
            Self { folder: here.into(), backlog, git: None, pending_branch: None, original: None, worktree_lock: None };
        if !args.worktree && !args.commit {
            return Ok(place);
        }
        let git = Git::around(here, lock, if args.worktree { "--worktree" } else { "--commit" })?;
        if args.commit {
            git.require_author()?;
        }
        if args.commit && !args.worktree {
            git.require_no_merge()?;
        }
        if args.worktree {
            git.require_commit()?;
            let branch = git::branch_for(name);
            place.worktree_lock = Some(self::lock(home, &format!("{branch} of {}", git.root.display()))?);
            match git.worktree_of(&branch)? {
                Some(worktree) => return place.move_to(&git, worktree, &branch).map(|()| place),
                None => place.pending_branch = Some(branch),
            }
        }
        place.git = Some(git);
        Ok(place)
    }

    /// False while its worktree has yet to be made.
    pub(super) fn exists(&self) -> bool {
        self.pending_branch.is_none()
    }

    /// Makes the worktree, if one is wanted and there is none yet.
    pub(super) fn make(&mut self) -> Result<()> {
        let Some(branch) = self.pending_branch.take() else { return Ok(()) };
        let Some(git) = self.git.take() else { return Ok(()) };
        let is_new_branch = !git.has_branch(&branch)?;
        self.move_to(&git, git.add_worktree(&branch)?, &branch)?;
        // The person may not have committed their latest edits.
        if let (Some(original), Some(copy)) = (&self.original, &self.backlog)
            && is_new_branch
        {
            copy_backlog(&original.path, &copy.path)?;
        }
        Ok(())
    }

    /// Makes the backlog's ticks true, and says whether that worked. A file that an agent has spoilt stops no work.
    pub(super) fn set_ticks(&self, items: &[Item]) -> bool {
        let Some(backlog) = &self.backlog else { return true };
        let differences = match backlog.set_ticks(items) {
            Ok(differences) => differences,
            Err(error) => {
                let done = items.iter().filter(|item| backlog::is_done(item)).count();
                say(&format!("Warning: the ticks cannot be set, of which {done} are due: {error}"));
                return false;
            }
        };
        let all_are_ticked = differences.lost.is_empty();
        for (titles, what) in [
            (differences.false_ticks, "ticked but not finished, so the tick is taken back"),
            (differences.edited, "edited during the run, which goes by the first wording"),
            (differences.lost, "met, but no longer in the file"),
        ] {
            if !titles.is_empty() {
                say(&format!("Warning: {what}: {}", text::some_of(&titles)));
            }
        }
        all_are_ticked
    }

    /// Whether a file has been written since then. In doubt one has.
    pub(super) fn has_changed_since(&self, time: Time) -> bool {
        let since = time.as_millis().saturating_mul(1_000_000);
        let listing = walk::list(&self.folder, Scope::default(), Deadline::after(walk::WALK_TIME));
        listing.is_none_or(|listing| listing.own_files().any(|file| file.times.changed_at > since))
    }

    fn move_to(&mut self, from: &Git<'_>, worktree: Git<'a>, branch: &str) -> Result<()> {
        say(&format!("Working in {}, on the branch {branch}.", worktree.root.display()));
        // A backlog outside the repository has no twin, and is ticked where it is.
        let twin = |path: &Path| match path.strip_prefix(&from.root) {
            Ok(inside) => worktree.root.join(inside).components().collect(),
            Err(_) => path.to_owned(),
        };
        self.folder = twin(&self.folder);
        fs::create_dir_all(&self.folder).map_err(Error::cannot(format_args!("create {}", self.folder.display())))?;
        if let Some(backlog) = &mut self.backlog {
            let copy: PathBuf = twin(&backlog.path);
            if copy.symlink_metadata().is_err() {
                copy_backlog(&backlog.path, &copy)?;
            }
            self.original = Some(Backlog::at(std::mem::replace(&mut backlog.path, copy)));
        }
        self.git = Some(worktree);
        Ok(())
    }
}

fn copy_backlog(original: &Path, copy: &Path) -> Result<()> {
    if original == copy {
        return Ok(());
    }
    let copied = fs::create_dir_all(copy.parent().unwrap_or(copy)).and_then(|()| fs::copy(original, copy));
    copied.map(drop).map_err(Error::cannot(format_args!("copy the backlog to {}", copy.display())))
}
