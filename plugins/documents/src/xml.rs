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

/// A depth counts the elements around one.
#[derive(Clone, Copy)]
enum Node<'a> {
    Open(&'a BytesStart<'a>, usize),
    Close(usize),
    Text(&'a str),
    Entity(&'a BytesRef<'a>),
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
    found: Option<String>,
}

impl<'a> Search<'a> {
    fn new(path: &'a Path) -> Self {
        Self { path, matched: 0, seen: vec![0; path.steps.len()], is_collecting: false, is_nil: false, found: None }
    }

    /// Whether the element is at the path's end.
    fn enter(&mut self, element: &BytesStart<'_>, depth: usize) -> bool {
        let step = self.path.steps.get(depth).filter(|_| self.matched == depth);
        let Some(step) = step.filter(|step| element.local_name().as_ref() == step.name) else { return false };
        self.seen[depth] += 1;
        if step.position.is_some_and(|position| position != self.seen[depth]) {
            return false;
        }
        self.matched += 1;
        self.seen[self.matched..].fill(0);
        self.matched == self.path.steps.len()
    }

    fn take(&mut self, node: Node<'_>) -> Result<()> {
        match node {
            Node::Open(element, depth) if self.found.is_none() && !self.is_nil => {
                match (self.enter(element, depth), &self.path.attribute) {
                    (false, _) => {}
                    (true, Some(name)) => self.found = attribute(element, name)?,
                    (true, None) if crate::is_nil(element) => self.is_nil = true,
                    (true, None) => (self.found, self.is_collecting) = (Some(String::new()), true),
                }
            }
            Node::Close(depth) if self.matched > depth => (self.matched, self.is_collecting) = (depth, false),
            Node::Text(text) if self.is_collecting => self.found.get_or_insert_default().push_str(text),
            Node::Entity(entity) if self.is_collecting => {
                self.found.get_or_insert_default().push_str(&resolve(entity)?)
            }
            _ => {}
        }
        Ok(())
    }
}

/// An element is found as all the text within it.
pub fn find(paths: &[Path], document: impl BufRead, found: &mut [Option<String>]) -> Result<()> {
    let mut searches: Vec<_> = paths.iter().map(Search::new).collect();
    walk(document, |node| searches.iter_mut().try_for_each(|search| search.take(node)))?;
    found.iter_mut().zip(searches).for_each(|(found, search)| *found = search.found);
    Ok(())
}

/// All the elements at one path, and paths into each.
pub struct Elements {
    path: Path,
    /// From the root. A search for one begins at an element that `path` has found, whatever its position.
    fields: Vec<Path>,
}

impl Elements {
    pub fn new<'a>(elements: &str, fields: impl Iterator<Item = &'a str>) -> Result<Self> {
        let path: Path = elements.parse()?;
        if path.attribute.is_some() {
            bail!("{elements} must lead to elements, and not to an attribute");
        }
        let field = |field: &str| {
            let mut field: Path = format!("{elements}{field}").parse()?;
            field.steps[path.steps.len() - 1].position = None;
            Ok(field)
        };
        Ok(Self { fields: fields.map(field).collect::<Result<_>>()?, path })
    }

    /// Each element's fields.
    pub fn find(&self, document: impl BufRead) -> Result<Vec<Vec<Option<String>>>> {
        let (mut search, own_depth) = (Search::new(&self.path), self.path.steps.len() - 1);
        let (mut elements, mut open) = (Vec::new(), None::<Vec<Search<'_>>>);
        walk(document, |node| {
            match node {
                Node::Open(element, depth) if search.enter(element, depth) => {
                    open = Some(self.fields.iter().map(|it| Search { matched: depth, ..Search::new(it) }).collect());
                }
                Node::Close(_) => search.take(node)?,
                _ => {}
            }
            open.iter_mut().flatten().try_for_each(|field| field.take(node))?;
            let ended = open.take_if(|_| matches!(node, Node::Close(depth) if depth == own_depth));
            elements.extend(ended.map(|fields| fields.into_iter().map(|field| field.found).collect::<Vec<_>>()));
            Ok(())
        })?;
        Ok(elements)
    }
}

fn walk(document: impl BufRead, mut take: impl FnMut(Node<'_>) -> Result<()>) -> Result<()> {
    let mut reader = Reader::from_reader(document);
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut depth, mut has_root) = (Vec::new(), 0, false);
    loop {
        buffer.clear();
        // The library's errors quote the document, and ours must not.
        let event = reader.read_event_into(&mut buffer);
        match event.map_err(|_| format!("it is malformed at byte {}", reader.error_position()))? {
            Event::Start(element) => {
                take(Node::Open(&element, depth))?;
                (depth, has_root) = (depth + 1, true);
            }
            Event::End(_) => {
                depth -= 1;
                take(Node::Close(depth))?;
            }
            Event::Text(text) => take(Node::Text(&text.xml10_content()))?,
            Event::CData(text) => take(Node::Text(&text.xml10_content()))?,
            Event::GeneralRef(entity) => take(Node::Entity(&entity))?,
            Event::Eof if depth == 0 && has_root => return Ok(()),
            Event::Eof => bail!("it has no root element, or ends inside one"),
            _ => {}
        }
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
