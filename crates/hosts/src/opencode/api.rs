//! Finds OpenCode's server, makes sure that it is a 2.x one, and calls it.

use std::{fmt, fs::File, io::Read, path::Path, time::Duration};

use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::Config;
use crate::driver::Undelivered;

const ANSWERS_WITHIN: Duration = Duration::from_secs(7);
/// A page of a transcript holds its attachments.
const MAX_ANSWER_BYTES: usize = 128 * 1024 * 1024;
const MAX_SERVICE_FILE_BYTES: u64 = 64 * 1024;
const MAX_EXPLANATION_BYTES: usize = 200;
const USER: &str = "opencode";

#[derive(Debug)]
pub(super) enum Error {
    /// Nothing can be asked of the server now.
    Away(String),
    NoSession,
    NoMessage,
    /// The server is there, and this one call failed.
    Refused(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Away(why) | Self::Refused(why) => f.write_str(why),
            Self::NoSession => f.write_str("OpenCode has no such session"),
            Self::NoMessage => f.write_str("OpenCode has no such message"),
        }
    }
}

impl From<Error> for Undelivered {
    fn from(error: Error) -> Self {
        match error {
            Error::NoSession => Self::Never(error.to_string()),
            _ => Self::Later(error.to_string()),
        }
    }
}

#[derive(Deserialize)]
struct ServiceFile {
    url: String,
    pid: u64,
    password: Option<String>,
}

pub(super) struct Api {
    client: Client,
    url: Url,
    password: Option<String>,
    /// Tells one run of the server from the next.
    pub pid: u64,
    pub version: String,
}

impl Api {
    pub(super) async fn connect(config: &Config) -> Result<Self, Error> {
        let (url, password, pid) = match config {
            Config::Service(path) => read_service_file(path).map(|file| (file.url, file.password, Some(file.pid)))?,
            Config::Url { url, password_env: None } => (url.clone(), None, None),
            Config::Url { url, password_env: Some(name) } => {
                let unset = |_| Error::Away(format!("{name}, its `password_env`, is not set for lookout's service"));
                (url.clone(), Some(std::env::var(name).map_err(unset)?), None)
            }
        };
        let url = parse_url(&url).map_err(|why| Error::Away(format!("its address {why}")))?;
        let client =
            lookout_http::client(&url).map_err(|error| Error::Away(format!("cannot make an HTTP client: {error}")))?;
        let mut api = Self { client, url, password, pid: 0, version: String::new() };
        let info = match api.get(&["api", "info"], &[]).await {
            Err(away @ Error::Away(_)) => return Err(away),
            info => info.unwrap_or_default(),
        };
        let (Some(version), Some(running)) = (info["version"].as_str(), info["pid"].as_u64()) else {
            return Err(api.what_else_it_is().await);
        };
        if version.starts_with("1.") {
            return Err(api.too_old(version));
        }
        if pid.is_some_and(|pid| pid != running) {
            return Err(Error::Away(format!("its service file was left by another server than {}", api.address())));
        }
        (api.pid, api.version) = (running, brief(version));
        Ok(api)
    }

    /// A 1.x server answers every route that it does not know with its web page.
    async fn what_else_it_is(&self) -> Error {
        match self.get(&["global", "health"], &[]).await.unwrap_or_default()["version"].as_str() {
            Some(version) => self.too_old(version),
            None => Error::Away(format!("{} does not answer as OpenCode 2 does", self.address())),
        }
    }

    fn too_old(&self, version: &str) -> Error {
        Error::Away(format!(
            "{} is OpenCode {}, and lookout does not work with 1.x; install OpenCode 2 (npm: @opencode/cli)",
            self.address(),
            brief(version)
        ))
    }

