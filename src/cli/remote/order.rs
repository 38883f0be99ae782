//! What to run on the other host, and what may be done about a connection that is lost.

use std::ffi::OsString;
use std::io::{IsTerminal, stderr, stdin, stdout};

use clap::ArgMatches;

use super::{Call, label};
use crate::cli::{environment, relay};
use crate::model::{Code, Error, Host, OsText, Result, Target};

/// What the other side needs in order to draw for this terminal.
const PASSED: [&str; 5] = ["TERM", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "TZ"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Recovery {
    /// It may or may not have taken effect, so it is not made again.
    None,
    /// A launch, which its key makes safe to repeat. What it prints is held until it has ended.
    Repeat,
    /// It comes back to the generation that it had bound to.
    Rejoin,
}

pub struct Order {
    pub(super) call: Call,
    pub(super) recovery: Recovery,
    pub(super) reads_input: bool,
    /// Whether the terminal is the other side's to draw on.
    pub(super) takes_terminal: bool,
    verb: String,
}

fn given<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Option<T> {
    matches.try_get_one::<T>(name).ok().flatten().cloned()
}

impl Order {
    /// For a command whose output this process reads.
    pub fn plain(host: &Host, words: &[&str]) -> Self {
        let arguments = ["seat"].iter().chain(words).map(OsText::from).collect();
        let call = Call {
            host: host.clone(),
            arguments,
            environment: Vec::new(),
            terminals: [false; 3],
            size: None,
            replaces: None,
        };
        Self { call, recovery: Recovery::None, reads_input: false, takes_terminal: false, verb: String::new() }
    }

    /// This process's own command line, if that is for another host.
    pub fn of(program: &str, matches: &ArgMatches) -> Result<Option<Self>> {
        let path: Vec<_> = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand()).collect();
        let (Some(&(verb, _)), Some(&(leaf, own)), None) = (path.first(), path.last(), label()) else {
            return Ok(None);
        };
        let Some(host) = Self::host(program, own)?.filter(|_| verb != "top") else { return Ok(None) };

        let flag = |name| given::<bool>(own, name) == Some(true);
        let terminals = [stdin().is_terminal(), stdout().is_terminal(), stderr().is_terminal()];
        let is_detached = flag("detach") || flag("queue") || flag("dry_run");
        let relays = matches!(verb, "attach" | "exec" | "slot" | "lock") || (verb == "launch" && !is_detached);
        let is_interactive = terminals[0] && terminals[1];
        let has_own_input = given::<OsString>(own, "text").is_some_and(|text| text != "-")
            || own.try_contains_id("command").is_ok_and(|has| has);
        let recovery = match verb {
            "launch" if is_detached => Recovery::Repeat,
            "launch" | "attach" if is_interactive => Recovery::Rejoin,
            "wait" => Recovery::Rejoin,
            _ => Recovery::None,
        };

        let mut arguments: Vec<_> =
            [program.into()].into_iter().chain(std::env::args_os().skip(1).map(OsText::from)).collect();
        if verb == "launch" && given::<String>(own, "key").is_none() {
            let at = (1..arguments.len()).find(|&at| {
                arguments[at].as_os_str() == "launch"
                    && !["--host", "--owner", "-C"].iter().any(|option| arguments[at - 1].as_os_str() == *option)
            });
            arguments.insert(
                at.unwrap_or(0) + 1,
                format!("--key=remote-{}-{}", std::process::id(), jiff::Timestamp::now()).into(),
            );
        }
        let named: Vec<_> = own.try_get_many::<OsString>("env").ok().flatten().into_iter().flatten().cloned().collect();
        environment::hide_values(&named);
        let names = PASSED.iter().map(OsString::from).chain(named);
        let environment = names.filter_map(|name| environment::inherited(&name)).collect();
        let call = Call { host, arguments, environment, terminals, size: relay::terminal_size(), replaces: None };
        let has_keys =
            own.try_contains_id("key").is_ok_and(|has| has) && own.try_contains_id("text").is_ok_and(|has| !has);
        let reads_input = relays || (matches!(leaf, "send" | "add") && !has_own_input && !has_keys && !terminals[0]);
        Ok(Some(Self { call, recovery, reads_input, takes_terminal: relays && is_interactive, verb: verb.to_owned() }))
    }

    fn host(program: &str, own: &ArgMatches) -> Result<Option<Host>> {
        let (in_handle, typed) = (given::<Target>(own, "seat").and_then(|seat| seat.host), given::<Host>(own, "host"));
        if let Some((one, other)) = in_handle.as_ref().zip(typed.as_ref()).filter(|(one, other)| one != other) {
            return Err(Error::new(Code::Usage, format!("the handle says {one}, and --host says {other}")));
        }
        // No variable may steer what seatctl runs as root.
        let usual = || if program == "seat" { crate::cli::session::usual_host() } else { Ok(None) };
        Ok(in_handle.or(typed).map_or_else(usual, |host| Ok(Some(host)))?.filter(|host| !host.is_local()))
    }

    pub(super) fn relays_signals(&self) -> bool {
        self.reads_input && !self.takes_terminal
    }

    /// An attach that has not bound yet knows no generation to come back to.
    pub(super) fn may_recover(&self, is_bound: bool) -> bool {
        self.recovery != Recovery::None && (is_bound || self.verb == "launch")
    }

    /// From now on it names this seat and no other.
    pub(super) fn bind(&mut self, handle: &str) {
        let Ok(Target { generation: Some(generation), .. }) = handle.parse() else { return };
        let arguments = &mut self.call.arguments;
        if self.verb == "launch" {
            *arguments = ["seat", "attach", handle].map(OsText::from).into();
            self.verb = "attach".to_owned();
            return;
        }
        while let Some(at) = arguments.iter().position(|word| word.as_bytes().starts_with(b"--generation")) {
            arguments.drain(at..=at + usize::from(!arguments[at].as_bytes().contains(&b'=')));
        }
        let end = arguments.iter().position(|word| word.as_bytes() == b"--").unwrap_or(arguments.len());
        arguments.insert(end, format!("--generation={generation}").into());
    }
}
