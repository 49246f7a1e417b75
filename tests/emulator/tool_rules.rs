use serde_json::{Value, json};
use toolwright::testing::{Emulator, Turn};

use crate::raw::*;

pub async fn emulator() -> Emulator {
    Emulator::start([Turn::text("Hi")]).await.unwrap()
}

fn offering(tools: impl Into<Value>) -> Value {
    with(opening(), json!({"tools": tools.into()}))
}

fn taking(property: Value) -> Value {
    json!({"type": "object", "properties": {"p": property}, "additionalProperties": false})
}

fn strict(name: &str, schema: Value) -> Value {
    json!({"name": name, "strict": true, "input_schema": schema})
}

#[tokio::test]
async fn definitions_are_checked() {
    let emulator = emulator().await;
    let schema = |changes| json!({"input_schema": with(json!({"type": "object"}), changes)});
    let recursive = json!({"input_schema": taking(json!({"$ref": "#"}))});
    for (changes, expected) in [
        (json!({"name": "a.b"}), "tools.0.custom.name: String should match"),
        (json!({"name": "a".repeat(129)}), "tools.0.custom.name"),
        (json!({"output_schema": {}}), "output_schema: Extra inputs"),
        (json!({"allowed_callers": ["code_execution_20250522"]}), "allowed_callers"),
        (json!({"strict": true}), "strict tools cannot be called from code"),
        (json!({"defer_loading": true}), "At least one tool"),
        (
            json!({"defer_loading": true, "cache_control": {"type": "ephemeral"}}),
            "cannot have cache_control",
        ),
        (json!({"input_examples": [{"n": 1}, {"n": "one"}]}), "input_examples.1"),
        (json!({"input_schema": null}), "input_schema: Field required"),
        (schema(json!({"type": null})), "input_schema.type: Field required"),
        (schema(json!({"type": "array"})), "Input should be 'object'"),
        (
            schema(json!({"oneOf": [{}]})),
            "does not support oneOf, allOf, or anyOf at the top level",
        ),
        (schema(json!({"properties": {"größe": {}}})), "Property keys should match pattern"),
        (schema(json!({"properties": {"a": {"type": "int"}}})), "draft 2020-12"),
        (schema(json!({"properties": {"a": {"items": [{}]}}})), "draft 2020-12"),
        (recursive.clone(), "Circular $ref detected"),
    ] {
        assert_breach(&emulator, &offering([with(script_tool("a"), changes)]), expected).await;
    }
    for (tools, expected) in [
        (json!([tool("a"), tool("a")]), "tools: Tool names must be unique."),
        (
            json!([{"type": "code_execution_20260120", "name": "python"}]),
            "Input should be 'code_execution'",
        ),
        (
            json!([{"type": "web_search_20250305", "name": "web_search", "input_examples": []}]),
            "input_examples",
        ),
        (
            json!([{"type": "mcp_toolset", "allowed_callers": ["code_execution_20260120"]}]),
            "cannot be called from code",
        ),
    ] {
        assert_breach(&emulator, &offering(tools), expected).await;
    }
    accepted(&emulator, &offering([with(tool("a"), recursive)])).await;
}

#[tokio::test]
async fn examples_are_checked_against_the_schema() {
    let emulator = emulator().await;
    for (property, good, bad) in [
        (json!({"enum": ["a"]}), json!("a"), json!("b")),
        (json!({"type": ["integer", "null"], "minimum": 1}), json!(null), json!(0)),
        (json!({"items": {"maxLength": 1}}), json!(["é"]), json!(["ab"])),
        (json!({"anyOf": [{"$ref": "#"}, {"const": 1}]}), json!({"p": 1}), json!({"q": 1})),
        (json!({"required": ["a"]}), json!({"a": 1}), json!({})),
    ] {
        let tool = json!({"name": "a", "input_schema": taking(property), "input_examples": [{"p": good}, {"p": bad}]});
        assert_breach(&emulator, &offering([tool]), "input_examples.1").await;
    }
}

#[tokio::test]
async fn strict_tools_keep_to_their_subset() {
    let emulator = emulator().await;
    for (property, expected) in [
        (json!({"type": "object"}), "additionalProperties"),
        (json!({"minimum": 0}), "'minimum'"),
        (json!({"oneOf": [{}]}), "'oneOf'"),
        (json!({"format": "uint32"}), "uint32"),
        (json!({"minItems": 2}), "minItems"),
        (json!({"pattern": "a(?=b)"}), "lookaround"),
        (json!({"enum": [[]]}), "scalars"),
        (json!({"$ref": "other.json"}), "external"),
        (json!({"$ref": "#"}), "Circular reference"),
    ] {
        assert_breach(&emulator, &offering([strict("a", taking(property))]), expected).await;
    }
    let many = |count: usize, property: Value| {
        offering(
            (0..count)
                .map(|index| strict(&format!("t{index}"), taking(property.clone())))
                .collect::<Value>(),
        )
    };
    accepted(
        &emulator,
        &many(20, json!({"pattern": r"^\\b\d+$", "minItems": 1, "format": "date"})),
    )
    .await;
    assert_breach(&emulator, &many(21, json!({})), "Too many strict tools (21)").await;
    assert_breach(&emulator, &many(13, taking(json!({}))), "too many optional parameters (26)")
        .await;
    assert_breach(&emulator, &many(17, json!({"type": ["string", "null"]})), "union types (17")
        .await;
}

#[tokio::test]
async fn tool_choice_must_suit_the_tools_and_the_model() {
    let emulator = emulator().await;
    for (changes, expected) in [
        (json!({"tool_choice": {"type": "tool", "name": "double"}}), "cannot be forced"),
        (json!({"tool_choice": {"type": "tool", "name": "absent"}}), "not found"),
        (
            json!({"tool_choice": {"type": "auto", "disable_parallel_tool_use": true}}),
            "disable_parallel_tool_use",
        ),
        (
            json!({"tool_choice": {"type": "any"}, "model": "claude-opus-5-5"}),
            "not supported for this model",
        ),
        (
            json!({"tool_choice": {"type": "any"}, "thinking": {"type": "enabled"}}),
            "Thinking may not be enabled",
        ),
        (json!({"model": "claude-haiku-4-5"}), "does not support programmatic tool calling"),
    ] {
        assert_breach(&emulator, &with(opening(), changes), expected).await;
    }
    accepted(
        &emulator,
        &with(opening(), json!({"tool_choice": {"type": "tool", "name": "lookup"}})),
    )
    .await;
}
