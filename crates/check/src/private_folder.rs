//! Temporary folders that are removed whatever a command leaves in them, and after a crash too.
//!
//! Its owner holds a lock on each folder. The system drops the lock when the owner dies, which marks the folder as left
//! behind.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use nix::unistd::Uid;

const PREFIX: &str = "lookout-private-";
/// A younger folder may not have been locked yet.
const LOCKED_WITHIN: Duration = Duration::from_secs(60);

/// A new folder that only this user can enter, and that is removed when this is dropped.
#[derive(Debug)]
pub struct PrivateFolder {
    path: PathBuf,
    lock: Option<File>,
}

impl PrivateFolder {
    pub fn make_in(parent: &Path) -> io::Result<Self> {
        let mode = Permissions::from_mode(0o700);
        let path = tempfile::Builder::new().prefix(PREFIX).permissions(mode).tempdir_in(parent.canonicalize()?)?.keep();
        let mut folder = Self { path, lock: None };
        // Where folders cannot be locked, as on NFS, a sweep cannot lock this one either, and so leaves it alone.
        let _ = folder.lock.insert(File::open(&folder.path)?).try_lock();
        Ok(folder)
    }

    /// It has no links in it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes this user's private folders in `parent` whose owners have died.
    pub fn sweep(parent: &Path) -> io::Result<()> {
        for entry in fs::read_dir(parent)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(PREFIX) && is_left_behind(&entry.path()) {
                drop(Self { path: entry.path(), lock: None });
            }
        }
        Ok(())
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.path) {
            tracing::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}

/// In doubt it is not.
fn is_left_behind(path: &Path) -> bool {
    let Ok(stat) = fs::symlink_metadata(path) else { return false };
    let is_old = stat.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age > LOCKED_WITHIN));
    stat.is_dir()
        && stat.uid() == Uid::effective().as_raw()
        && is_old
        && File::open(path).is_ok_and(|folder| folder.try_lock().is_ok())
}

/// A check may leave read-only folders, and the kernel leaves an unreadable one in an overlay's work folder.
pub(crate) fn remove(top: &Path) -> io::Result<()> {
    match fs::remove_dir_all(top) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            make_writable(top)?;
            fs::remove_dir_all(top)
        }
        _ => Ok(()),
    }
}

fn make_writable(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_path_buf()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_sweep_takes_only_private_folders_that_are_old_and_have_no_owner() {
        let parent = tempfile::tempdir().unwrap();
        let in_use = PrivateFolder::make_in(parent.path()).unwrap();
        let [left, young, foreign] =
            ["lookout-private-left", "lookout-private-young", "other"].map(|name| parent.path().join(name));
        for folder in [&left, &young, &foreign] {
            fs::create_dir_all(folder.join("cache/module")).unwrap();
        }
        fs::set_permissions(left.join("cache"), Permissions::from_mode(0o500)).unwrap();
        for folder in [in_use.path(), &left, &foreign] {
            File::open(folder).unwrap().set_modified(SystemTime::now() - 2 * LOCKED_WITHIN).unwrap();
        }
        PrivateFolder::sweep(parent.path()).unwrap();
        assert_eq!([in_use.path(), &left, &young, &foreign].map(Path::exists), [true, false, true, true]);
    }
}
