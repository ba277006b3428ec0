//! The launch agent for macOS, where it has never been run.

use super::{Launch, Manager, words};

const PLIST: &str = include_str!("../../../../systemd/lookout.plist");

pub(super) fn manager(launch: &Launch) -> Manager {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let arguments: String = launch.words.iter().map(|word| string(word)).collect();
    let variables: String =
        launch.variables.iter().map(|(name, value)| format!("<key>{name}</key>{}", string(value))).collect();
    let contents = PLIST
        .replacen("<string>/dev/null</string>", &string(&launch.log.to_string_lossy()), 1)
        .replacen("<dict></dict>", &format!("<dict>{variables}</dict>"), 1)
        .replacen("<string>/usr/local/bin/lookout</string><string>serve</string>", &arguments, 1);
    let file = std::env::home_dir().unwrap_or_default().join("Library/LaunchAgents/lookout.plist");
    let domain = format!("gui/{}", nix::unistd::getuid());
    // Loading an agent that is loaded already is an error.
    let unload_if_loaded = vec!["sh".into(), "-c".into(), format!("launchctl bootout {domain}/lookout || true")];
    let load = [words(&format!("launchctl bootstrap {domain}")), vec![file.to_string_lossy().into()]].concat();
    Manager {
        file,
        contents,
        start: vec![unload_if_loaded, load],
        stop: words(&format!("launchctl bootout {domain}/lookout")),
        advice: format!(
            "It runs while you are logged in and the machine is awake. Its log is {}.",
            launch.log.display()
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_text_in_the_plist() {
        let launch =
            Launch { words: vec!["/a&b/<x>".into()], variables: vec![("PATH", "/bin".into())], log: "/log".into() };
        let plist = manager(&launch).contents;
        assert!(plist.contains("<array><string>/a&amp;b/&lt;x&gt;</string></array>"));
        assert!(
            plist.contains("<dict><key>PATH</key><string>/bin</string></dict>")
                && plist.contains("<string>/log</string>")
        );
    }
}
