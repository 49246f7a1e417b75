//! The part of JSON Schema that a `strict` tool may use.

use serde_json::Value;

use super::schema::{find_cycle, has_type, subschemas};
use crate::testing::emulator::json::{items, members, text};
use crate::testing::rejection::{Rejection, require};

const UNSUPPORTED: [&str; 13] = [
    "oneOf",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "maxItems",
    "uniqueItems",
    "contains",
    "minContains",
    "maxContains",
];
const FORMATS: [&str; 10] =
    ["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"];

pub fn check(root: &Value, path: &str) -> Result<(), Rejection> {
    if let Some(cycle) = find_cycle(root) {
        return Err(Rejection::breach(format!(
            "{path}: Invalid schema: Circular reference detected in schema definitions: {cycle}. \
             Self-referencing or mutually-referencing definitions are not supported."
        )));
    }
    for schema in subschemas(root) {
        for keyword in UNSUPPORTED {
            require!(
                schema.get(keyword).is_none(),
                "{path}: property '{keyword}' is not supported"
            );
        }
        require!(
            !has_type(schema, "object") || schema["additionalProperties"] == false,
            "{path}: For 'object' type, 'additionalProperties' must be explicitly set to false"
        );
        require!(
            schema["minItems"].as_u64() <= Some(1),
            "{path}: 'minItems' values other than 0 or 1 are not supported"
        );
        if let Some(format) = schema["format"].as_str() {
            require!(FORMATS.contains(&format), "{path}: format '{format}' is not supported");
        }
        let is_local = schema["$ref"].as_str().is_none_or(|target| target.starts_with('#'));
        require!(is_local, "{path}: an external '$ref' is not supported");
        let is_scalar = |value: &Value| !value.is_array() && !value.is_object();
        require!(
            items(&schema["enum"]).iter().all(is_scalar),
            "{path}: 'enum' may hold only scalars"
        );
        let is_inline = |part: &Value| part["$ref"].is_null();
        require!(
            items(&schema["allOf"]).iter().all(is_inline),
            "{path}: 'allOf' with '$ref' is not supported"
        );
        require!(
            is_simple(text(&schema["pattern"])),
            "{path}: 'pattern' has a backreference, lookaround or '\\b'"
        );
    }
    Ok(())
}

pub fn check_totals(tools: &[Value]) -> Result<(), Rejection> {
    let strict: Vec<_> = tools.iter().filter(|tool| tool["strict"] == true).collect();
    require!(
        strict.len() <= 20,
        "Too many strict tools ({}). The maximum number of strict tools supported is 20. Try \
         reducing the number of tools marked as strict.",
        strict.len()
    );
    let (mut optional, mut unions) = (0, 0);
    for schema in strict.iter().flat_map(|tool| subschemas(&tool["input_schema"])) {
        for (name, property) in members(&schema["properties"]) {
            optional +=
                usize::from(!items(&schema["required"]).iter().any(|required| required == name));
            unions += usize::from(property["type"].is_array() || property["anyOf"].is_array());
        }
    }
    require!(
        optional <= 24,
        "Schemas contains too many optional parameters ({optional}), which would make grammar \
         compilation inefficient. Reduce the number of optional parameters in your tool schemas \
         (limit: 24)."
    );
    require!(
        unions <= 16,
        "Schemas contains too many parameters with union types ({unions} parameters with type \
         arrays or anyOf). This causes exponential compilation cost. Reduce the number of \
         nullable or union-typed parameters (limit: 16 parameters with unions)."
    );
    Ok(())
}

fn is_simple(pattern: &str) -> bool {
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        let is_advanced = match character {
            '\\' => matches!(rest.next(), Some('1'..='9' | 'b' | 'B' | 'k')),
            '(' => ["?=", "?!", "?<=", "?<!"].iter().any(|look| rest.as_str().starts_with(look)),
            _ => false,
        };
        if is_advanced {
            return false;
        }
    }
    true
}
