//! Man pages and shell completions, made from the commands' own descriptions.

use std::ffi::OsStr;

use clap::{Command, CommandFactory};
use clap_complete::env::Shells;
use clap_complete::{CompleteEnv, CompletionCandidate};
use clap_mangen::Man;

use super::{Cli, ctl, discover, output};
use crate::install::Derived;
use crate::protocol::Client;
use crate::protocol::api::{Glances, List, Request};

/// A shell sets this to its own name when it wants candidates.
const COMPLETE: &str = "SEAT_COMPLETE";

const SEAT_STATUS: &str = r"\fBlaunch\fR, \fBattach\fR, \fBwait\fR, \fBexec\fR, \fBslot\fR and \fBlock\fR exit with the program's own
status, or 128 and its signal. Otherwise: 1 if \fBland\fR sends a branch back; 2 for wrong usage; 75 if it may
work later; 124 if a timeout ran out; 125 for any other failure; 126 and 127 if the command cannot be run or is
not found.";
const SEATCTL_STATUS: &str =
    r"1 if \fBdoctor\fR finds a problem; 2 for wrong usage; 75 if it may work later; 125 for any other failure.";
const FILES: &str = r".SH FILES
.TP
\fI/etc/seat/config.toml\fR, \fI~/.config/seat/config.toml\fR, \fI.seat.toml\fR
The settings of the host, of an owner and of a repository.
.TP
\fI/var/lib/seat\fR, \fI/run/seat\fR
The ledger, homes and logs; the sockets. A user's own authority has both in \fI~/.local/state/seat\fR.
.TP
\fI~/.local/share/seat\fR
An owner's private checkouts, salvage and tasks.
";

fn rendered(render: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    render(&mut bytes).expect("a vector takes anything");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// As `--help` has it. The library's own leaves out the options' values.
fn synopsis(command: &mut Command) -> String {
    let usage = command.render_usage().to_string().replace("Usage:", "");
    usage.lines().map(|form| format!(".PP\n\\fB{}\\fR\n", form.trim().replace('-', "\\-"))).collect()
}

/// A section for each command under `parent`, however deep.
fn sections(parent: &Command, name: &str) -> String {
    let section = |command: &Command| {
        let name = format!("{name} {}", command.get_name());
        let mut own = command.clone().bin_name(&name).disable_help_flag(true).disable_help_subcommand(true);
        own.build();
        if own.has_subcommands() {
            return sections(&own, &name);
        }
        let (about, usage) = (own.get_about().unwrap_or_default().to_string(), synopsis(&mut own));
        let body = rendered(|out| Man::new(own).render_options_section(out));
        let body: String = body.split_inclusive('\n').filter(|line| !line.starts_with(".SH")).collect();
        format!(".SH \"{}\"\n\\&{}.\n{usage}{body}", name.to_uppercase(), about.replace('-', "\\-"))
    };
    parent.get_subcommands().filter(|command| !command.is_hide_set()).map(section).collect()
}

fn manual(mut command: Command) -> String {
    let (status, other) =
        if command.get_name() == "seat" { (SEAT_STATUS, "seatctl") } else { (SEATCTL_STATUS, "seat") };
    let (commands, page) = (sections(&command, command.get_name()), Man::new(command.clone()).manual("seat"));
    let name = rendered(|out| page.render_title(out).and_then(|()| page.render_name_section(out)));
    let (usage, options) = (synopsis(&mut command), rendered(|out| page.render_options_section(out)));
    format!(
        "{name}.SH SYNOPSIS\n{usage}{options}{commands}.SH \"EXIT STATUS\"\n{status}\n{FILES}\
 .SH \"SEE ALSO\"\n\\fB{other}\\fR(1), \\fBsystemd.resource\\-control\\fR(5), and \\fIdocs/\\fR in seat's source\n"
    )
}

pub fn derive(derived: Derived) -> Vec<u8> {
    match derived {
        Derived::Manual { command: "seatctl" } => manual(ctl::Cli::command()),
        Derived::Manual { .. } => manual(Cli::command()),
        Derived::Completion { command, shell } => {
            let shells = Shells::builtins();
            let completer = shells.completer(shell).expect("the list names known shells");
            let script = rendered(|out| completer.write_registration(COMPLETE, command, command, command, out));
            // zsh loads the file at the first Tab, which wants an answer too.
            if shell == "zsh" { format!("{script}_clap_dynamic_completer_{command} \"$@\"\n") } else { script }
        }
    }
    .into()
}

/// If a shell is asking for candidates, answers and exits.
pub fn complete(command: fn() -> Command) {
    CompleteEnv::with_factory(command).var(COMPLETE).complete();
}

/// The names of living seats, or failing those of ended ones; after an `@`, their handles.
pub fn seat_names(typed: &OsStr) -> Vec<CompletionCandidate> {
    let typed = typed.to_string_lossy();
    let mut client = Client::new(None, Box::new(|| discover::connect(None)));
    let mut candidates = |all| {
        let seats =
            client.call::<Glances>(&Request::Glance(List { all, usage: false })).map(|reply| reply.parameters.glances);
        let word = |seat: &crate::model::Glance| {
            let word =
                if typed.contains('@') { &seat.handle } else { seat.handle.split('@').next().unwrap_or_default() };
            (word.to_owned(), output::state_with(seat.state, seat.exit))
        };
        let words: std::collections::BTreeMap<_, _> = seats.iter().flatten().map(word).collect();
        let fitting = words.into_iter().filter(|(word, _)| word.starts_with(&*typed));
        fitting.map(|(word, state)| CompletionCandidate::new(word).help(Some(state.into()))).collect::<Vec<_>>()
    };
    Some(candidates(false)).filter(|living| !living.is_empty()).unwrap_or_else(|| candidates(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks each command, however deep, as it is described before and after it is built.
    fn check(described: &Command, built: &Command, globals: &[&str]) {
        let name = built.get_name();
        assert_eq!(built.get_about(), described.get_about(), "a flattened struct's comment is the help of {name}");
        for arg in built.get_arguments().filter(|arg| !arg.is_hide_set()) {
            assert!(built.is_hide_set() || arg.get_help().is_some(), "{name} does not explain {}", arg.get_id());
            // clap lets an argument stand in for a global one of the same name, and panics when that is read.
            assert_eq!(globals.contains(&arg.get_id().as_str()), arg.is_global_set(), "{name} {}", arg.get_id());
        }
        for inner in built.get_subcommands().filter(|inner| inner.get_name() != "help") {
            check(described.find_subcommand(inner.get_name()).unwrap_or(inner), inner, globals);
        }
    }

    #[test]
    fn every_command_and_argument_has_its_own_help_and_name() {
        for described in [Cli::command(), ctl::Cli::command()] {
            let mut built = described.clone();
            built.build();
            check(&described, &built, &["json", "owner", "host"]);
        }
    }

    #[test]
    fn the_manual_has_the_options_of_nested_commands() {
        let page = manual(Cli::command());
        assert!(page.contains(".SH \"SEAT TASK ADD\"") && page.contains(r"\-\-cpu\-budget"), "{page}");
        assert!(page.contains(r"seat worktree purge [OPTIONS] \-\-older\-than <DURATION>"), "{page}");
    }
}
