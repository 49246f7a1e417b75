//! Reads the requests for the audit.

use bench_workload::{Chat, Error};
use serde_json::Value;

use super::message_id;
use crate::audit::{History, items};

/// Fails unless the requests of run number `run` form a thread, or have none, as the job asks.
pub fn history<'a>(chat: &Chat, run: usize, requests: &'a [Value]) -> Result<History<'a>, Error> {
    let mut history = History::default();
    for (index, request) in requests.iter().enumerate() {
        let thread = &request["thread"];
        let threaded_as_asked = match index {
            _ if !chat.threads => thread.is_null(),
            0 => thread["type"] == "create",
            _ => thread["previous_message_id"] == message_id(run, index - 1),
        };
        if !threaded_as_asked {
            return Err(format!("a request has the wrong thread: {thread}").into());
        }
        for block in items(&request["messages"]).flat_map(|message| items(&message["content"])) {
            if block["type"] == "tool_use" {
                history.calls.push((&block["id"], block["input"].clone()));
            } else if block["type"] == "tool_result" {
                history.results.push((&block["tool_use_id"], &block["content"]));
            }
        }
    }
    Ok(history)
}
