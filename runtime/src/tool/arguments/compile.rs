//! From a JSON Schema to a `Shape`. The schema may come from another program, so nothing here recurses.

use std::cmp::Ordering::{self, Greater, Less};
use std::collections::HashMap;
use std::ptr;

use regex_lite::Regex;
use serde_json::{Number, Value};

use super::shape::{Limit, Node, NodeId, Property, Shape, Type};
use crate::tool::schema::{place, resolve, subschemas, types};

const TYPES: [(&str, Type); 7] = [
    ("null", Type::Null),
    ("boolean", Type::Boolean),
    ("integer", Type::Integer),
    ("number", Type::Number),
    ("string", Type::String),
    ("array", Type::Array),
    ("object", Type::Object),
];

/// Each keyword, the type that it measures, and the side of it that is refused.
const BOUNDS: [(&str, Type, Ordering); 10] = [
    ("minimum", Type::Number, Less),
    ("exclusiveMinimum", Type::Number, Less),
    ("maximum", Type::Number, Greater),
    ("exclusiveMaximum", Type::Number, Greater),
    ("minLength", Type::String, Less),
    ("maxLength", Type::String, Greater),
    ("minItems", Type::Array, Less),
    ("maxItems", Type::Array, Greater),
    ("minProperties", Type::Object, Less),
    ("maxProperties", Type::Object, Greater),
];

impl Shape {
    /// Fails on what is not draft 2020-12, or refers to something outside the schema.
    pub fn compile(root: &Value) -> Result<Self, String> {
        let mut compiler =
            Compiler { root, queue: Vec::new(), ids: HashMap::new(), unsupported_pattern: None };
        compiler.enqueue(root, String::new());
        let (mut nodes, mut edges) = (Vec::new(), Vec::new());
        while let Some((schema, path)) = compiler.queue.get(nodes.len()).cloned() {
            let mut inside = subschemas(schema, &path);
            check_keywords(schema, &path)?;
            if let Some(reference) = schema["$ref"].as_str() {
                let dangling = || {
                    format!("{} refers to `{reference}`, which is not in the schema", place(&path))
                };
                let name = reference.rsplit('/').next().unwrap_or_default();
                inside.push((name.into(), resolve(root, reference).ok_or_else(dangling)?));
            }
            edges.push(
                inside.into_iter().map(|(path, child)| compiler.enqueue(child, path)).collect(),
            );
            nodes.push(compiler.node(schema, &path));
        }
        let recursive = leading_to_cycles(&edges).map(|id| &compiler.queue[id]);
        let fields =
            recursive.filter(|(schema, _)| schema.get("$ref").is_some()).map(|(_, path)| path);
        // A path from the root means more to the user than one from the name of a definition.
        let recursive_field =
            fields.min_by_key(|path| path.starts_with(char::is_uppercase)).cloned();
        Ok(Self { nodes, recursive_field, unsupported_pattern: compiler.unsupported_pattern })
    }
}

struct Compiler<'a> {
    root: &'a Value,
    /// Every subschema met so far, with its path. Its position is its id.
    queue: Vec<(&'a Value, String)>,
    ids: HashMap<*const Value, NodeId>,
    unsupported_pattern: Option<String>,
}

impl<'a> Compiler<'a> {
    fn enqueue(&mut self, schema: &'a Value, path: String) -> NodeId {
        *self.ids.entry(schema).or_insert_with(|| {
            self.queue.push((schema, path));
            self.queue.len() - 1
        })
    }

    /// The subschemas of `schema` must be in the queue already.
    fn node(&mut self, schema: &Value, path: &str) -> Node {
        let Self { root, ids, unsupported_pattern, .. } = self;
        let id = |child: &Value| ids[&ptr::from_ref(child)];
        let list = |keyword: &str| {
            schema[keyword].as_array().map(|list| list.iter().map(id).collect::<Vec<_>>())
        };
        let entries = |keyword: &str| schema[keyword].as_object().into_iter().flatten();
        let mut regex = |pattern: &str| {
            let note = |error| {
                *unsupported_pattern =
                    Some(format!("the pattern of {} is unusable: {error}", place(path)))
            };
            Regex::new(pattern).map_err(note).ok()
        };

        let required =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let position: HashMap<_, _> = required.clone().zip(0..).collect();
        let property = |(name, child): (&String, &Value)| {
            let (required, has_default) =
                (position.get(name.as_str()).copied(), !child["default"].is_null());
            (name.clone(), Property { node: id(child), required, has_default })
        };
        let pattern_properties: Vec<_> = entries("patternProperties")
            .filter_map(|(pattern, child)| Some((regex(pattern)?, id(child))))
            .collect();
        // Without one of the patterns, there is no telling which keys are the other ones.
        let knows_all_keys = pattern_properties.len() == entries("patternProperties").count();
        let target = schema["$ref"].as_str().and_then(|reference| resolve(root, reference)).map(id);
        let all_of =
            target.into_iter().chain(list("allOf").into_iter().flatten()).map(|part| vec![part]);
        let pattern = schema["pattern"].as_str().and_then(regex).map(Limit::Pattern);

        Node {
            types: (*schema == false || schema.get("type").is_some())
                .then(|| types(schema).filter_map(kind).collect()),
            values: schema
                .get("const")
                .map(|only| vec![only.clone()])
                .or_else(|| schema["enum"].as_array().cloned()),
            limits: bounds(schema)
                .chain(schema["multipleOf"].as_f64().map(Limit::MultipleOf))
                .chain(pattern)
                .collect(),
            format: schema["format"]
                .as_str()
                .filter(|_| types(schema).any(|name| name == "string"))
                .map(Into::into),
            takes_wide_integers: schema["format"] == "int128" || schema["format"] == "uint128",
            prefix_items: list("prefixItems").unwrap_or_default(),
            items: schema.get("items").map(id),
            unique_items: schema["uniqueItems"] == true,
            properties: entries("properties").map(property).collect(),
            required: required.map(Into::into).collect(),
            pattern_properties,
            other_properties: schema.get("additionalProperties").filter(|_| knows_all_keys).map(id),
            property_names: schema.get("propertyNames").map(id),
            choices: all_of.chain(list("anyOf")).chain(list("oneOf")).collect(),
        }
    }
}

