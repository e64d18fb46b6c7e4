//! Tests of the `fusedml` binary, as a user runs it.
#![cfg(unix)]

mod compile;
mod files;
mod limits;
mod lineage;
mod manual;
mod memory;
mod options;
mod privacy;
mod process;
mod tiers;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

const FUSEDML: &str = env!("CARGO_BIN_EXE_fusedml");

/// A working folder with a cache of its own.
struct Sandbox(TempDir);

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Sandbox {
    /// Its script is `s.dml`.
    fn with(script: &str) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.write("s.dml", script);
        sandbox
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn executable(&self, name: &str, script: &str) -> PathBuf {
        self.write(name, &format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o700)).unwrap();
        self.path(name)
    }

    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("FUSEDML_CACHE_DIR", self.path("cache"));
        command.env_remove("FUSEDML_LIB").env_remove("SYSTEMDS_JAR_FILE").env_remove("SYSTEMDS_ROOT");
        command
    }

    /// `line` is split at spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = self.program(FUSEDML);
        command.args(line.split_whitespace());
        command
    }

    fn run(&self, line: &str) -> Outcome {
        outcome(&mut self.command(line))
    }

    /// Runs after some commands of a shell, such as `ulimit`.
    fn after(&self, commands: &str, line: &str) -> Command {
        let mut shell = self.program("sh");
        shell.args(["-c", &format!("{commands} && exec \"$0\" {line}"), FUSEDML]);
        shell
    }

    /// The names in a folder, in order.
    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// What the last run with `--stats-json stats.json` wrote.
    fn stats(&self) -> serde_json::Value {
        serde_json::from_slice(&fs::read(self.path("stats.json")).unwrap()).unwrap()
    }

    fn counts<const N: usize>(&self, keys: [&str; N]) -> [u64; N] {
        keys.map(|key| self.stats()[key].as_u64().unwrap())
    }
}

fn outcome(command: &mut Command) -> Outcome {
    command.output().unwrap().into()
}

impl From<Output> for Outcome {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: status.code(), stdout, stderr }
    }
}

impl Outcome {
    /// Succeeded with this output, and said nothing else.
    #[track_caller]
    fn prints(&self, stdout: &str) {
        assert_eq!((self.status, &*self.stdout, &*self.stderr), (Some(0), stdout, ""));
    }

    /// Succeeded with this output, and one warning that holds these words.
    #[track_caller]
    fn warns(&self, stdout: &str, words: &str) {
        assert_eq!((self.status, &*self.stdout), (Some(0), stdout), "{}", self.stderr);
        assert!(self.stderr.starts_with("warning: ") && self.stderr.contains(words), "{}", self.stderr);
        assert_eq!(self.stderr.lines().count(), 1, "{}", self.stderr);
    }

    #[track_caller]
    fn fails(&self, status: i32, words: &str) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(self.stderr.contains(words), "{}", self.stderr);
    }
}
