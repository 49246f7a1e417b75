//! The local sandbox, through an agent that talks to the emulator.
#![cfg(unix)]

mod backpressure;
mod cancelling;
mod confinement;
mod corpus;
mod forks;
mod harness;
mod idle;
mod launcher;
mod libraries;
mod lifetime;
mod limits;
mod options;
mod recordings;
mod replay;
mod scratch;
mod scripts;
