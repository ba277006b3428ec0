//! Makes edits in a copy, or in the upper layer of an overlay.
//!
//! An upper layer hides a file of the real folder with a whiteout, which is a character device with the number 0. Any
//! user may make one since Linux 5.8, and no user could mount an overlay before 5.11.

use std::{
    fs::{self, File, Metadata, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

use nix::sys::stat::{Mode, SFlag, mknod};

use super::{Edit, failed_to, make_folder};

const NEW_FOLDER_MODE: u32 = 0o755;

/// Where edits are made. Nothing else writes there meanwhile.
pub(super) struct Target<'a> {
    pub(super) top: &'a Path,
    /// The real folder, if `top` is an upper layer. It is only read.
    pub(super) lower: Option<&'a Path>,
}

impl Target<'_> {
    pub(super) fn apply(&self, edits: &[Edit]) -> io::Result<()> {
        let (removals, additions): (Vec<_>, Vec<_>) =
            edits.iter().partition(|edit| matches!(edit, Edit::Remove { .. }));
        for edit in removals.into_iter().chain(additions) {
            let (Edit::Write { path, .. } | Edit::Link { path, .. } | Edit::Remove { path }) = edit;
            let made = checked(path).and_then(|path| match edit {
                Edit::Write { contents, is_executable, .. } => self.write(&path, contents, *is_executable),
                Edit::Link { target, .. } => symlink(target, self.make_room(&path)?),
                Edit::Remove { .. } => self.remove(&path),
            });
            made.map_err(failed_to("change the scratch view's", path))?;
        }
        Ok(())
    }

    fn write(&self, path: &Path, contents: &[u8], is_executable: bool) -> io::Result<()> {
        let replaced = stat_within(self.lower.unwrap_or(self.top), path)?;
        let mut file = File::create_new(self.make_room(path)?)?;
        file.write_all(contents)?;
        file.set_permissions(Permissions::from_mode(if is_executable { 0o755 } else { 0o644 }))?;
        file.set_modified(time_after(replaced.as_ref()))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let is_below = self.stat_below(path)?.is_some();
        if !is_below && stat_within(self.top, path)?.is_none() {
            return Ok(());
        }
        // Making room would bring back, empty, a folder that an earlier edit removed.
        for folder in path.ancestors().skip(1) {
            if stat_within(self.top, folder)?.is_some_and(|stat| !stat.is_dir()) {
                return Ok(());
            }
        }
        let place = self.make_room(path)?;
        if is_below { make_whiteout(&place) } else { Ok(()) }
    }

    /// Makes the folders that lead to `path`, removes what is there, and gives its full path.
    fn make_room(&self, path: &Path) -> io::Result<PathBuf> {
        let mut folder = PathBuf::new();
        for name in path.parent().into_iter().flatten() {
            folder.push(name);
            self.ensure_folder(&folder)?;
        }
        let place = self.top.join(path);
        match stat(&place)? {
            Some(stat) if stat.is_dir() => fs::remove_dir_all(&place)?,
            Some(_) => fs::remove_file(&place)?,
            None => {}
        }
        Ok(place)
    }

    /// The folder above it is there already.
    fn ensure_folder(&self, path: &Path) -> io::Result<()> {
        let place = self.top.join(path);
        let in_the_way = stat(&place)?;
        match &in_the_way {
            Some(stat) if stat.is_dir() => return Ok(()),
            Some(_) => fs::remove_file(&place)?,
            None => {}
        }
        let (Some(lower), Some(below)) = (self.lower, self.stat_below(path)?.filter(Metadata::is_dir)) else {
            return make_folder(&place, NEW_FOLDER_MODE);
        };
        make_folder(&place, below.mode())?;
        if in_the_way.is_some() {
            // What stood here hid the real folder, whose files would now show again.
            for entry in fs::read_dir(lower.join(path))? {
                make_whiteout(&place.join(entry?.file_name()))?;
            }
        }
        Ok(())
    }

    fn stat_below(&self, path: &Path) -> io::Result<Option<Metadata>> {
        self.lower.map_or(Ok(None), |lower| stat_within(lower, path))
    }
}

fn checked(path: &Path) -> io::Result<PathBuf> {
    let plain: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    if plain.as_os_str().is_empty() || !plain.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a path inside the folder"));
    }
    Ok(plain)
}

fn make_whiteout(place: &Path) -> io::Result<()> {
    Ok(mknod(place, SFlag::S_IFCHR, Mode::empty(), 0)?)
}

fn stat(place: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(place) {
        Ok(stat) => Ok(Some(stat)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// `None` also if the way to it leads through a link or a file.
fn stat_within(top: &Path, path: &Path) -> io::Result<Option<Metadata>> {
    let mut folder = top.to_path_buf();
    for name in path.parent().into_iter().flatten() {
        folder.push(name);
        if !stat(&folder)?.is_some_and(|stat| stat.is_dir()) {
            return Ok(None);
        }
    }
    stat(&top.join(path))
}

/// make and cargo notice a file that is newer than what they built. Python notices another whole second or size.
fn time_after(replaced: Option<&Metadata>) -> SystemTime {
    let now = SystemTime::now();
    let Some(seconds) = replaced.and_then(|stat| u64::try_from(stat.mtime()).ok()) else { return now };
    let next_second = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds + 1));
    next_second.map_or(now, |time| time.max(now))
}
