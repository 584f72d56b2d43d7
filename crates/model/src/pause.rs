/// An exception that a framework raises to steer a run, and that tracing records as an error although nothing failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    /// The run stops until a person, or something else outside it, answers.
    Pause,
    /// The run goes on elsewhere.
    HandOver,
}

impl Interruption {
    /// Takes an exception's class, with or without its module.
    pub fn named(class: &str) -> Option<Self> {
        match class.rsplit('.').next()? {
            "GraphInterrupt" | "NodeInterrupt" | "ApprovalRequired" | "CallDeferred" | "InterruptException" => {
                Some(Self::Pause)
            }
            "ParentCommand" => Some(Self::HandOver),
            _ => None,
        }
    }
}
