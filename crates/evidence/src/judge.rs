//! Puts one question to the configured judge. The core writes the question and reads the answer.

use std::{
    error::Error,
    time::{Duration, Instant},
};

use lookout_check::{Cancel, Shortage, on_thread};
use lookout_core::{Failure, JudgeAnswer, JudgeFault, JudgePrompt, Spend, text, units};
use reqwest::{Client, StatusCode, Url, header::RETRY_AFTER};
use serde_json::{Map, Value, json};

/// A longer response is an error.
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_ERROR_BYTES: usize = 400;
/// Most servers know only the first name for the limit on output. Some models accept only the second.
const LIMIT_NAMES: [&str; 2] = ["max_tokens", "max_completion_tokens"];

#[derive(Clone, Debug)]
pub struct Judge {
    pub source: Source,
    /// For the whole question, a retry included.
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
pub enum Source {
    /// A server with OpenAI's chat completions under `url`.
    Endpoint {
        url: String,
        model: String,
        api_key_env: Option<String>,
        /// For its reasoning and its answer together.
        max_tokens: u32,
        /// More fields of the request.
        options: Map<String, Value>,
    },
    /// A shell command that reads the prompt and prints the answer.
    Command(String),
}

impl Judge {
    /// Dropping the future abandons the request, or stops the command.
    pub async fn ask(&self, prompt: &JudgePrompt) -> JudgeAnswer {
        let answer = match &self.source {
            Source::Endpoint { url, model, api_key_env, max_tokens, options } => {
                match api_key_env.as_deref().map(read_key).transpose() {
                    Ok(key) => {
                        let endpoint = Endpoint { url, model, key: key.as_deref(), max_tokens: *max_tokens, options };
                        endpoint.ask(prompt, self.timeout).await
                    }
                    Err(why) => Err(JudgeFault::Unusable(why)),
                }
            }
            Source::Command(script) => ask_command(script.clone(), prompt, self.timeout).await,
        };
        answer.unwrap_or_else(|fault| JudgeAnswer { text: Err(fault), spend: Spend::default() })
    }
}

fn outage(why: impl ToString) -> JudgeFault {
    JudgeFault::Outage { why: why.to_string(), retry_after: None }
}

/// The error does not repeat `name`, in case the key itself was put there.
fn read_key(name: &str) -> Result<String, String> {
    let key = std::env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    key.ok_or_else(|| "the variable that `api_key_env` names is not set in the service's environment".into())
}

async fn ask_command(script: String, prompt: &JudgePrompt, timeout: Duration) -> Result<JudgeAnswer, JudgeFault> {
    struct CancelOnDrop(Cancel);
    impl Drop for CancelOnDrop {
        fn drop(&mut self) {
            self.0.cancel();
        }
    }

    let cancel = Cancel::new().map_err(|error| outage(format!("cannot start the command: {error}")))?;
    let _guard = CancelOnDrop(cancel.clone());
    let (input, began) = (format!("{}\n\n{}\n", prompt.instructions, prompt.case).into_bytes(), Instant::now());
    let fed = on_thread(move || lookout_check::feed(&script, input, timeout, &cancel));
    let text = fed.await.map_err(outage)?;
    let may_pass = |why: &str| began.elapsed() >= timeout || Shortage::named_in(why).is_some();
    let text = text.map_err(|why| if may_pass(&why) { outage(why) } else { JudgeFault::Unusable(why) });
    Ok(JudgeAnswer { text, spend: Spend::default() })
}

struct Endpoint<'a> {
    url: &'a str,
    model: &'a str,
    key: Option<&'a str>,
    max_tokens: u32,
    options: &'a Map<String, Value>,
}

struct Response {
    status: StatusCode,
    retry_after: Option<Duration>,
    body: String,
}

