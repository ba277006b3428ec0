//! The man page and the shell completions, for the release archive.

use std::{fs, io, path::Path};

use clap::CommandFactory;
use clap_complete::Shell;

use super::{args::Cli, completions};

/// zsh loads this file at the first Tab and runs it as the completion, so it must complete as well as register.
const ZSH_FIRST_CALL: &str = "_clap_dynamic_completer_lookout \"$@\"\n";

pub(super) fn write(folder: &Path) -> io::Result<()> {
    let (man, scripts) = (folder.join("man/man1"), folder.join("completions"));
    [&man, &scripts].into_iter().try_for_each(fs::create_dir_all)?;
    clap_mangen::generate_to(Cli::command(), man)?;
    for (shell, name) in [(Shell::Bash, "lookout.bash"), (Shell::Zsh, "_lookout"), (Shell::Fish, "lookout.fish")] {
        let mut script = Vec::new();
        completions::write_script(shell, &mut script).map_err(io::Error::other)?;
        if shell == Shell::Zsh {
            script.extend(ZSH_FIRST_CALL.as_bytes());
        }
        fs::write(scripts.join(name), script)?;
    }
    Ok(())
}
