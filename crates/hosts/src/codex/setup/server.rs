//! A Codex to ask about hooks: the running daemon, or else an app-server started for the purpose.

use std::{path::Path, process::Stdio, rc::Rc, time::Duration};

use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdout, Command},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::{
    codex::{
        Config,
        replies::{Complaint, Incoming, Page},
        rpc::{self, Rpc},
    },
    json::known_items,
    lines::{self, MAX_LINE_BYTES},
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_COMPLAINT_BYTES: u64 = 1024;
const RESTART: &str = "restart it with `codex app-server daemon restart`";

/// One folder's entry in the result of `hooks/list`.
#[derive(Deserialize)]
struct FolderHooks {
    #[serde(default, deserialize_with = "known_items")]
    hooks: Vec<Hook>,
    #[serde(default, deserialize_with = "known_items")]
    errors: Vec<Complaint>,
    #[serde(default, deserialize_with = "known_items")]
    warnings: Vec<Complaint>,
}

/// The hooks that Codex has read.
#[derive(Default)]
pub(super) struct Listing {
    pub hooks: Vec<Hook>,
    /// Codex's errors and warnings about the hooks that it read.
    pub complaints: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Hook {
    pub key: String,
    pub command: Option<String>,
    pub current_hash: String,
    pub enabled: bool,
}

pub(super) enum Server {
    Daemon(Rc<Rpc>),
    Own(Box<OwnServer>),
}

impl Server {
    pub(super) async fn daemon(config: &Config) -> Result<Option<Self>, String> {
        if rpc::dial(&config.home).await.is_err() {
            return Ok(None);
        }
        let rpc = Rpc::connect(&config.home, |_| {}).await.map_err(|error| format!("{error}; {RESTART}"))?;
        Ok(Some(Self::Daemon(rpc)))
    }

    pub(super) async fn start(config: &Config) -> Result<Self, String> {
        let mut own = OwnServer::spawn(&config.find_program(None)?, &config.home)?;
        own.call("initialize", rpc::greeting()).await?;
        own.write(&json!({"method": "initialized"})).await;
        Ok(Self::Own(Box::new(own)))
    }

    pub(super) fn is_daemon(&self) -> bool {
        matches!(self, Self::Daemon(_))
    }

    pub(super) async fn hooks(&mut self, folder: &Path) -> Result<Listing, String> {
        let answer = self.call("hooks/list", json!({"cwds": [folder.to_string_lossy()]})).await?;
        let folders: Page<FolderHooks> = rpc::parse_result("hooks/list", answer).map_err(|error| error.to_string())?;
        let Some(FolderHooks { hooks, errors, warnings }) = folders.data.into_iter().next() else {
            return Ok(Listing::default());
        };
        Ok(Listing { hooks, complaints: errors.into_iter().chain(warnings).map(Complaint::into_text).collect() })
    }

    /// Brings the file's hooks and servers to the threads that are already running.
    pub(super) async fn reload(&mut self) -> Result<(), String> {
        self.call("config/batchWrite", json!({"edits": [], "reloadUserConfig": true})).await?;
        self.call("config/mcpServer/reload", Value::Null).await?;
        Ok(())
    }

    pub(super) async fn close(self) {
        match self {
            Self::Daemon(rpc) => rpc.close(),
            Self::Own(mut own) => own.end().await,
        }
    }

    async fn call(&mut self, method: &str, parameters: Value) -> Result<Value, String> {
        match self {
            Self::Daemon(rpc) => rpc.call(method, parameters).await.map_err(|error| format!("{error}; {RESTART}")),
            Self::Own(own) => own.call(method, parameters).await,
        }
    }
}

pub(super) struct OwnServer {
    child: Child,
    output: FramedRead<ChildStdout, AnyDelimiterCodec>,
    last_words: JoinHandle<String>,
    last_id: u64,
}

impl OwnServer {
    fn spawn(program: &Path, home: &Path) -> Result<Self, String> {
        let failed = |cause: String| format!("cannot run {}: {cause}; see that Codex is installed", program.display());
        let mut command = Command::new(program);
        command.arg("app-server").env("CODEX_HOME", home).env("NO_COLOR", "1").kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| failed(error.to_string()))?;
        let (output, errors) = child.stdout.take().zip(child.stderr.take()).ok_or_else(|| failed("no pipes".into()))?;
        let last_words = tokio::task::spawn_local(last_line(errors));
        Ok(Self { child, output: lines::of_stream(output, MAX_LINE_BYTES), last_words, last_id: 0 })
    }

    /// A write that fails shows as the answer that does not come.
    async fn write(&mut self, message: &Value) {
        if let Some(input) = &mut self.child.stdin {
            input.write_all(format!("{message}\n").as_bytes()).await.ok();
        }
    }

    async fn call(&mut self, method: &str, parameters: Value) -> Result<Value, String> {
        self.last_id += 1;
        self.write(&json!({"id": self.last_id, "method": method, "params": parameters})).await;
        let cause = match timeout(ANSWER_TIMEOUT, self.answer()).await {
            Ok(Some(answer)) => match answer.into_result() {
                Ok(result) => return Ok(result),
                Err(message) => format!("refused {method} ({message})"),
            },
            Ok(None) => {
                self.end().await;
                match timeout(EXIT_TIMEOUT, &mut self.last_words).await {
                    Ok(Ok(words)) if !words.is_empty() => format!("ended without an answer ({words})"),
                    _ => "ended without an answer".into(),
                }
            }
            Err(_) => format!("did not answer within {} s", ANSWER_TIMEOUT.as_secs()),
        };
        self.end().await;
        Err(format!("`codex app-server` {cause}; see that `codex` starts and is up to date, then run setup again"))
    }

    async fn answer(&mut self) -> Option<Incoming> {
        loop {
            let line = self.output.next().await?.ok()?;
            if let Ok(message) = serde_json::from_slice::<Incoming>(&line)
                && message.reply_to() == Some(self.last_id)
            {
                return Some(message);
            }
        }
    }

    /// The end of its input comes first, because a kill would stop only npm's launcher and not the server under it.
    async fn end(&mut self) {
        self.child.stdin = None;
        if timeout(EXIT_TIMEOUT, self.child.wait()).await.is_err() {
            self.child.kill().await.ok();
        }
    }
}

async fn last_line(stream: impl AsyncRead + Unpin) -> String {
    let (mut stream, mut last, mut line) = (BufReader::new(stream), String::new(), Vec::new());
    while (&mut stream).take(MAX_COMPLAINT_BYTES).read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
        if !line.trim_ascii().is_empty() {
            last = String::from_utf8_lossy(line.trim_ascii()).replace(char::is_control, " ");
        }
        line.clear();
    }
    last
}
