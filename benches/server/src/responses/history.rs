//! Reads the requests for the audit.

use bench_workload::Error;
use serde_json::Value;

use crate::audit::{History, items, parse_arguments};

/// Fails if a request lets the server store the conversation.
pub fn history(requests: &[Value]) -> Result<History<'_>, Error> {
    let mut history = History::default();
    for request in requests {
        if request["store"] != false {
            return Err("a request lacks `store: false`".into());
        }
        for item in items(&request["input"]) {
            if item["type"] == "function_call" {
                history.calls.push((&item["call_id"], parse_arguments(&item["arguments"])?));
            } else if item["type"] == "function_call_output" {
                history.results.push((&item["call_id"], &item["output"]));
            }
        }
    }
    Ok(history)
}
