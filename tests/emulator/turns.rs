use serde_json::json;
use toolwright::testing::{Emulator, Turn};
use toolwright::{Agent, Conversation, Sandbox};

use crate::raw::*;
use crate::shop::{SHOP, Shop};

#[tokio::test]
async fn direct_results_are_seen_in_the_order_of_the_calls() {
    let calls = Turn::calls([("lookup", json!({"n": 1})), ("lookup", json!({"n": 2}))]);
    let emulator =
        Emulator::start([Turn::text("Looking").and(calls), Turn::reply(|seen| seen.result())])
            .await
            .unwrap();
    let mut body = step(&emulator, &opening()).await;
    assert_eq!(types(&body["messages"][1]["content"]), ["text", "tool_use", "tool_use"]);
    body["messages"][2]["content"].as_array_mut().unwrap().reverse();
    assert_eq!(answer(&emulator, body).await, "2\n4");
}

#[tokio::test]
async fn running_out_of_turns_is_a_clear_error_and_no_breach() {
    let emulator = Emulator::start([Turn::text("One")]).await.unwrap();
    let (status, error) = post(&emulator, &step(&emulator, &opening()).await).await;
    assert!(
        status == 400
            && message(&error).contains("needs turn 2, but the emulator was given only 1"),
        "{error}"
    );
    assert!(emulator.breaches().is_empty());
}

#[tokio::test]
async fn a_panic_in_a_turn_reaches_the_client() {
    let emulator =
        Emulator::start([Turn::from_fn(|seen| panic!("saw {}", seen.prompt()))]).await.unwrap();
    assert!(message(&post(&emulator, &opening()).await.1).ends_with("turn 1 panicked: saw Go"));
}

#[tokio::test]
async fn server_tools_must_be_declared() {
    let searches = Turn::web_search("rust", [("Rust", "https://example.com")])
        .and(Turn::tool_search("look", ["lookup"]));
    let emulator = Emulator::start([searches]).await.unwrap();
    assert!(message(&post(&emulator, &opening()).await.1).contains("`web_search`"));

    let tools = json!([
        {"type": "web_search_20250305", "name": "web_search"},
        {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"},
    ]);
    let reply = accepted(&emulator, &with(opening(), json!({"tools": tools}))).await;
    let expected =
        ["server_tool_use", "web_search_tool_result", "server_tool_use", "tool_search_tool_result"];
    assert_eq!(types(&reply["content"]), expected);
    assert_eq!(reply["content"][2]["name"], "tool_search_tool_bm25");
    assert_eq!(reply["usage"]["server_tool_use"]["web_search_requests"], 1);
}

#[tokio::test]
async fn a_paused_turn_may_be_sent_back_as_it_is() {
    let paused = Turn::blocks([json!({"type": "novel", "x": 1})]).stop("pause_turn");
    let emulator = Emulator::start([paused, Turn::text("Done")]).await.unwrap();
    let mut body = step(&emulator, &opening()).await;
    body["messages"].as_array_mut().unwrap().pop();
    assert_eq!(body["messages"][1]["content"], json!([{"type": "novel", "x": 1}]));
    assert_eq!(answer(&emulator, body).await, "Done");
}

#[tokio::test]
async fn a_reply_that_clients_discard_still_counts_as_a_turn() {
    let messages = json!([{"role": "user", "content": "Go"}, {"role": "user", "content": "Again"}]);
    for (first, expected) in [
        (Turn::text(""), "Two"),
        (Turn::text("No").stop("refusal"), "Two"),
        (Turn::text("One"), "One"),
    ] {
        let emulator = Emulator::start([first, Turn::text("Two")]).await.unwrap();
        assert_eq!(
            answer(&emulator, with(opening(), json!({"messages": messages}))).await,
            expected
        );
    }
}

#[tokio::test]
#[cfg_attr(not(confines), ignore = "needs Landlock")]
async fn the_script_of_an_earlier_question_is_not_seen() {
    let report = || Turn::reply(|seen| format!("[{}]", seen.stdout().trim()));
    for sandbox in [Sandbox::hosted(), Sandbox::local().into()] {
        let emulator =
            Emulator::start([Turn::script("print(1)"), report(), report()]).await.unwrap();
        let builder = Agent::builder(emulator.client(), "claude-opus-5-5").sandbox(sandbox);
        let agent = builder.tools(&SHOP).state(Shop::default()).build().unwrap();
        let mut conversation = Conversation::new();
        for expected in ["[1]", "[]"] {
            assert_eq!(agent.ask(&mut conversation, "Go").await.unwrap().text(), expected);
        }
    }
}
