//! The loop on the Responses API.

use async_openai::types::responses::{
    CreateResponse, CreateResponseArgs, EasyInputMessage, FunctionCallOutputItemParam,
    FunctionTool, FunctionToolCall, InputItem, InputParam, Item, OutputItem, Response,
    ResponseStreamEvent, Tool,
};
use bench_workload::{Chat, Error, MAX_TOKENS};
use futures::TryStreamExt;
use futures::future::join_all;
use serde_json::Value;

use crate::{Client, DESCRIPTION, work};

/// A request with no input yet.
pub fn blank(chat: &Chat, schema: Value) -> Result<CreateResponse, Error> {
    let work = FunctionTool {
        name: "work".into(),
        description: Some(DESCRIPTION.into()),
        parameters: Some(schema),
        strict: Some(false),
        ..Default::default()
    };
    Ok(CreateResponseArgs::default()
        .model(chat.protocol.model())
        .max_output_tokens(MAX_TOKENS)
        .tools(vec![Tool::Function(work)])
        .store(false)
        .stream(chat.stream)
        .build()?)
}

pub async fn run(
    client: Client,
    mut request: CreateResponse,
    prompt: String,
) -> Result<usize, Error> {
    request.input = InputParam::Items(vec![EasyInputMessage::from(prompt).into()]);
    loop {
        let (output, text_bytes) = if request.stream == Some(true) {
            streamed(&client, &request).await?
        } else {
            whole(&client, &request).await?
        };
        let calls = output.iter().filter_map(|item| match item {
            OutputItem::FunctionCall(call) => Some(call),
            _ => None,
        });
        let results = join_all(calls.map(result)).await;
        if results.is_empty() {
            return Ok(text_bytes);
        }
        if let InputParam::Items(history) = &mut request.input {
            history.extend(output.into_iter().map(InputItem::from).chain(results));
        }
    }
}

async fn result(call: &FunctionToolCall) -> InputItem {
    InputItem::Item(Item::FunctionCallOutput(FunctionCallOutputItemParam {
        call_id: Some(call.call_id.clone()),
        output: work(&call.arguments).await.into(),
        id: None,
        status: None,
        name: None,
        namespace: None,
        caller: None,
    }))
}

async fn whole(
    client: &Client,
    request: &CreateResponse,
) -> Result<(Vec<OutputItem>, usize), Error> {
    let response: Response = client.responses().create_byot(request).await?;
    let text_bytes = response.output_text().map_or(0, |text| text.len());
    Ok((response.output, text_bytes))
}

async fn streamed(
    client: &Client,
    request: &CreateResponse,
) -> Result<(Vec<OutputItem>, usize), Error> {
    let mut events = client.responses().create_stream_byot(request).await?;
    let (mut output, mut text_bytes) = (None, 0);
    while let Some(event) = events.try_next().await? {
        match event {
            ResponseStreamEvent::ResponseOutputTextDelta(text) => text_bytes += text.delta.len(),
            ResponseStreamEvent::ResponseCompleted(end) => output = Some(end.response.output),
            _ => {}
        }
    }
    Ok((output.ok_or("the response was not completed")?, text_bytes))
}
