//! How each kind of value is described and sent. The two sit side by side, so that they agree.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::Value;

use crate::tool::draft::Returns;
use crate::tool::schema::{self, Derive};
use crate::tool::{Content, Document, Failure, Image, Output};

/// Whether scripts call the tool, and whether it has `output = "..."`.
pub struct Mode<const PROGRAMMATIC: bool, const DESCRIBED: bool>;

pub struct AsText;
pub struct AsMedia;
pub struct AsValue;
pub struct AsJson;

pub trait Payload<Kind, M> {
    fn returns() -> Returns;
    fn into_output(self) -> Result<Output, Failure>;
}

/// The types that are not sent as JSON of a known shape.
pub trait Special {
    type Kind;

    fn convert(self) -> Output;
}

macro_rules! special {
    ($kind:ty, |$value:ident| $convert:expr, for $($special:ty),*) => {$(
        impl Special for $special {
            type Kind = $kind;

            fn convert(self) -> Output {
                let $value = self;
                $convert
            }
        }
    )*};
}

special!(AsText, |text| Output::Text(text.into()), for String, &str, &String, Cow<'_, str>, Box<str>);
special!(AsText, |text| Output::Text(text.to_string()), for Arc<str>, Rc<str>, Box<String>, Arc<String>, Rc<String>);
special!(AsMedia, |media| media.into(), for Output, Content, Image, Document, Vec<Content>, Vec<Image>, Vec<Document>);
special!(AsValue, |json| Output::Text(json.to_string()), for Value, &Value);

/// What a special kind says of itself, in the modes that allow it.
macro_rules! payload {
    ($kind:ty, $returns:expr, $allowed:ident) => {
        impl<T: Special + $allowed<M>, M> Payload<$kind, M> for T {
            fn returns() -> Returns {
                $returns
            }

            fn into_output(self) -> Result<Output, Failure> {
                Ok(self.convert())
            }
        }
    };
}

payload!(AsText, Returns::Text, InAnyTool);
payload!(AsMedia, Returns::Unspecified, InDirectTool);
payload!(AsValue, Returns::Json(None), WithKnownFormat);

pub trait InAnyTool<M> {}

impl<T, M> InAnyTool<M> for T {}

#[diagnostic::on_unimplemented(
    message = "a programmatic tool cannot return `{Self}`",
    label = "a script receives only text",
    note = "return text or JSON, or remove `programmatic`"
)]
pub trait InDirectTool<M> {}

#[diagnostic::do_not_recommend]
impl<T, const DESCRIBED: bool> InDirectTool<Mode<false, DESCRIBED>> for T {}

#[diagnostic::on_unimplemented(
    message = "a script must parse what this tool returns, and `{Self}` says nothing of its shape",
    label = "has no known format",
    note = "add `output = \"...\"` to `#[tool]`, or return a type that derives `JsonSchema`"
)]
pub trait WithKnownFormat<M> {}

#[diagnostic::do_not_recommend]
impl<T, const DESCRIBED: bool> WithKnownFormat<Mode<false, DESCRIBED>> for T {}

#[diagnostic::do_not_recommend]
impl<T> WithKnownFormat<Mode<true, true>> for T {}

impl<T: JsonOutput<DESCRIBED>, const PROGRAMMATIC: bool, const DESCRIBED: bool>
    Payload<AsJson, Mode<PROGRAMMATIC, DESCRIBED>> for T
{
    fn returns() -> Returns {
        Returns::Json(T::SCHEMA.map(schema::of_output))
    }

    fn into_output(self) -> Result<Output, Failure> {
        match self.to_json() {
            Ok(json) => Ok(Output::Text(json)),
            Err(error) => Err(unwritable(&error)),
        }
    }
}

fn unwritable(error: &serde_json::Error) -> Failure {
    Failure::new(format!("the tool ran, but its result cannot be written as JSON: {error}"))
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's result",
    label = "needs `Serialize`, and `JsonSchema` unless the tool has `output = \"...\"`",
    note = "derive `serde::Serialize` and `schemars::JsonSchema` for it; the latter must come from schemars 1, which is also `toolwright::schemars`"
)]
pub trait JsonOutput<const DESCRIBED: bool> {
    const SCHEMA: Option<Derive>;

    fn to_json(&self) -> serde_json::Result<String>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> JsonOutput<true> for T {
    const SCHEMA: Option<Derive> = None;

    fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema> JsonOutput<false> for T {
    const SCHEMA: Option<Derive> = Some(SchemaGenerator::subschema_for::<T>);

    fn to_json(&self) -> serde_json::Result<String> {
        JsonOutput::<true>::to_json(self)
    }
}
