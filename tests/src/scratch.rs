//! The folders of one test, and small file operations that panic on failure.

use std::{
    env,
    ffi::OsStr,
    fs::{self, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    rc::Rc,
};

use tempfile::TempDir;

/// Removed when its last clone is dropped, unless `LOOKOUT_TEST_KEEP` is set.
#[derive(Clone)]
pub struct Scratch {
    /// Under Cargo's target folder, because Codex treats `/tmp` specially.
    root: Rc<TempDir>,
    /// In the system's temporary folder, because the path of a socket is limited to about 100 bytes.
    short: Rc<TempDir>,
}

/// `target/debug`, found from the test binary in `target/debug/deps`.
pub(crate) fn build_folder() -> PathBuf {
    env::current_exe().unwrap().ancestors().nth(2).unwrap().into()
}

impl Default for Scratch {
    fn default() -> Self {
        let parent = build_folder().with_file_name("tmp");
        fs::create_dir_all(&parent).unwrap();
        let mut root = TempDir::with_prefix_in("e2e-", parent).unwrap();
        let mut short = TempDir::with_prefix("lookout-").unwrap();
        if env::var_os("LOOKOUT_TEST_KEEP").is_some() {
            root.disable_cleanup(true);
            short.disable_cleanup(true);
            eprintln!("keeping {} and {}", root.path().display(), short.path().display());
        }
        Self { root: root.into(), short: short.into() }
    }
}

impl Scratch {
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn short_path(&self, name: &str) -> PathBuf {
        self.short.path().join(name)
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        let folder = self.path(name);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    /// A command that sees nothing of the real user's environment or home.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let home = self.folder("user");
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &home).current_dir(home);
        command.env("XDG_RUNTIME_DIR", self.short.path());
        // Otherwise a service with an open goal would ask the real system not to sleep.
        command.env("DBUS_SYSTEM_BUS_ADDRESS", format!("unix:path={}", self.short_path("no-bus").display()));
        command
    }
}

/// The file's text, which is empty while it does not exist.
pub fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}

pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn append(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    OpenOptions::new().create(true).append(true).open(path).unwrap().write_all(content.as_ref()).unwrap();
}

/// The path as one word of a shell command.
pub fn quoted(path: impl AsRef<Path>) -> String {
    format!("'{}'", path.as_ref().to_str().unwrap().replace('\'', r"'\''"))
}
