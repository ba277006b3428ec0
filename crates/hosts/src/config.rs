//! One host's table in `config.toml`, as the host's folder reads it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

/// The keys and values of one table under `[hosts]`. Unknown keys have been refused already.
pub struct Table<'a> {
    pub values: BTreeMap<&'a str, &'a str>,
    /// The folder of `config.toml`, at which relative paths start.
    pub folder: &'a Path,
}

/// What is wrong with a table. The caller adds the place in the file.
#[derive(Debug)]
pub enum ConfigError {
    /// The keys do not fit together. It is worded to follow "the host NAME".
    Table(&'static str),
    /// It is worded to follow the key.
    Value { key: &'static str, why: &'static str },
    /// The key takes only one of these words.
    UnknownWord { key: &'static str, word: String, valid: [&'static str; 2] },
}

impl Table<'_> {
    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).copied()
    }

    /// `~` is the user's home.
    pub(crate) fn path(&self, key: &str) -> Option<PathBuf> {
        let path = Path::new(self.text(key)?);
        Some(path.strip_prefix("~").map_or_else(|_| self.folder.join(path), in_home))
    }

    /// A path, or a bare name that is looked for on the PATH.
    pub(crate) fn program(&self, key: &str) -> Option<PathBuf> {
        let program = self.text(key)?;
        if program.contains('/') { self.path(key) } else { Some(program.into()) }
    }

    /// Whether a key that takes one of two words has the word `on`. Its default is `off`.
    pub(crate) fn switch(&self, key: &'static str, on: &'static str, off: &'static str) -> Result<bool, ConfigError> {
        match self.text(key) {
            Some(word) if word == on => Ok(true),
            Some(word) if word != off => Err(ConfigError::UnknownWord { key, word: word.into(), valid: [on, off] }),
            _ => Ok(false),
        }
    }

    pub(crate) fn shows_endings(&self) -> Result<bool, ConfigError> {
        Ok(!self.switch("endings", "hide", "show")?)
    }

    pub(crate) fn task_updates(&self) -> Result<bool, ConfigError> {
        self.switch("task_updates", "all", "off")
    }
}

/// A path below the user's home.
pub(crate) fn in_home(path: impl AsRef<Path>) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(path)
}

/// An XDG base folder. The specification says to ignore a relative one.
pub(crate) fn xdg_folder(variable: &str, usual: &str) -> PathBuf {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute())
        .unwrap_or_else(|| in_home(usual))
}
