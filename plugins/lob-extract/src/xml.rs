//! Finds paths such as `/order/line[2]/@sku` in a stream of XML.
//!
//! They are XPath's child steps, with names matched whatever their namespace. The first match counts.

use std::io::BufRead;
use std::str::FromStr;

use orefine_sdk::{Error, Result, bail};
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

const MALFORMED: &str = "an attribute or an entity in it is malformed";

pub struct Path {
    steps: Vec<Step>,
    attribute: Option<String>,
}

struct Step {
    name: String,
    /// Among its siblings of that name, from 1.
    position: Option<usize>,
}

impl FromStr for Path {
    type Err = Error;

    fn from_str(path: &str) -> Result<Self> {
        let refusal = || Error::new(format_args!("{path} is not a path such as /order/line[2]/@sku, with no prefixes"));
        let name = |name: &str| {
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
            is_name.then(|| name.to_owned()).ok_or_else(refusal)
        };
        let step = |step: &str| match step.strip_suffix(']').and_then(|step| step.split_once('[')) {
            None => Ok(Step { name: name(step)?, position: None }),
            Some((element, position)) => {
                let position = position.parse().ok().filter(|&position| position > 0).ok_or_else(refusal)?;
                Ok(Step { name: name(element)?, position: Some(position) })
            }
        };
        let (elements, attribute) = path.split_once("/@").map_or((path, None), |(path, name)| (path, Some(name)));
        let steps = elements.strip_prefix('/').ok_or_else(refusal)?.split('/').map(step).collect::<Result<_>>()?;
        Ok(Self { steps, attribute: attribute.map(name).transpose()? })
    }
}

/// How far one path has come.
struct Search<'a> {
    path: &'a Path,
    /// How many of the open elements, from the root, match its steps.
    matched: usize,
    /// For each step, how many elements of its name the current parent has had.
    seen: Vec<usize>,
    is_collecting: bool,
    /// Whether the first match is a nil element, which holds nothing.
    is_nil: bool,
    found: &'a mut Option<String>,
}

impl Search<'_> {
    /// `depth` counts the elements around this one.
    fn open(&mut self, element: &BytesStart<'_>, depth: usize) -> Result<()> {
        let is_done = self.found.is_some() || self.is_nil;
        let Some(step) = self.path.steps.get(depth).filter(|_| self.matched == depth && !is_done) else {
            return Ok(());
        };
        if element.local_name().as_ref() != step.name {
            return Ok(());
        }
        self.seen[depth] += 1;
        if step.position.is_some_and(|position| position != self.seen[depth]) {
            return Ok(());
        }
        self.matched += 1;
        self.seen[self.matched..].fill(0);
        match &self.path.attribute {
            _ if self.matched < self.path.steps.len() => {}
            Some(name) => *self.found = attribute(element, name)?,
            None if documents::is_nil(element) => self.is_nil = true,
            None => (*self.found, self.is_collecting) = (Some(String::new()), true),
        }
        Ok(())
    }

    fn close(&mut self, depth: usize) {
        if self.matched > depth {
            (self.matched, self.is_collecting) = (depth, false);
        }
    }

    fn text(&mut self, text: &str) {
        if let Some(found) = self.found.as_mut().filter(|_| self.is_collecting) {
            found.push_str(text);
        }
    }
}

/// An element is found as all the text within it.
pub fn find(paths: &[Path], document: impl BufRead, found: &mut [Option<String>]) -> Result<()> {
    let start = |(path, found): (_, _)| Search {
        path,
        matched: 0,
        seen: Vec::new(),
        is_collecting: false,
        is_nil: false,
        found,
    };
    let mut searches: Vec<_> = paths.iter().zip(found).map(start).collect();
    searches.iter_mut().for_each(|search| search.seen.resize(search.path.steps.len(), 0));
    let mut reader = Reader::from_reader(document);
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut depth, mut has_root) = (Vec::new(), 0, false);
    loop {
        buffer.clear();
        // The library's errors quote the document, and ours must not.
        let event = reader.read_event_into(&mut buffer);
        let text = match event.map_err(|_| format!("it is malformed at byte {}", reader.error_position()))? {
            Event::Start(element) => {
                searches.iter_mut().try_for_each(|search| search.open(&element, depth))?;
                (depth, has_root) = (depth + 1, true);
                continue;
            }
            Event::End(_) => {
                depth -= 1;
                searches.iter_mut().for_each(|search| search.close(depth));
                continue;
            }
            Event::Text(text) => text.xml10_content(),
            Event::CData(text) => text.xml10_content(),
            Event::GeneralRef(entity) if searches.iter().any(|search| search.is_collecting) => resolve(&entity)?.into(),
            Event::Eof if depth == 0 && has_root => return Ok(()),
            Event::Eof => bail!("it has no root element, or ends inside one"),
            _ => continue,
        };
        searches.iter_mut().for_each(|search| search.text(&text));
    }
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Result<Option<String>> {
    for attribute in element.attributes() {
        let attribute = attribute.map_err(|_| MALFORMED)?;
        if attribute.key.local_name().as_ref() == name && attribute.key.as_namespace_binding().is_none() {
            return Ok(Some(attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|_| MALFORMED)?.into_owned()));
        }
    }
    Ok(None)
}

fn resolve(entity: &BytesRef<'_>) -> Result<String> {
    match entity.resolve_char_ref().map_err(|_| MALFORMED)? {
        Some(character) => Ok(character.into()),
        None => Ok(resolve_predefined_entity(entity).ok_or("it uses an entity that a DTD would define")?.to_owned()),
    }
}
