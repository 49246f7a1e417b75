//! async-openai, in loops written by hand, since it has no tool runner. They use its own types,
//! through the `_byot` methods: the plain ones take a request by value, and so need a copy of the
//! history for each turn.

mod completions;
mod responses;

use async_openai::config::OpenAIConfig;
use bench_workload::{self as workload, Chat, Error, Job, Protocol, WorkArgs};

type Client = async_openai::Client<OpenAIConfig>;

const DESCRIPTION: &str = "Fetch one page of rows.";

fn main() -> Result<(), Error> {
    let Job::Chat(chat) = workload::job() else {
        return Err("not a job for async-openai".into());
    };
    workload::runtime()?.block_on(converse(chat))
}

async fn converse(chat: &'static Chat) -> Result<(), Error> {
    let config = OpenAIConfig::new().with_api_key("key").with_api_base(format!("{}/v1", chat.url));
    let client = Client::with_config(config);
    let schema = schemars::schema_for!(WorkArgs).to_value();
    match chat.protocol {
        Protocol::Responses => {
            let blank = responses::blank(chat, schema)?;
            let run = |prompt| responses::run(client.clone(), blank.clone(), prompt);
            workload::time_runs(chat, run).await
        }
        Protocol::Completions => {
            let blank = completions::blank(chat, schema)?;
            let run = |prompt| completions::run(client.clone(), blank.clone(), prompt);
            workload::time_runs(chat, run).await
        }
        Protocol::Messages => Err("not a protocol of async-openai".into()),
    }
}

async fn work(arguments: &str) -> String {
    match serde_json::from_str(arguments) {
        Ok(WorkArgs { n, filter }) => workload::work(n, filter).await,
        Err(error) => format!("Error: {error}"),
    }
}
