//! The config's JSON Schema and its reference page, both made from the config types.

use std::fmt::Write;

use serde_json::Value;

use super::Config;

const INTRODUCTION: &str = "# Config reference

`orefine config reference` prints this page, and `orefine config schema` prints the same as JSON Schema.

The config is TOML. Relative paths start at the config file. In any string, `${NAME}` is the value of an environment
variable, `${NAME:-text}` has a fallback, and `$${` stands for `${`. An unknown key is an error. Sizes are written like
`\"64MiB\"`, and lengths of time like `\"30s\"` or `\"5m\"`.
";

pub fn schema() -> Value {
    let settings =
        schemars::generate::SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Config>().to_value()
}

pub fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    push_table("Top level", "", &schema(), &mut page);
    page
}

fn push_table(heading: &str, path: &str, table: &Value, page: &mut String) {
    let _ = writeln!(page, "\n## {heading}\n\n| Key | Type | Meaning |\n|---|---|---|");
    let keys = || table["properties"].as_object().into_iter().flatten();
    for (key, schema) in keys() {
        let is_required = table["required"].as_array().is_some_and(|keys| keys.iter().any(|name| name == key));
        let required = if is_required { ", required" } else { "" };
        let _ = writeln!(page, "| `{key}` | {}{required} | {} |", type_name(schema), meaning(schema));
    }
    for (key, schema) in keys() {
        let path = format!("{path}{key}");
        for form in forms(schema) {
            if form["properties"].is_object() {
                push_table(&format!("`[{path}]`"), &format!("{path}."), form, page);
            } else if form["items"]["properties"].is_object() {
                push_table(&format!("`[[{path}]]`"), &format!("{path}."), &form["items"], page);
            } else if form["additionalProperties"]["properties"].is_object() {
                push_table(&format!("`[{path}.NAME]`"), &format!("{path}.NAME."), &form["additionalProperties"], page);
            }
        }
    }
}

/// The alternatives that a schema allows, without the `null` of an optional key.
fn forms(schema: &Value) -> Vec<&Value> {
    match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        Some(alternatives) => alternatives.iter().filter(|form| form["type"] != "null").flat_map(forms).collect(),
        None => vec![schema],
    }
}

fn type_name(schema: &Value) -> String {
    let name = |form: &Value| {
        let choices = form["enum"].as_array().map_or(vec![&form["const"]], |choices| choices.iter().collect());
        let choices: Vec<_> =
            choices.iter().filter_map(|choice| choice.as_str()).map(|text| format!("`{text}`")).collect();
        match form["type"].as_str().or(form["type"][0].as_str()) {
            _ if !choices.is_empty() => choices.join(", "),
            Some("array") => format!("list of {}", type_name(&form["items"])),
            Some("object") => "table".to_owned(),
            Some("string") => "text".to_owned(),
            other => other.unwrap_or("any").to_owned(),
        }
    };
    forms(schema).into_iter().map(name).collect::<Vec<_>>().join(", ")
}

/// The key's description, then that of each choice.
fn meaning(schema: &Value) -> String {
    let choice = |form: &Value| Some(format!("`{}`: {}", form["const"].as_str()?, form["description"].as_str()?));
    let own = schema["description"].as_str().map(str::to_owned);
    let text = own.into_iter().chain(forms(schema).into_iter().filter_map(choice)).collect::<Vec<_>>().join(" ");
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}
