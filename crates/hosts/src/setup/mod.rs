//! What the set-up of every host shares: how to call lookout, and how to change a file of someone else's program.

mod file;

use std::path::Path;

pub use self::file::SettingsFile;

/// How a host is to run lookout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invocation {
    pub program: String,
    /// Those that lead to the same service.
    pub options: Vec<String>,
    /// The host's name among lookout's hosts.
    pub host: String,
}

impl Invocation {
    /// The whole command line of `lookout VERB` for this host.
    pub fn words<'a>(&'a self, verb: &'a str) -> Vec<&'a str> {
        let start = std::iter::once(&self.program).chain(&self.options).map(String::as_str);
        start.chain([verb, "--host", &self.host]).collect()
    }

    /// The same, for a shell.
    pub fn command(&self, verb: &str) -> Result<String, String> {
        shlex::try_join(self.words(verb)).map_err(|error| format!("cannot quote lookout's command: {error}"))
    }
}

/// The flags of `lookout setup`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Action {
    pub remove: bool,
    pub dry_run: bool,
}

/// What a set-up did, or in a dry run would do.
#[derive(Debug, Default)]
pub struct Changes {
    pub any: bool,
    /// For a person.
    pub lines: Vec<String>,
}

/// How every version of every plugin begins.
const SIGNATURE: &str = "// Written by `lookout setup";

/// Installs or removes a file that is all lookout's own. `what` is the host's word for such a file.
pub(crate) fn plugin(path: &Path, what: &str, text: &str, action: Action) -> Result<Changes, String> {
    let (mut file, shown) = (SettingsFile::read(path)?, path.display());
    if file.original().is_some_and(|old| !old.starts_with(SIGNATURE)) {
        return Err(format!("{shown} was not written by lookout; move it away, then run setup again"));
    }
    let wanted = (!action.remove).then_some(text);
    let unchanged = |line| Ok(Changes { any: false, lines: vec![line] });
    let (done, to_do) = match (file.original(), wanted) {
        (None, None) => return unchanged(format!("There is no {what} at {shown}.")),
        (old, new) if old == new => return unchanged(format!("The {what} at {shown} is up to date.")),
        (Some(_), None) => ("Removed", "Would remove"),
        (Some(_), Some(_)) => ("Updated", "Would update"),
        (None, Some(_)) => ("Installed", "Would install"),
    };
    if !action.dry_run {
        file.write(wanted)?;
    }
    let verb = if action.dry_run { to_do } else { done };
    Ok(Changes { any: true, lines: vec![format!("{verb} the {what} at {shown}.")] })
}
