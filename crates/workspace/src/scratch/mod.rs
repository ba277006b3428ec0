//! A view of an agent's folder with some files changed, in which a check can run and leave the folder as it is.
//!
//! An overlay is cheap and has the folder's own path, but needs Linux with user namespaces. This module only prepares
//! its layers; the `lookout-check` crate mounts them. A copy works everywhere, but it lies elsewhere, so paths that
//! lead back to the real folder are rewritten. Neither is a sandbox: a check can still write wherever it could before.

mod cargo;
mod copy;
mod edits;
mod paths;

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use lookout_check::{PrivateFolder, Shortage};
use nix::unistd::{Gid, Uid};

use crate::{Deadline, private, shortage};
use paths::Moved;

/// A change that the view has and the folder has not. Its path is relative to the root.
///
/// Removals are made first, whatever their order. A link or a file that stands where a new file needs a folder is
/// replaced by one, so nothing is ever written through a link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Write {
        path: PathBuf,
        contents: Vec<u8>,
        is_executable: bool,
    },
    Link {
        path: PathBuf,
        target: PathBuf,
    },
    /// A file, a link or a whole folder. It need not exist.
    Remove {
        path: PathBuf,
    },
}

/// All that it holds is removed when it is dropped.
#[derive(Debug)]
pub struct Scratch {
    /// The real folder, with no links in its path.
    root: PathBuf,
    folder: PathBuf,
    kind: Kind,
    home: PrivateFolder,
}

#[derive(Debug)]
enum Kind {
    Overlay,
    Copy(Moved),
}

impl Scratch {
    /// Prepares the layers of an overlay in a new folder under `parent`. After an error, a copy may still work.
    pub fn overlay(root: &Path, parent: &Path, edits: &[Edit]) -> io::Result<Self> {
        let real = root.canonicalize().map_err(failed_to("find", root))?;
        if paths::resolved(parent).starts_with(&real) {
            return Err(unsupported("the layers of an overlay cannot lie in the folder that it covers"));
        }
        // Other users and groups do not exist in the overlay's namespace, so their files could not be changed there.
        let stat = fs::metadata(&real).map_err(failed_to("read", &real))?;
        if stat.uid() != Uid::effective().as_raw() || stat.gid() != Gid::effective().as_raw() {
            return Err(unsupported("an overlay cannot cover a folder of another user or group"));
        }
        private::create_folder(parent).map_err(failed_to("make", parent))?;
        let home = PrivateFolder::make_in(parent).map_err(failed_to("make a folder in", parent))?;
        let (upper, work) = layers_in(&home);
        make_folder(&upper, stat.mode()).map_err(failed_to("make", &upper))?;
        private::create_folder(&work).map_err(failed_to("make", &work))?;
        let target = edits::Target { top: &upper, lower: Some(&real) };
        target.apply(cargo::unlink_shared_target(&real).as_slice())?;
        target.apply(edits)?;
        Ok(Self { root: real, folder: root.into(), kind: Kind::Overlay, home })
    }

    /// Copies the folder, ignored files included, without build caches and without `skip`.
    ///
    /// A path in `skip` is absolute, or relative to the root. The error's kind is `TimedOut` when the deadline has
    /// passed, and `QuotaExceeded` when the folder is too large.
    pub fn copy(root: &Path, skip: &[PathBuf], edits: &[Edit], deadline: Deadline) -> io::Result<Self> {
        let real = root.canonicalize().map_err(failed_to("find", root))?;
        let name = real.file_name().ok_or_else(|| unsupported("the whole file system cannot be copied"))?;
        // Some tools name a project after its folder. Plain letters can be put into a script without quotes.
        let name = name.to_string_lossy().replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_");
        let parent = std::env::temp_dir();
        let home = PrivateFolder::make_in(&parent).map_err(failed_to("make a folder in", &parent))?;
        let folder = home.path().join(name);
        let moved = Moved::new(root, &real, &folder);

        let mut skip: Vec<PathBuf> = skip.iter().map(|path| paths::resolved(&real.join(path))).collect();
        // The temporary folder may itself lie in the root.
        skip.push(home.path().into());
        copy::copy_folder(&moved, &skip, deadline)?;

        let target = edits::Target { top: &folder, lower: None };
        target.apply(cargo::unlink_shared_target(&real).as_slice())?;
        target.apply(&edits.iter().map(|edit| moved.edit(edit)).collect::<Vec<_>>())?;
        Ok(Self { root: real, folder, kind: Kind::Copy(moved), home })
    }

    /// Where to run. For an overlay this is the real folder, so the job must mount [`Scratch::layers`] over it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The upper and the work folder of an overlay.
    pub fn layers(&self) -> Option<(PathBuf, PathBuf)> {
        match self.kind {
            Kind::Overlay => Some(layers_in(&self.home)),
            Kind::Copy(_) => None,
        }
    }

    /// The environment for a job in the view.
    pub fn environment(&self, env: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let mut changed = env.clone();
        if let Kind::Copy(moved) = &self.kind {
            for value in changed.values_mut() {
                *value = moved.text(value);
            }
        }
        changed.extend(cargo::private_variables(&self.root, &self.folder, env));
        changed
    }

    /// The script for a job in the view.
    pub fn command(&self, script: &str) -> String {
        let script = cargo::with_private_target(script, &self.root, &self.folder);
        match &self.kind {
            Kind::Overlay => script,
            Kind::Copy(moved) => moved.script(&script),
        }
    }

    /// An argument for a program that confines the job. Rules that name the real folder must name a copy instead, or
    /// the job could write in the real folder and not in its own.
    pub fn sandbox_argument(&self, argument: &str) -> String {
        match &self.kind {
            Kind::Overlay => argument.into(),
            Kind::Copy(moved) => moved.text(argument),
        }
    }

    /// Where the files that a job wrote can be read afterwards, by their paths relative to the root.
    ///
    /// It holds older files too: the edits, and in a copy everything. In an overlay a removed file shows as a device.
    pub fn written(&self) -> Option<PathBuf> {
        match self.kind {
            Kind::Overlay => Some(layers_in(&self.home).0),
            Kind::Copy(_) => Some(self.folder.clone()),
        }
    }
}

fn layers_in(home: &PrivateFolder) -> (PathBuf, PathBuf) {
    (home.path().join("upper"), home.path().join("work"))
}

/// Its owner can write in it, whatever `mode` says.
fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode & 0o777 | 0o700))
}

fn failed_to(action: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| {
        // A copy may be too large for the temporary folder for good, so a lack of space is not waited out.
        if Shortage::of(&error) != Some(Shortage::DiskSpace) {
            shortage::note_error(&error);
        }
        io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
    }
}

fn unsupported(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, why)
}
