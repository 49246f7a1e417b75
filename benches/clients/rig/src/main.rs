//! rig's agent, with the turn limit raised and a pause's calls run together.

use bench_workload::{self as workload, Chat, Error, Filter, Job, MAX_TOKENS, Protocol, Quote};
use futures::TryStreamExt;
use rig::agent::MultiTurnStreamItem::StreamAssistantItem;
use rig::providers::anthropic::AnthropicConfig;
use rig::providers::openai::OpenAIConfig;
use rig::streaming::{Item, StreamEvent};
use rig::tool::{ToolContext, ToolExecutionError, ToolSet};
use rig::{AgentBuilder, AgentRunner, rig_tool};

/// Fetch one page of rows.
#[rig_tool]
async fn work(n: u64, filter: Option<Filter>) -> Result<String, ToolExecutionError> {
    Ok(workload::work(n, filter).await)
}

/// Price an order.
#[rig_tool(name = "quote")]
async fn price(item: String, quantity: u32, express: bool) -> Result<Quote, ToolExecutionError> {
    Ok(workload::quote(item, quantity, express))
}

fn main() -> Result<(), Error> {
    workload::runtime()?.block_on(async {
        match workload::job() {
            Job::Chat(chat) => converse(chat).await,
            Job::Dispatch(job) => {
                let (mut tools, mut context) = (ToolSet::default(), ToolContext::default());
                tools.add_tool(Work);
                tools.add_tool(Price);
                let call = async |tool: &str, arguments: &str| {
                    Ok(tools.execute(tool, arguments, &mut context).await.output().render())
                };
                workload::time_dispatch(job, call).await
            }
            Job::Solo { .. } => Err("not a job for rig".into()),
        }
    })
}

async fn converse(chat: &'static Chat) -> Result<(), Error> {
    let model = chat.protocol.model();
    let claude = || AnthropicConfig::new("key").with_base_url(&chat.url).client();
    let openai = || OpenAIConfig::new("key").with_base_url(format!("{}/v1", chat.url)).client();
    let builder = match chat.protocol {
        Protocol::Messages => AgentBuilder::new(claude().completion(model)),
        Protocol::Responses => AgentBuilder::new(openai().responses(model))
            .additional_params(serde_json::json!({ "store": false })),
        Protocol::Completions => AgentBuilder::new(openai().chat(model)),
    };
    let agent = builder.max_tokens(MAX_TOKENS.into()).tool(Work).build();
    workload::time_runs(chat, |prompt| {
        let runner = agent.prompt(prompt).max_turns(chat.pauses + 2).tool_concurrency(chat.calls);
        run(runner, chat.stream)
    })
    .await
}

async fn run(runner: AgentRunner, stream: bool) -> Result<usize, Error> {
    if !stream {
        return Ok(runner.run().await?.output().len());
    }
    let (mut items, mut text_bytes) = (runner.stream(), 0);
    while let Some(item) = items.try_next().await? {
        if let StreamAssistantItem(Item::Event(StreamEvent::Text { text, .. })) = item {
            text_bytes += text.len();
        }
    }
    Ok(text_bytes)
}
