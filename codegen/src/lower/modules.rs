//! The files of a program, their namespaces, and the look-up of functions written in DML.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::Result;
use crate::source::{FileId, Place, PlaceId, Sources, Span};
use crate::syntax::{self, Definition, Import, Name, Statement};
use crate::{Diagnostic, Loader, Script, library};

/// How long a chain of files that source each other may be.
const MAX_SOURCE_DEPTH: usize = 64;

/// What SystemDS's library puts before a builtin's name, for the version on matrices, scalars and frames.
const PREFIXES: [&str; 4] = ["m_", "", "s_", "f_"];

pub type Callee = Rc<Definition>;

pub struct Modules<'a> {
    pub sources: Sources,
    pub loader: &'a mut dyn Loader,
    modules: SecondaryMap<FileId, Module>,
    by_name: FxHashMap<String, FileId>,
    builtins: FxHashMap<Rc<str>, Option<Callee>>,
    /// The name that calls use for each DML-bodied builtin, by the span of its name.
    public_names: FxHashMap<Span, Rc<str>>,
    /// The files whose imports are being loaded.
    loading: Vec<FileId>,
}

#[derive(Clone, Default)]
struct Module {
    functions: FxHashMap<Rc<str>, Callee>,
    namespaces: FxHashMap<Rc<str>, FileId>,
}

impl<'a> Modules<'a> {
    pub fn new(loader: &'a mut dyn Loader) -> Self {
        let (sources, modules, by_name, builtins, public_names, loading) = Default::default();
        Self { sources, loader, modules, by_name, builtins, public_names, loading }
    }

    pub fn place(&mut self, span: Span) -> PlaceId {
        self.sources.places.push(Place { span, inlined_at: None })
    }

    /// Also returns the script's top level, which runs only in the main script.
    pub fn load_main(&mut self, script: Script) -> Result<(FileId, Vec<Statement>)> {
        let file = self.sources.add_file(script.name.clone(), script.text);
        self.by_name.insert(script.name, file);
        let parsed = syntax::parse(file, &self.sources.files[file].text)?;
        for function in parsed.functions {
            if let Some(first) = self.modules[file].functions.insert(function.name.text.clone(), function.clone()) {
                let message = format!("the function `{}` is defined twice", first.name.text);
                let note = format!("it is first defined on line {}", self.sources.locate(first.name.span).1);
                return Err(Diagnostic::error(function.name.span, message).note(note));
            }
        }
        self.loading.push(file);
        let imported = parsed.imports.iter().try_for_each(|import| self.import(file, import));
        self.loading.pop();
        imported.map(|()| (file, parsed.body))
    }

    fn load(&mut self, script: Script) -> Result<FileId> {
        match self.by_name.get(&script.name) {
            Some(&file) => Ok(file),
            None => self.load_main(script).map(|(file, _)| file),
        }
    }

    fn import(&mut self, importer: FileId, Import { path, namespace, span }: &Import) -> Result<()> {
        let error = |message: String| Diagnostic::error(*span, message);
        if self.loading.len() > MAX_SOURCE_DEPTH {
            return Err(error(format!("`source` is nested more than {MAX_SOURCE_DEPTH} files deep")));
        }
        let found = self.loader.source(path, &self.sources.files[importer].name);
        let script = found.map_err(|cause| error(cause.to_string()))?.ok_or_else(|| {
            error(format!("cannot find the script \"{path}\""))
                .note("scripts are sought in the working directory, beside this script, and in `--lib DIR|JAR`")
        })?;
        let file = self.load(script)?;
        if let Some(first) = self.loading.iter().position(|&open| open == file) {
            let cycle = self.loading[first..].iter().chain([&file]).map(|&file| &self.sources.files[file].name[..]);
            let cycle = cycle.collect::<Vec<_>>().join(" -> ");
            return Err(error(format!("these scripts source each other in a cycle: {cycle}")));
        }
        match self.modules[importer].namespaces.insert(namespace.clone(), file) {
            Some(other) if other != file => {
                Err(error(format!("the namespace `{namespace}` already means another script")))
            }
            _ => Ok(()),
        }
    }