impl Endpoint<'_> {
    async fn ask(&self, prompt: &JudgePrompt, timeout: Duration) -> Result<JudgeAnswer, JudgeFault> {
        let late = |_| Err(outage(format!("no answer within {}", units::duration(timeout))));
        let mut answer = tokio::time::timeout(timeout, self.complete(prompt)).await.unwrap_or_else(late);
        if let Err(JudgeFault::Outage { why, .. } | JudgeFault::Unusable(why)) = &mut answer {
            // The key goes before the cut, which could otherwise leave half of it.
            *why = text::one_line(&self.without_key(why), MAX_ERROR_BYTES);
        }
        answer
    }

    fn without_key(&self, text: &str) -> String {
        self.key.map_or_else(|| text.into(), |key| text.replace(key, "[key]"))
    }

    async fn complete(&self, prompt: &JudgePrompt) -> Result<JudgeAnswer, JudgeFault> {
        let malformed = |error| JudgeFault::Unusable(format!("its url is malformed: {error}"));
        let mut url = Url::parse(self.url).map_err(malformed)?;
        url.set_path(&format!("{}/chat/completions", url.path().trim_end_matches('/')));
        let client = client(url.clone()).await.map_err(outage)?;
        let mut response = self.post(&client, &url, prompt, LIMIT_NAMES[0]).await?;
        if response.status == StatusCode::BAD_REQUEST && LIMIT_NAMES.iter().any(|name| response.body.contains(name)) {
            response = self.post(&client, &url, prompt, LIMIT_NAMES[1]).await?;
        }
        let Response { status, retry_after, body } = response;
        let reply: Value = serde_json::from_str(&body).unwrap_or_default();
        let why = format!("it answered {status}: {}", reply["error"]["message"].as_str().unwrap_or(&body));
        match status {
            // Such an answer tends to quote a part of the key.
            StatusCode::UNAUTHORIZED => Err(JudgeFault::Unusable(format!("it answered {status}: check its key"))),
            _ if status.is_success() && reply["choices"].is_array() => Ok(read_completion(&reply, self.max_tokens)),
            _ if matches!(Failure::of_status(status.as_u16()), Failure::Outage { .. }) => {
                Err(JudgeFault::Outage { why, retry_after })
            }
            _ => Err(JudgeFault::Unusable(why)),
        }
    }

    async fn post(
        &self,
        client: &Client,
        url: &Url,
        prompt: &JudgePrompt,
        limit_name: &str,
    ) -> Result<Response, JudgeFault> {
        let mut question = json!({
            "model": self.model,
            "messages": [
                { "role": "system", "content": prompt.instructions },
                { "role": "user", "content": prompt.case },
            ],
            limit_name: self.max_tokens,
        });
        for (name, value) in self.options.iter().filter(|(name, _)| *name != "messages") {
            question[name] = value.clone();
        }
        let mut request = client.post(url.clone()).json(&question);
        if let Some(key) = self.key {
            request = request.bearer_auth(key);
        }
        let mut response = request.send().await.map_err(|error| outage(explain(error)))?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| outage(explain(error)))? {
            if body.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(JudgeFault::Unusable(format!("its answer is longer than {} MiB", MAX_BODY_BYTES >> 20)));
            }
            body.extend_from_slice(&chunk);
        }
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| read_retry_after(value.to_str().ok()?));
        Ok(Response { status: response.status(), retry_after, body: String::from_utf8_lossy(&body).into() })
    }
}

/// Seconds, or a date.
fn read_retry_after(value: &str) -> Option<Duration> {
    let until_date =
        || jiff::fmt::rfc2822::parse(value).ok()?.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok();
    value.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until_date)
}

/// Built for each question, off the service's loop: that reads the system's certificates, and most goals have no judge.
async fn client(url: Url) -> Result<Client, String> {
    let build = move || lookout_http::client(&url).map_err(explain);
    on_thread(build).await.map_err(|error| error.to_string())?
}

