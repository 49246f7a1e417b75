//! A schema in a form that is quick to check values against.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Index;

use regex_lite::Regex;
use serde_json::{Number, Value};

use super::wide::is_wide;

pub(super) type NodeId = usize;

pub(super) const ROOT: NodeId = 0;

/// The subschemas of one schema, which refer to each other by index.
pub struct Shape {
    pub(super) nodes: Vec<Node>,
    pub(super) recursive_field: Option<String>,
    pub(super) unsupported_pattern: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

#[derive(Default)]
pub struct Node {
    /// `None` allows every type.
    pub(super) types: Option<Vec<Type>>,
    pub(super) values: Option<Vec<Value>>,
    pub(super) limits: Vec<Limit>,
    /// The format of its strings.
    pub(super) format: Option<String>,
    /// It is an `i128` or a `u128`.
    pub(super) takes_wide_integers: bool,
    pub(super) prefix_items: Vec<NodeId>,
    pub(super) items: Option<NodeId>,
    pub(super) unique_items: bool,
    pub(super) properties: BTreeMap<String, Property>,
    pub(super) required: Vec<String>,
    pub(super) pattern_properties: Vec<(Regex, NodeId)>,
    pub(super) other_properties: Option<NodeId>,
    pub(super) property_names: Option<NodeId>,
    /// A value must fit one branch of each of these. A `$ref` or a part of an `allOf` is a choice of one.
    pub(super) choices: Vec<Vec<NodeId>>,
}

pub(super) struct Property {
    pub node: NodeId,
    /// Its position in `required`.
    pub required: Option<usize>,
    /// Null stands for its default.
    pub has_default: bool,
}

pub(super) enum Limit {
    /// The number, or the length of a value of this type, must not be on this side of the bound.
    Bound {
        of: Type,
        bound: Number,
        refused: Ordering,
        exclusive: bool,
    },
    MultipleOf(f64),
    Pattern(Regex),
}

/// One value, with only the length of a list or an object.
#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    Null,
    Boolean(bool),
    Number(&'a Number),
    String(&'a str),
    Array(usize),
    Object(usize),
}

impl Shape {
    /// A field that leads to a cycle of references.
    pub fn recursive_field(&self) -> Option<&str> {
        self.recursive_field.as_deref()
    }

    /// Why some pattern cannot be enforced.
    pub fn unsupported_pattern(&self) -> Option<&str> {
        self.unsupported_pattern.as_deref()
    }

    /// Makes null a value of its own wherever the schema allows it, even beside a default.
    pub fn keeping_nulls(mut self) -> Self {
        let properties = self.nodes.iter_mut().flat_map(|node| node.properties.values_mut());
        properties.for_each(|property| property.has_default = false);
        self
    }

    pub(super) fn takes_any_json(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| node.types.is_none() && node.values.is_none() && node.choices.is_empty())
    }

    /// Whether the node asks for no more than a scalar type, or lists and maps of one. Decoding then checks it.
    pub(super) fn is_only_a_type(&self, id: NodeId) -> bool {
        let node = &self[id];
        let has_own_rules = node.values.is_some() || !node.limits.is_empty() || node.unique_items;
        let has_keys = !node.properties.is_empty() || !node.pattern_properties.is_empty();
        let has_parts = !node.prefix_items.is_empty()
            || !node.choices.is_empty()
            || node.property_names.is_some();
        let mut inside = node.items.iter().chain(&node.other_properties);
        !(has_own_rules || has_keys || has_parts || node.is_never())
            && inside.all(|&id| self.is_only_a_type(id))
    }

    /// The nodes that the value under `key` must fit, or `None` if the key is unknown.
    pub(super) fn nodes_for<'a>(
        &'a self,
        node: &'a Node,
        key: &'a str,
    ) -> Option<impl Iterator<Item = NodeId> + 'a> {
        let named = node.properties.get(key).map(|property| property.node);
        let matching = node
            .pattern_properties
            .iter()
            .filter(|(pattern, _)| pattern.is_match(key))
            .map(|entry| entry.1);
        let mut nodes = named.into_iter().chain(matching).peekable();
        let other = node.other_properties.filter(|_| nodes.peek().is_none());
        other.is_none_or(|other| !self[other].is_never()).then(|| nodes.chain(other))
    }
}

impl Index<NodeId> for Shape {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl Node {
    /// Whether this is the schema `false`.
    pub(super) fn is_never(&self) -> bool {
        self.types.as_ref().is_some_and(Vec::is_empty)
    }

    pub(super) fn allows_type(&self, kind: Type) -> bool {
        let fits =
            |&allowed: &Type| allowed == kind || (allowed, kind) == (Type::Number, Type::Integer);
        self.types.as_ref().is_none_or(|types| types.iter().any(fits))
    }

    /// Checks the node's own rules: not its choices, nor what is inside a list or an object.
    pub(super) fn allows(&self, item: Item) -> bool {
        let is_wide_integer =
            || self.takes_wide_integers && matches!(item, Item::Number(number) if is_wide(number));
        (self.allows_type(item.kind()) || is_wide_integer())
            && self
                .values
                .as_ref()
                .is_none_or(|values| values.iter().any(|value| item.could_be(value)))
            && self.limits.iter().all(|limit| limit.allows(item))
    }

    pub(super) fn node_at(&self, index: usize) -> Option<NodeId> {
        self.prefix_items.get(index).copied().or(self.items)
    }
}

impl Limit {
    fn allows(&self, item: Item) -> bool {
        match (self, item) {
            (Self::Bound { of, bound, refused, exclusive }, _) => {
                let measure = match (of, item) {
                    (Type::Number, Item::Number(number)) => number.clone(),
                    (Type::String, Item::String(text)) => text.chars().count().into(),
                    (Type::Array, Item::Array(length)) | (Type::Object, Item::Object(length)) => {
                        length.into()
                    }
                    _ => return true,
                };
                let side = compare(&measure, bound);
                side != *refused && !(*exclusive && side.is_eq())
            }
            (Self::MultipleOf(step), Item::Number(number)) => {
                // Decimal steps such as 0.01 are not exact in binary.
                number
                    .as_f64()
                    .map(|n| n / step)
                    .is_some_and(|times| (times - times.round()).abs() < 1e-6)
            }
            (Self::Pattern(pattern), Item::String(text)) => pattern.is_match(text),
            _ => true,
        }
    }
}

impl<'a> Item<'a> {
    pub fn of(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Boolean(*flag),
            Value::Number(number) => Self::Number(number),
            Value::String(text) => Self::String(text),
            Value::Array(items) => Self::Array(items.len()),
            Value::Object(map) => Self::Object(map.len()),
        }
    }

    pub fn kind(self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Boolean(_) => Type::Boolean,
            Self::Number(number) if number.is_f64() => Type::Number,
            Self::Number(_) => Type::Integer,
            Self::String(_) => Type::String,
            Self::Array(_) => Type::Array,
            Self::Object(_) => Type::Object,
        }
    }

    fn could_be(self, value: &Value) -> bool {
        match (self, Item::of(value)) {
            (Self::Boolean(a), Item::Boolean(b)) => a == b,
            (Self::Number(a), Item::Number(b)) => compare(a, b).is_eq(),
            (Self::String(a), Item::String(b)) => a == b,
            (a, b) => a.kind() == b.kind(),
        }
    }
}

/// Compares integers with all their bits, and anything else as floats.
pub fn compare(a: &Number, b: &Number) -> Ordering {
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => a.cmp(&b),
        _ => a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(Ordering::Equal),
    }
}
