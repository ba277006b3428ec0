//! The user unit.

use etcetera::{BaseStrategy, base_strategy::Xdg};

use super::{Launch, Manager, words};

const UNIT: &str = include_str!("../../../../systemd/lookout.service");

pub(super) fn manager(launch: &Launch) -> Manager {
    // A `$` is expanded in a command's arguments only: not in its program, and not in a variable's value.
    let word =
        |(index, word): (usize, &String)| if index == 0 { quoted(word) } else { quoted(&word.replace('$', "$$")) };
    let command: Vec<String> = launch.words.iter().enumerate().map(word).collect();
    let variables =
        launch.variables.iter().map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))));
    let start = format!("{}ExecStart={}", variables.collect::<String>(), command.join(" "));
    let config = Xdg::new().map(|xdg| xdg.config_dir()).unwrap_or_default();
    Manager {
        file: config.join("systemd/user/lookout.service"),
        contents: UNIT.lines().map(|line| format!("{}\n", if line.starts_with("ExecStart=") { &start } else { line })).collect(),
        start: ["daemon-reload", "enable lookout.service", "restart lookout.service"].map(|step| words(&format!("systemctl --user {step}"))).into(),
        stop: words("systemctl --user disable --now lookout.service"),
        advice: "systemd stops it when you log out. To keep it running overnight, let it linger: `loginctl enable-linger`.\n\
                 Read its log with `journalctl --user -u lookout -f`."
            .into(),
    }
}

fn quoted(text: &str) -> String {
    let escaped = |c: char| match c {
        '\\' | '"' => format!("\\{c}"),
        '%' => "%%".into(),
        c if c.is_ascii_control() => format!("\\x{:02x}", c as u32),
        c => c.into(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}
