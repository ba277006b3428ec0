//! `--worktree` and `--commit`. Git runs with no hooks and no monitor, since an agent may have written those.

use std::{
    ffi::OsStr,
    fs::File,
    io::Write,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use lookout_core::text;
use lookout_protocol::{Error, Result};
use lookout_workspace::{content, secret, walk::DRAFT_PREFIX};

const SETTINGS: [&str; 4] = ["core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false"];
const MAX_COMPLAINT_BYTES: usize = 600;
const MAX_CHANGED_BEFORE: usize = 10_000;
/// A larger file is not searched for a private key.
const MAX_KEY_FILE_BYTES: u64 = 1024 * 1024;
const MAX_HASHED_BYTES: u64 = 1 << 30;
/// How far back a commit of this run is looked for. Only the latest item's can be in doubt.
const SEARCHED_COMMITS: &str = "--max-count=100";

/// One working tree of a repository.
pub(super) struct Git<'a> {
    pub root: PathBuf,
    /// The run's lock. Git shares it, so that if the run is killed, the next one waits for git to finish.
    lock: &'a File,
}

/// A file that differs from the last commit.
struct Changed {
    path: PathBuf,
    is_new: bool,
    is_untracked: bool,
}

/// The files that a commit left out.
#[derive(Default)]
pub(super) struct LeftOut {
    pub changed_before: Vec<String>,
    pub secret: Vec<String>,
}

impl<'a> Git<'a> {
    /// `flag` is the option that needs git.
    pub(super) fn around(folder: &Path, lock: &'a File, flag: &str) -> Result<Self> {
        which::which("git").map_err(|_| Error::Failed(format!("{flag} needs `git` on the PATH; install it")))?;
        let root = Self { root: folder.into(), lock }.run(&["rev-parse", "--show-toplevel"]).map_err(|error| {
            Error::Failed(format!(
                "{flag} needs a git repository; run `git init` and commit, or leave it out ({error})"
            ))
        })?;
        Ok(Self { root: OsStr::from_bytes(root.strip_suffix(b"\n").unwrap_or(&root)).into(), lock })
    }

    fn run(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let mut git = Command::new("git");
        for setting in SETTINGS {
            git.args(["-c", setting]);
        }
        git.arg("--literal-pathspecs").args(arguments).current_dir(&self.root);
        // In a group of its own it outlives Ctrl-C, and leaves no lock file behind.
        git.process_group(0).stdin(Stdio::from(self.lock.try_clone().map_err(Error::cannot("run git"))?));
        let output = git.output().map_err(Error::cannot("run git"))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let complaint = text::one_line(&String::from_utf8_lossy(&output.stderr), MAX_COMPLAINT_BYTES);
        Err(Error::Failed(format!("git failed: {complaint}")))
    }

    pub(super) fn require_author(&self) -> Result<()> {
        let no_author =
            |_| Error::Failed("--commit needs an author; set user.name and user.email with `git config`".into());
        self.run(&["var", "GIT_AUTHOR_IDENT"]).map(drop).map_err(no_author)
    }

    /// Git can finish a merge only with a commit of everything.
    pub(super) fn require_no_merge(&self) -> Result<()> {
        if self.run(&["rev-parse", "--verify", "--quiet", "MERGE_HEAD"]).is_ok() {
            return Err(Error::Failed("--commit cannot be used during a merge; finish that, or leave it out".into()));
        }
        Ok(())
    }

