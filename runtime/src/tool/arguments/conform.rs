//! Checks a tree against a shape, and repairs it where the schema directs and nothing is lost.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::mismatch::{Mismatch, Problem, Step};
use super::shape::{Item, Node, NodeId, ROOT, Shape, Type};
use super::wide::refuse_wide;
use crate::tool::ArgumentError;
use crate::tool::schema::canonical;

/// Counts nested values and the references between them. It protects the stack.
const MAX_DEPTH: usize = 200;

/// Choices within choices can take exponential time, so each value may visit each node only this often on average.
const VISITS: usize = 16;

/// A replacement for the value, if it needed repair.
type Conformed = Result<Option<Value>, Mismatch>;

impl Shape {
    pub(super) fn conform(&self, node: NodeId, value: &Value, lenient: bool) -> Conformed {
        let fuel = VISITS.saturating_mul(self.nodes.len()).saturating_mul(size(value));
        let mut pass = Pass { shape: self, fuel, depth: 0, gave_up: false };
        let outcome = pass.value(node, value, lenient);
        if pass.gave_up { Err(Mismatch::new(Problem::TooComplex)) } else { outcome }
    }

    /// Checks a whole input as a validator would, with no leniency.
    pub fn check_exactly(&self, value: &Value) -> Result<(), ArgumentError> {
        self.conform(ROOT, value, false).map(drop).map_err(|mismatch| self.explain(mismatch))
    }

    /// A result in the form that its schema promises, if it can be put so without loss.
    #[cfg(feature = "mcp")]
    pub fn fit_result(&self, result: Value) -> Result<Value, String> {
        match self.conform(ROOT, &result, true) {
            Ok(repaired) => Ok(repaired.unwrap_or(result)),
            Err(mismatch) if mismatch.is_undecided() => Ok(result),
            Err(mismatch) => Err(self.explain_as(["result", "field"], mismatch)),
        }
    }
}

struct Pass<'a> {
    shape: &'a Shape,
    fuel: usize,
    depth: usize,
    gave_up: bool,
}

