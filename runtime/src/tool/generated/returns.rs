//! How a function's return value is sent.
//!
//! `probe` chooses a plan by the type alone, and only then are the plan's bounds checked. If bounds chose, a `Result`
//! with an unusual error type would pass for plain JSON and go out as a success.

use std::any::type_name;
use std::convert::Infallible;
use std::fmt::Display;
use std::marker::PhantomData;
use std::ops::Deref;

use super::derive::ReturnType;
use super::payload::{AsJson, Mode, Payload, Special};
use crate::tool::{Failure, Output};

pub struct Bare;
pub struct Fallible;

pub struct WithCauses;
pub struct MessageOnly;

/// A choice in progress, for a value `T` and an error `E`. Method lookup tries its methods before those of `Otherwise`.
pub struct Prefer<T, E, Chosen>(Otherwise<T, E, Chosen>);
pub struct Otherwise<T, E, Chosen>(PhantomData<(T, E, Chosen)>);

pub type Plan<M, Outcome, Kind, Fault> = PhantomData<(((M, Outcome), Kind), Fault)>;

pub fn probe<T, const PROGRAMMATIC: bool, const DESCRIBED: bool>()
-> Prefer<T, (), Mode<PROGRAMMATIC, DESCRIBED>> {
    Prefer::NEXT
}

impl<T, E, Chosen> Deref for Prefer<T, E, Chosen> {
    type Target = Otherwise<T, E, Chosen>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T, E, Chosen> Prefer<Result<T, E>, (), Chosen> {
    pub fn outcome(&self) -> Prefer<T, E, (Chosen, Fallible)> {
        Prefer::NEXT
    }
}

impl<T, E, Chosen> Prefer<T, E, Chosen> {
    const NEXT: Self = Self(Otherwise(PhantomData));
}

impl<T: Special, E, Chosen> Prefer<T, E, Chosen> {
    pub fn payload(&self) -> Prefer<T, E, (Chosen, T::Kind)> {
        Prefer::NEXT
    }
}

impl<T, E: Into<Failure>, Chosen> Prefer<T, E, Chosen> {
    pub fn fault(&self) -> PhantomData<(Chosen, WithCauses)> {
        PhantomData
    }
}

impl<T, E, Chosen> Otherwise<T, E, Chosen> {
    pub fn outcome(&self) -> Prefer<T, Infallible, (Chosen, Bare)> {
        Prefer::NEXT
    }

    pub fn payload(&self) -> Prefer<T, E, (Chosen, AsJson)> {
        Prefer::NEXT
    }

    pub fn fault(&self) -> PhantomData<(Chosen, MessageOnly)> {
        PhantomData
    }
}

pub trait Returnable<Plan> {
    fn describe() -> ReturnType;
    fn send(self, plan: Plan) -> Result<Output, Failure>;
}

impl<T: Payload<Kind, M>, M, Kind, F> Returnable<Plan<M, Bare, Kind, F>> for T {
    fn describe() -> ReturnType {
        ReturnType { returns: T::returns(), name: type_name::<T>(), can_fail: false }
    }

    fn send(self, _: Plan<M, Bare, Kind, F>) -> Result<Output, Failure> {
        self.into_output()
    }
}

impl<T: Payload<Kind, M>, E: ToolError<F>, M, Kind, F> Returnable<Plan<M, Fallible, Kind, F>>
    for Result<T, E>
{
    fn describe() -> ReturnType {
        ReturnType { returns: T::returns(), name: type_name::<T>(), can_fail: true }
    }

    fn send(self, _: Plan<M, Fallible, Kind, F>) -> Result<Output, Failure> {
        match self {
            Ok(value) => value.into_output(),
            Err(error) => Err(error.into_failure()),
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's error",
    label = "its error type needs `Display`",
    note = "the model reads the error's message, so implement `std::fmt::Display` for it"
)]
pub trait ToolError<Fault> {
    fn into_failure(self) -> Failure;
}

#[diagnostic::do_not_recommend]
impl<E: Into<Failure>> ToolError<WithCauses> for E {
    fn into_failure(self) -> Failure {
        self.into()
    }
}

#[diagnostic::do_not_recommend]
impl<E: Display> ToolError<MessageOnly> for E {
    fn into_failure(self) -> Failure {
        Failure::new(self)
    }
}
