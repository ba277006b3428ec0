//! Tells a script that cannot start from one that exits 127 for reasons of its own.

use std::path::Path;

use crate::Shortage;

/// What the shell searches when there is no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// First words that need no file.
const SHELL_WORDS: &str = ". [ alias break case cd command continue echo eval exec exit export false for getopts hash \
    if kill local printf pwd read readonly return set shift test times trap true type ulimit umask unalias unset \
    until wait while";
/// Those that only bash has.
const BASH_WORDS: &str = "bg bind builtin caller compgen complete compopt coproc declare dirs disown enable fc fg \
    function help history jobs let logout mapfile popd pushd readarray select shopt source suspend time typeset";

/// The script's first word, if that is a plain program name and no folder of `path` has it.
pub(crate) fn missing(script: &str, path: Option<&str>, folder: &Path, is_bash: bool) -> Option<String> {
    let mut words = shlex::Shlex::new(script);
    let first =
        words.find(|word| !word.contains('=') || word.starts_with("PATH=") || word.contains(['(', '`', ';']))?;
    let name = first.split([';', '&', '|', '<', '>']).next()?;
    let is_plain =
        name.chars().all(|c| c.is_alphanumeric() || "_-+.".contains(c)) && name.contains(char::is_alphabetic);
    let defines_function = words.next().is_some_and(|next| next.starts_with('('));
    let is_found = SHELL_WORDS.split(' ').any(|word| word == name)
        || (is_bash && BASH_WORDS.split(' ').any(|word| word == name))
        || path.unwrap_or(DEFAULT_PATH).split(':').any(|entry| may_be_file(&folder.join(entry).join(name)));
    (is_plain && !defines_function && !is_found).then(|| name.into())
}

/// Says why [`crate::feed`] could not even start this command, without running it. `Ok` is no proof that it works.
pub fn can_be_fed(command: &str) -> Result<(), String> {
    // With an empty PATH no bash is found, so the shell that `feed` uses is asked.
    if let Some(error) = crate::script::syntax_error(command, &[("PATH".into(), String::new())].into(), None) {
        return Err(format!("it has a syntax error ({error})"));
    }
    if let Some(name) = missing(command, std::env::var("PATH").ok().as_deref(), Path::new("."), false) {
        return Err(format!("the program `{name}` is not on the service's PATH"));
    }
    let first = shlex::Shlex::new(command).next().unwrap_or_default();
    let is_plain_path = first.starts_with('/') && !first.contains(['$', '`', '*', ';', '&', '|', '<', '>']);
    if is_plain_path && nix::unistd::access(first.as_str(), nix::unistd::AccessFlags::X_OK).is_err() {
        return Err(format!("{first} does not exist, or is not executable"));
    }
    Ok(())
}

fn may_be_file(path: &Path) -> bool {
    match path.metadata() {
        Ok(stat) => stat.is_file(),
        Err(error) => Shortage::of(&error).is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing_in(script: &str) -> Option<String> {
        missing(script, Some("/usr/bin:/bin"), Path::new("/"), true)
    }

    #[test]
    fn a_first_word_that_is_nowhere_is_missing() {
        for script in ["nonesuch", " nonesuch -q", "A=1 B='x y' nonesuch", "nonesuch&&true", "'nonesuch' | cat"] {
            assert_eq!(missing_in(script).as_deref(), Some("nonesuch"), "{script}");
        }
    }

    #[test]
    fn anything_less_certain_is_an_ordinary_failure() {
        for script in [
            "",
            "./nonesuch",
            "sh nonesuch",
            "exit 127",
            "cd a && nonesuch",
            "PATH=bin nonesuch",
            "$TOOL",
            "f () { x; }; f",
            "A=$(echo nonesuch x)",
            "2>&1 ./a",
            "source env.sh && nonesuch",
            "[[ -f a ]] && nonesuch",
            "function f { x; }; f",
        ] {
            assert_eq!(missing_in(script), None, "{script}");
        }
    }
}