impl Pass<'_> {
    fn value(&mut self, id: NodeId, value: &Value, lenient: bool) -> Conformed {
        self.gave_up |= self.fuel == 0 || self.depth == MAX_DEPTH;
        if self.gave_up {
            return Err(Mismatch::new(Problem::TooComplex));
        }
        self.fuel -= 1;
        self.depth += 1;
        let outcome = self.apply(id, value, lenient);
        self.depth -= 1;
        outcome
    }

    fn apply(&mut self, id: NodeId, original: &Value, lenient: bool) -> Conformed {
        let node = &self.shape[id];
        let mut repaired = if lenient { convert(node, original) } else { None };
        let value = repaired.as_ref().unwrap_or(original);
        let is_listed = |values: &Vec<Value>| {
            !(value.is_array() || value.is_object()) || values.contains(value)
        };
        if !node.allows(Item::of(value)) || !node.values.as_ref().is_none_or(is_listed) {
            return Err(Mismatch::unexpected(id, original));
        }
        let inside = match value {
            Value::Array(items) => self.list(node, items, lenient)?,
            Value::Object(entries) => self.object(id, entries, lenient)?,
            _ => None,
        };
        repaired = inside.or(repaired);
        for branches in &node.choices {
            repaired = self
                .choice(id, branches, repaired.as_ref().unwrap_or(original), lenient)?
                .or(repaired);
        }
        Ok(repaired)
    }

    fn list(&mut self, node: &Node, items: &[Value], lenient: bool) -> Conformed {
        let mut repaired: Option<Vec<Value>> = None;
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            let at_index = |mismatch: Mismatch| mismatch.inside(Step::Index(index));
            let better = node
                .node_at(index)
                .map_or(Ok(None), |id| self.value(id, item, lenient))
                .map_err(at_index)?;
            if node.unique_items && !seen.insert(canonical(better.as_ref().unwrap_or(item))) {
                return Err(at_index(Mismatch::repeated(item)));
            }
            if let Some(better) = better {
                repaired.get_or_insert_with(|| items.to_vec())[index] = better;
            }
        }
        Ok(repaired.map(Value::Array))
    }

    fn object(&mut self, id: NodeId, entries: &Map<String, Value>, lenient: bool) -> Conformed {
        let (shape, node) = (self.shape, &self.shape[id]);
        let mut repaired: Option<Map<String, Value>> = None;
        let mut absent = HashSet::new();
        for (key, value) in entries {
            let at_key = |mismatch: Mismatch| mismatch.inside(Step::key(key));
            if let Some(names) = node.property_names {
                self.value(names, &key.as_str().into(), false).map_err(at_key)?;
            }
            let optional = node
                .properties
                .get(key)
                .filter(|property| value.is_null() && property.required.is_none());
            for child in shape
                .nodes_for(node, key)
                .ok_or_else(|| at_key(Mismatch::new(Problem::Unknown(id))))?
            {
                match (self.value(child, value, lenient), optional) {
                    // Null means absent, unless it is a value of its own and there is no default to fall back on.
                    (Ok(_), Some(property)) if property.has_default => drop(absent.insert(key)),
                    (Err(_), Some(_)) if lenient => drop(absent.insert(key)),
                    (Ok(Some(better)), _) => {
                        repaired.get_or_insert_with(|| entries.clone())[key] = better
                    }
                    (Ok(None), _) => {}
                    (Err(mismatch), _) => return Err(at_key(mismatch)),
                }
            }
        }
        if let Some(key) = node.required.iter().find(|key| !entries.contains_key(*key)) {
            let expected = node.properties.get(key).map(|property| property.node);
            return Err(Mismatch::new(Problem::Missing(expected)).inside(Step::key(key)));
        }
        if !absent.is_empty() {
            repaired.get_or_insert_with(|| entries.clone()).retain(|key, _| !absent.contains(key));
        }
        Ok(repaired.map(Value::Object))
    }

    /// A branch that fits as it is wins over one that needs a repair, so `"7"` stays a string where it may be one.
    fn choice(
        &mut self,
        id: NodeId,
        branches: &[NodeId],
        value: &Value,
        lenient: bool,
    ) -> Conformed {
        if let [only] = branches {
            return self.value(*only, value, lenient);
        }
        let (shape, mut mismatches) = (self.shape, Vec::new());
        for &lenient in &[false, true][..=usize::from(lenient)] {
            mismatches.clear();
            for &branch in branches.iter().filter(|&&branch| !lacks_tag(shape, branch, value)) {
                match self.value(branch, value, lenient) {
                    Ok(repaired) => return Ok(repaired),
                    Err(mismatch) => mismatches.push(mismatch),
                }
            }
        }
        Err(Mismatch::closest(mismatches).unwrap_or_else(|| Mismatch::unexpected(id, value)))
    }
}

/// Whether the value is an object without this branch's tag. If it has no branch's, the error lists them all.
fn lacks_tag(shape: &Shape, branch: NodeId, value: &Value) -> bool {
    shape[branch].properties.iter().any(|(key, property)| {
        match (shape[property.node].values.as_deref(), &value[key]) {
            (Some([Value::String(tag)]), Value::String(given)) => tag != given,
            (Some([Value::String(_)]), _) => value.is_object() && property.required.is_some(),
            _ => false,
        }
    })
}

/// The same value in a type that the node allows, if its own type is not one.
fn convert(node: &Node, value: &Value) -> Option<Value> {
    if node.allows_type(Item::of(value).kind()) {
        return None;
    }
    match value {
        // From 2^53 on, a float may not be the number that was written.
        Value::Number(number) if node.allows_type(Type::Integer) => number
            .as_f64()
            .filter(|n| n.fract() == 0.0 && n.abs() < 2_f64.powi(53))
            .map(|whole| (whole as i64).into()),
        Value::String(text) => match serde_json::from_str(text).ok()? {
            Value::Null | Value::String(_) => None,
            Value::Array(_) | Value::Object(_) if refuse_wide(text).is_err() => None,
            parsed => Some(convert(node, &parsed).unwrap_or(parsed)),
        },
        _ => None,
    }
}

/// How many values there are to check. A string may turn out to hold one for every two of its bytes.
fn size(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(entries) => entries.values().map(|value| 1 + size(value)).sum(),
        Value::String(text) if text.trim_start().starts_with(['[', '{']) => text.len() / 2,
        _ => 0,
    }
}
