//! One line of a case.

use anyhow::{Context, Result, bail};
use serde_json::Value;

/// The connection of steps that name none. Its user may do everything.
const MAIN_CONNECTION: &str = "main";

#[derive(Clone)]
pub struct Step {
    pub text: String,
    /// Otherwise an error from Kafka shows that the case is not testing what it means to.
    pub may_fail: bool,
    pub connection: String,
    pub action: Action,
    /// Variables, and the expression or the path in the reply that each is set from.
    pub captures: Vec<(String, String)>,
}

#[derive(Clone)]
pub enum Action {
    Send(Request),
    /// Reads the reply to a request that was sent ahead.
    Await,
    Let,
    StartSecondNode,
    StopSecondNode,
}

#[derive(Clone)]
pub struct Request {
    pub api: String,
    pub version: Option<i16>,
    pub body: Value,
    pub sending: Sending,
}

#[derive(Clone, PartialEq)]
pub enum Sending {
    Once,
    /// Without waiting for the reply.
    Ahead,
    /// Without its last byte.
    Cut,
    Until {
        path: String,
        expected: String,
    },
}

impl Step {
    pub fn parse(line: &str) -> Result<Self> {
        let (command, captures) = line.split_once("->").unwrap_or((line, ""));
        let (head, body) = command.split_at(command.find('{').unwrap_or(command.len()));
        let mut words = head.split_whitespace().peekable();
        let may_fail = words.next_if_eq(&"?").is_some();
        let connection = words.next_if(|word| word.ends_with('>')).unwrap_or(MAIN_CONNECTION);
        let action = match words.collect::<Vec<_>>()[..] {
            ["await"] => Action::Await,
            ["let"] => Action::Let,
            ["start", "second"] => Action::StartSecondNode,
            ["stop", "second"] => Action::StopSecondNode,
            ["ahead", api] => request(api, body, Sending::Ahead)?,
            ["cut", api] => request(api, body, Sending::Cut)?,
            ["until", condition, api] => {
                let (path, expected) = assignment(condition)?;
                request(api, body, Sending::Until { path, expected })?
            }
            [api] => request(api, body, Sending::Once)?,
            _ => bail!("`{head}` is no step"),
        };
        Ok(Self {
            text: line.to_owned(),
            may_fail,
            connection: connection.trim_end_matches('>').to_owned(),
            action,
            captures: captures.split_whitespace().map(assignment).collect::<Result<_>>()?,
        })
    }

    /// The same request from a user without rights, where that makes sense.
    pub fn without_rights(&self) -> Option<Self> {
        let Action::Send(request) = &self.action else { return None };
        let is_plain = self.connection == MAIN_CONNECTION && request.sending == Sending::Once;
        (is_plain && !request.api.starts_with("Sasl")).then(|| Self {
            text: format!("nobody> {}", self.text.trim_start_matches("? ")),
            may_fail: true,
            connection: "nobody".to_owned(),
            action: self.action.clone(),
            captures: Vec::new(),
        })
    }
}

fn request(word: &str, body: &str, sending: Sending) -> Result<Action> {
    let (api, version) = match word.split_once('@') {
        Some((api, version)) => (api, Some(version.parse()?)),
        None => (word, None),
    };
    let body = serde_norway::from_str(body)?;
    Ok(Action::Send(Request { api: api.to_owned(), version, body, sending }))
}

fn assignment(word: &str) -> Result<(String, String)> {
    let (left, right) = word.split_once('=').with_context(|| format!("`{word}` lacks a `=`"))?;
    Ok((left.to_owned(), right.to_owned()))
}
