//! Where the checks of a session run. A hook's `cwd` follows every `cd` of the agent, and the check must not.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

/// The `.git` file of a worktree is one line.
const MAX_GIT_FILE_BYTES: u64 = 4096;

/// `project`, unless `cwd` is in another worktree of its repository. Then it is that worktree's root.
pub(super) fn choose(project: &str, cwd: Option<&str>) -> String {
    let (here, home) = (cwd.and_then(|cwd| worktree(Path::new(cwd))), worktree(Path::new(project)));
    match here.zip(home) {
        Some((here, home)) if here.root != home.root && here.repository == home.repository => {
            here.root.to_string_lossy().into()
        }
        _ => project.into(),
    }
}

struct Worktree {
    root: PathBuf,
    /// The `.git` folder that all worktrees of a repository share.
    repository: PathBuf,
}

fn worktree(folder: &Path) -> Option<Worktree> {
    let folder = folder.canonicalize().ok()?;
    let root = folder.ancestors().find(|folder| folder.join(".git").exists())?;
    let mut repository = root.join(".git");
    if repository.is_file() {
        let mut line = String::new();
        File::open(&repository).ok()?.take(MAX_GIT_FILE_BYTES).read_to_string(&mut line).ok()?;
        repository = root.join(line.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
        // A submodule has such a file too, but it leads to a repository of its own.
        if let Some(worktrees) = repository.parent().filter(|parent| parent.ends_with("worktrees")) {
            repository = worktrees.parent()?.into();
        }
    }
    Some(Worktree { root: root.into(), repository })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_another_worktree_of_the_same_repository_moves_the_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |path: &str| scratch.path().canonicalize().unwrap().join(path).to_string_lossy().into_owned();
        for folder in
            ["shop/.git/worktrees/tax", "shop/.git/modules/lib", "shop/api", "shop/lib", "tax/src", "other/.git"]
        {
            fs::create_dir_all(at(folder)).unwrap();
        }
        fs::write(at("tax/.git"), "gitdir: ../shop/.git/worktrees/tax\n").unwrap();
        fs::write(at("shop/lib/.git"), "gitdir: ../.git/modules/lib\n").unwrap();
        for (project, cwd, expected) in [
            ("shop", "shop/api", "shop"),
            ("shop/api", "shop", "shop/api"),
            ("shop", "shop/lib", "shop"),
            ("shop", "other", "shop"),
            ("shop", "gone", "shop"),
            ("shop", "tax/src", "tax"),
            ("tax", "shop/api", "shop"),
        ] {
            assert_eq!(choose(&at(project), Some(&at(cwd))), at(expected), "{project}, {cwd}");
        }
    }
}
