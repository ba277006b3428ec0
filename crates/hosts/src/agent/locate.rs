//! Where a store's daemon listens.

use std::{
    os::unix::{ffi::OsStrExt, fs::MetadataExt, net::SocketAddr},
    path::{Path, PathBuf},
};

use super::connection::Lost;
use crate::config::in_home;

/// The path that leads to a daemon.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Socket(PathBuf),
    /// The socket follows from the store's real path, which is known only once the store exists.
    Store(PathBuf),
}

impl Place {
    /// Where the daemon's own client looks.
    pub(super) fn usual() -> Self {
        let given = |name| std::env::var_os(name).and_then(|path| std::path::absolute(path).ok());
        let default = || in_home(".agent/state.sqlite");
        given("AGENT_SOCKET").map_or_else(|| Self::Store(given("AGENT_STORE").unwrap_or_else(default)), Self::Socket)
    }

    pub(super) fn path(&self) -> &Path {
        let (Self::Socket(path) | Self::Store(path)) = self;
        path
    }

    pub(super) fn socket(&self) -> Result<PathBuf, Lost> {
        match self {
            Self::Socket(socket) => Ok(socket.clone()),
            Self::Store(store) => socket_of(store, Path::new("/tmp")),
        }
    }
}

fn socket_of(store: &Path, shared: &Path) -> Result<PathBuf, Lost> {
    let store = store.canonicalize().unwrap_or_else(|_| store.into());
    let beside = store.with_added_extension("sock");
    if SocketAddr::from_pathname(&beside).is_ok() {
        return Ok(beside);
    }
    let user = nix::unistd::geteuid().as_raw();
    let folder = shared.join(format!("agent-{user}"));
    // Anyone can create this folder, and would then be sent goals and check output.
    let found = folder.symlink_metadata()?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(Lost::Broken(format!("{} is not a private folder of this user's", folder.display())));
    }
    Ok(folder.join(format!("v1-{:032x}.sock", fnv1a(store.as_os_str().as_bytes()))))
}

fn fnv1a(bytes: &[u8]) -> u128 {
    const OFFSET: u128 = 0x6c62272e07bb014262b821756295c58d;
    const PRIME: u128 = (1 << 88) + 0x13b;
    bytes.iter().fold(OFFSET, |hash, &byte| (hash ^ u128::from(byte)).wrapping_mul(PRIME))
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    #[test]
    fn the_hash_is_the_standard_one() {
        assert_eq!(fnv1a(b"a"), 0xd228cb696f1a8caf78912b704e4a8964);
    }

    #[test]
    fn a_long_path_has_its_socket_in_a_folder_that_must_be_private() {
        let shared = tempfile::tempdir().unwrap();
        let store = shared.path().join("x".repeat(120));
        assert!(matches!(socket_of(&store, shared.path()), Err(Lost::Absent)));

        let folder = shared.path().join(format!("agent-{}", nix::unistd::geteuid()));
        fs::create_dir(&folder).unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o750)).unwrap();
        assert!(matches!(socket_of(&store, shared.path()), Err(Lost::Broken(_))));

        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).unwrap();
        let name = format!("v1-{:032x}.sock", fnv1a(store.as_os_str().as_bytes()));
        assert_eq!(socket_of(&store, shared.path()).unwrap(), folder.join(name));
    }
}
