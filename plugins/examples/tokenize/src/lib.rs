//! Swaps values for tokens, with one request to a token service for a whole batch.
//!
//! The service gets `{"values": [...]}` and answers `{"tokens": [...]}` in the same order. It must
//! give each value a token of its own, and the same one every time.

use std::collections::{BTreeMap, BTreeSet};

use orefine_sdk::http::Request;
use orefine_sdk::{Batch, Column, Manifest, Plan, Result, RowTransform, Setup, Text, bail};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Config {
    url: String,
    columns: Vec<String>,
}

#[derive(Serialize)]
struct Question<'a> {
    values: &'a BTreeSet<&'a str>,
}

#[derive(Deserialize)]
struct Answer {
    tokens: Vec<String>,
}

struct Tokenize {
    url: String,
    columns: Vec<Column<Text>>,
}

impl RowTransform for Tokenize {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest
            .required("url", "The token service")
            .required("columns", "Names or globs of the text columns to swap for tokens")
            .request_http("to reach the token service");
    }

    fn start(config: &Config, setup: &mut Setup) -> Result<()> {
        setup.require_http(&config.url);
        Ok(())
    }

    fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        let chosen = table.select_all(&config.columns);
        let columns = chosen.iter().map(|column| table.rewrite(column)).collect::<Result<Vec<_>>>()?;
        columns.iter().for_each(|&column| table.keeps_distinct(column));
        if columns.is_empty() {
            table.skip();
        }
        Ok(Self { url: config.url.clone(), columns })
    }

    fn batch(&mut self, batch: &mut Batch<'_>) -> Result<()> {
        let values: BTreeSet<&str> = self.columns.iter().flat_map(|&column| batch.values(column)).collect();
        if values.is_empty() {
            return Ok(());
        }
        // If the service is down or busy, this fails with "try later", and the engine repeats the batch.
        let response = Request::post(&self.url).json(&Question { values: &values })?.send()?.error_for_status()?;
        let Answer { tokens } = response.json()?;
        if tokens.len() != values.len() {
            bail!("the service gave {} tokens for {} values", tokens.len(), values.len());
        }
        let tokens: BTreeMap<_, _> = values.into_iter().zip(tokens).collect();
        self.columns.iter().for_each(|&column| batch.map(column, |value| &tokens[value]));
        Ok(())
    }
}

orefine_sdk::export!(rows = Tokenize);

#[cfg(test)]
mod tests;
