//! The value of `sasl.jaas.config`: `module flag key="value" ...;`.

use std::{collections::BTreeMap, iter::Peekable, str::Chars};

use super::{Mechanism, SettingError};
use crate::config::Secret;

pub(super) const KEY: &str = "sasl.jaas.config";
const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
const MODULES: [&str; 3] = [
    "org.apache.kafka.common.security.plain.PlainLoginModule",
    "org.apache.kafka.common.security.scram.ScramLoginModule",
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
];

#[derive(Clone, Default)]
pub(super) struct Options(BTreeMap<String, Secret>);

#[derive(PartialEq)]
enum Token {
    Text(String),
    Equals,
    End,
}

pub(super) fn module_of(mechanism: Mechanism) -> &'static str {
    match mechanism {
        Mechanism::Plain => MODULES[0],
        Mechanism::Scram(_) => MODULES[1],
        Mechanism::OauthBearer => MODULES[2],
    }
}

impl Options {
    /// No setting means no options. Any of Kafka's three modules will do, as it does in Java.
    pub(super) fn parse(text: Option<&str>) -> Result<Self, SettingError> {
        let Some(text) = text else { return Ok(Self::default()) };
        tokens(text).and_then(|tokens| Self::read(&tokens)).map_err(|it| SettingError::new(KEY, it))
    }

    fn read(tokens: &[Token]) -> Result<Self, &'static str> {
        let [Token::Text(module), Token::Text(flag), rest @ ..] = tokens else {
            return Err("it must start with a login module and the word required");
        };
        if !MODULES.contains(&module.as_str()) {
            return Err("its login module must be Kafka's PlainLoginModule, ScramLoginModule or \
                        OAuthBearerLoginModule, with its package; no other can run without a JVM");
        }
        if !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
            return Err("the word required must follow the login module");
        }
        let (mut options, mut rest) = (BTreeMap::new(), rest);
        loop {
            match rest {
                [Token::Text(key), Token::Equals, Token::Text(value), later @ ..] => {
                    options.insert(key.clone(), Secret::new(value));
                    rest = later;
                }
                [Token::End] => return Ok(Self(options)),
                [Token::End, ..] => return Err("it must hold one login module, and no more"),
                [] => return Err("it must end with a semicolon, and each line before with a \\"),
                _ => return Err("write each option as key=\"value\""),
            }
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(Secret::expose)
    }

    /// The rest of each key that starts with `prefix`, with its value.
    pub(super) fn with_prefix<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(key, it)| Some((key.strip_prefix(prefix)?, it.expose())))
    }
}

fn tokens(text: &str) -> Result<Vec<Token>, &'static str> {
    let is_word = |c: &char| c.is_alphanumeric() || "-_$.".contains(*c);
    let (mut chars, mut tokens) = (text.chars().peekable(), Vec::new());
    while let Some(first) = chars.next() {
        match first {
            '=' => tokens.push(Token::Equals),
            ';' => tokens.push(Token::End),
            '"' | '\'' => tokens.push(Token::Text(quoted(&mut chars, first)?)),
            '/' if chars.next_if_eq(&'/').is_some() => _ = chars.find(|c| *c == '\n'),
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.find(|c| *c == '*').is_some() && chars.next_if_eq(&'/').is_none() {}
            }
            _ if first.is_whitespace() => {}
            _ if is_word(&first) => {
                let rest = std::iter::from_fn(|| chars.next_if(is_word));
                tokens.push(Token::Text([first].into_iter().chain(rest).collect()));
            }
            _ => return Err("put a key or value in quotes if it has punctuation"),
        }
    }
    Ok(tokens)
}

/// Reads up to the closing quote, with Java's escapes.
fn quoted(chars: &mut Peekable<Chars<'_>>, quote: char) -> Result<String, &'static str> {
    const UNCLOSED: &str = "a quote is not closed";
    let mut text = String::new();
    loop {
        text.push(match chars.next().ok_or(UNCLOSED)? {
            c if c == quote => return Ok(text),
            '\\' => match chars.next().ok_or(UNCLOSED)? {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                first @ '0'..='7' => {
                    let more = std::iter::from_fn(|| chars.next_if(|c| c.is_digit(8)));
                    let digits = [first].into_iter().chain(more.take(1 + usize::from(first < '4')));
                    digits.fold(0, |code, digit| code * 8 + (digit as u8 - b'0')).into()
                }
                other => other,
            },
            other => other,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(rest: &str) -> Result<Options, SettingError> {
        Options::parse(Some(&format!("{} {rest}", MODULES[0])))
    }

    #[test]
    fn options_may_be_bare_quoted_escaped_and_among_comments() {
        let text = r#"REQUIRED a=b-1 /* c="d" **/ "user_x@y" = 'p;="' e="\"\\\t\101\477" ; // f=g"#;
        let options = parse(text).unwrap();

        let all: Vec<_> = options.with_prefix("").collect();
        assert_eq!(all, [("a", "b-1"), ("e", "\"\\\tA'7"), ("user_x@y", "p;=\"")]);
    }

    #[test]
    fn a_mistake_is_named_and_the_text_is_not_quoted() {
        for (text, problem) in [
            ("required password=\"hunter2\"", "semicolon"),
            ("required password=\"hunter2;", "not closed"),
            ("required password hunter2;", "key=\"value\""),
            ("required password=hunter2!;", "in quotes"),
            ("password=hunter2;", "required"),
            ("required; other.Module required password=hunter2;", "one login module"),
        ] {
            let error = parse(text).err().unwrap().to_string();
            assert!(error.contains(problem) && !error.contains("hunter2"), "{text}: {error}");
        }
        let error = Options::parse(Some("com.example.Ldap required;")).err().unwrap();
        assert!(error.problem.contains("JVM"));
    }
}
