//! The stand-in daemon's requests. It knows only long-standing fields, and refuses any other.

use serde_json::{Value, json};

use super::{
    server::Peer,
    store::{Follower, Store},
};

/// Short, so that a few bots take several pages.
const BOTS_PER_PAGE: usize = 3;
const MAX_PROMPT_BYTES: usize = 256 * 1024;
const MAX_TEXT_BYTES: usize = 16 * 1024;

type Answer = Result<Value, Value>;

fn refusal(code: &str) -> Value {
    json!({"error": code, "detail": "said the stand-in"})
}

fn need(holds: bool, code: &str) -> Result<(), Value> {
    if holds { Ok(()) } else { Err(refusal(code)) }
}

fn is_key(value: &Value) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    value.as_str().is_some_and(|key| (1..=128).contains(&key.len()) && key.chars().all(fits))
}

impl Store {
    pub(super) fn answer(&mut self, request: &Value, peer: &Peer) -> Answer {
        let op = request["op"].as_str().unwrap_or_default();
        let (required, optional): (&[&str], &[&str]) = match op {
            "follow" if self.earlier => (&["bot"], &["after"]),
            "follow" => (&["bot"], &["after", "kinds"]),
            "bots" => (&[], &["after", "limit"]),
            "submit" => (&["bot", "request_id", "prompt", "delivery"], &["bot_id", "origin"]),
            "interrupt" => (&["bot", "turn"], &[]),
            "wait" => (&["handles"], &["timeout_ms"]),
            "history_items" => (&["bot", "nodes"], &[]),
            _ => return Err(refusal("invalid_request")),
        };
        let known = [required, optional, &["id", "op"]].concat();
        need(request["id"].is_u64() || request["id"].as_str().is_some_and(|id| id.len() <= 128), "invalid_request")?;
        need(request.as_object().unwrap().keys().all(|key| known.contains(&key.as_str())), "invalid_request")?;
        need(required.iter().all(|key| !request[key].is_null()), "invalid_request")?;
        match op {
            "follow" => return self.follow(request, peer),
            "bots" => return self.list(request),
            "wait" => return self.wait(request),
            _ => need(is_key(&request["bot"]), "invalid_name")?,
        }
        let name = request["bot"].as_str().unwrap();
        let is_meant = |id: u64| request["bot_id"].is_null() || request["bot_id"] == id;
        let bot = self.bots.get(name).filter(|bot| is_meant(bot.id)).ok_or_else(|| refusal("bot_not_found"))?;
        let number = |value: &Value| value.as_u64().ok_or_else(|| refusal("invalid_request"));
        match op {
            "submit" => self.take_submit(name, request),
            "interrupt" => need(self.interrupt(name, number(&request["turn"])?), "turn_not_found").map(|()| json!({})),
            _ => {
                let turn =
                    bot.submissions.get(&number(&request["nodes"][0])?).ok_or_else(|| refusal("invalid_node"))?;
                let part = json!({"type": if self.earlier { "text" } else { "output_text" }, "text": turn.reply});
                Ok(json!({"items": [{"node": request["nodes"][0], "item": {"role": "assistant", "content": [part]}}]}))
            }
        }
    }

    fn follow(&mut self, request: &Value, peer: &Peer) -> Answer {
        need(request["bot"] == "*", "invalid_name")?;
        let (after, kinds) = (request["after"].as_u64().unwrap_or(0), request["kinds"].as_array().cloned());
        need(kinds.as_ref().is_none_or(|kinds| !kinds.is_empty()), "invalid_follow_kinds")?;
        self.followers.iter_mut().for_each(Follower::flush);
        self.followers.retain(|follower| follower.peer.is_open());
        let follower = Follower { peer: peer.clone(), kinds, unsent: Vec::new() };
        if after + 1 < self.pruned_before {
            peer.send(&json!({"event": "pruned", "bot": "*", "before": self.pruned_before, "durable": false}));
        }
        let unread = self.log.iter().filter(|event| event["cursor"].as_u64().unwrap() > after);
        unread.filter(|event| follower.wants(event)).for_each(|event| peer.send(event));
        peer.send(&json!({"event": "follow_live", "bot": "*", "cursor": self.last_cursor.max(after)}));
        self.followers.push(follower);
        Ok(json!({"following": "*"}))
    }

    fn list(&self, request: &Value) -> Answer {
        need(request["limit"].as_u64().is_none_or(|limit| (1..=256).contains(&limit)), "invalid_request")?;
        let after = request["after"].as_str().unwrap_or_default();
        let mut rest = self.bots.iter().filter(|(name, _)| name.as_str() > after).map(|(name, bot)| {
            let mut entry = bot.fields.clone();
            (entry["name"], entry["running_turn"]) = (json!(name), json!(bot.running));
            entry
        });
        let page: Vec<Value> = rest.by_ref().take(BOTS_PER_PAGE).collect();
        Ok(json!({"next_after": rest.next().map(|_| &page[BOTS_PER_PAGE - 1]["name"]), "bots": page}))
    }

    fn wait(&self, request: &Value) -> Answer {
        need(request["timeout_ms"] == 0, "invalid_request")?;
        let (mut results, mut pending) = (json!({}), Vec::new());
        for handle in request["handles"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            let bare = if self.earlier { handle.strip_prefix("turn:") } else { Some(handle) };
            let Some((name, turn)) =
                bare.and_then(|bare| bare.split_once('/')).filter(|(name, _)| is_key(&json!(name)))
            else {
                results[handle] = refusal("invalid_handle");
                continue;
            };
            match self.bots.get(name).and_then(|bot| bot.submissions.get(&turn.parse().ok()?)) {
                None => results[handle] = refusal("turn_not_found"),
                Some(found) if matches!(found.status, "queued" | "running") => pending.push(handle),
                Some(found) => {
                    let text = &found.reply[..found.reply.floor_char_boundary(MAX_TEXT_BYTES)];
                    let is_cut = text.len() < found.reply.len();
                    results[handle] = json!({"status": found.status, "text": text, "text_truncated": is_cut});
                }
            }
        }
        Ok(json!({"results": results, "pending": pending}))
    }

    fn take_submit(&mut self, name: &str, request: &Value) -> Answer {
        need(is_key(&request["request_id"]), "invalid_name")?;
        need(request["origin"].is_null() || is_key(&request["origin"]), "invalid_origin")?;
        need(request["delivery"] == "queue" || request["delivery"] == "steer", "invalid_delivery")?;
        need(request["prompt"].as_str().is_some_and(|prompt| prompt.len() <= MAX_PROMPT_BYTES), "prompt_limit")?;
        let key = if self.earlier { "turn" } else { "message" };
        let mut submissions = self.bots[name].submissions.iter();
        let Some((number, first)) = submissions.find(|(_, first)| first.request["request_id"] == request["request_id"])
        else {
            return Ok(json!({key: self.submit(name, request.clone()), "duplicate": false}));
        };
        match ["prompt", "delivery", "origin"].into_iter().find(|field| first.request[field] != request[field]) {
            Some(field) => Err(json!({"error": "idempotency_conflict", "field": field, key: number})),
            None => Ok(json!({key: number, "duplicate": true, "status": first.status})),
        }
    }
}
