//! Notices that the service's own files were deleted or replaced under it.
//!
//! It would otherwise go on starting turns for goals that no command can see or pause. A socket or a lock is made again.
//! Without its store the service exits, and the next one starts from whatever is at that path.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::PathBuf,
    rc::Rc,
};

use lookout_protocol::{Error, Home, Result};
use tokio::{net::UnixListener, task::spawn_local};

use crate::{
    connection, lock,
    state::{Service, Task},
};

/// A file that the service holds open, so that no other file can get its inode number.
struct Held {
    path: PathBuf,
    inode: (u64, u64),
}

impl Held {
    fn at(path: PathBuf) -> Result<Self> {
        let stat = fs::metadata(&path).map_err(Error::cannot(format_args!("read {}", path.display())))?;
        Ok(Self { path, inode: (stat.dev(), stat.ino()) })
    }

    /// An error that may pass is no proof.
    fn is_gone(&self) -> bool {
        match fs::metadata(&self.path) {
            Ok(stat) => (stat.dev(), stat.ino()) != self.inode,
            Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
    }
}

pub(crate) struct OwnFiles {
    /// The database and its write-ahead log.
    store: [Held; 2],
    lock: (Held, File),
    /// With the task that accepts its connections.
    socket: Option<(Held, Task)>,
}

impl OwnFiles {
    /// The store is open, and `lock` is the service's.
    pub(crate) fn new(home: &Home, lock: File) -> Result<Self> {
        // SQLite keeps the log beside the real file.
        let mut log = home.store().canonicalize().map_err(Error::cannot("find the store"))?.into_os_string();
        log.push("-wal");
        let store = [Held::at(home.store())?, Held::at(log.into())?];
        Ok(Self { store, lock: (Held::at(lock::path(home))?, lock), socket: None })
    }
}

fn bind(home: &Home) -> io::Result<UnixListener> {
    // The lock shows that a socket left here is no living service's.
    match fs::remove_file(home.socket()) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let listener = home.with_socket(|path| UnixListener::bind(path))?;
    fs::set_permissions(home.socket(), Permissions::from_mode(0o600))?;
    Ok(listener)
}

impl Service {
    pub(crate) fn listen(self: &Rc<Self>) -> Result<()> {
        let path = self.home.socket();
        let listener = bind(&self.home).map_err(Error::cannot(format_args!("listen on {}", path.display())))?;
        let accepting = Task(spawn_local(connection::accept(self.clone(), listener)).abort_handle());
        self.own_files.borrow_mut().socket = Some((Held::at(path)?, accepting));
        Ok(())
    }

    /// Leaves a socket that has become another service's.
    pub(crate) fn stop_listening(&self) {
        if let Some((socket, _accepting)) = self.own_files.borrow_mut().socket.take()
            && !socket.is_gone()
            && let Err(error) = fs::remove_file(&socket.path)
        {
            tracing::warn!("cannot remove {}: {error}", socket.path.display());
        }
    }

    /// Mends what has gone. If that fails, all work stops, and so does the service.
    pub(crate) fn require_own_files(self: &Rc<Self>) -> Result<()> {
        if let Some(error) = self.fatal.borrow().clone() {
            return Err(error);
        }
        self.mend_own_files().inspect_err(|error| {
            self.detach();
            self.fatal.send_replace(Some(error.clone()));
        })
    }

    fn mend_own_files(self: &Rc<Self>) -> Result<()> {
        let mut files = self.own_files.borrow_mut();
        if let Some(gone) = files.store.iter().find(|file| file.is_gone()) {
            return Err(Error::Unavailable(format!(
                "{} was deleted or replaced, so the service has stopped; start it again",
                gone.path.display()
            )));
        }
        if files.lock.0.is_gone() {
            tracing::warn!("its lock has gone, and is taken again");
            self.home.create()?;
            let lock = lock::take(&self.home)?;
            files.lock = (Held::at(lock::path(&self.home))?, lock);
        }
        if files.socket.as_ref().is_some_and(|(socket, _)| socket.is_gone()) {
            tracing::warn!("its socket has gone, and is made again");
            drop(files);
            self.listen()?;
        }
        Ok(())
    }
}