    /// In the order of their definitions.
    pub fn functions(&self, file: FileId) -> Vec<Callee> {
        let mut functions: Vec<_> = self.modules[file].functions.values().cloned().collect();
        functions.sort_by_key(|function| function.name.span.start);
        functions
    }

    pub fn function_names(&self, file: FileId) -> impl Iterator<Item = &str> {
        self.modules[file].functions.keys().map(|name| &name[..])
    }

    pub fn public_name(&self, name: &Name) -> Rc<str> {
        self.public_names.get(&name.span).unwrap_or(&name.text).clone()
    }

    /// A function of this file, or `namespace::function` of one that it sources.
    pub fn find(&self, file: FileId, name: &Name) -> Result<Option<Callee>> {
        let Some((namespace, function)) = name.text.rsplit_once("::") else {
            return Ok(self.modules[file].functions.get(&name.text).cloned());
        };
        let namespaces = &self.modules[file].namespaces;
        // `eval` may name a sourced script by its path.
        let has_path = |&&file: &&FileId| self.sources.files[file].name.ends_with(namespace.trim_start_matches("./"));
        let by_path = || namespaces.values().filter(has_path).min().filter(|_| namespace.ends_with(".dml"));
        let Some(&file) = namespaces.get(namespace).or_else(by_path) else {
            let error = Diagnostic::error(name.span, format!("no script is sourced as `{namespace}`"));
            return Err(error.suggest(namespace, namespaces.keys().map(|known| &known[..])));
        };
        let missing = || {
            let message = format!("{} has no function `{function}`", self.sources.files[file].name);
            Diagnostic::error(name.span, message).suggest(function, self.function_names(file))
        };
        self.modules[file].functions.get(function).cloned().map(Some).ok_or_else(missing)
    }

    /// A DML-bodied builtin: the loader's, or else ours. Ours call each other whatever the loader has.
    pub fn builtin(&mut self, caller: FileId, name: &str, span: Option<Span>) -> Result<Option<Callee>> {
        if library::holds(&self.sources.files[caller].name) {
            return self.define(library::script(name), name);
        }
        if let Some(known) = self.builtins.get(name) {
            return Ok(known.clone());
        }
        let theirs = self.loader.builtin(name).map_err(|cause| Diagnostic::error(span, cause.to_string()))?;
        let callee = match self.define(theirs.filter(|_| !library::overrides(name)), name)? {
            None if !name.starts_with('_') => self.define(library::script(name), name)?,
            found => found,
        };
        self.builtins.insert(name.into(), callee.clone());
        Ok(callee)
    }

    /// The builtin of SystemDS's library that the file defines, unless it is our version.
    pub fn systemds_builtin(&self, file: FileId) -> Option<&'static str> {
        let (_, name) = self.public_names.iter().find(|(span, _)| span.file == file)?;
        library::systemds_names()
            .find(|known| *known == &**name)
            .filter(|_| !library::holds(&self.sources.files[file].name))
    }

    /// The version of a DML-bodied builtin for a first argument that is a scalar.
    pub fn on_scalars(&self, callee: &Callee) -> Option<Callee> {
        let name = format!("s_{}", self.public_names.get(&callee.name.span)?);
        let version = self.modules[callee.name.span.file].functions.get(&name[..])?;
        (version.params.len() == callee.params.len()).then(|| version.clone())
    }

    fn define(&mut self, script: Option<Script>, name: &str) -> Result<Option<Callee>> {
        let Some(file) = script.map(|script| self.load(script)).transpose()? else { return Ok(None) };
        let functions = &self.modules[file].functions;
        let callee = PREFIXES.iter().find_map(|prefix| functions.get(&format!("{prefix}{name}")[..])).cloned();
        self.public_names.extend(callee.as_ref().map(|callee| (callee.name.span, name.into())));
        Ok(callee)
    }
}
