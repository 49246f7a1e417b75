//! Servers write schemas in several dialects. The API takes only draft 2020-12, with a plain object
//! at the root.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::tool::{edit_all, resolve};

type Object = Map<String, Value>;

pub(super) fn of_output(schema: &Object) -> Value {
    let mut schema = Value::Object(schema.clone());
    edit_all(&mut schema, "", &mut |schema, _| _ = schema.as_object_mut().map(modernise));
    schema
}

pub(super) fn of_input(schema: &Object) -> Value {
    let whole = of_output(schema);
    let mut root = whole.as_object().cloned().unwrap_or_default();
    if let Some(Value::Object(target)) = target_of(&whole, &whole) {
        root.remove("$ref");
        root = target.clone().into_iter().chain(root).collect();
    }
    flatten_unions(&mut root, &whole);
    // Most servers skip a misspelt option, such as `dry_run` for `dryRun`, and use its default.
    let has_keys = root.get("properties").and_then(Value::as_object).is_some_and(|p| !p.is_empty());
    if has_keys && !root.contains_key("patternProperties") {
        root.entry("additionalProperties").or_insert(false.into());
    }
    root.into()
}

fn target_of<'a>(schema: &Value, whole: &'a Value) -> Option<&'a Value> {
    resolve(whole, schema["$ref"].as_str()?)
}

/// Rewrites the keywords of drafts 3 to 7 and of OpenAPI.
fn modernise(schema: &mut Object) {
    schema.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "$id" | "id" => false,
        "default" | "const" => true,
        "required" => value.is_array(),
        _ => !value.is_null(),
    });
    if schema.get("items").is_some_and(Value::is_array) {
        rename(schema, "items", "prefixItems");
        rename(schema, "additionalItems", "items");
    }
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        if schema.get(exclusive).is_some_and(Value::is_boolean)
            && schema.remove(exclusive) == Some(true.into())
        {
            rename(schema, bound, exclusive);
        }
    }
    if schema.remove("nullable") == Some(true.into())
        && let Some(kind) =
            schema.get_mut("type").filter(|kind| kind.is_string() && *kind != "null")
    {
        *kind = json!([kind.take(), "null"]);
    }
}

fn rename(schema: &mut Object, old: &str, new: &str) {
    if let Some(value) = schema.remove(old) {
        schema.insert(new.into(), value);
    }
}

/// Lists the keys of all branches side by side. The server still checks which go together.
fn flatten_unions(root: &mut Object, whole: &Value) {
    let mut choices = BTreeMap::<&String, Vec<&Value>>::new();
    let mut required: Vec<_> = required_keys(root.get("required")).map(String::from).collect();
    let mut notes: Vec<_> =
        root.get("description").and_then(Value::as_str).map(String::from).into_iter().collect();
    let mut visited = std::collections::HashSet::new();
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let Some(Value::Array(branches)) =
            whole.get(keyword).or_else(|| target_of(whole, whole)?.get(keyword))
        else {
            continue;
        };
        root.remove(keyword);
        let mut groups = Vec::new();
        for branch in branches.iter().map(|branch| target_of(branch, whole).unwrap_or(branch)) {
            // Many references to one large branch must not multiply it.
            if !visited.insert(std::ptr::from_ref(branch)) {
                continue;
            }
            for (key, schema) in branch["properties"].as_object().into_iter().flatten() {
                choices.entry(key).or_default().push(schema);
            }
            let keys: Vec<_> = required_keys(branch.get("required")).map(String::from).collect();
            if keyword == "allOf" { required.extend(keys) } else { groups.push(keys.join(", ")) }
        }
        if !groups.is_empty() && groups.iter().all(|group| !group.is_empty()) {
            notes.push(format!("Give one of these sets of keys: ({}).", groups.join("), (")));
        }
    }
    if visited.is_empty() {
        return;
    }
    if let Value::Object(properties) = root.entry("properties").or_insert(json!({})) {
        for (key, mut schemas) in choices {
            schemas.dedup();
            let merged =
                if let [only] = schemas[..] { only.clone() } else { json!({"anyOf": schemas}) };
            properties.entry(key).or_insert(merged);
        }
    }
    required.sort();
    required.dedup();
    root.insert("required".into(), required.into());
    if !notes.is_empty() {
        root.insert("description".into(), notes.join(" ").into());
    }
}

fn required_keys(required: Option<&Value>) -> impl Iterator<Item = &str> {
    required.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}
