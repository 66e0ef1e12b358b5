//! Rows from XML. No entity resolver is given, so nothing outside the text is ever loaded.

use std::borrow::Cow;
use std::collections::HashSet;

use memchr::memmem;
use roxmltree::{Document, Error, Node, ParsingOptions, TextPos};

use super::join::{self, Tree};
use super::rows::{Failure, MOST_BYTES_IN, MOST_LEVELS, RowWriter, too_deep};
use super::xpath::{Item, Walk, XPath};
use crate::json::{Object, Value};

const MOST_NODES: u32 = 2_000_000;
const MOST_ENTITIES: usize = 1000;
const MOST_ATTRIBUTES: usize = 1000;
/// An element's first few fields are quicker to search than to hash.
const SEARCHED_FIELDS: usize = 8;
const NIL: (&str, &str) = ("http://www.w3.org/2001/XMLSchema-instance", "nil");

pub fn read(content: &str, paths: &[XPath], rows: &mut RowWriter) -> Result<(), Failure> {
    // XML allows no space before its declaration, but pasted text often has some.
    let text = content.trim_ascii_start();
    let failure_at = |byte: usize, cause: &str| {
        Failure::after(&content[..content.len() - text.len() + byte], cause)
    };
    check_entities(text)?;
    if let Some(byte) = first_crowded_tag(text) {
        return Err(failure_at(
            byte,
            &format!("an element has more than {MOST_ATTRIBUTES} attributes"),
        ));
    }
    let options = ParsingOptions {
        allow_dtd: true,
        nodes_limit: MOST_NODES,
        ..ParsingOptions::default()
    };
    let document = Document::parse_with_options(text, options).map_err(|error| {
        let byte = match error {
            Error::NodesLimitReached => {
                return Failure::plain(format!("it has more than {MOST_NODES} nodes"));
            }
            Error::UnclosedRootNode | Error::UnexpectedEndOfStream => text.trim_end().len(),
            _ => offset(text, error.pos()),
        };
        Failure {
            quoting: Some(error.to_string()),
            ..failure_at(byte, "it is not well-formed")
        }
    })?;
    if let Some(node) = first_too_deep(&document) {
        return Err(failure_at(node.range().start, &too_deep()));
    }
    let walk = &Walk::new(&document);
    join::read(&Xml { paths, walk }, &walk.root(), rows)
}

fn offset(text: &str, position: TextPos) -> usize {
    let lines = text.split_inclusive('\n').take(position.row as usize - 1);
    let start: usize = lines.map(str::len).sum();
    let column = text[start..].char_indices().nth(position.col as usize - 1);
    column.map_or(text.len(), |(at, _)| start + at)
}

/// roxmltree compares each attribute of an element with all before it.
fn first_crowded_tag(text: &str) -> Option<usize> {
    let is_crowded = |tag: &[u8]| {
        let (mut values, mut open) = (0, None);
        for byte in tag {
            match (open, byte) {
                (None, b'>') => break,
                (None, b'"' | b'\'') => (values, open) = (values + 1, Some(byte)),
                (Some(quote), _) if quote == byte => open = None,
                _ => {}
            }
        }
        values > MOST_ATTRIBUTES && !tag.starts_with(b"<!") && !tag.starts_with(b"<?")
    };
    let text = text.as_bytes();
    if memchr::memchr_iter(b'=', text).count() <= MOST_ATTRIBUTES {
        return None;
    }
    // No tag holds a `<`.
    let starts = memchr::memchr_iter(b'<', text);
    let tags = starts.clone().zip(starts.skip(1).chain([text.len()]));
    tags.filter(|(start, end)| end - start > MOST_ATTRIBUTES)
        .find(|(start, end)| is_crowded(&text[*start..*end]))
        .map(|(start, _)| start)
}

/// roxmltree bounds how far entities nest, but not a long one that is used many times.
fn check_entities(text: &str) -> Result<(), Failure> {
    const MOST_NESTED_USES: usize = 256;
    let uses = |text: &str| {
        let built_in = ["#", "amp;", "lt;", "gt;", "quot;", "apos;"];
        let after = text.split('&').skip(1);
        after
            .filter(|rest| !built_in.iter().any(|name| rest.starts_with(name)))
            .count()
    };
    let (mut declared, mut longest, mut nested) = (0, 0, false);
    for start in memmem::find_iter(text.as_bytes(), b"<!ENTITY") {
        declared += 1;
        if declared > MOST_ENTITIES {
            return Err(Failure::plain(format!(
                "it declares more than {MOST_ENTITIES} entities"
            )));
        }
        if let Some(quote) = memchr::memchr2(b'"', b'\'', &text.as_bytes()[start..]) {
            let (quote, rest) = text[start + quote..].split_at(1);
            let value = rest.split(quote).next().unwrap_or_default();
            longest = longest.max(value.len());
            nested = nested || uses(value) > 0;
        }
    }
    // Each use also searches the declarations.
    let cost = longest.max(declared) * if nested { MOST_NESTED_USES } else { 1 };
    if cost > 0 && uses(text).saturating_mul(cost) > MOST_BYTES_IN {
        let limit = MOST_BYTES_IN >> 20;
        return Err(Failure::plain(format!(
            "its entities could expand to more than {limit} MiB"
        )));
    }
    Ok(())
}