    /// `HEAD` if no branch is checked out.
    pub(super) fn branch(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(&["rev-parse", "--abbrev-ref", "HEAD"])?).trim().into())
    }

    /// Tells whether a file has changed since. It is empty for one that is gone.
    pub(super) fn hash(&self, path: &str) -> String {
        content::hash(&self.root.join(path), MAX_HASHED_BYTES).map(|hash| hash.to_string()).unwrap_or_default()
    }

    pub(super) fn require_commit(&self) -> Result<()> {
        let is_empty = |_| Error::Failed("--worktree needs a commit to start from; commit something first".into());
        self.run(&["rev-parse", "--verify", "HEAD"]).map(drop).map_err(is_empty)
    }

    /// The worktree in which `branch` is checked out, if there is one.
    pub(super) fn worktree_of(&self, branch: &str) -> Result<Option<Self>> {
        let listing = self.run(&["worktree", "list", "--porcelain"])?;
        let mut folder = None;
        for line in listing.split(|&byte| byte == b'\n') {
            if let Some(path) = line.strip_prefix(b"worktree ") {
                folder = Some(PathBuf::from(OsStr::from_bytes(path)));
            } else if line == format!("branch refs/heads/{branch}").as_bytes() {
                return Ok(folder.filter(|folder| folder.is_dir()).map(|root| Self { root, lock: self.lock }));
            }
        }
        Ok(None)
    }

    pub(super) fn has_branch(&self, branch: &str) -> Result<bool> {
        Ok(!self.run(&["branch", "--list", branch])?.is_empty())
    }

    /// Makes one beside this working tree, where no test runner of this one finds it. An existing branch is kept.
    pub(super) fn add_worktree(&self, branch: &str) -> Result<Self> {
        let mut name = self.root.file_name().unwrap_or_default().to_owned();
        name.push(format!("-{}", branch.replace('/', "-")));
        let root = self.root.with_file_name(name);
        // `--force` takes over the entry of a worktree whose folder was deleted. Git still refuses a folder with files.
        let mut arguments = ["worktree", "add", "--quiet", "--force"].map(OsStr::new).to_vec();
        if self.has_branch(branch)? {
            arguments.extend([root.as_os_str(), OsStr::new(branch)]);
        } else {
            arguments.extend([OsStr::new("-b"), OsStr::new(branch), root.as_os_str()]);
        }
        self.run(&arguments)?;
        Ok(Self { root, lock: self.lock })
    }

    fn changes(&self) -> Result<Vec<Changed>> {
        let status = self.run(&["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames"])?;
        let entries = status.split(|&byte| byte == 0).filter_map(|entry| entry.split_at_checked(3));
        let changed = |(state, path): (&[u8], &[u8])| Changed {
            path: OsStr::from_bytes(path).into(),
            is_new: state.contains(&b'?') || state.contains(&b'A'),
            is_untracked: state.contains(&b'?'),
        };
        // A path with a slash at its end is another repository.
        Ok(entries.filter(|(_, path)| !path.ends_with(b"/")).map(changed).collect())
    }

    pub(super) fn changed_files(&self) -> Result<Vec<String>> {
        let changes = self.changes()?;
        if changes.len() > MAX_CHANGED_BEFORE {
            return Err(Error::Failed(format!(
                "git shows over {MAX_CHANGED_BEFORE} changed files; commit or ignore them, or add --worktree"
            )));
        }
        Ok(changes.iter().map(|changed| changed.path.to_string_lossy().into()).collect())
    }

    pub(super) fn has_commit_with(&self, trailer: &str) -> Result<bool> {
        // `--ignore-missing` is for a branch that has no commit yet.
        let log =
            self.run(&["log", SEARCHED_COMMITS, "--format=%B", "--no-show-signature", "--ignore-missing", "HEAD"])?;
        Ok(String::from_utf8_lossy(&log).lines().any(|line| line == trailer))
    }

    /// Commits what has changed, even if that is nothing. What a person has staged stays staged.
    pub(super) fn commit(&self, message: &str, changed_before: &[String]) -> Result<LeftOut> {
        let (mut left_out, mut paths, mut untracked) = (LeftOut::default(), Vec::new(), Vec::new());
        for changed in self.changes()? {
            let name = changed.path.to_string_lossy().into_owned();
            if changed_before.contains(&name) {
                left_out.changed_before.push(name);
            } else if changed.is_new && self.looks_secret(&changed.path) {
                left_out.secret.push(name);
            } else if !name.contains(DRAFT_PREFIX) {
                untracked.extend(changed.is_untracked.then(|| changed.path.clone()));
                paths.push(changed.path);
            }
        }
        if !untracked.is_empty() {
            self.run_on(&["add"], &untracked)?;
        }
        self.run_on(&["commit", "--quiet", "--only", "--allow-empty", "--message", message], &paths)?;
        Ok(left_out)
    }

    fn looks_secret(&self, path: &Path) -> bool {
        let contents = || content::read(&self.root.join(path), MAX_KEY_FILE_BYTES).unwrap_or_default();
        secret::is_secret_name(path) || secret::holds_a_key(&String::from_utf8_lossy(&contents()))
    }

    /// The paths go through a file, because there may be too many for a command line.
    fn run_on(&self, arguments: &[&str], paths: &[PathBuf]) -> Result<()> {
        let mut list = tempfile::NamedTempFile::new().map_err(Error::cannot("make a temporary file"))?;
        let bytes: Vec<u8> = paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        list.write_all(&bytes).map_err(Error::cannot("write a temporary file"))?;
        let mut arguments: Vec<&OsStr> = arguments.iter().map(OsStr::new).collect();
        arguments.extend([
            OsStr::new("--pathspec-file-nul"),
            OsStr::new("--pathspec-from-file"),
            list.path().as_os_str(),
        ]);
        self.run(&arguments).map(drop)
    }
}

/// `lookout/` and the first words of `name`.
pub(super) fn branch_for(name: &str) -> String {
    const MAX_WORDS: usize = 6;
    const MAX_WORD_CHARS: usize = 20;
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<String> =
        words.take(MAX_WORDS).map(|word| format!("{:.MAX_WORD_CHARS$}", word.to_lowercase())).collect();
    format!("lookout/{}", if words.is_empty() { "goal".into() } else { words.join("-") })
}
