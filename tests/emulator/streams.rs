use serde_json::{Value, json};
use toolwright::testing::{Emulator, Turn};

use crate::raw::*;

fn joined(events: &[Value], field: &str) -> String {
    events.iter().filter_map(|event| event["delta"][field].as_str()).collect()
}

#[tokio::test]
async fn a_first_pause_streams_the_script_and_ends_with_the_container() {
    let events = events(&script_emulator(TWO_PAUSES).await, &opening()).await;
    assert_eq!(joined(&events, "partial_json"), json!({"code": TWO_PAUSES}).to_string());
    let [.., call, _, end, _] = &events[..] else { panic!("{events:?}") };
    assert_eq!(call["content_block"]["input"], json!({"n": 1}));
    assert!(
        end["delta"]["container"]["id"].is_string()
            && events[0]["message"].get("container").is_none()
    );
}

#[tokio::test]
async fn a_later_pause_comes_whole_in_message_start() {
    let emulator = script_emulator(TWO_PAUSES).await;
    let body = step(&emulator, &opening()).await;
    let events = Value::from(events(&emulator, &body).await);
    assert_eq!(types(&events), ["message_start", "message_stop"]);
    assert_eq!(events[0]["message"], accepted(&emulator, &body).await);
}

#[tokio::test]
async fn text_and_thinking_come_in_deltas() {
    let text = "Größe 🏆 ".repeat(9);
    let emulator = Emulator::start([Turn::thinking("Hmm").and(Turn::text(&text))]).await.unwrap();
    let events = events(&emulator, &opening()).await;
    assert!(events.iter().filter(|event| event["delta"]["type"] == "text_delta").count() > 2);
    assert_eq!((joined(&events, "thinking"), joined(&events, "text")), ("Hmm".into(), text));
    assert_eq!(
        joined(&events, "signature"),
        accepted(&emulator, &opening()).await["content"][0]["signature"]
    );
}

#[tokio::test]
async fn a_call_cut_by_max_tokens_is_left_open() {
    let call = Turn::call("lookup", json!({"query": "something long enough for two deltas"}))
        .stop("max_tokens");
    let events = events(&Emulator::start([call]).await.unwrap(), &opening()).await;
    assert!(serde_json::from_str::<Value>(&joined(&events, "partial_json")).is_err());
    assert!(!types(&events.into()).contains(&"content_block_stop"));
}
