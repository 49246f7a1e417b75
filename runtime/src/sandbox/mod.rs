//! Where the model's scripts run.
//!
//! [`Sandbox`] is the choice. The rest is the Python worker that the local sandbox and the emulator
//! share, which knows no HTTP and nothing of tools but their names.

// A `launcher` starts a `worker`, which talks to its `process` over a `link`, in the frames of
// `wire`. It holds each `script` to its `limits`, with a `ledger` of its calls and a `handover` of
// its files. The process runs our `program` in an `enclosure`: the kernel's (`confine`), or that
// of a `command_line`. `scratch` is the one folder that it can write.

mod error;

cfg_select! {
    any(feature = "local", feature = "testing") => {
        mod clock;
        mod command_line;
        mod enclosure;
        mod excerpt;
        mod handover;
        mod interpreter;
        mod launcher;
        mod ledger;
        mod limits;
        mod link;
        mod process;
        mod program;
        mod scratch;
        mod script;
        mod wire;
        mod worker;

        pub(crate) use launcher::Launcher;
        pub(crate) use script::ScriptEnd;
        pub(crate) use wire::{Recorded, ScriptCall};
        pub(crate) use worker::{ScriptStep, Worker};
    }
    _ => {}
}

cfg_select! {
    feature = "local" => {
        #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
        mod confine;
        mod idle;
        mod local;

        use std::sync::{Arc, OnceLock};

        pub(crate) use idle::IdleWorker;
        pub(crate) use launcher::Local;
        pub use local::LocalSandbox;
    }
    _ => {}
}

pub(crate) use error::SandboxError;

/// Where the scripts that call programmatic tools run. The default is [`hosted`](Self::hosted).
///
/// The tools are the same in each, so this is one line to change:
///
/// ```
/// use toolwright::Sandbox;
///
/// let compare_without_scripts = std::env::var_os("NO_SCRIPTS").is_some();
/// let sandbox = if compare_without_scripts { Sandbox::none() } else { Sandbox::hosted() };
/// ```
#[derive(Clone, Debug, Default)]
pub struct Sandbox(Choice);

#[derive(Clone, Debug, Default)]
enum Choice {
    #[default]
    Hosted,
    None,
    /// Clones share what is prepared, so Python is looked for and warmed up only once.
    #[cfg(feature = "local")]
    Local(Arc<(LocalSandbox, OnceLock<Arc<Local>>)>),
}

/// A sandbox that is ready for use.
#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Hosted,
    None,
    #[cfg(feature = "local")]
    Local(Arc<Local>),
}

impl Sandbox {
    /// Scripts run in Anthropic's container. Each pause for tools costs one request.
    pub fn hosted() -> Self {
        Self(Choice::Hosted)
    }

    /// No scripts: the model calls every tool directly, and reads every result.
    pub fn none() -> Self {
        Self(Choice::None)
    }

    /// Scripts run in a confined Python process on this machine. Their calls cost no requests.
    #[cfg(feature = "local")]
    pub fn local() -> LocalSandbox {
        LocalSandbox::new()
    }

    /// Finds the interpreter and tries confining it, the first time.
    pub(crate) fn prepare(&self) -> Result<Kind, SandboxError> {
        Ok(match &self.0 {
            Choice::Hosted => Kind::Hosted,
            Choice::None => Kind::None,
            #[cfg(feature = "local")]
            Choice::Local(local) => {
                let (options, prepared) = &**local;
                let ready = match prepared.get() {
                    Some(ready) => ready.clone(),
                    None => Arc::new(options.prepare()?),
                };
                Kind::Local(prepared.get_or_init(|| ready).clone())
            }
        })
    }
}