fn first_too_deep<'d>(document: &'d Document) -> Option<Node<'d, 'd>> {
    let mut open = Vec::new();
    document
        .descendants()
        .filter(Node::is_element)
        .find(|node| {
            while open.last().is_some_and(|last| Some(*last) != node.parent()) {
                open.pop();
            }
            open.push(*node);
            open.len() > MOST_LEVELS
        })
}

struct Xml<'w, 'd> {
    paths: &'w [XPath],
    walk: &'w Walk<'d>,
}

impl<'w> Tree<'w> for Xml<'w, '_> {
    type Item = Item<'w>;

    fn levels(&self) -> usize {
        self.paths.len()
    }

    fn select(&self, level: usize, from: &Item<'w>) -> Result<Vec<Item<'w>>, Failure> {
        self.walk.select(&self.paths[level], *from)
    }

    fn fields(&self, level: usize, item: &Item<'w>, inner: &[Item<'w>]) -> Object<'w> {
        if let Some(text) = item.own_text() {
            return vec![("value".into(), Value::Text(text.into()))];
        }
        if self.paths.len() == level + 1 {
            return fields(item.node, &|_| true);
        }
        let mut entered = HashSet::new();
        entered.extend(self.paths[level + 1].first_name());
        entered.extend(inner.iter().filter_map(|found| {
            if found.node == item.node {
                return found.own_text().and(Some(found.name()?.1));
            }
            let child = found
                .node
                .ancestors()
                .find(|node| node.parent() == Some(item.node))?;
            Some(if child.is_text() {
                "value"
            } else {
                child.tag_name().name()
            })
        }));
        fields(item.node, &|name| !entered.contains(name))
    }

    fn step_name<'s>(&'s self, _: usize, item: &'s Item<'w>) -> Option<&'s str> {
        Some(item.name()?.1)
    }
}

fn fields<'d>(element: Node<'d, 'd>, wanted: &dyn Fn(&str) -> bool) -> Object<'d> {
    let (mut fields, mut later) = (Object::new(), foldhash::HashMap::default());
    let mut add = |name: &'d str, value: Value<'d>| {
        let searched = fields
            .iter()
            .take(SEARCHED_FIELDS)
            .position(|(known, _)| known == name);
        let at = searched.unwrap_or_else(|| match fields.len() {
            ..SEARCHED_FIELDS => fields.len(),
            next => *later.entry(name).or_insert(next),
        });
        match fields.get_mut(at) {
            None => fields.push((name.into(), value)),
            Some((_, Value::Array(items))) => items.push(value),
            Some((_, first)) => *first = Value::Array(vec![std::mem::take(first), value]),
        }
    };
    for attribute in element
        .attributes()
        .filter(|attribute| wanted(attribute.name()))
    {
        add(attribute.name(), Value::Text(attribute.value().into()));
    }
    for child in element.children().filter(Node::is_element) {
        let name = child.tag_name().name();
        if wanted(name) {
            add(name, value(child));
        }
    }
    let text = own_text(element);
    if !text.trim_ascii().is_empty() && wanted("value") {
        let text = match element.first_element_child() {
            Some(_) => text.trim_ascii().to_owned().into(),
            None => text,
        };
        add("value", Value::Text(text));
    }
    fields
}

fn value<'d>(element: Node<'d, 'd>) -> Value<'d> {
    if element.attributes().len() == 0 && element.first_element_child().is_none() {
        Value::Text(own_text(element))
    } else if element.attributes().len() == 1
        && matches!(element.attribute(NIL), Some("true" | "1"))
    {
        Value::Null
    } else {
        Value::Object(fields(element, &|_| true))
    }
}

fn own_text<'d>(element: Node<'d, 'd>) -> Cow<'d, str> {
    let parts = element
        .children()
        .filter(Node::is_text)
        .filter_map(|node| node.text());
    parts.fold(Cow::Borrowed(""), |text, part| text + part)
}