fn kind(name: &str) -> Option<Type> {
    TYPES.iter().find(|(known, _)| *known == name).map(|row| row.1)
}

fn bounds(schema: &Value) -> impl Iterator<Item = Limit> {
    BOUNDS.into_iter().filter_map(|(keyword, of, refused)| {
        // serde would turn a number too large for an `f32` into infinity.
        let of_f32 = (schema["format"] == "float" && ["minimum", "maximum"].contains(&keyword))
            .then(|| Number::from_f64(if refused == Less { f32::MIN } else { f32::MAX }.into()));
        let bound = schema[keyword].as_number().cloned().or(of_f32.flatten())?;
        Some(Limit::Bound { of, bound, refused, exclusive: keyword.starts_with("exclusive") })
    })
}

/// Checks that each keyword has the form that draft 2020-12 gives it. Older drafts differ, and the API refuses them.
fn check_keywords(schema: &Value, path: &str) -> Result<(), String> {
    let invalid =
        |what: &str| format!("{} is not valid in JSON Schema draft 2020-12: {what}", place(path));
    if schema.is_boolean() {
        return Ok(());
    }
    let keywords = schema.as_object().ok_or_else(|| invalid("a schema must be an object"))?;
    for (keyword, value) in keywords {
        let is_type = |name: &Value| name.as_str().and_then(kind).is_some();
        let is_set = |items: &[Value], is_item: &dyn Fn(&Value) -> bool| {
            let names: std::collections::HashSet<_> = items.iter().map(Value::as_str).collect();
            items.iter().all(is_item) && names.len() == items.len()
        };
        let (valid, form) = match (keyword.as_str(), value.as_array()) {
            ("type", Some(names)) => {
                (!names.is_empty() && is_set(names, &is_type), "distinct names of types")
            }
            ("type", None) => (is_type(value), "the name of a type"),
            ("required", names) => (
                names.is_some_and(|names| is_set(names, &Value::is_string)),
                "a list of distinct names",
            ),
            ("items", list) => (list.is_none(), "one schema; a tuple uses `prefixItems`"),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", list) => {
                (list.is_some_and(|list| !list.is_empty()), "a list of one schema or more")
            }
            ("enum" | "examples", list) => (list.is_some(), "a list"),
            ("properties" | "patternProperties" | "$defs" | "definitions", _) => {
                (value.is_object(), "an object")
            }
            ("$ref" | "pattern" | "format" | "description" | "title", _) => {
                (value.is_string(), "a string")
            }
            ("uniqueItems" | "deprecated" | "readOnly" | "writeOnly", _) => {
                (value.is_boolean(), "a boolean")
            }
            ("multipleOf", _) => {
                (value.as_f64().is_some_and(|step| step > 0.0), "a number above zero")
            }
            _ => match BOUNDS.iter().find(|(bound, ..)| bound == keyword) {
                Some((_, Type::Number, _)) => (value.is_number(), "a number"),
                Some(_) => (
                    value.as_f64().is_some_and(|n| n >= 0.0 && n.fract() == 0.0),
                    "a whole number, 0 or more",
                ),
                None => continue,
            },
        };
        if !valid {
            return Err(invalid(&format!("`{keyword}` must be {form}")));
        }
    }
    Ok(())
}

/// The nodes that are left once those that lead nowhere are removed, again and again.
fn leading_to_cycles(edges: &[Vec<NodeId>]) -> impl Iterator<Item = NodeId> {
    let mut parents = vec![Vec::new(); edges.len()];
    for (parent, children) in edges.iter().enumerate() {
        children.iter().for_each(|&child| parents[child].push(parent));
    }
    let mut open: Vec<_> = edges.iter().map(Vec::len).collect();
    let mut ends: Vec<_> = (0..edges.len()).filter(|&id| open[id] == 0).collect();
    while let Some(end) = ends.pop() {
        for &parent in &parents[end] {
            open[parent] -= 1;
            if open[parent] == 0 {
                ends.push(parent);
            }
        }
    }
    (0..edges.len()).filter(move |&id| open[id] > 0)
}
