//! Rules for every `input_schema`.
//!
//! A complete validator would add dozens of crates to each user's test build, so this one knows the
//! common keywords and lets the others pass.

use std::collections::HashSet;

use serde_json::Value;

use super::is_name;
use crate::testing::emulator::json::{items, members, text};
use crate::testing::rejection::{Rejection, require};

const TYPES: [&str; 7] = ["null", "boolean", "object", "array", "number", "string", "integer"];
const HOLD_ONE: [&str; 8] =
    ["items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"];
const HOLD_LIST: [&str; 4] = ["anyOf", "oneOf", "allOf", "prefixItems"];
const HOLD_MAP: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
/// References are followed no deeper than this, as they may go round in circles.
const MAX_DEPTH: usize = 128;

pub fn check(root: &Value, examples: &[Value], tool: &str) -> Result<(), Rejection> {
    require!(root.is_object(), "{tool}.input_schema: Field required");
    require!(!root["type"].is_null(), "{tool}.input_schema.type: Field required");
    require!(root["type"] == "object", "{tool}.input_schema.type: Input should be 'object'");
    require!(
        ["oneOf", "allOf", "anyOf"].iter().all(|combinator| root.get(combinator).is_none()),
        "{tool}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
    );
    require!(
        members(&root["properties"]).all(|(key, _)| is_name(key, "_.-", 64)),
        "{tool}.input_schema.properties: Property keys should match pattern \
         '^[a-zA-Z0-9_.-]{{1,64}}$'"
    );
    require!(
        subschemas(root).into_iter().all(is_well_formed),
        "{tool}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12"
    );
    for (index, example) in examples.iter().enumerate() {
        require!(
            conforms(example, root, root, 0),
            "{tool}.input_examples.{index}: does not match input_schema"
        );
    }
    Ok(())
}

/// A schema and every schema inside it.
pub fn subschemas(root: &Value) -> Vec<&Value> {
    reachable(root, &HOLD_MAP)
}

fn reachable<'a>(root: &'a Value, maps: &[&str]) -> Vec<&'a Value> {
    let (mut found, mut next) = (vec![root], 0);
    while let Some(&schema) = found.get(next) {
        found.extend(HOLD_ONE.iter().filter_map(|keyword| schema.get(keyword)));
        found.extend(HOLD_LIST.iter().flat_map(|keyword| items(&schema[keyword])));
        found.extend(
            maps.iter().flat_map(|keyword| members(&schema[keyword])).map(|(_, schema)| schema),
        );
        next += 1;
    }
    found
}

pub fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || items(&schema["type"]).iter().any(|listed| listed == name)
}

/// A chain of references that returns to its start, such as `Node -> Node`.
pub fn find_cycle(root: &Value) -> Option<String> {
    fn visit<'a>(
        root: &'a Value,
        path: &mut Vec<&'a str>,
        cleared: &mut HashSet<&'a str>,
    ) -> Option<String> {
        let schema = resolve(root, path.last()?).filter(|_| path.len() < MAX_DEPTH)?;
        let used = reachable(schema, &["properties", "patternProperties"]);
        for target in used.into_iter().filter_map(|schema| schema["$ref"].as_str()) {
            let start = path.iter().position(|earlier| *earlier == target);
            path.push(target);
            if let Some(start) = start {
                let names: Vec<_> =
                    path[start..].iter().filter_map(|target| target.rsplit('/').next()).collect();
                return Some(names.join(" -> "));
            }
            if cleared.insert(target)
                && let Some(cycle) = visit(root, path, cleared)
            {
                return Some(cycle);
            }
            path.pop();
        }
        None
    }
    visit(root, &mut vec!["#"], &mut HashSet::new())
}

fn resolve<'a>(root: &'a Value, target: &str) -> Option<&'a Value> {
    root.pointer(target.strip_prefix('#')?)
}

fn is_well_formed(schema: &Value) -> bool {
    let is_type = |name: &Value| TYPES.contains(&text(name));
    let is_valid = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "type" => is_type(value) || (!items(value).is_empty() && items(value).iter().all(is_type)),
        "required" => value.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
        "enum" | "examples" => value.is_array(),
        "$ref" | "title" | "description" | "format" | "pattern" => value.is_string(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
            value.is_number()
        }
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            value.is_u64()
        }
        keyword if HOLD_LIST.contains(&keyword) => !items(value).is_empty(),
        keyword if HOLD_MAP.contains(&keyword) => value.is_object(),
        _ => true,
    };
    schema.is_boolean() || (schema.is_object() && members(schema).all(is_valid))
}

fn conforms(value: &Value, schema: &Value, root: &Value, depth: usize) -> bool {
    let fits = |value: &Value, schema: &Value| {
        depth < MAX_DEPTH && conforms(value, schema, root, depth + 1)
    };
    let matches =
        |options: &Value| items(options).iter().filter(|option| fits(value, option)).count();
    let holds = |(keyword, rule): (&String, &Value)| match (keyword.as_str(), value) {
        ("type", _) => TYPES.iter().any(|name| has_type(schema, name) && is_of_type(value, name)),
        ("const", _) => value == rule,
        ("enum", _) => items(rule).contains(value),
        ("$ref", _) => resolve(root, text(rule)).is_none_or(|target| fits(value, target)),
        ("anyOf", _) => matches(rule) > 0,
        ("oneOf", _) => matches(rule) == 1,
        ("allOf", _) => matches(rule) == items(rule).len(),
        ("minimum", Value::Number(number)) => number.as_f64() >= rule.as_f64(),
        ("maximum", Value::Number(number)) => number.as_f64() <= rule.as_f64(),
        ("minLength", Value::String(string)) => {
            Some(string.chars().count() as u64) >= rule.as_u64()
        }
        ("maxLength", Value::String(string)) => {
            Some(string.chars().count() as u64) <= rule.as_u64()
        }
        ("minItems", Value::Array(array)) => Some(array.len() as u64) >= rule.as_u64(),
        ("maxItems", Value::Array(array)) => Some(array.len() as u64) <= rule.as_u64(),
        ("prefixItems", Value::Array(array)) => {
            array.iter().zip(items(rule)).all(|(item, rule)| fits(item, rule))
        }
        ("items", Value::Array(array)) => {
            array.iter().skip(items(&schema["prefixItems"]).len()).all(|item| fits(item, rule))
        }
        ("required", Value::Object(object)) => {
            items(rule).iter().all(|name| object.contains_key(text(name)))
        }
        ("properties", Value::Object(object)) => {
            object.iter().all(|(name, member)| fits(member, &rule[name]))
        }
        ("additionalProperties", Value::Object(object))
            if schema["patternProperties"].is_null() =>
        {
            object.iter().all(|(name, member)| {
                schema["properties"].get(name).is_some() || fits(member, rule)
            })
        }
        _ => true,
    };
    *schema != false && members(schema).all(holds)
}

fn is_of_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            name == "number"
                || (name == "integer" && number.as_f64().is_some_and(|n| n.fract() == 0.0))
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}
