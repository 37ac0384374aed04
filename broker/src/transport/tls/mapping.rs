//! `ssl.principal.mapping.rules`: from a certificate's subject to a user's name.

use regex_lite::{Captures, Regex};

#[derive(Debug)]
pub(crate) struct MappingRules(Vec<Rule>);

#[derive(Debug)]
enum Rule {
    Default,
    Replace { pattern: Regex, whole: Regex, replacement: String, case: Option<Case> },
}

#[derive(Clone, Copy, Debug)]
enum Case {
    Lower,
    Upper,
}

impl MappingRules {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (mut rules, mut rest) = (Vec::new(), text);
        loop {
            rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
            if rest.is_empty() {
                return Ok(Self(rules));
            }
            let (rule, after) = parse_rule(rest)?;
            rules.push(rule);
            rest = after;
        }
    }

    /// By the first rule that matches all of `subject`.
    pub(super) fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| match rule {
            Rule::Default => Some(subject.to_owned()),
            Rule::Replace { whole, .. } if !whole.is_match(subject) => None,
            Rule::Replace { pattern, replacement, case, .. } => {
                let name = replace_all(pattern, subject, replacement);
                Some(match case {
                    Some(Case::Lower) => name.to_lowercase(),
                    Some(Case::Upper) => name.to_uppercase(),
                    None => name,
                })
            }
        })
    }
}

fn parse_rule(text: &str) -> Result<(Rule, &str), String> {
    let malformed = || {
        format!(
            "`{text}` is neither DEFAULT nor RULE:pattern/replacement/ with L, U or nothing behind it"
        )
    };
    let (rule, rest) = match text.strip_prefix("DEFAULT") {
        Some(rest) => (Rule::Default, rest),
        None => {
            let (pattern, rest) =
                text.strip_prefix("RULE:").and_then(to_slash).ok_or_else(malformed)?;
            let (replacement, rest) = to_slash(rest).ok_or_else(malformed)?;
            let (case, rest) = match rest.split_at_checked(1) {
                Some(("L", rest)) => (Some(Case::Lower), rest),
                Some(("U", rest)) => (Some(Case::Upper), rest),
                _ => (None, rest),
            };
            let compile = |source: &str| {
                Regex::new(source).map_err(|error| format!("the pattern `{pattern}`: {error}"))
            };
            let (pattern, whole) = (compile(pattern)?, compile(&format!("^(?:{pattern})$"))?);
            (Rule::Replace { pattern, whole, replacement: replacement.to_owned(), case }, rest)
        }
    };
    match rest.trim_start().chars().next() {
        None | Some(',') => Ok((rule, rest)),
        Some(_) => Err(malformed()),
    }
}

/// Splits at the first slash that has no backslash before it.
fn to_slash(text: &str) -> Option<(&str, &str)> {
    let mut characters = text.char_indices();
    loop {
        match characters.next()? {
            (_, '\\') => _ = characters.next(),
            (at, '/') => return Some((&text[..at], &text[at + 1..])),
            _ => {}
        }
    }
}

/// As in Java, an empty match right behind another counts too.
fn replace_all(pattern: &Regex, text: &str, replacement: &str) -> String {
    let (mut result, mut copied, mut from) = (String::new(), 0, 0);
    while from <= text.len()
        && let Some(groups) = pattern.captures_at(text, from)
        && let Some(found) = groups.get(0)
    {
        result += &text[copied..found.start()];
        expand(replacement, &groups, &mut result);
        copied = found.end();
        let next_character = text[copied..].chars().next().map_or(1, char::len_utf8);
        from = copied + if found.is_empty() { next_character } else { 0 };
    }
    result + &text[copied..]
}

/// `$12` is group 12 if there is one, else group 1 and a 2. A group that does not exist stays text.
fn expand(mut replacement: &str, groups: &Captures<'_>, result: &mut String) {
    while let Some(character) = replacement.chars().next() {
        let mut rest = &replacement[character.len_utf8()..];
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let numbered = (1..=digits).rev().find_map(|len| {
            let index = rest[..len].parse().ok().filter(|index| *index < groups.len())?;
            Some((groups.get(index), &rest[len..]))
        });
        let named = rest.strip_prefix('{').and_then(|it| it.split_once('}'));
        match (character, numbered.or(named.map(|(name, after)| (groups.name(name), after)))) {
            ('$', Some((group, after))) => {
                result.push_str(group.map_or("", |group| group.as_str()));
                rest = after;
            }
            ('\\', _) => {
                let mut characters = rest.chars();
                result.extend(characters.next());
                rest = characters.as_str();
            }
            _ => result.push(character),
        }
        replacement = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapped(rules: &str, subject: &str) -> Option<String> {
        MappingRules::parse(rules).unwrap().apply(subject)
    }

    #[test]
    fn the_first_rule_that_matches_the_whole_subject_decides() {
        let rules = "RULE:^CN=(.*?),OU=Services.*$/$1/L, RULE:CN=(.*),OU=(.*)/$1@$2/U ,,DEFAULT";
        assert_eq!(mapped(rules, "CN=Orders,OU=Services,O=Shop").unwrap(), "orders");
        assert_eq!(mapped(rules, "CN=ann,OU=staff").unwrap(), "ANN@STAFF");
        assert_eq!(mapped(rules, "O=x,CN=ann,OU=staff").unwrap(), "O=x,CN=ann,OU=staff");
        assert_eq!(mapped("RULE:CN=a/admin/", "CN=ab"), None);
    }

    #[test]
    fn replacements_follow_java() {
        assert_eq!(mapped(r"RULE:CN=(a)\/(b)/$2\/$12$4\$1/", "CN=a/b").unwrap(), "b/a2$4$1");
        assert_eq!(mapped("RULE:CN=(?<user>.+)/${user}é/", "CN=é").unwrap(), "éé");
        assert_eq!(mapped("RULE:.*/x/", "CN=a").unwrap(), "xx");
    }

    #[test]
    fn a_rule_that_cannot_be_followed_is_refused() {
        for rules in ["default", "DEFAULTS", "RULE:a/b", "RULE:a/b/X", "RULE:(/b/", "RULE:(?=a)/b/"]
        {
            assert!(MappingRules::parse(rules).is_err(), "{rules}");
        }
    }
}
