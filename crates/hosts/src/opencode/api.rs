//! Finds OpenCode's server, makes sure that it is a 2.x one, and calls it.

use std::{fs::File, io::Read, path::Path, time::Duration};

use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;
use url::Url;

use super::{Config, Server};
use crate::driver::Undelivered;

const ANSWERS_WITHIN: Duration = Duration::from_secs(7);
/// A page of a transcript holds its attachments.
const MAX_ANSWER_BYTES: usize = 128 * 1024 * 1024;
const MAX_SERVICE_FILE_BYTES: u64 = 64 * 1024;
const MAX_EXPLANATION_BYTES: usize = 200;
const USER: &str = "opencode";

/// Why a call gave no result.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    /// Nothing can be asked of the server now.
    #[error("{0}")]
    Away(String),
    #[error("OpenCode has no such session")]
    NoSession,
    #[error("OpenCode has no such message")]
    NoMessage,
    /// The server is there, and this one call failed.
    #[error("{0}")]
    Refused(String),
    #[error("OpenCode answers in a way that lookout does not know: {0}")]
    Malformed(serde_json::Error),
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

/// The answer of `/api/info`.
#[derive(Deserialize)]
struct ServerInfo {
    version: String,
    pid: u64,
}

/// The answer of a 1.x server's `/global/health`.
#[derive(Deserialize)]
struct Health {
    version: String,
}

/// The body of an answer whose status is an error.
#[derive(Default, Deserialize)]
struct ErrorBody {
    #[serde(rename = "_tag")]
    tag: Option<String>,
    message: Option<String>,
}

/// Most answers are wrapped in this.
#[derive(Deserialize)]
pub(super) struct Data<T> {
    pub data: T,
}

/// A client of one run of the server.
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
        let (url, password, pid) = match &config.server {
            Server::Service(path) => read_service_file(path).map(|file| (file.url, file.password, Some(file.pid)))?,
            Server::Url { url, password_env: None } => (url.clone(), None, None),
            Server::Url { url, password_env: Some(name) } => {
                let unset = |_| Error::Away(format!("{name}, its `password_env`, is not set for lookout's service"));
                (url.clone(), Some(std::env::var(name).map_err(unset)?), None)
            }
        };
        let url = parse_url(&url).map_err(|why| Error::Away(format!("its address {why}")))?;
        let client =
            lookout_http::client(&url).map_err(|error| Error::Away(format!("cannot make an HTTP client: {error}")))?;
        let mut api = Self { client, url, password, pid: 0, version: String::new() };
        let ServerInfo { version, pid: running } = match api.get(&["api", "info"], &[]).await {
            Ok(info) => info,
            Err(away @ Error::Away(_)) => return Err(away),
            Err(_) => return Err(api.what_else_it_is().await),
        };
        if version.starts_with("1.") {
            return Err(api.too_old(&version));
        }
        if pid.is_some_and(|pid| pid != running) {
            return Err(Error::Away(format!("its service file was left by another server than {}", api.address())));
        }
        api.pid = running;
        api.version = brief(&version);
        Ok(api)
    }

    /// A 1.x server answers every route that it does not know with its web page.
    async fn what_else_it_is(&self) -> Error {
        match self.get(&["global", "health"], &[]).await {
            Ok(Health { version }) => self.too_old(&version),
            Err(_) => Error::Away(format!("{} does not answer as OpenCode 2 does", self.address())),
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

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> Result<T, Error> {
        self.call(self.request(Method::GET, path, query)).await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        body: &Value,
    ) -> Result<T, Error> {
        self.call(self.request(Method::POST, path, query).json(body)).await
    }

    pub(super) async fn delete(&self, path: &[&str]) -> Result<(), Error> {
        self.call::<IgnoredAny>(self.request(Method::DELETE, path, &[])).await?;
        Ok(())
    }

    /// The `data` of something that belongs to a session.
    pub(super) async fn of_session<T: DeserializeOwned>(&self, session: &str, rest: &[&str]) -> Result<T, Error> {
        Ok(self.get::<Data<T>>(&[&["api", "session", session], rest].concat(), &[]).await?.data)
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

    async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let mut response = request.timeout(ANSWERS_WITHIN).send().await.map_err(|_| self.silent())?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|_| self.silent())? {
            if bytes.len() + chunk.len() > MAX_ANSWER_BYTES {
                return Err(Error::Refused(format!("OpenCode's answer is over {} MiB", MAX_ANSWER_BYTES >> 20)));
            }
            bytes.extend_from_slice(&chunk);
        }
        let status = response.status();
        if status.is_success() {
            return serde_json::from_slice(if bytes.is_empty() { b"null" } else { &bytes }).map_err(Error::Malformed);
        }
        let body: ErrorBody = serde_json::from_slice(&bytes).unwrap_or_default();
        // A bare 404 may be a proxy's, or that of a route that has moved, and must not end a goal.
        Err(match (status, body.tag.as_deref()) {
            (StatusCode::NOT_FOUND, Some("SessionNotFoundError")) => Error::NoSession,
            (StatusCode::NOT_FOUND, Some("MessageNotFoundError")) => Error::NoMessage,
            (StatusCode::UNAUTHORIZED, _) => Error::Away(format!("{} refuses lookout's password", self.address())),
            (StatusCode::SERVICE_UNAVAILABLE, _) => self.silent(),
            _ => Error::Refused(format!("OpenCode answers {status} {}", brief(&body.message.unwrap_or_default()))),
        })
    }

    fn silent(&self) -> Error {
        Error::Away(format!("OpenCode does not answer at {}; lookout attaches when it does", self.address()))
    }
}

/// The error is worded to follow the address's name.
pub(super) fn parse_url(text: &str) -> Result<Url, &'static str> {
    match Url::parse(text) {
        Ok(url) if url.password().is_some() => Err("holds a password; name a variable in `password_env` instead"),
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url),
        _ => Err("must be like http://127.0.0.1:4096"),
    }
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
