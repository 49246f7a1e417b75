//! Reads the requests for the audit.

use bench_workload::Error;
use serde_json::Value;

use crate::audit::{History, items, parse_arguments};

pub fn history(requests: &[Value]) -> Result<History<'_>, Error> {
    let mut history = History::default();
    for message in requests.iter().flat_map(|request| items(&request["messages"])) {
        for call in items(&message["tool_calls"]) {
            history.calls.push((&call["id"], parse_arguments(&call["function"]["arguments"])?));
        }
        if message["role"] == "tool" {
            history.results.push((&message["tool_call_id"], &message["content"]));
        }
    }
    Ok(history)
}
