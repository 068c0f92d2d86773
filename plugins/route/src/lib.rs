//! `route`: takes each change's topic, and any headers, from its columns.

use std::collections::BTreeMap;

use orefine_sdk::{
    Any, Cell, Column, DataType, Header, Image, Manifest, Plan, Result, Row, RowTransform, Setup, Verdict, bail,
};
use serde::Deserialize;

const PLACEHOLDER: &str = "{value}";
const LEGAL: &str = "a topic's name holds only letters, digits, `.`, `_` and `-`, at most 249 of them";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    column: String,
    topic: Option<String>,
    #[serde(default)]
    topics: BTreeMap<String, String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

struct Route {
    config: Config,
    column: Scalar,
    headers: Vec<(Header, Scalar)>,
}

struct Scalar {
    cells: Column<Any>,
    data_type: DataType,
}

impl RowTransform for Route {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest
            .required("column", "The column whose value picks the topic")
            .optional("topics", "The topics of particular values: { EU = \"orders-europe\" }")
            .optional("topic", "The topic of any other value, in which {value} stands for it: \"orders.{value}\"")
            .optional("headers", "Kafka headers that hold the values of columns: { type = \"EVENT_TYPE\" }")
            .deterministic();
    }

    fn start(config: &Config, _: &mut Setup) -> Result<()> {
        if config.topic.is_none() && config.topics.is_empty() {
            bail!("no topic is named; set topic = \"orders.{{value}}\", or `topics`");
        }
        let template = config.topic.as_ref().map(|topic| topic.replace(PLACEHOLDER, "x"));
        if !config.topics.values().chain(&template).all(|topic| is_legal(topic)) {
            bail!("{LEGAL}, and in `topic` also {PLACEHOLDER}");
        }
        Ok(())
    }

    fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        table.routes();
        let column = read_scalar(&config.column, table)?;
        let headers = config.headers.iter().map(|(name, from)| Ok((table.add_header(name), read_scalar(from, table)?)));
        Ok(Self { config: config.clone(), column, headers: headers.collect::<Result<_>>()? })
    }

    fn row(&mut self, row: &mut Row<'_>) -> Result<Verdict> {
        let (before, after) = (self.topic(row, row.before())?, self.topic(row, row.after())?);
        row.route_between(before.as_deref(), after.as_deref());
        for (header, column) in &self.headers {
            if let Cell::Value(value) = row.get(column.cells) {
                row.set_header(*header, value.to_text_as(&column.data_type)?.as_bytes());
            }
        }
        Ok(Verdict::Keep)
    }
}

impl Route {
    /// `None` leaves the row on the topic that it was going to.
    fn topic(&self, row: &Row<'_>, image: Option<Image>) -> Result<Option<String>> {
        let value = match image.map(|image| row.cell(image, self.column.cells)) {
            Some(Cell::Value(value)) => value,
            Some(Cell::Null) | None => return Ok(None),
            Some(Cell::NotInRedo) => {
                bail!("{} is not in redo, so the topic is unknown; add supplemental logging for it", self.config.column)
            }
        };
        let text = value.to_text_as(&self.column.data_type)?;
        // CHAR pads with blanks.
        let text = text.trim_end_matches(' ');
        let by_template = || self.config.topic.as_ref().map(|topic| topic.replace(PLACEHOLDER, text));
        match self.config.topics.get(text).cloned().or_else(by_template) {
            Some(topic) if !is_legal(&topic) => {
                bail!("the value of {} cannot name a topic, so list it in `topics`: {LEGAL}", self.config.column)
            }
            topic => Ok(topic),
        }
    }
}

fn is_legal(topic: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    topic.len() <= 249 && !matches!(topic, "" | "." | "..") && topic.bytes().all(is_allowed)
}

fn read_scalar(name: &str, table: &mut Plan) -> Result<Scalar> {
    let column = table.find(name)?;
    if column.data_type.is_lob() || column.data_type == DataType::Record {
        bail!("{name} of {} is {}, which cannot make a topic or a header", table.name(), column.data_type);
    }
    Ok(Scalar { cells: table.read(&column)?, data_type: column.data_type })
}

orefine_sdk::export!(rows = Route);

#[cfg(test)]
mod tests;
