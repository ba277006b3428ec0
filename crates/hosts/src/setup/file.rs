//! Reads and replaces a file of settings, keeping its mode, its owner and any link that leads to it.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, fchown},
    path::{Path, PathBuf},
};

const MAX_BYTES: u64 = 16 * 1024 * 1024;
const MAX_LINKS: usize = 40;

pub struct SettingsFile {
    path: PathBuf,
    original: Option<String>,
    /// What the file held when it was last read or written here.
    current: Option<String>,
}

impl SettingsFile {
    /// It need not exist.
    pub fn read(path: &Path) -> Result<Self, String> {
        let original = contents(path)?;
        Ok(Self { path: path.into(), current: original.clone(), original })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn folder(&self) -> &Path {
        folder_of(&self.path)
    }

    pub fn original(&self) -> Option<&str> {
        self.original.as_deref()
    }

    pub(crate) fn restore(&mut self) -> Result<(), String> {
        self.write(self.original.clone().as_deref())
    }

    /// `None` deletes the file.
    pub fn write(&mut self, text: Option<&str>) -> Result<(), String> {
        if text == self.current.as_deref() {
            return Ok(());
        }
        let path = self.path.display();
        // A host writes its own settings too, and takes no lock.
        if contents(&self.path)? != self.current {
            return Err(format!("something else changed {path} meanwhile; run setup again"));
        }
        let target = link_target(&self.path);
        let written = match text {
            Some(text) => {
                let folder = DirBuilder::new().recursive(true).mode(0o700).create(self.folder());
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

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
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

/// A running host may load the file as soon as it changes, so it must never see half of it.
fn replace(target: &Path, text: &str) -> io::Result<()> {
    let old = fs::metadata(target).ok();
    // A rename would get past the file's own mode.
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(io::Error::other("it is read-only"));
    }
    let mut draft = tempfile::NamedTempFile::new_in(folder_of(target))?;
    if let Some(old) = old {
        // Only root can give a file away, and only root's copy would lock its owner out.
        fchown(&draft, Some(old.uid()), Some(old.gid())).ok();
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(target).map(drop)?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_link_and_the_files_mode_survive() {
        let home = tempfile::tempdir().unwrap();
        let (link, real) = (home.path().join("config.toml"), home.path().join("real.toml"));
        fs::write(&real, "a = 1\n").unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        symlink("real.toml", &link).unwrap();
        SettingsFile::read(&link).unwrap().write(Some("a = 2\n")).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&real).unwrap(), "a = 2\n");
        assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
        assert_eq!(fs::read_dir(home.path()).unwrap().count(), 2);
    }

    #[test]
    fn a_change_made_meanwhile_is_not_overwritten() {
        let home = tempfile::tempdir().unwrap();
        let mut file = SettingsFile::read(&home.path().join("config.toml")).unwrap();
        fs::write(file.path(), "theirs = 1\n").unwrap();
        assert!(file.write(Some("ours = 1\n")).unwrap_err().contains("meanwhile"));
        assert_eq!(fs::read_to_string(file.path()).unwrap(), "theirs = 1\n");
    }
}
