//! Avro defines a named type once in a schema, and refers to it by name after that. To take a field out of a schema,
//! the references are first replaced by their definitions, and afterwards the repeated definitions by references.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

/// A schema can double in size with each level of references.
const MOST_TYPES: usize = 200_000;
const DEEPEST_TYPE: usize = 64;
const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

/// The schema with each reference replaced by its definition, and a namespace on each definition.
pub fn inline_references(schema: &Value) -> Result<Value, String> {
    Inliner::default().inline(schema, "", 0)
}

/// The reverse of [`inline_references`].
pub fn refer_to_repeats(schema: &mut Value) {
    refer(schema, "", &mut HashSet::new());
}

#[derive(Default)]
struct Inliner {
    /// By full name: each definition, how many types it holds, and how deep it goes.
    defined: HashMap<String, (Value, usize, usize)>,
    types: usize,
    deepest: usize,
}

impl Inliner {
    fn inline(&mut self, schema: &Value, namespace: &str, depth: usize) -> Result<Value, String> {
        self.count(1, depth)?;
        match schema {
            Value::String(name) if PRIMITIVES.contains(&name.as_str()) => Ok(schema.clone()),
            Value::String(name) => {
                let known = self.defined.get(&full_name(name, namespace)).or_else(|| self.defined.get(name)).cloned();
                let (definition, types, height) =
                    known.ok_or_else(|| format!("the type `{name}` holds itself, or is defined in another schema"))?;
                self.count(types, depth + height).map(|()| definition)
            }
            Value::Array(branches) => branches.iter().map(|branch| self.inline(branch, namespace, depth + 1)).collect(),
            Value::Object(_) => self.inline_object(schema.clone(), namespace, depth),
            _ => Err("a type is neither a name, a list nor an object".into()),
        }
    }

    fn inline_object(&mut self, mut schema: Value, namespace: &str, depth: usize) -> Result<Value, String> {
        let (types_before, deepest_before) = (self.types, std::mem::replace(&mut self.deepest, depth));
        let name = defined_name(&schema, namespace);
        let (namespace, short_name) = match &name {
            Some(name) => name.rsplit_once('.').unwrap_or(("", name)),
            None => (namespace, ""),
        };
        for inner in inner_types(&mut schema) {
            *inner = self.inline(inner, namespace, depth + 1)?;
        }
        if let Some(name) = &name {
            (schema["name"], schema["namespace"]) = (short_name.into(), namespace.into());
            self.defined.insert(name.clone(), (schema.clone(), self.types - types_before, self.deepest - depth));
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(schema)
    }

    fn count(&mut self, types: usize, depth: usize) -> Result<(), String> {
        (self.types, self.deepest) = (self.types + types, self.deepest.max(depth));
        match self.types > MOST_TYPES || depth > DEEPEST_TYPE {
            true => Err(format!("it has over {MOST_TYPES} types, or is over {DEEPEST_TYPE} levels deep")),
            false => Ok(()),
        }
    }
}

fn refer(schema: &mut Value, namespace: &str, defined: &mut HashSet<String>) {
    let Some(name) = defined_name(schema, namespace) else {
        return inner_types(schema).into_iter().for_each(|inner| refer(inner, namespace, defined));
    };
    let (own_namespace, short_name) = name.rsplit_once('.').unwrap_or(("", &name));
    if !defined.insert(name.clone()) {
        *schema = if own_namespace == namespace { short_name } else { &name }.into();
        return;
    }
    if let Some(members) = schema.as_object_mut().filter(|_| own_namespace == namespace) {
        members.shift_remove("namespace");
    }
    inner_types(schema).into_iter().for_each(|inner| refer(inner, own_namespace, defined));
}

/// The full name of a record, an enum or a fixed.
fn defined_name(schema: &Value, namespace: &str) -> Option<String> {
    let name =
        schema["name"].as_str().filter(|_| matches!(schema["type"].as_str(), Some("record" | "enum" | "fixed")))?;
    Some(full_name(name, schema["namespace"].as_str().unwrap_or(namespace)))
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn inner_types(schema: &mut Value) -> Vec<&mut Value> {
    let member = match schema["type"].as_str() {
        Some("record") => "fields",
        Some("array") => "items",
        Some("map") => "values",
        _ => return schema.as_array_mut().into_iter().flatten().collect(),
    };
    let inner = schema.get_mut(member);
    if member != "fields" {
        return Vec::from_iter(inner);
    }
    inner.and_then(Value::as_array_mut).into_iter().flatten().filter_map(|field| field.get_mut("type")).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::avro::field;

    fn record(name: &str, fields: Vec<Value>) -> Value {
        json!({"type": "record", "name": name, "fields": fields})
    }

    #[test]
    fn a_definition_moves_to_the_first_field_that_is_left() {
        let point = record("geo.Point", vec![field("x", "double")]);
        let schema = record("a.Row", vec![field("from", point), field("to", "geo.Point"), field("via", "geo.Point")]);
        let mut schema = inline_references(&schema).unwrap();
        schema["fields"].as_array_mut().unwrap().remove(0);
        refer_to_repeats(&mut schema);
        assert_eq!(schema["fields"][0]["type"]["namespace"], "geo");
        assert_eq!(schema["fields"][1]["type"], "geo.Point");
        apache_avro::Schema::parse(schema).unwrap();
    }

    #[test]
    fn a_schema_that_has_no_end_is_refused() {
        let list = record("Node", vec![field("next", json!(["null", "Node"]))]);
        assert!(inline_references(&list).unwrap_err().contains("holds itself"));
        let doubling = (1..40).map(|level| {
            let below = if level == 1 { "int".to_owned() } else { format!("L{}", level - 1) };
            field(&format!("f{level}"), record(&format!("L{level}"), vec![field("a", &*below), field("b", &*below)]))
        });
        assert!(inline_references(&record("Top", doubling.collect())).unwrap_err().contains("over 200000"));
    }
}
