//! A user as `--add-scram` gives it: `SCRAM-SHA-256=[name=admin,password=...]`.

use std::collections::BTreeMap;

use base64::prelude::*;
use corelane_protocol::Uuid;
use corelane_quorum::scram::ScramChange;

use super::{ITERATIONS, credential_from_salted, key_bytes, printable, salt_password};
use crate::security::sasl::Mechanism;

/// `random` makes the salt, unless the text has one. The error quotes nothing of the text.
pub(crate) fn parse_first_user(text: &str, random: Uuid) -> Result<ScramChange, &'static str> {
    const FORM: &str = "write it as SCRAM-SHA-256=[name=NAME,password=PASSWORD]";
    let (mechanism, list) = text.trim().split_once('=').ok_or(FORM)?;
    let Some(Mechanism::Scram(hash)) = Mechanism::named(mechanism) else {
        return Err("the mechanism must be SCRAM-SHA-256 or SCRAM-SHA-512");
    };
    let list = list.strip_prefix('[').and_then(|list| list.strip_suffix(']')).ok_or(FORM)?;
    let fields = list.split(',').map(|field| {
        let (key, value) = field.trim().split_once('=')?;
        let unquoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
        Some((key, unquoted.unwrap_or(value)))
    });
    let mut fields: BTreeMap<_, _> = fields.collect::<Option<_>>().ok_or(FORM)?;
    let [name, password, iterations, salt, salted] =
        ["name", "password", "iterations", "salt", "saltedpassword"]
            .map(|key| fields.remove(key).filter(|value| !value.is_empty()));
    if !fields.is_empty() {
        return Err("it takes only name, password, iterations, salt and saltedpassword");
    }

    let iterations = iterations.map_or(Some(*ITERATIONS.start()), |it| it.parse().ok());
    let iterations = iterations.filter(|count| ITERATIONS.contains(count));
    let iterations = iterations.ok_or("iterations must be from 4096 to 16384")?;
    let [salt, salted] = [salt, salted].map(|value| {
        let decoded = value.map(|value| BASE64_STANDARD.decode(value)).transpose();
        decoded.map_err(|_| "salt and saltedpassword must be in base64")
    });
    let (salt, salted) = match (password, salt?, salted?) {
        (Some(password), salt, None) => {
            let salt = salt.unwrap_or_else(|| printable(random.0).into_bytes());
            let salted = salt_password(hash, password, &salt, iterations);
            (salt, salted)
        }
        (None, Some(salt), Some(salted)) if salted.len() == key_bytes(hash) => (salt, salted),
        _ => return Err("give either password, or salt and this mechanism's saltedpassword"),
    };
    let credential = Some(credential_from_salted(hash, &salted, salt, iterations));
    Ok(ScramChange { user: name.ok_or(FORM)?.to_owned(), hash, credential })
}

#[cfg(test)]
mod tests {
    use corelane_quorum::scram::ScramHash;

    use super::*;

    fn parse(list: &str) -> Result<ScramChange, &'static str> {
        parse_first_user(&format!("SCRAM-SHA-512=[{list}]"), Uuid([1; 16]))
    }

    #[test]
    fn a_password_and_its_salted_form_give_the_same_credential() {
        let salted = BASE64_STANDARD.encode(salt_password(ScramHash::Sha512, "p=q", b"abc", 5000));
        let user = parse("name=a, password=\"p=q\",salt=YWJj,iterations=5000").unwrap();

        let same = parse(&format!("name=a,salt=YWJj,saltedpassword={salted},iterations=5000"));
        assert_eq!(same, Ok(user));
    }

    #[test]
    fn what_could_never_log_in_is_refused() {
        for list in [
            "password=p",
            "name=a",
            "name=a,password=",
            "name=a,password=p,iterations=4095",
            "name=a,password=p,colour=red",
            "name=a,password=p,salt=!",
            "name=a,salt=YWJj,saltedpassword=YWJj",
        ] {
            assert!(parse(list).is_err(), "{list}");
        }
    }
}
