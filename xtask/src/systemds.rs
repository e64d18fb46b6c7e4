//! Rewrites SystemDS's command line into ours, so that one parser serves both and they can be mixed.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::{Command, ValueEnum};
use fusedml_runtime::Sink;

use crate::cli::Explain;

pub const HELP: &str = "SystemDS's spelling of `run` works too:
  fusedml [-f] SCRIPT | -s TEXT  [-nvargs NAME=VALUE ...] [-args VALUE ...]
          [-stats [N]] [-explain [TYPE]] [-config FILE] [-seed N] [-exec MODE] [-debug]";

/// The program's name, then the command, the options and the positional words.
pub fn translate(words: impl Iterator<Item = OsString>, cli: &Command) -> Vec<OsString> {
    let mut words = words.peekable();
    let mut line = Vec::from_iter(words.next());
    let (mut script, mut options, mut positional, mut numbered) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        let mut value_if = |fits: fn(&str) -> bool| words.next_if(|next| fits(&next.to_string_lossy()));
        match &*word.to_string_lossy() {
            "--" => positional.extend(&mut words),
            "-f" => script.extend(words.next()),
            "-s" => {
                script.push("<text>".into());
                options.push(option("--text", words.next()));
            }
            "-nvargs" | "--nvargs" | "-debug" | "--debug" => {}
            "-args" | "--args" => {
                while let Some(value) = value_if(|next| !is_option(next)) {
                    numbered.push(option(&(numbered.len() + 1).to_string(), Some(value)));
                }
            }
            "-stats" | "--stats" | "-mem" => options.push(option("--stats", value_if(|n| n.parse::<u32>().is_ok()))),
            "-explain" | "--explain" => {
                let stage = value_if(|stage| Explain::from_str(stage, true).is_ok());
                options.push(option("--explain", stage.map(|stage| stage.to_ascii_lowercase())));
            }
            "-exec" | "--exec" => {
                if let Some(mode) = words.next().filter(|mode| !is_local(mode)) {
                    Sink::Stdout.warn(&format!("`-exec {}` is ignored: scripts run on this machine", mode.display()));
                }
            }
            name @ ("-config" | "-seed") => options.push(option(&format!("-{name}"), words.next())),
            "-lineage" => options.push("--lineage".into()),
            "-help" => options.push("--help".into()),
            name if takes_value(cli, name) => options.extend([word.clone()].into_iter().chain(words.next())),
            name if is_option(name) => options.push(word),
            _ => positional.push(word),
        }
    }
    // A misspelt command goes to the parser too, which suggests the right one.
    let is_misspelt = |word: &OsString| script.is_empty() && !Path::new(word).exists() && is_word(word);
    let is_command = |word: &OsString| word == "help" || cli.find_subcommand(word).is_some() || is_misspelt(word);
    if positional.first().is_some_and(is_command) {
        line.push(positional.remove(0));
    } else if !(script.is_empty() && positional.is_empty()) {
        line.push("run".into());
    }
    let mut positional = [script, positional, numbered].concat();
    if line.last().is_some_and(|command| command == "compile") && !positional.is_empty() {
        // The parser allows one list of positional words, so a bundle's further scripts become options.
        let scripts = positional.extract_if(1.., |word| !word.as_encoded_bytes().contains(&b'='));
        options.extend(scripts.map(|script| option("--also", Some(script))));
    }
    // A subcommand of a subcommand must come before any `--`.
    let separator = positional.iter().any(|word| word.as_encoded_bytes().starts_with(b"-")).then(|| "--".into());
    match separator {
        Some(separator) => [line, options, vec![separator], positional].concat(),
        None => [line, positional, options].concat(),
    }
}

fn option(name: &str, value: Option<OsString>) -> OsString {
    let value = value.into_iter().flat_map(|value| ["=".into(), value]);
    [name.into()].into_iter().chain(value).collect()
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-') && word.parse::<f64>().is_err()
}

fn is_word(word: &OsStr) -> bool {
    word.as_encoded_bytes().iter().all(u8::is_ascii_lowercase)
}

fn is_local(mode: &OsStr) -> bool {
    mode.eq_ignore_ascii_case("singlenode") || mode.eq_ignore_ascii_case("hybrid")
}

/// Whether the word is one of our options, and the next word its value.
fn takes_value(command: &Command, word: &str) -> bool {
    let is_word = |arg: &&clap::Arg| {
        let (long, short) = (arg.get_long().map(|name| format!("--{name}")), arg.get_short().map(|c| format!("-{c}")));
        long.into_iter().chain(short).any(|spelling| spelling == word)
    };
    command.get_arguments().find(is_word).is_some_and(|arg| arg.get_action().takes_values())
        || command.get_subcommands().any(|subcommand| takes_value(subcommand, word))
}
