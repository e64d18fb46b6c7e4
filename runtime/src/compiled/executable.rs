//! The `main` of a compiled script.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use super::depth;
use crate::launch::{HEAVY_HITTERS, Launch, parse_bytes, parse_threads, parse_threshold, threshold};
use crate::{Context, Result};

/// Room for [`MAX_CALL_DEPTH`](crate::flow::MAX_CALL_DEPTH) large frames. Pages that are not reached cost nothing.
const STACK_BYTES: usize = if cfg!(target_pointer_width = "64") { 512 << 20 } else { 32 << 20 };

const OPTIONS: &str = "Options:
      --threads N         Use at most N threads
      --memory BYTES      Limit the memory for matrices, as in 500M or 8GiB
      --skip-zeros        Let the absent cells of a sparse matrix absorb NaN and infinities
      --seed N            Make unseeded `rand` and `sample` repeat from run to run
      --distributed       Run as one rank of an MPI job, if compiled with --distributed
      --distribute-above BYTES
                          Split matrices larger than this over the ranks
      --stats             Print statistics on stderr
      --stats-json FILE   Write statistics to FILE
  -h, --help              Print this help";

pub struct Executable {
    pub script: &'static str,
    /// The script's `$name` arguments, each with any value that it was compiled with.
    pub arguments: &'static [(&'static str, Option<&'static str>)],
    pub skip_zeros: bool,
    pub run: fn(&Context) -> Result<()>,
}

#[derive(Default)]
struct Call {
    launch: Launch,
    arguments: BTreeMap<String, String>,
    skip_zeros: bool,
    seed: Option<i64>,
    help: bool,
}

impl Executable {
    /// Runs the script as the process's arguments say.
    pub fn main(&self) -> ExitCode {
        crate::interrupt::own_process();
        let words = std::env::args_os().skip(1).map(|word| word.into_string());
        let words = words.collect::<Result<Vec<_>, _>>().map_err(|word| format!("{} is not UTF-8", word.display()));
        match words.and_then(parse) {
            Ok(call) if call.help => {
                let _ = writeln!(std::io::stdout(), "{}", self.help());
                ExitCode::SUCCESS
            }
            Ok(call) => self.start(call),
            Err(message) => {
                let _ = writeln!(std::io::stderr(), "error: {message}\n\nFor more information, try '--help'.");
                ExitCode::from(2)
            }
        }
    }

    fn start(&self, Call { launch, arguments, skip_zeros, seed, .. }: Call) -> ExitCode {
        let mut cx = match launch.start() {
            Ok(cx) => Context { arguments, next_seed: seed.map(|seed| Arc::new(seed.into())).or(cx.next_seed), ..cx },
            Err(error) => return launch.finish(Context::shared(), Err(error)),
        };
        cx.settings.skip_zeros = skip_zeros || self.skip_zeros;
        for name in cx.arguments.keys().filter(|name| self.arguments.iter().all(|(known, _)| known != name)) {
            cx.warn(&format!("this program does not read `${name}`; `--help` lists the arguments that it takes"));
        }
        for (name, default) in self.arguments.iter().filter_map(|&(name, default)| Some((name, default?))) {
            cx.arguments.entry(name.into()).or_insert_with(|| default.into());
        }
        launch.finish(&cx, self.run_on_large_stack(&cx))
    }

    fn run_on_large_stack(&self, cx: &Context) -> Result<()> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
                depth::declare_stack(STACK_BYTES);
                (self.run)(cx)
            });
            match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                // With no threads, as on WebAssembly, or no address space, recursion gets the smaller limit.
                Err(_) => (self.run)(cx),
            }
        })
    }

    fn help(&self) -> String {
        let line = |&(name, default): &(&str, Option<&str>)| {
            format!("  {name}=VALUE{}\n", default.map(|text| format!("  [default: {text}]")).unwrap_or_default())
        };
        let arguments: String = self.arguments.iter().map(line).collect();
        let arguments = if arguments.is_empty() { arguments } else { format!("Arguments:\n{arguments}\n") };
        format!("{}, compiled by fusedml\n\n{arguments}{OPTIONS}", self.script)
    }
}

fn parse(words: Vec<String>) -> Result<Call, String> {
    let mut call = Call::default();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let (name, attached) = word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value)));
        let mut value = || attached.map(str::to_owned).or_else(|| words.next()).ok_or(format!("{name} needs a value"));
        let invalid = |cause| format!("invalid value for {name}: {cause}");
        match (name, attached) {
            ("--threads", _) => call.launch.threads = Some(parse_threads(&value()?).map_err(invalid)?),
            ("--memory", _) => call.launch.memory = Some(parse_bytes(&value()?).map_err(invalid)?),
            ("--seed", _) => call.seed = Some(value()?.parse().map_err(|_| invalid("expected an integer".into()))?),
            ("--stats-json", _) => call.launch.stats_json = Some(value()?.into()),
            ("--stats", None) => call.launch.stats = Some(HEAVY_HITTERS),
            ("--distributed", None) => call.launch.distribute_above = threshold(true, call.launch.distribute_above),
            ("--distribute-above", _) => {
                call.launch.distribute_above = Some(parse_threshold(&value()?).map_err(invalid)?)
            }
            ("--skip-zeros", None) => call.skip_zeros = true,
            ("-h" | "--help", None) => call.help = true,
            _ if name.starts_with('-') => return Err(format!("unknown option `{word}`")),
            (name, Some(value)) if !name.is_empty() => _ = call.arguments.insert(name.into(), value.into()),
            _ => return Err(format!("expected name=value, found `{word}`")),
        }
    }
    Ok(call)
}
