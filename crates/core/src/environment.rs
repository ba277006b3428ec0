//! Keeps secrets out of the environment that is stored for a check.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const SECRET_WORDS: [&str; 8] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL", "PASSWD", "APIKEY", "PGPASSWORD"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    pub withheld: Vec<String>,
}

impl Environment {
    /// `variables` without those that look secret, except the `allowed` names.
    pub fn filtered(variables: impl IntoIterator<Item = (String, String)>, allowed: &[String]) -> Self {
        let (variables, withheld): (BTreeMap<_, _>, BTreeMap<_, _>) = variables
            .into_iter()
            .partition(|(name, value)| allowed.contains(name) || !(is_secret_name(name) || holds_password(value)));
        Self { variables, withheld: withheld.into_keys().collect() }
    }

    /// Takes the values of these variables from an earlier environment, where that has them.
    pub fn keep_from<'a>(&mut self, earlier: &Self, names: impl IntoIterator<Item = &'a String>) {
        for name in names {
            if let Some(value) = earlier.variables.get(name) {
                self.variables.insert(name.clone(), value.clone());
                self.withheld.retain(|withheld| withheld != name);
            }
        }
    }
}

fn is_secret_name(name: &str) -> bool {
    // `apiKey` is two words, as `API_KEY` is.
    let mut spaced = String::new();
    let mut after_lowercase = false;
    for c in name.chars() {
        if after_lowercase && c.is_ascii_uppercase() {
            spaced.push('_');
        }
        after_lowercase = c.is_ascii_lowercase();
        spaced.push(c.to_ascii_uppercase());
    }
    let mut words = spaced.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| SECRET_WORDS.contains(&word.strip_suffix('S').unwrap_or(word)))
}

/// `user:password@`, as in a URL or a connection string. A `PATH` with `/opt/node@20` in it is not one.
fn holds_password(value: &str) -> bool {
    value.split_whitespace().any(|word| {
        word.match_indices('@').any(|(at, _)| {
            let before = &word[..at];
            let login = before.rsplit_once("://").map_or(before, |(_, login)| login);
            login.split_once(':').is_some_and(|(user, password)| {
                !user.contains('/') && !password.is_empty() && !password.starts_with('/')
            })
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn withheld(name: &str, value: &str) -> bool {
        Environment::filtered([(name.into(), value.into())], &[]).variables.is_empty()
    }

    #[test]
    fn secret_names_are_whole_words() {
        for name in ["OPENAI_API_KEY", "gh_token", "AWS_SECRET_ACCESS_KEY", "PASSWORD", "X_CREDENTIALS", "npmToken"] {
            assert!(withheld(name, "x"), "{name}");
        }
        for name in ["KEYBOARD", "MONKEY", "TOKENIZERS_PARALLELISM", "PATH", "PWD"] {
            assert!(!withheld(name, "x"), "{name}");
        }
    }

    #[test]
    fn values_with_a_password_are_withheld() {
        for value in ["postgres://ann:pw@db/x", "redis://:pw@db", "ann:p/w@tcp(db)/x", "-u https://a:b@c"] {
            assert!(withheld("URL", value), "{value}");
        }
        for value in ["/bin:/opt/node@20/bin", "ssh://git@host:22/x", "git@host:a/b", "ann@example.com"] {
            assert!(!withheld("URL", value), "{value}");
        }
    }

    #[test]
    fn an_allowed_name_passes_and_the_rest_are_listed() {
        let variables = [("A_KEY".into(), "1".into()), ("B_KEY".into(), "2".into())];
        let environment = Environment::filtered(variables, &["A_KEY".into()]);
        assert_eq!(environment.variables.into_keys().collect::<Vec<_>>(), ["A_KEY"]);
        assert_eq!(environment.withheld, ["B_KEY"]);
    }
}
