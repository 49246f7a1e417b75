//! The loop on Chat Completions.

use async_openai::types::chat::{
    ChatCompletionMessageToolCall as Call, ChatCompletionMessageToolCallChunk as CallChunk,
    ChatCompletionMessageToolCalls as AnyCall, ChatCompletionRequestAssistantMessage,
    ChatCompletionRequestMessage, ChatCompletionRequestToolMessage,
    ChatCompletionRequestUserMessage, ChatCompletionTool, CreateChatCompletionRequest as Request,
    CreateChatCompletionRequestArgs, CreateChatCompletionResponse,
    CreateChatCompletionStreamResponse, FunctionObject,
};
use bench_workload::{Chat, Error, MAX_TOKENS};
use futures::TryStreamExt;
use futures::future::join_all;
use serde_json::Value;

use crate::{Client, DESCRIPTION, work};

/// A request with no messages yet.
pub fn blank(chat: &Chat, schema: Value) -> Result<Request, Error> {
    let function = FunctionObject {
        name: "work".into(),
        description: Some(DESCRIPTION.into()),
        parameters: Some(schema),
        strict: None,
    };
    Ok(CreateChatCompletionRequestArgs::default()
        .model(chat.protocol.model())
        .max_completion_tokens(MAX_TOKENS)
        .tools(ChatCompletionTool { function })
        .stream(chat.stream)
        .build()?)
}

pub async fn run(client: Client, mut request: Request, prompt: String) -> Result<usize, Error> {
    request.messages.push(ChatCompletionRequestUserMessage::from(prompt).into());
    loop {
        let (calls, text_bytes) = if request.stream == Some(true) {
            streamed(&client, &request).await?
        } else {
            whole(&client, &request).await?
        };
        if calls.is_empty() {
            return Ok(text_bytes);
        }
        let results = join_all(calls.iter().map(result)).await;
        let tool_calls = Some(calls.into_iter().map(AnyCall::Function).collect());
        let turn = ChatCompletionRequestAssistantMessage { tool_calls, ..Default::default() };
        request.messages.push(turn.into());
        request.messages.extend(results);
    }
}

async fn result(call: &Call) -> ChatCompletionRequestMessage {
    let content = work(&call.function.arguments).await.into();
    ChatCompletionRequestToolMessage { content, tool_call_id: call.id.clone() }.into()
}

async fn whole(client: &Client, request: &Request) -> Result<(Vec<Call>, usize), Error> {
    let mut response: CreateChatCompletionResponse = client.chat().create_byot(request).await?;
    let message = response.choices.pop().ok_or("the reply has no choice")?.message;
    let calls = message.tool_calls.into_iter().flatten().filter_map(|call| match call {
        AnyCall::Function(call) => Some(call),
        AnyCall::Custom(_) => None,
    });
    Ok((calls.collect(), message.content.map_or(0, |text| text.len())))
}

async fn streamed(client: &Client, request: &Request) -> Result<(Vec<Call>, usize), Error> {
    let mut chunks = client.chat().create_stream_byot(request).await?;
    let (mut calls, mut text_bytes) = (Vec::new(), 0);
    while let Some(CreateChatCompletionStreamResponse { choices, .. }) = chunks.try_next().await? {
        for choice in choices {
            text_bytes += choice.delta.content.map_or(0, |text| text.len());
            for chunk in choice.delta.tool_calls.into_iter().flatten() {
                merge(&mut calls, chunk);
            }
        }
    }
    Ok((calls, text_bytes))
}

fn merge(calls: &mut Vec<Call>, chunk: CallChunk) {
    let index = chunk.index as usize;
    calls.resize_with(calls.len().max(index + 1), Call::default);
    let call = &mut calls[index];
    call.id.extend(chunk.id);
    if let Some(function) = chunk.function {
        call.function.name.extend(function.name);
        call.function.arguments.extend(function.arguments);
    }
}
