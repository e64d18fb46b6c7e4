//! How emitted code names the DML place of a fault, or of time spent.

use std::time::Instant;

use fusedml_kernel::plan::Template;

use crate::stats::{self, Stats};
use crate::{Context, Error, Place, Result};

/// A file of DML, as reached through one chain of inlined calls.
#[derive(Debug)]
pub struct Source {
    file: &'static str,
    caller: Option<Site>,
}

/// A source, a line and a column.
pub type Site = (&'static Source, u32, u32);

impl Source {
    pub const fn file(file: &'static str) -> Self {
        Self { file, caller: None }
    }

    pub const fn called_from(self, source: &'static Source, line: u32, column: u32) -> Self {
        Self { caller: Some((source, line, column)), ..self }
    }

    pub(super) fn place(&self, line: u32, column: u32) -> Place {
        Place { file: self.file.into(), line, column }
    }
}

pub trait At<T> {
    /// Gives an error this place, and those of the calls that were inlined to reach it.
    fn at(self, source: &'static Source, line: u32, column: u32) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    #[inline]
    fn at(self, source: &'static Source, line: u32, column: u32) -> Result<T> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(locate(error.into(), source, line, column)),
        }
    }
}

#[cold]
#[inline(never)]
pub(super) fn locate(error: Error, source: &'static Source, line: u32, column: u32) -> Error {
    let sites = std::iter::successors(Some((source, line, column)), |(source, ..)| source.caller);
    sites.fold(error, |error, (source, line, column)| error.at(source.place(line, column)))
}

/// A call whose time goes into the statistics, if they are on.
pub struct Timed<'a> {
    started: Option<(&'a Stats, Instant)>,
    label: &'static str,
    template: Option<Template>,
    site: Site,
}

impl<'a> Timed<'a> {
    pub fn start(cx: &'a Context, label: &'static str, source: &'static Source, line: u32, column: u32) -> Self {
        Self::new(cx, label, None, (source, line, column))
    }

    /// Stops the clock, and gives an error its place.
    #[inline(never)]
    pub fn end<T>(self, outcome: Result<T>) -> Result<T> {
        self.charge();
        outcome.at(self.site.0, self.site.1, self.site.2)
    }

    #[inline]
    pub(super) fn new(cx: &'a Context, label: &'static str, template: Option<Template>, site: Site) -> Self {
        Self { started: cx.stats.as_deref().map(|stats| (stats, Instant::now())), label, template, site }
    }

    #[inline]
    pub(super) fn charge(&self) {
        if let Some((stats, start)) = self.started {
            self.charge_to(stats, start);
        }
    }

    #[cold]
    fn charge_to(&self, stats: &Stats, start: Instant) {
        let (source, line, column) = self.site;
        let place = source.place(line, column);
        stats.charge(&stats::Site { place, operator: self.label.into(), template: self.template }, start.elapsed());
    }
}
