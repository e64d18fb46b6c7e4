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
    message: String,
    term: Option<TermId>,
    trace: Vec<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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
        Self(Box::new(Details { message: message.into(), term: None, trace: Vec::new() }))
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
        let mut trace = self.trace().iter();
        if let Some(place) = trace.next() {
            write!(f, "{place}: ")?;
        }
        f.write_str(self.message())?;
        trace.try_for_each(|place| write!(f, "\n  called from {place}"))
    }
}

impl std::error::Error for Error {}
