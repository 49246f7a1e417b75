//! The one request builder. What never changes is serialised once, by `build()`.

use bytes::Bytes;
use reqwest::header::HeaderValue;
use serde_json::{Map, Value, json};

use super::offering::Offering;
use super::options::Options;
use super::{BuildError, Thinking, ToolChoice};
use crate::api::json::{push, push_field};
use crate::api::{Body, Request, THREADS_BETA, ThreadUse};
use crate::run::Conversation;
use crate::run::conversation::Definitions;

const OWN_FIELDS: [&str; 9] = [
    "model",
    "max_tokens",
    "messages",
    "system",
    "tools",
    "tool_choice",
    "stream",
    "container",
    "thread",
];

pub(crate) struct Template {
    pub model: String,
    pub definitions: Definitions,
    /// `{` and the fixed fields, each followed by a comma.
    head: Vec<u8>,
    output_config: Map<String, Value>,
    forced_choice: Option<Value>,
    later_choice: Option<Value>,
    uses_threads: bool,
    betas: Option<HeaderValue>,
    betas_in_thread: Option<HeaderValue>,
}

impl Template {
    pub(super) fn new(
        mut options: Options,
        offering: &Offering,
        is_anthropic: bool,
    ) -> Result<Self, BuildError> {
        check(&options, offering).map_err(BuildError::new)?;
        let breakpoint = json!({ "type": "ephemeral" });
        let mut fields = Map::new();
        fields.insert("model".into(), options.model.as_str().into());
        fields.insert("max_tokens".into(), options.max_tokens.into());
        fields.extend(options.stream.then(|| ("stream".into(), true.into())));
        // It would land on a script's call, which the API refuses.
        fields.extend(
            (options.cache && !offering.is_hosted)
                .then(|| ("cache_control".into(), breakpoint.clone())),
        );
        fields
            .extend(options.thinking.map(|thinking| ("thinking".into(), thinking_json(thinking))));
        if let Some(tokens) = options.compact_at {
            let edit = json!({ "type": "compact_20260112", "trigger": { "type": "input_tokens", "value": tokens } });
            fields.insert("context_management".into(), json!({ "edits": [edit] }));
            options.betas.push("compact-2026-01-12".to_owned());
        }
        fields.append(&mut options.extra);
        let output_config = fields
            .remove("output_config")
            .and_then(|config| config.as_object().cloned())
            .unwrap_or_default();
        let mut head = vec![b'{'];
        fields.iter().for_each(|(name, value)| push_field(&mut head, name, value));

        let mut system = Vec::new();
        if !options.system.trim().is_empty() {
            system.extend_from_slice(br#"[{"type":"text","text":"#);
            push(&mut system, &options.system);
            system.extend_from_slice(if options.cache {
                br#","cache_control":{"type":"ephemeral"}}]"#
            } else {
                b"}]"
            });
        }
        let tools = if options.cache { &offering.json_with_breakpoint } else { &offering.json };
        let (forced_choice, later_choice) = choices(&options);
        let threads_fit =
            offering.is_hosted && is_anthropic && !fields.contains_key("context_management");
        let betas = beta_header(&options.betas)?;
        options.betas.push(THREADS_BETA.to_owned());
        Ok(Self {
            definitions: Definitions { system: system.into(), tools: tools.clone() },
            head,
            output_config,
            forced_choice,
            later_choice,
            uses_threads: options.threads.unwrap_or(threads_fit),
            betas,
            betas_in_thread: beta_header(&options.betas)?,
            model: options.model,
        })
    }

    /// The request that the conversation needs now, and its part in a thread.
    pub fn request(
        &self,
        conversation: &Conversation,
        with_container: bool,
        answer_schema: Option<&Value>,
    ) -> (Request, Option<ThreadUse>) {
        let forced = self.forced_choice.as_ref().filter(|_| conversation.is_freshly_asked());
        // A thread's `tool_choice` cannot change, so it starts after the forced request.
        let thread = (self.uses_threads && forced.is_none())
            .then(|| conversation.state.thread.next_use())
            .flatten();
        let Definitions { system, tools } = &conversation.definitions;

        let mut head = Vec::with_capacity(self.head.len() + 256);
        head.extend_from_slice(&self.head);
        if let Some(choice) = forced.or(self.later_choice.as_ref()).filter(|_| !tools.is_empty()) {
            push_field(&mut head, "tool_choice", choice);
        }
        let mut output_config = self.output_config.clone();
        output_config.extend(
            answer_schema.map(|schema| {
                ("format".into(), json!({ "type": "json_schema", "schema": schema }))
            }),
        );
        if !output_config.is_empty() {
            push_field(&mut head, "output_config", &output_config);
        }
        if let Some(container) = conversation.container().filter(|_| with_container) {
            push_field(&mut head, "container", container);
        }
        if let Some(thread) = &thread {
            push_field(&mut head, "thread", thread);
        }

        let mut body = Body::default();
        body.push(head);
        let mut first_message = 0;
        if let Some(ThreadUse::Continue { held_messages, .. }) = thread {
            first_message = held_messages;
        } else {
            for (name, json) in [("\"system\":", system), ("\"tools\":", tools)]
                .into_iter()
                .filter(|(_, json)| !json.is_empty())
            {
                [Bytes::from(name), json.clone(), Bytes::from(",")]
                    .into_iter()
                    .for_each(|piece| body.push(piece));
            }
        }
        body.push("\"messages\":[");
        conversation.send_messages(first_message, &mut body);
        body.push("]}");
        let betas = if thread.is_some() { &self.betas_in_thread } else { &self.betas };
        (Request { body, betas: betas.clone() }, thread)
    }
}

/// The combinations that the API would refuse.
fn check(options: &Options, offering: &Offering) -> Result<(), String> {
    let is_forced = matches!(options.tool_choice, ToolChoice::Any | ToolChoice::Tool(_));
    if let Some(field) = OWN_FIELDS.iter().find(|&&field| options.extra.contains_key(field)) {
        return Err(format!(
            "`{field}` cannot be an extra field, because the agent sets it: use the builder's method for it"
        ));
    }
    if let ToolChoice::Tool(name) = &options.tool_choice
        && !offering.direct_names.contains(name)
    {
        return Err(match offering.toolbox.get(name) {
            Some(_) => format!(
                "`tool_choice` names `{name}`, which only scripts may call: mark it `programmatic, direct`"
            ),
            None => format!("`tool_choice` names `{name}`, and the agent has no such tool"),
        });
    }
    let budget =
        if let Some(Thinking::Budget(tokens)) = options.thinking { Some(tokens) } else { None };
    let rules = [
        (
            options.model.trim().is_empty(),
            "the model's name is empty: give one such as \"claude-opus-5-5\"",
        ),
        (
            is_forced && offering.json.is_empty(),
            "`tool_choice` forces a tool, and the agent has none: add one with `.tools(..)`",
        ),
        (
            is_forced && budget.is_some(),
            "a forced `tool_choice` does not work with a thinking budget: remove one of them",
        ),
        (
            budget.is_some_and(|tokens| !(1024..options.max_tokens).contains(&tokens)),
            "the thinking budget must be at least 1,024, and less than `max_tokens`",
        ),
        (
            offering.is_hosted && !options.parallel_calls,
            "`parallel_calls(false)` does not work with hosted scripts: remove it, or use `.concurrency(1)` to run calls one at a time",
        ),
        (
            options.compact_at.is_some_and(|tokens| tokens < 50_000),
            "`compaction` needs a threshold of 50,000 tokens or more",
        ),
        (
            options.threads == Some(true) && options.compact_at.is_some(),
            "`compaction` does not work with `threads(true)`: remove one of them",
        ),
        (
            options.extra.get("output_config").is_some_and(|config| !config.is_object()),
            "the extra field `output_config` must be a JSON object",
        ),
    ];
    rules
        .into_iter()
        .find(|&(is_broken, _)| is_broken)
        .map_or(Ok(()), |(_, rule)| Err(rule.to_owned()))
}

/// `tool_choice` for the first request of a question if it is forced, and for all others.
fn choices(options: &Options) -> (Option<Value>, Option<Value>) {
    let one_at_a_time = |mut choice: Value| {
        if !options.parallel_calls {
            choice["disable_parallel_tool_use"] = true.into();
        }
        choice
    };
    let auto = (!options.parallel_calls).then(|| one_at_a_time(json!({ "type": "auto" })));
    match &options.tool_choice {
        ToolChoice::Auto => (None, auto),
        ToolChoice::None => (None, Some(json!({ "type": "none" }))),
        ToolChoice::Any => (Some(one_at_a_time(json!({ "type": "any" }))), auto),
        ToolChoice::Tool(name) => {
            (Some(one_at_a_time(json!({ "type": "tool", "name": name }))), auto)
        }
    }
}

fn thinking_json(thinking: Thinking) -> Value {
    match thinking {
        Thinking::Adaptive => json!({ "type": "adaptive", "display": "summarized" }),
        Thinking::Budget(tokens) => json!({ "type": "enabled", "budget_tokens": tokens }),
        Thinking::Disabled => json!({ "type": "disabled" }),
    }
}

fn beta_header(betas: &[String]) -> Result<Option<HeaderValue>, BuildError> {
    let header = (!betas.is_empty()).then(|| HeaderValue::try_from(betas.join(",")));
    header.transpose().map_err(|_| {
        BuildError::new(format_args!(
            "the betas {betas:?} have a character that a header cannot hold"
        ))
    })
}
