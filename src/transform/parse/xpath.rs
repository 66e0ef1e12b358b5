//! XPath 1.0 over roxmltree, where a name without a prefix matches in any namespace.

use std::cell::{Cell, OnceCell};
use std::cmp::Ordering;
use std::collections::HashMap;

use roxmltree::{Document, NodeType};
use xpath_eval::{
    Axis, EvaluationContext, ExpandedName, Expr, FilterExpr, NodeKind, NodeTest, PathExpr,
    PrimaryExpr, Value,
};

use super::rows::Failure;
use crate::problem::Problem;

/// The parser recurses at every bracket and operator.
const MOST_BYTES: usize = 1000;
const MOST_BRACKETS: usize = 32;
/// Some axes and predicates cost the square of the document's size.
const MOST_VISITS: usize = 20_000_000;
const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";

pub struct XPath(Expr);

/// A document, and what evaluating paths on it has used and learnt.
pub struct Walk<'d> {
    document: &'d Document<'d>,
    visits: Cell<usize>,
    /// A prefix means what the document first declares it to.
    prefixes: OnceCell<HashMap<&'d str, &'d str>>,
}

/// In document order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Whole,
    Namespace(usize),
    Attribute(usize),
}

/// A node of the tree, or one of its namespaces or attributes.
#[derive(Clone, Copy)]
pub struct Item<'d> {
    pub node: roxmltree::Node<'d, 'd>,
    part: Part,
    visits: &'d Cell<usize>,
}

impl XPath {
    /// An `inner` path starts at what another selected, even if it is written with a leading `/`.
    pub fn parse(text: &str, inner: bool) -> Result<XPath, Problem> {
        if text.len() > MOST_BYTES || text.matches(['(', '[']).count() > MOST_BRACKETS {
            let fix = format!("use at most {MOST_BYTES} bytes and {MOST_BRACKETS} brackets");
            return Err(Problem::error("this XPath is too large").fix(fix));
        }
        let invalid = |cause: String| {
            Problem::error(format!("{text:?} is not a usable XPath: {cause}"))
                .fix("write an XPath 1.0 path such as //item or /feed/entry[@lang='en']")
        };
        let mut expression = xpath_eval::parse(text).map_err(|error| invalid(error.message))?;
        let sample = Document::parse("<a/>").expect("this is XML");
        let walk = Walk::new(&sample);
        if !matches!(
            try_parts(&expression, walk.root()).map_err(invalid)?,
            Value::NodeSet(_)
        ) {
            return Err(invalid(
                "it gives a value, not elements, attributes or text".into(),
            ));
        }
        if inner {
            make_relative(&mut expression);
        }
        Ok(XPath(expression))
    }

    /// The child element that the path starts with.
    pub fn first_name(&self) -> Option<&str> {
        let Expr::Path(PathExpr::Location(path)) = &self.0 else {
            return None;
        };
        match path.steps.iter().find(|step| step.axis != Axis::SelfAxis)? {
            xpath_eval::Step {
                axis: Axis::Child,
                node_test: NodeTest::QName(name),
                ..
            } => Some(&name.local),
            _ => None,
        }
    }
}

/// Evaluates every part, because a wrong function in a predicate shows only once it is reached.
fn try_parts<'d>(expression: &Expr, at: Item<'d>) -> Result<Value<Item<'d>>, String> {
    let (mut parts, mut filter, mut path): (Vec<&Expr>, _, _) = (Vec::new(), None, None);
    match expression {
        Expr::Or(left, right)
        | Expr::And(left, right)
        | Expr::Union(left, right)
        | Expr::Equality(left, _, right)
        | Expr::Relational(left, _, right)
        | Expr::Additive(left, _, right)
        | Expr::Multiplicative(left, _, right) => parts.extend([&**left, &**right]),
        Expr::Negate(inner) => parts.push(inner),
        Expr::Path(PathExpr::Location(steps)) => path = Some(steps),
        Expr::Path(PathExpr::Filter(start)) => filter = Some(start),
        Expr::Path(PathExpr::FilterLocation(start, steps)) => {
            (filter, path) = (Some(start), Some(steps))
        }
    }
    if let Some(FilterExpr {
        primary,
        predicates,
    }) = filter
    {
        parts.extend(predicates);
        match primary {
            PrimaryExpr::Parenthesized(inner) => parts.push(inner),
            PrimaryExpr::Function(call) => parts.extend(&call.args),
            _ => {}
        }
    }
    let steps = path.iter().flat_map(|path| &path.steps);
    parts.extend(steps.flat_map(|step| &step.predicates));
    for part in parts {
        try_parts(part, at)?;
    }
    xpath_eval::evaluate(expression, &EvaluationContext::new(at)).map_err(|error| error.to_string())
}

fn make_relative(expression: &mut Expr) {
    match expression {
        Expr::Union(left, right) => {
            make_relative(left);
            make_relative(right);
        }
        Expr::Path(PathExpr::Location(path)) => path.is_absolute = false,
        Expr::Path(PathExpr::Filter(start) | PathExpr::FilterLocation(start, _)) => {
            if let PrimaryExpr::Parenthesized(inner) = &mut start.primary {
                make_relative(inner);
            }
        }
        _ => {}
    }
}

