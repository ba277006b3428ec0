//! Tells which files look as if they hold secrets, so that they stay on this machine.

use std::path::Path;

const NAME_STARTS: [&str; 7] = [".env", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "service-account", "kubeconfig"];
const NAMES: [&str; 7] = [".netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials", ".dev.vars"];
const EXTENSIONS: [&str; 10] = ["env", "pem", "key", "p12", "pfx", "jks", "keystore", "kdbx", "tfvars", "tfstate"];
const FOLDERS: [&str; 4] = [".ssh", ".aws", ".gnupg", ".secrets"];
/// These count only in data files: `credentials.py` is code.
const WORDS: [&str; 2] = ["secret", "credential"];
const DATA_EXTENSIONS: [&str; 8] = ["", "json", "yaml", "yml", "toml", "ini", "txt", "properties"];

pub fn is_secret_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let names_a_secret = WORDS.iter().any(|word| path.to_string_lossy().to_lowercase().contains(word));
    NAME_STARTS.iter().any(|start| name.starts_with(start))
        || NAMES.contains(&name.as_str())
        || EXTENSIONS.contains(&extension)
        || path.iter().any(|folder| FOLDERS.iter().any(|secret| folder == *secret))
        || (names_a_secret && DATA_EXTENSIONS.contains(&extension))
}

pub fn holds_a_key(text: &str) -> bool {
    text.contains("PRIVATE KEY-----")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_settings_with_secrets_are_told_from_code() {
        for path in
            [".env", "api/.env.local", "prod.env", "tls/server.key", "id_ed25519", "config/Secrets.yml", ".aws/config"]
        {
            assert!(is_secret_name(Path::new(path)), "{path}");
        }
        for path in ["src/credentials.py", "environment.rs", "keyboard.json", "README.md"] {
            assert!(!is_secret_name(Path::new(path)), "{path}");
        }
    }
}
