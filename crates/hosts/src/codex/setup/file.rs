//! Reads and replaces Codex's `config.toml`, keeping its mode and any link that leads to it.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown},
    path::{Path, PathBuf},
};

const MAX_BYTES: u64 = 16 * 1024 * 1024;
const MAX_LINKS: usize = 40;

pub(super) struct ConfigFile {
    folder: PathBuf,
    path: PathBuf,
    original: Option<String>,
    /// What the file held when it was last read or written here.
    current: Option<String>,
}

impl ConfigFile {
    pub(super) fn read(home: &Path) -> Result<Self, String> {
        let folder = resolved(home);
        let path = folder.join("config.toml");
        let original = contents(&path)?;
        Ok(Self { folder, path, current: original.clone(), original })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// As Codex names it: links to its home are resolved, a link at the file itself is not.
    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn original(&self) -> Option<&str> {
        self.original.as_deref()
    }

    pub(super) fn restore(&mut self) -> Result<(), String> {
        self.write(self.original.clone().as_deref())
    }

    /// `None` deletes the file.
    pub(super) fn write(&mut self, text: Option<&str>) -> Result<(), String> {
        if text == self.current.as_deref() {
            return Ok(());
        }
        let path = self.path.display();
        // Codex writes this file too, and takes no lock.
        if contents(&self.path)? != self.current {
            return Err(format!("something else changed {path} meanwhile; run setup again"));
        }
        let target = link_target(&self.path);
        let written = match text {
            Some(text) => {
                let folder = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
                folder.and_then(|()| replace(&target, text))
            }
            None => fs::remove_file(&target),
        };
        written.map_err(|error| {
            format!("cannot write {}: {error}; make it and its folder writable, then run setup again", target.display())
        })?;
        self.current = text.map(Into::into);
        Ok(())
    }
}

fn contents(path: &Path) -> Result<Option<String>, String> {
    let read = || {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err(io::Error::other(format!("it is not a plain file of at most {} MiB", MAX_BYTES >> 20)));
        }
        io::read_to_string(File::open(path)?.take(MAX_BYTES))
    };
    match read() {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot read {}: {error}; mend that, then run setup again", path.display())),
    }
}

/// Resolves the links in as much of the path as exists.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolve = |existing: &Path| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or(path)
}

/// Unlike `canonicalize`, this follows a link to a file that is not there yet.
fn link_target(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    path
}

fn replace(target: &Path, text: &str) -> io::Result<()> {
    let old = fs::metadata(target).ok();
    // A rename would get past the file's own mode.
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(io::Error::other("it is read-only"));
    }
    let temporary = target.with_added_extension(format!("lookout-{}", std::process::id()));
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&temporary)?;
    let mut fill = || {
        if let Some(old) = &old {
            // Only root can give a file away, and only root's copy would lock its owner out.
            fchown(&file, Some(old.uid()), Some(old.gid())).ok();
            file.set_permissions(old.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&temporary, target)
    };
    fill().inspect_err(|_| drop(fs::remove_file(&temporary)))
}