impl<'d> Walk<'d> {
    pub fn new(document: &'d Document<'d>) -> Walk<'d> {
        Walk {
            document,
            visits: Cell::new(0),
            prefixes: OnceCell::new(),
        }
    }

    pub fn root(&self) -> Item<'_> {
        Item {
            node: self.document.root(),
            part: Part::Whole,
            visits: &self.visits,
        }
    }

    pub fn select<'w>(&self, path: &XPath, from: Item<'w>) -> Result<Vec<Item<'w>>, Failure> {
        let namespace = |prefix: &str| Some((*self.prefixes().get(prefix)?).to_owned());
        let mut context = EvaluationContext::new(from);
        context.namespaces = Some(&namespace);
        match xpath_eval::evaluate(&path.0, &context) {
            _ if self.visits.get() > MOST_VISITS => Err(Failure::plain(format!(
                "the path visits more than {MOST_VISITS} nodes"
            ))),
            Ok(Value::NodeSet(items)) => Ok(items),
            Ok(_) => Ok(Vec::new()),
            Err(error) => Err(Failure::plain(error.to_string())),
        }
    }

    fn prefixes(&self) -> &HashMap<&'d str, &'d str> {
        self.prefixes.get_or_init(|| {
            let mut prefixes = HashMap::from([("xml", XML_NAMESPACE)]);
            let declared = self
                .document
                .descendants()
                .flat_map(|node| node.namespaces());
            for namespace in declared.take_while(|_| self.root().visit()) {
                if let Some(prefix) = namespace.name() {
                    prefixes.entry(prefix).or_insert(namespace.uri());
                }
            }
            prefixes
        })
    }
}

impl<'d> Item<'d> {
    /// The namespace and the local name.
    pub fn name(self) -> Option<(Option<&'d str>, &'d str)> {
        let (node, tag) = (self.node, self.node.tag_name());
        Some(match self.part {
            Part::Whole if node.is_element() => (tag.namespace(), tag.name()),
            Part::Whole => (None, node.pi()?.target),
            Part::Namespace(at) => (None, node.namespaces().nth(at)?.name().unwrap_or_default()),
            Part::Attribute(at) => {
                let attribute = node.attributes().nth(at)?;
                (attribute.namespace(), attribute.name())
            }
        })
    }

    /// The text of anything but an element or the root.
    pub fn own_text(self) -> Option<&'d str> {
        let node = self.node;
        match (self.part, node.node_type()) {
            (Part::Attribute(at), _) => Some(node.attributes().nth(at)?.value()),
            (Part::Namespace(at), _) => Some(node.namespaces().nth(at)?.uri()),
            (_, NodeType::Root | NodeType::Element) => None,
            (_, NodeType::PI) => Some(node.pi()?.value.unwrap_or_default()),
            (_, NodeType::Text | NodeType::Comment) => node.text(),
        }
    }

    /// The evaluator cannot be interrupted, so past the limit the tree looks empty to it.
    fn visit(self) -> bool {
        self.visits.set(self.visits.get() + 1);
        self.visits.get() <= MOST_VISITS
    }

    fn at(self, node: roxmltree::Node<'d, 'd>, part: Part) -> Item<'d> {
        Item { node, part, ..self }
    }

    fn inside(self, items: impl Iterator<Item = Item<'d>>) -> impl Iterator<Item = Item<'d>> {
        items.take_while(move |_| self.part == Part::Whole && self.visit())
    }

    fn position(self) -> (u32, Part) {
        (self.node.id().get(), self.part)
    }
}

impl PartialEq for Item<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.position() == other.position()
    }
}

impl Eq for Item<'_> {}

impl<'d> xpath_eval::Node<'d> for Item<'d> {
    fn kind(self) -> NodeKind {
        match self.node.node_type() {
            _ if matches!(self.part, Part::Attribute(_)) => NodeKind::Attribute,
            _ if matches!(self.part, Part::Namespace(_)) => NodeKind::Namespace,
            NodeType::Root => NodeKind::Root,
            NodeType::Element => NodeKind::Element,
            NodeType::PI => NodeKind::ProcessingInstruction,
            NodeType::Comment => NodeKind::Comment,
            NodeType::Text => NodeKind::Text,
        }
    }

    fn parent(self) -> Option<Self> {
        let parent = match self.part {
            Part::Whole => self.node.parent()?,
            _ => self.node,
        };
        Some(self.at(parent, Part::Whole))
    }

    fn children(self) -> impl Iterator<Item = Self> + 'd {
        self.inside(
            self.node
                .children()
                .map(move |child| self.at(child, Part::Whole)),
        )
    }

    fn attributes(self) -> impl Iterator<Item = Self> + 'd {
        let parts = (0..self.node.attributes().len()).map(Part::Attribute);
        self.inside(parts.map(move |part| self.at(self.node, part)))
    }

    fn namespaces(self) -> impl Iterator<Item = Self> + 'd {
        let parts = (0..self.node.namespaces().len()).map(Part::Namespace);
        self.inside(parts.map(move |part| self.at(self.node, part)))
    }

    fn expanded_name(self) -> Option<ExpandedName> {
        self.name().map(|(namespace, name)| ExpandedName {
            namespace_uri: namespace.map(String::from),
            local_name: name.to_owned(),
        })
    }

    fn has_expanded_name(self, namespace: Option<&str>, name: &str) -> bool {
        (self.name())
            .is_some_and(|own| own.1 == name && (namespace.is_none() || own.0 == namespace))
    }

    fn string_value(self) -> String {
        match self.own_text() {
            Some(text) => text.to_owned(),
            None => (self.node.descendants().take_while(|_| self.visit()))
                .filter_map(|node| node.text().filter(|_| node.is_text()))
                .collect(),
        }
    }

    fn document_order(self, other: Self) -> Ordering {
        self.position().cmp(&other.position())
    }
}
