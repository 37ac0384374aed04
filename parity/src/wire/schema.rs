//! The message definitions that Kafka ships in its client jar.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use corelane_bench::kafka::{KafkaJars, VERSION};
use kafka_protocol::messages::ApiKey;
use serde_json::{Value, json};

use super::{ZERO_UUID, snake_case};

const FOLDER_IN_JAR: &str = "common/message";

pub struct Schemas(BTreeMap<String, Message>);

pub(super) struct Message {
    request_key: Option<i16>,
    pub flexible: RangeInclusive<i16>,
    pub fields: Vec<Field>,
}

pub(super) struct Field {
    pub name: String,
    pub kind: Kind,
    pub versions: RangeInclusive<i16>,
    pub nullable: RangeInclusive<i16>,
    pub tag: Option<u64>,
    pub default: Value,
}

pub(super) enum Kind {
    Bool,
    /// With its width in bytes.
    Int(usize),
    Port,
    Float,
    Uuid,
    Text,
    Bytes,
    Records,
    List(Box<Kind>),
    Struct(Vec<Field>),
}

impl Schemas {
    pub fn load(jars: &KafkaJars) -> Result<Self> {
        let jar = jars.class_path().with_file_name(format!("kafka-clients-{VERSION}.jar"));
        let dir = tempfile::tempdir()?;
        let mut unpack = Command::new("jar");
        unpack.arg("xf").arg(&jar).arg(FOLDER_IN_JAR).current_dir(&dir);
        let status = unpack.status().context("cannot run `jar`; install a JDK")?;
        ensure!(status.success(), "cannot unpack {}", jar.display());
        let mut messages = BTreeMap::new();
        for entry in fs::read_dir(dir.path().join(FOLDER_IN_JAR))? {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == "json") {
                let parsed = parse_message(&fs::read_to_string(&path)?);
                messages.extend([parsed.with_context(|| format!("in {}", path.display()))?]);
            }
        }
        Ok(Self(messages))
    }

    pub fn name_of(&self, key: i64) -> Option<&str> {
        let has_key = |message: &Message| message.request_key.map(i64::from) == Some(key);
        self.0.iter().find(|(_, message)| has_key(message))?.0.strip_suffix("Request")
    }

    pub(super) fn key_of(&self, api: &str) -> Result<ApiKey> {
        let key = self.message(&format!("{api}Request"))?.request_key;
        key.and_then(|key| key.try_into().ok()).with_context(|| format!("{api} has no key"))
    }

    pub(super) fn message(&self, name: &str) -> Result<&Message> {
        self.0.get(name).with_context(|| format!("Kafka has no message called {name}"))
    }
}

fn parse_message(text: &str) -> Result<(String, Message)> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let spec: Value = serde_json::from_str(&lines.collect::<String>())?;
    let message = Message {
        request_key: spec["apiKey"]
            .as_i64()
            .filter(|_| spec["type"] == "request")
            .map(|it| it as _),
        flexible: parse_versions(&spec["flexibleVersions"])?,
        fields: parse_fields(&spec["fields"], &spec["commonStructs"])?,
    };
    Ok((spec["name"].as_str().context("a message without a name")?.to_owned(), message))
}

fn parse_versions(spec: &Value) -> Result<RangeInclusive<i16>> {
    let Some(text) = spec.as_str().filter(|text| *text != "none") else { return Ok(-1..=-1) };
    if let Some(first) = text.strip_suffix('+') {
        return Ok(first.parse()?..=i16::MAX);
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Ok(first.parse()?..=last.parse()?)
}

fn parse_fields(specs: &Value, shared: &Value) -> Result<Vec<Field>> {
    let parse_field = |spec: &Value| {
        let kind = parse_kind(spec["type"].as_str().unwrap_or_default(), spec, shared)?;
        Ok(Field {
            name: snake_case(spec["name"].as_str().context("a field without a name")?),
            versions: parse_versions(&spec["versions"])?,
            nullable: parse_versions(&spec["nullableVersions"])?,
            tag: spec["tag"].as_u64().or_else(|| spec["tag"].as_str()?.parse().ok()),
            default: parse_default(&spec["default"], &kind)?,
            kind,
        })
    };
    specs.as_array().into_iter().flatten().map(parse_field).collect()
}

fn parse_kind(name: &str, spec: &Value, shared: &Value) -> Result<Kind> {
    if let Some(element) = name.strip_prefix("[]") {
        return Ok(Kind::List(parse_kind(element, spec, shared)?.into()));
    }
    Ok(match name {
        "bool" => Kind::Bool,
        "int8" => Kind::Int(1),
        "int16" => Kind::Int(2),
        "int32" => Kind::Int(4),
        "int64" => Kind::Int(8),
        "uint16" => Kind::Port,
        "float64" => Kind::Float,
        "uuid" => Kind::Uuid,
        "string" => Kind::Text,
        "bytes" => Kind::Bytes,
        "records" => Kind::Records,
        _ if spec["fields"].is_array() => Kind::Struct(parse_fields(&spec["fields"], shared)?),
        _ => match shared.as_array().into_iter().flatten().find(|it| it["name"] == name) {
            Some(common) => Kind::Struct(parse_fields(&common["fields"], shared)?),
            None => bail!("unknown type `{name}`"),
        },
    })
}

fn parse_default(spec: &Value, kind: &Kind) -> Result<Value> {
    Ok(match (spec.as_str(), kind) {
        (Some(""), _) => json!(""),
        (Some(text), _) => match text.strip_prefix("0x") {
            Some(hex) => i64::from_str_radix(hex, 16)?.into(),
            None => serde_json::from_str(text)?,
        },
        _ if !spec.is_null() => spec.clone(),
        (_, Kind::Bool) => json!(false),
        (_, Kind::Int(_) | Kind::Port | Kind::Float) => json!(0),
        (_, Kind::Uuid) => json!(ZERO_UUID),
        (_, Kind::Text | Kind::Bytes) => json!(""),
        (_, Kind::Records) => Value::Null,
        (_, Kind::List(_)) => json!([]),
        (_, Kind::Struct(fields)) => {
            fields.iter().map(|field| (field.name.clone(), field.default.clone())).collect()
        }
    })
}