    pub(super) fn address(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub(super) async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Error> {
        self.call(self.request(Method::GET, path, query)).await
    }

    pub(super) async fn post(&self, path: &[&str], query: &[(&str, &str)], body: &Value) -> Result<Value, Error> {
        self.call(self.request(Method::POST, path, query).json(body)).await
    }

    pub(super) async fn delete(&self, path: &[&str]) -> Result<(), Error> {
        self.call(self.request(Method::DELETE, path, &[])).await.map(drop)
    }

    /// The `data` of something that belongs to a session.
    pub(super) async fn of_session(&self, session: &str, rest: &[&str]) -> Result<Value, Error> {
        Ok(data(self.get(&[&["api", "session", session], rest].concat(), &[]).await?))
    }

    pub(super) async fn events(&self) -> Result<Response, Error> {
        let sent = tokio::time::timeout(ANSWERS_WITHIN, self.request(Method::GET, &["api", "event"], &[]).send()).await;
        sent.map_err(|_| self.silent())?.and_then(Response::error_for_status).map_err(|_| self.silent())
    }

    fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let request = self.client.request(method, url).query(query);
        match &self.password {
            Some(password) => request.basic_auth(USER, Some(password)),
            None => request,
        }
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, Error> {
        let mut response = request.timeout(ANSWERS_WITHIN).send().await.map_err(|_| self.silent())?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|_| self.silent())? {
            if bytes.len() + chunk.len() > MAX_ANSWER_BYTES {
                return Err(Error::Refused(format!("OpenCode's answer is over {} MiB", MAX_ANSWER_BYTES >> 20)));
            }
            bytes.extend_from_slice(&chunk);
        }
        let body = if bytes.is_empty() { Ok(Value::Null) } else { serde_json::from_slice::<Value>(&bytes) };
        let status = response.status();
        if status.is_success() {
            return body.map_err(|_| Error::Refused("OpenCode's answer is not JSON".into()));
        }
        let body = body.unwrap_or_default();
        // A bare 404 may be a proxy's, or that of a route that has moved, and must not end a goal.
        Err(match (status, body["_tag"].as_str()) {
            (StatusCode::NOT_FOUND, Some("SessionNotFoundError")) => Error::NoSession,
            (StatusCode::NOT_FOUND, Some("MessageNotFoundError")) => Error::NoMessage,
            (StatusCode::UNAUTHORIZED, _) => Error::Away(format!("{} refuses lookout's password", self.address())),
            (StatusCode::SERVICE_UNAVAILABLE, _) => self.silent(),
            _ => Error::Refused(format!("OpenCode answers {status} {}", brief(body["message"].as_str().unwrap_or("")))),
        })
    }

    fn silent(&self) -> Error {
        Error::Away(format!("OpenCode does not answer at {}; lookout attaches when it does", self.address()))
    }
}

/// The error is worded to follow the address's name.
pub fn parse_url(text: &str) -> Result<Url, &'static str> {
    match Url::parse(text) {
        Ok(url) if url.password().is_some() => Err("holds a password; name a variable in `password_env` instead"),
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url),
        _ => Err("must be like http://127.0.0.1:4096"),
    }
}

/// Most answers are wrapped.
pub(super) fn data(mut answer: Value) -> Value {
    answer.get_mut("data").map(Value::take).unwrap_or_default()
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn brief(text: &str) -> String {
    lookout_core::text::one_line(text, MAX_EXPLANATION_BYTES)
}

fn read_service_file(path: &Path) -> Result<ServiceFile, Error> {
    let shown = path.display();
    if !path.is_file() {
        return Err(Error::Away(format!("no service file at {shown}; lookout attaches when `opencode` 2 starts")));
    }
    let unusable = |why: String| Error::Away(format!("cannot use {shown}: {why}"));
    let text = File::open(path).and_then(|file| std::io::read_to_string(file.take(MAX_SERVICE_FILE_BYTES)));
    // The parser's own message could quote the password.
    serde_json::from_str(&text.map_err(|error| unusable(error.to_string()))?)
        .map_err(|_| unusable("it does not give a `url` and a `pid`".into()))
}
