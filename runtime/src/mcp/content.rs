//! Results, from MCP's form to ours and back.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::{CallResult, Caller, Content, Document, Failure, Image, Output};

/// What the loop puts before a failure's message, and what tool descriptions promise.
const ERROR_PREFIX: &str = "Error: ";

pub(super) fn from_mcp(result: CallToolResult, caller: &Caller) -> CallResult {
    let CallToolResult { content, structured_content, is_error, .. } = result;
    if is_error == Some(true) {
        let texts = content.iter().filter_map(|block| Some(block.as_text()?.text.as_str()));
        let text = texts.collect::<Vec<_>>().join("\n");
        return Err(match (text.strip_prefix(ERROR_PREFIX).unwrap_or(&text), structured_content) {
            ("", Some(details)) => Failure::new(details),
            ("", None) => Failure::new("The tool failed, and its server gave no reason."),
            (message, _) => Failure::new(message),
        });
    }
    let parts: Vec<_> = content.into_iter().map(from_block).collect();
    let has_media = parts.iter().any(|part| !matches!(part, Content::Text(_)));
    Ok(match structured_content {
        // The model can look at an image, which as JSON would only be base64.
        Some(json) if !(has_media && *caller == Caller::Direct) => json.into(),
        _ if has_media => Output::Blocks(parts),
        _ => Output::Text(parts.into_iter().filter_map(text_of).collect::<Vec<_>>().join("\n")),
    })
}

fn text_of(part: Content) -> Option<String> {
    if let Content::Text(text) = part { Some(text) } else { None }
}

fn from_block(block: ContentBlock) -> Content {
    match block {
        ContentBlock::Text(block) => Content::Text(block.text),
        ContentBlock::Image(image) => media(&image.mime_type, &image.data),
        ContentBlock::Audio(audio) => left_out(&audio.mime_type),
        ContentBlock::ResourceLink(link) => format!("{}: {}", link.name, link.uri).into(),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text.into(),
            ResourceContents::BlobResourceContents { mime_type, blob, .. } => {
                media(mime_type.as_deref().unwrap_or("binary"), &blob)
            }
            _ => left_out("unknown"),
        },
        _ => left_out("unknown"),
    }
}

fn media(media_type: &str, base64: &str) -> Content {
    Image::from_base64(media_type, base64)
        .map(Content::Image)
        .or_else(|_| Document::from_base64(media_type, base64).map(Content::Document))
        .unwrap_or_else(|_| left_out(media_type))
}

/// The call has succeeded, so this is a note and no failure, which would invite a second call.
fn left_out(media_type: &str) -> Content {
    format!("[The server also sent {media_type} content, which cannot be shown.]").into()
}

pub(super) fn to_mcp(result: CallResult) -> CallToolResult {
    match result {
        Ok(Output::Text(text)) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Ok(Output::Blocks(parts)) => {
            CallToolResult::success(parts.into_iter().enumerate().map(to_block).collect())
        }
        Err(failure) => {
            CallToolResult::error(vec![ContentBlock::text(format!("{ERROR_PREFIX}{failure}"))])
        }
    }
}

fn to_block((position, part): (usize, Content)) -> ContentBlock {
    // MCP carries a document as a resource, which must have an address.
    let uri = || format!("attachment:{position}");
    match part {
        Content::Text(text) => ContentBlock::text(text),
        Content::Image(image) => ContentBlock::image(image.data(), image.media_type()),
        Content::Document(text) if text.media_type() == "text/plain" => {
            ContentBlock::resource(ResourceContents::text(text.data(), uri()))
        }
        Content::Document(file) => ContentBlock::resource(
            ResourceContents::blob(file.data(), uri()).with_mime_type(file.media_type()),
        ),
    }
}
