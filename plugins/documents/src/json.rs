//! Finds JSON Pointers (RFC 6901) in a stream, holding only what they point at.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufRead, BufReader};

use orefine_sdk::Result;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::StrictJson;

/// The pointers as a tree, with a node for each step.
#[derive(Default)]
pub struct Paths {
    /// The numbers of the pointers that end here.
    ends: Vec<usize>,
    children: BTreeMap<String, Paths>,
}

impl Paths {
    pub fn new<'a>(pointers: impl Iterator<Item = &'a str>) -> Self {
        let mut root = Self::default();
        for (number, pointer) in pointers.enumerate() {
            let steps = pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"));
            steps.fold(&mut root, |node, step| node.children.entry(step).or_default()).ends.push(number);
        }
        root
    }

    /// A string is found as its content, and all else but `null` as it is written, so numbers stay exact.
    pub fn find(&self, document: impl BufRead, found: &mut [Option<String>]) -> Result<()> {
        self.find_as_written(document, found)?;
        unquote(found)
    }

    fn find_as_written(&self, document: impl BufRead, found: &mut [Option<String>]) -> Result<()> {
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(StrictJson::new(document)));
        Search { paths: self, found }.deserialize(&mut json)?;
        Ok(json.end()?)
    }
}

fn unquote(found: &mut [Option<String>]) -> Result<()> {
    for text in found {
        if let Some(raw) = text.take_if(|raw| raw.starts_with('"') || raw == "null") {
            *text = serde_json::from_str(&raw)?;
        }
    }
    Ok(())
}

/// The elements of one array, and pointers into each.
pub struct Elements {
    array: Paths,
    fields: Paths,
    field_count: usize,
}

impl Elements {
    pub fn new<'a>(array: &str, fields: impl Iterator<Item = &'a str>) -> Self {
        let fields: Vec<_> = fields.collect();
        Self {
            array: Paths::new([array].into_iter()),
            field_count: fields.len(),
            fields: Paths::new(fields.into_iter()),
        }
    }

    /// Each element's fields. As in Oracle's lax paths, a value that is no array counts as its only element.
    pub fn find(&self, document: impl BufRead) -> Result<Vec<Vec<Option<String>>>> {
        let mut array = [None];
        self.array.find_as_written(document, &mut array)?;
        let elements: Vec<&RawValue> = match array[0].as_deref() {
            None | Some("null") => Vec::new(),
            Some(array) if array.starts_with('[') => serde_json::from_str(array)?,
            Some(only) => vec![serde_json::from_str(only)?],
        };
        let fields_of = |element: &RawValue| {
            let mut found = vec![None; self.field_count];
            Search { paths: &self.fields, found: &mut found }.deserialize(element)?;
            unquote(&mut found).map(|()| found)
        };
        elements.into_iter().map(fields_of).collect()
    }
}

struct Search<'a> {
    paths: &'a Paths,
    found: &'a mut [Option<String>],
}

impl Search<'_> {
    fn child(&mut self, step: &str) -> Option<Search<'_>> {
        self.paths.children.get(step).map(|paths| Search { paths, found: self.found })
    }

    fn take(self, raw: &str) -> serde_json::Result<()> {
        self.paths.ends.iter().for_each(|&number| self.found[number] = Some(raw.to_owned()));
        if self.paths.children.is_empty() {
            return Ok(());
        }
        serde_json::Deserializer::from_str(raw).deserialize_any(self)
    }
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        if self.paths.ends.is_empty() {
            return json.deserialize_any(self);
        }
        self.take(Box::<RawValue>::deserialize(json)?.get()).map_err(D::Error::custom)
    }
}

/// Skips a scalar, since no path can lead further into one.
macro_rules! pass_over {
    ($($visit:ident($($scalar:ty)?))*) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            match self.child(&key) {
                Some(search) => object.next_value_seed(search)?,
                None => drop(object.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> Result<(), A::Error> {
        for index in 0u64.. {
            let element = match self.child(&index.to_string()) {
                Some(search) => array.next_element_seed(search)?,
                None => array.next_element::<IgnoredAny>()?.map(drop),
            };
            if element.is_none() {
                break;
            }
        }
        Ok(())
    }

    pass_over!(visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));
}
