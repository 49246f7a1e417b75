//! The handshake with a server over any transport, and what its errors mean.

use std::error::Error;
use std::time::Duration;

use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::transport::{DynamicTransportError, IntoTransport};
use rmcp::{RoleClient, ServiceError};

use crate::Failure;
use crate::run::told::outcome_unknown;

type HttpError = StreamableHttpError<reqwest::Error>;

/// Dropping it closes the transport.
pub(super) type Session = RunningService<RoleClient, ClientConfig>;

/// Room for a package runner that downloads the server first.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

/// A result of 64 MiB, the most that a script takes, comes twice: as text and as structured content.
pub(super) const MAX_MESSAGE_BYTES: usize = 128 * 1024 * 1024;

/// Speaks the newest revision of the protocol, or an older one to a server that needs it.
pub(super) async fn open<E: Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<Session, String> {
    let identity = Implementation::new("toolwright", env!("CARGO_PKG_VERSION"));
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let client = ClientConfig::new(Default::default(), identity);
    client.serve_with_lifecycle(transport, lifecycle).await.map_err(explain_handshake)
}

fn explain_handshake(error: ClientInitializeError) -> String {
    match error {
        _ if error.is_authorization_required() => {
            "it asks for authorization; give it a valid `bearer_token`".into()
        }
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
            explain_handshake(*fallback)
        }
        ClientInitializeError::TransportError { error, .. } => explain_transport(&error),
        _ => error.to_string(),
    }
}

pub(super) fn explain(error: &ServiceError) -> String {
    match error {
        ServiceError::TransportSend(error) => explain_transport(error),
        _ => error.to_string(),
    }
}

/// reqwest's own message has the whole address, which can hold a key. Its root cause says more.
fn explain_transport(error: &DynamicTransportError) -> String {
    let Some(HttpError::Client(request)) = error.error.downcast_ref() else {
        return error.error.to_string();
    };
    let root = std::iter::successors(request.source(), |&cause| cause.source()).last();
    root.map(ToString::to_string)
        .or_else(|| request.status().map(|status| format!("it answered {status}")))
        .unwrap_or_else(|| "the request failed".into())
}

/// Whether the server has forgotten the session, as it does when it restarts.
pub(super) fn is_expiry(error: &ServiceError) -> bool {
    let ServiceError::TransportSend(send) = error else { return false };
    matches!(send.error.downcast_ref(), Some(HttpError::SessionExpired))
}

/// What the model is told. The details are for the log.
pub(super) fn to_failure(error: ServiceError) -> Failure {
    match error {
        ServiceError::McpError(error) => Failure::new(error.message),
        ServiceError::ResponseTooLarge { .. } => Failure::new(
            "The call ran, but its result was too large to receive. Ask for less at a time.",
        ),
        ServiceError::TransportSend(_) | ServiceError::TransportClosed => {
            tracing::warn!(error = explain(&error), "the connection to an MCP server failed");
            outcome_unknown("The connection to the tool's server failed")
        }
        _ => {
            tracing::warn!(%error, "an MCP server gave no result");
            outcome_unknown("The tool's server answered with something that is not a result")
        }
    }
}
