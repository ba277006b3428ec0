//! The man page and the shell completions, for the release archive.

use std::{fs, io, path::Path};

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;

pub(super) fn write(folder: &Path) -> io::Result<()> {
    let (man, completions) = (folder.join("man/man1"), folder.join("completions"));
    [&man, &completions].into_iter().try_for_each(fs::create_dir_all)?;
    clap_mangen::generate_to(Cli::command(), man)?;
    let mut shells = [Shell::Bash, Shell::Zsh, Shell::Fish].into_iter();
    shells
        .try_for_each(|shell| clap_complete::generate_to(shell, &mut Cli::command(), "lookout", &completions).map(drop))
}
