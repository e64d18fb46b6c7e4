//! Faults in a script or its data.

use std::borrow::Cow;
use std::fmt;

use fusedml_kernel::TermId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault's cause, and the DML places that led to it, innermost first.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    term: Option<TermId>,
    trace: Vec<Place>,
    report: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The script or its data is wrong.
    Fault,
    /// The caller asked the run to end.
    Cancelled,
    /// Nothing reads the script's output any more.
    OutputClosed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: Cow<'static, str>,
    pub line: u32,
    pub column: u32,
}

/// Returns early with a formatted [`Error`].
#[macro_export]
#[doc(hidden)]
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::Error::new(format!($($format)*))) };
}

impl Error {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Fault, message)
    }

    #[cold]
    pub fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), term: None, trace: Vec::new(), report: None }))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn trace(&self) -> &[Place] {
        &self.0.trace
    }

    /// Adds the next place outward.
    pub fn at(mut self, place: Place) -> Self {
        self.0.trace.push(place);
        self
    }

    /// The error as a command shows it: with its source line, where the script's text is at hand.
    pub fn report(&self) -> String {
        self.0.report.clone().unwrap_or_else(|| format!("error: {self}"))
    }

    pub fn with_report(mut self, report: String) -> Self {
        self.0.report = Some(report);
        self
    }

    /// A line for each call that led to the fault. Deep recursion keeps only both ends.
    pub fn callers(&self) -> Vec<String> {
        const SHOWN: usize = 10;
        let mut lines: Vec<_> = self.trace().iter().skip(1).map(|place| format!("called from {place}")).collect();
        if let Some(hidden @ 2..) = lines.len().checked_sub(2 * SHOWN) {
            lines.splice(SHOWN..SHOWN + hidden, [format!("... through {hidden} more calls")]);
        }
        lines
    }

    /// The term of a fused plan that failed, which the caller maps to its place.
    pub fn term(&self) -> Option<TermId> {
        self.0.term
    }

    pub fn in_term(mut self, term: TermId) -> Self {
        self.0.term = Some(term);
        self
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(place) = self.trace().first() {
            write!(f, "{place}: ")?;
        }
        f.write_str(self.message())?;
        self.callers().iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl std::error::Error for Error {}
