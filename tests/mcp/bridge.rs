//! Choosing, naming and calling the tools of a server with awkward habits.

use std::time::Duration;

use serde_json::{Value, json};
use toolwright::mcp::Selection;
use toolwright::testing::{Emulator, Turn};
use toolwright::{Agent, Decision, RuntimeTool, Tools, tool, tools};

use crate::{PIXEL, assert_fails, assert_prints, awkward_server, call, definitions};

async fn selection() -> Selection {
    awkward_server().connect().await.unwrap().tools()
}

async fn usable_tools() -> Tools {
    selection().await.programmatic().skip_unusable().build().unwrap()
}

fn definition(tools: &Tools, name: &str) -> Value {
    definitions(tools).into_iter().find(|tool| tool["name"] == name).unwrap()
}

#[tokio::test]
#[cfg_attr(not(confines), ignore = "needs Landlock")]
async fn every_name_reaches_its_own_tool() {
    let script = format!(
        "for f in [get_user, get_user_2, get_user_3, get_user_4, tool_print, tool_3d, tool_run_python]:
    print(await f({{}}), end=' ')
print(len(await {}({{}})))",
        "x".repeat(110)
    );
    let expected = "get_user get_user_2 get-user get.user print 3d run_python 200";
    assert_prints(&usable_tools().await, &script, expected).await;
}

#[tokio::test]
async fn a_selection_takes_some_tools_under_a_prefix() {
    let some = selection().await.only(["get.user", "pid", "weather"]).except(["pid"]).prefix("a_");
    let listed = definitions(&some.programmatic().direct().build().unwrap());
    let names: Vec<_> = listed.iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["a_get_user_4", "a_weather"]);
    assert_eq!(listed[0]["allowed_callers"], json!(["direct", "code_execution_20260120"]));
}

#[tokio::test]
async fn a_misspelt_name_is_an_error() {
    let connection = awkward_server().connect().await.unwrap();
    for selection in [
        connection.tools().only(["wether"]),
        connection.tools().except(["wether"]),
        connection.tools().configure(["wether"], RuntimeTool::approval),
    ] {
        assert_fails(selection.skip_unusable().build(), r#"has no tool "wether""#);
    }
}

#[tokio::test]
async fn each_tool_that_cannot_be_offered_is_named() {
    let message = selection().await.build().unwrap_err().to_string();
    let problems: Vec<_> = message.lines().skip(1).collect();
    assert_eq!(problems.len(), 2, "{message}");
    assert!(problems[0].contains("bad_key") && problems[0].contains("$filter"), "{message}");
    assert!(problems[1].contains("bad_ref") && problems[1].contains("#/missing"), "{message}");
}

#[tokio::test]
async fn schemas_become_ones_that_the_api_takes() {
    let tools = usable_tools().await;
    let text = json!({"type": "string"});
    let expected = json!({"type": "object", "additionalProperties": false, "properties": {
        "pair": {"type": "array", "prefixItems": [text, text], "items": false},
        "id": {"type": "number", "exclusiveMinimum": 0},
        "nullable": {"type": ["string", "null"]},
    }});
    assert_eq!(definition(&tools, "old_draft")["input_schema"], expected);
    assert_eq!(definition(&tools, "referred")["input_schema"]["properties"], json!({"key": text}));
    let either = &definition(&tools, "either")["input_schema"];
    assert_eq!(either["properties"], json!({"path": text, "url": text}));
    assert_eq!(either["description"], "Give one of these sets of keys: (path), (url).");
    assert_eq!(call(&tools, "either", json!({"url": "u"})).await.unwrap(), "either");
    assert_fails(call(&tools, "referred", json!({"kye": "u"})).await, "kye");
    let both = &definition(&tools, "both")["input_schema"];
    assert_eq!(both["properties"], json!({"a": text, "b": text}));
    assert_eq!(both["required"], json!(["a", "b"]));
}

#[tokio::test]
async fn structured_content_is_described_and_returned() {
    let tools = usable_tools().await;
    let description = definition(&tools, "weather")["description"].to_string();
    assert!(description.contains("celsius: float"), "{description}");
    assert_eq!(call(&tools, "weather", json!({})).await.unwrap(), r#"{"celsius":18}"#);
}

#[tokio::test]
async fn a_child_gets_only_the_environment_that_is_passed_on() {
    let server = awkward_server().env("COLOUR", "teal").pass_env(["CARGO_PKG_NAME", "NOT_SET"]);
    let tools = server.connect().await.unwrap().tools().only(["environment"]).build().unwrap();
    let seen = call(&tools, "environment", json!({})).await.unwrap();
    let mut seen: serde_json::Map<String, Value> = serde_json::from_str(&seen).unwrap();
    // Python and macOS add these themselves.
    seen.retain(|name, _| name != "LC_CTYPE" && !name.starts_with("__"));
    assert_eq!(Value::from(seen), json!({"COLOUR": "teal", "CARGO_PKG_NAME": "toolwright-tests"}));
}

struct Db(u32);

/// Count the rows.
#[tool]
fn rows(#[state] db: &Db) -> u32 {
    db.0
}

#[tokio::test]
async fn they_join_tools_with_state_under_the_same_rules() {
    static OWN: Tools<Db> = tools![rows];
    let remote = selection()
        .await
        .skip_unusable()
        .configure(["die"], RuntimeTool::approval)
        .configure(["hang"], |tool| tool.timeout(Duration::from_millis(50)))
        .build()
        .unwrap();
    let calls = ["rows", "fail", "refuse", "die", "hang", "picture"].map(|name| (name, json!({})));
    let emulator = Emulator::start([Turn::calls(calls), Turn::text("Done")]).await.unwrap();
    let agent = Agent::builder(emulator.client(), "claude-opus-5-5")
        .tools(&OWN)
        .tools(&remote)
        .state(Db(7))
        .approver(|_| async { Decision::Deny("No.".into()) });
    agent.build().unwrap().run("Go").await.unwrap();

    let outputs: Vec<_> = emulator.calls().into_iter().map(|call| call.output).collect();
    assert_eq!(outputs[..3], ["7", "Error: out of paper", "Error: not on a Sunday"]);
    assert!(outputs[3].contains("denied") && outputs[4].contains("timed out"), "{outputs:?}");
    let picture = &emulator.requests()[1]["messages"][2]["content"][5]["content"][0];
    assert_eq!(picture["source"]["data"], PIXEL);
    let history = call(&remote, "history", json!({})).await.unwrap();
    assert!(history.contains("cancelled") && !history.contains("die"), "{history}");
}