/// The error and its causes, without the URL, which may hold a secret.
fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn read_completion(reply: &Value, max_tokens: u32) -> JudgeAnswer {
    let (choice, usage) = (&reply["choices"][0], &reply["usage"]);
    let said: String = match &choice["message"]["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().into(),
    };
    let text = match said.trim() {
        _ if choice["finish_reason"] == "length" => {
            Err(format!("it was cut off at {max_tokens} tokens; raise `max_tokens` under [judge]"))
        }
        _ if choice["finish_reason"] == "content_filter" => Err("it was cut off by a content filter".into()),
        "" => Err("its answer is empty".into()),
        _ => Ok(said),
    };
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let cached = count(&usage["prompt_tokens_details"]["cached_tokens"]);
    let (input, cost) = (count(&usage["prompt_tokens"]), usage["cost"].as_f64());
    // Some servers count reasoning only in the total.
    let output = count(&usage["completion_tokens"]).max(count(&usage["total_tokens"]).saturating_sub(input));
    JudgeAnswer { text: text.map_err(JudgeFault::Unusable), spend: Spend::new(input, cached, output, cost) }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
        task::JoinHandle,
    };

    use super::*;

    const KEY: &str = "sk-not-a-real-key";
    const PATIENCE: Duration = Duration::from_secs(30);

    /// Gives these answers in turn, and returns the head and body of each request.
    async fn serve(answers: Vec<(u16, String)>) -> (String, JoinHandle<Vec<(String, Value)>>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1/", listener.local_addr().unwrap());
        let server = tokio::spawn(async move {
            let mut requests = Vec::new();
            for (status, answer) in answers {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let mut head = String::new();
                while stream.read_line(&mut head).await.unwrap() > 2 {}
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
                let mut body = vec![0; length.parse().unwrap()];
                stream.read_exact(&mut body).await.unwrap();
                requests.push((head, serde_json::from_slice(&body).unwrap()));
                let _ = stream
                    .write_all(format!("HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{answer}").as_bytes())
                    .await;
            }
            requests
        });
        (url, server)
    }

    fn prompt() -> JudgePrompt {
        JudgePrompt { instructions: "judge", case: "case".into() }
    }

    async fn ask(url: &str, timeout: Duration) -> Result<JudgeAnswer, JudgeFault> {
        let options = &Map::from_iter([("temperature".into(), 0.into())]);
        Endpoint { url, model: "small", key: Some(KEY), max_tokens: 512, options }.ask(&prompt(), timeout).await
    }

    #[tokio::test]
    async fn a_refused_limit_is_renamed_and_usage_is_counted() {
        let completion = json!({
            "choices": [{ "message": { "content": "verdict" } }],
            "usage": { "prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": { "cached_tokens": 40 } },
        });
        let (url, server) = serve(vec![(400, "use max_completion_tokens".into()), (200, completion.to_string())]).await;
        let answer = ask(&url, PATIENCE).await.unwrap();
        assert_eq!((answer.text, answer.spend), (Ok("verdict".into()), Spend::new(100, 40, 7, None)));
        let requests = server.await.unwrap();
        assert!(requests[0].0.starts_with("POST /v1/chat/completions ") && requests[0].0.contains(KEY));
        assert_eq!([&requests[0].1["max_tokens"], &requests[0].1["temperature"]], [512, 0]);
        assert_eq!(
            (&requests[1].1["max_tokens"], &requests[1].1["max_completion_tokens"]),
            (&Value::Null, &json!(512))
        );
    }

    #[tokio::test]
    async fn a_bad_answer_is_one_short_line_without_the_key() {
        for (status, body, expected) in [
            (401, format!("wrong key {}***", &KEY[..9]), "401"),
            (500, format!("no\n{}", KEY.repeat(100)), "500"),
            (403, r#"{"error": {"message": "flagged"}}"#.into(), "flagged"),
            (200, "<html>".into(), "<html>"),
            (200, "x".repeat(MAX_BODY_BYTES + 1), "longer than"),
        ] {
            let fault = ask(&serve(vec![(status, body)]).await.0, PATIENCE).await.unwrap_err();
            assert_eq!(matches!(fault, JudgeFault::Outage { .. }), status == 500);
            let why = fault.to_string();
            assert!(why.contains(expected) && !why.contains("sk-") && !why.contains('\n'), "{why}");
            assert!(why.len() <= MAX_ERROR_BYTES);
        }
    }

    #[tokio::test]
    async fn a_silent_server_times_out() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        assert_eq!(ask(&url, Duration::from_millis(50)).await.unwrap_err(), outage("no answer within 50ms"));
    }

    #[test]
    fn an_answer_that_was_cut_off_is_not_believed_and_its_tokens_still_count() {
        let choice = json!({ "finish_reason": "length", "message": { "content": r#"{"verdict":"done"}"# } });
        let answer = read_completion(&json!({ "choices": [choice], "usage": { "completion_tokens": 512 } }), 512);
        assert_eq!((answer.text.is_err(), answer.spend.tokens), (true, lookout_core::Tokens(512)));
    }
}
