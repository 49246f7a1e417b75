//! A content block: the JSON that came, and a typed view of the little that the loop needs.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;

use super::json;

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub json: String,
    pub kind: BlockKind,
}

#[derive(Clone, Debug)]
pub(crate) enum BlockKind {
    Text(String),
    /// Redacted thinking has no text.
    Thinking(String),
    /// A call that the client must answer.
    Call(ToolUse),
    /// A call that the server answers, perhaps in a later reply.
    ServerCall(ToolUse),
    ServerResult {
        call_id: String,
    },
    /// Another model took over here.
    Fallback,
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct ToolUse {
    pub id: Arc<str>,
    pub name: Arc<str>,
    pub input: Arc<str>,
    /// The hosted script that made the call.
    pub script_id: Option<Arc<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ScriptResult {
    pub stdout: String,
    pub stderr: String,
    pub return_code: Option<i32>,
    /// The sandbox failed, not the script.
    pub error_code: Option<String>,
}

/// Raw, because a block of an unknown type may give these names other types.
#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    text: Option<&'a RawValue>,
    thinking: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    toolset_name: Option<&'a RawValue>,
    input: Option<&'a RawValue>,
    caller: Option<&'a RawValue>,
    tool_use_id: Option<&'a RawValue>,
}

impl Block {
    pub fn parse(json: String) -> serde_json::Result<Self> {
        // serde would also read a struct from an array.
        if !json.starts_with('{') {
            return Err(serde_json::Error::custom("a content block is not an object"));
        }
        let fields: Fields = serde_json::from_str(&json)?;
        let kind = match &*fields.kind {
            "text" => BlockKind::Text(text(fields.text).unwrap_or_default()),
            "thinking" | "redacted_thinking" => {
                BlockKind::Thinking(text(fields.thinking).unwrap_or_default())
            }
            "tool_use" => BlockKind::Call(fields.tool_use()?),
            "server_tool_use" | "mcp_tool_use" => BlockKind::ServerCall(fields.tool_use()?),
            "fallback" => BlockKind::Fallback,
            _ => text(fields.tool_use_id)
                .map_or(BlockKind::Other, |call_id| BlockKind::ServerResult { call_id }),
        };
        Ok(Self { json, kind })
    }

    /// What a hosted script printed, if this is its result.
    pub fn script_result(&self) -> Option<ScriptResult> {
        #[derive(Deserialize)]
        #[serde(tag = "type", rename_all = "snake_case")]
        enum Wire {
            CodeExecutionToolResult { content: ScriptResult },
        }
        let is_result = matches!(self.kind, BlockKind::ServerResult { .. });
        let Wire::CodeExecutionToolResult { content } =
            serde_json::from_str(is_result.then_some(&self.json)?).ok()?;
        Some(content)
    }

    pub fn call(&self) -> Option<&ToolUse> {
        match &self.kind {
            BlockKind::Call(call) => Some(call),
            _ => None,
        }
    }
}

impl Fields<'_> {
    fn tool_use(&self) -> serde_json::Result<ToolUse> {
        #[derive(Deserialize)]
        struct Caller {
            tool_id: Option<String>,
        }
        let required = |raw, name| text(raw).ok_or_else(|| serde_json::Error::missing_field(name));
        let mut name = required(self.name, "name")?;
        // A member of one of Anthropic's toolsets is not our tool of the same name.
        if let Some(toolset) = text(self.toolset_name) {
            name = format!("{toolset}.{name}");
        }
        let caller = self.caller.and_then(|raw| serde_json::from_str::<Caller>(raw.get()).ok());
        Ok(ToolUse {
            id: required(self.id, "id")?.into(),
            name: name.into(),
            input: self.input.map_or("{}", RawValue::get).into(),
            script_id: caller.and_then(|caller| caller.tool_id).map(Arc::from),
        })
    }
}

fn text(raw: Option<&RawValue>) -> Option<String> {
    json::text(raw?.get())
}
