//! A short path to a folder whose own is too long for a socket's address.

use std::{
    fs::{File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{PermissionsExt, symlink},
    },
    path::Path,
};

/// The short path is good only while `use_it` runs.
pub(crate) fn to_folder<T>(folder: &Path, use_it: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    if cfg!(target_os = "linux") { through_proc(folder, use_it) } else { through_link(folder, use_it) }
}

/// This writes nothing, so it works in a sandbox too.
fn through_proc<T>(folder: &Path, use_it: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    use_it(Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())))
}

/// The link is in a private folder, where no other user can point it elsewhere. `TMPDIR` may itself be too long.
fn through_link<T>(folder: &Path, use_it: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let private = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in("/tmp")?;
    let link = private.path().join("lookout");
    symlink(folder, &link)?;
    use_it(&link)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    #[test]
    fn a_link_reaches_a_socket_with_a_long_path_and_is_removed() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("x".repeat(200));
        std::fs::create_dir(&folder).unwrap();
        let _listener = through_link(&folder, |short| UnixListener::bind(short.join("socket"))).unwrap();
        let link = through_link(&folder, |short| UnixStream::connect(short.join("socket")).map(|_| short.to_owned()));
        assert!(folder.join("socket").exists());
        assert!(!link.unwrap().parent().unwrap().exists());
    }
}
