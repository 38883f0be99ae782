//! The jobs around one run: starting it, and gathering what it left.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::inside::{COME_BACK, MAILBOX, QUESTION};
use super::observe::mail;
use crate::cli::session::Session;
use crate::cli::{launch, worktree};
use crate::config::TaskSettings;
use crate::model::{Code, Context, Error, OsText, Result, State};
use crate::protocol::api::{Lookup, Request};
use crate::task::{Happening, Harvest, Pair, Task};
use crate::tool::Overheard;
use crate::worktree::Repository;

/// The newest notes that fit in this go to a run.
const NOTE_BYTES: usize = 48 << 10;

const PREFLIGHT_DEADLINE: Duration = Duration::from_secs(60);
/// A run has a terminal, at which an editor, a pager or a prompt would wait for good.
pub const NOBODY_TYPES: [&str; 3] = ["--env=GIT_EDITOR=true", "--env=PAGER=cat", "--env=GIT_TERMINAL_PROMPT=0"];

fn preflight(script: &str, task: &Task) -> Result<()> {
    let mut command = Command::new("sh");
    command.args(["-c", script]).env("SEAT_TASK_SOURCE", task.source.as_os_str());
    let mut run = || {
        let mut command = Overheard::start(command.current_dir("/").stdin(Stdio::null()).process_group(0))?;
        std::io::Result::Ok((command.wait_or_kill(PREFLIGHT_DEADLINE)?, command.first_words(300)?))
    };
    match run().context("cannot run the preflight")? {
        (status, _) if status.success() => Ok(()),
        (status, said) => {
            Err(Error::new(Code::Preflight, format!("the preflight failed ({status}) {said}").trim_end()))
        }
    }
}

fn notes(task: &Task) -> String {
    let (mut room, mut notes) = (NOTE_BYTES, Vec::new());
    for note in task.notes.iter().rev() {
        let opening =
            [("owner", "The owner says: "), ("run", "You asked: ")].into_iter().find(|known| known.0 == note.from);
        let Some(left) = room.checked_sub(note.text.len() + 20) else { break };
        notes.insert(0, format!("{}{}", opening.map_or("", |known| known.1), note.text.replace('\0', "")));
        room = left;
    }
    notes.join("\n\n")
}

/// `earlier` has the branches of the tasks that it comes after.
pub fn start(session: &mut Session, task: &Task, earlier: &[String], rules: &TaskSettings) -> Result<Happening> {
    let work = task.work.as_ref().ok_or_else(|| Error::new(Code::WrongState, "it has no command"))?;
    rules.preflight.iter().try_for_each(|script| preflight(script, task))?;
    let repository = Repository::around(task.repository.as_path())?;
    let base =
        repository.tip(&task.base)?.ok_or_else(|| Error::new(Code::Git, format!("its base {} is gone", task.base)))?;
    let (key, notes) = (task.key(task.next_run()), notes(task));
    let prompt = [work.prompt.as_deref().unwrap_or_default(), &notes].join("\n\n").trim_end().to_owned();

    let option = |name: &str, value: &dyn AsRef<std::ffi::OsStr>| OsString::from_iter([name.as_ref(), value.as_ref()]);
    let mut words = vec![
        "--queue".into(),
        option("-C", &task.source.as_os_str()),
        option("--name=", &task.seat_name().as_str()),
        option("--key=", &key),
        option("--worktree=", &task.branch),
        option("--timeout=", &format!("{}us", work.timeout.unwrap_or(rules.timeout).0.as_micros())),
        option("--env=SEAT_TASK=", &task.name.as_str()),
        option("--env=SEAT_RUN=", &task.next_run().to_string()),
        option("--env=SEAT_BASE=", &base),
        option("--env=SEAT_PROMPT=", &prompt),
        option("--env=SEAT_NOTES=", &notes),
        option(&format!("--env={MAILBOX}="), &repository.private_checkout(&task.branch).mailbox(&key).as_os_str()),
    ];
    words.extend(NOBODY_TYPES.map(OsString::from));
    let branch = repository.tip(&task.branch)?;
    words.extend(branch.is_none().then(|| option("--base=", work.start.as_ref().unwrap_or(&base))));
    let merged = earlier.iter().map(|branch| repository.tip(branch)).collect::<Result<Vec<_>>>()?.into_iter().flatten();
    let behind = (branch.is_some() && work.start.is_none()).then(|| base.clone());
    words.extend(behind.map(|commit| option("--catch-up=", &commit)));
    words.extend(merged.map(|commit| option("--build-on=", &commit)));
    words.extend(work.options.iter().map(|word| word.as_os_str().to_owned()).chain(["--".into()]));

    // A prompt is never taken for an option.
    let argument = work
        .prompt
        .as_ref()
        .map(|_| OsText::from(format!("{}{prompt}", if prompt.starts_with('-') { " " } else { "" })));
    let is_place = |word: &OsText| word.as_bytes() == b"{}";
    let command = work.command.iter().map(|word| argument.as_ref().filter(|_| is_place(word)).unwrap_or(word));
    let last = argument.as_ref().filter(|_| !work.command.iter().any(is_place));
    words.extend(command.chain(last).map(|word| word.as_os_str().to_owned()));

    // A seat that was lost as it started keeps the key, and so is this run, whatever the launch says.
    let launched = launch::detached(session, words).or_else(|error| {
        let newest = session.client.seat(&Request::Identify(Lookup { name: task.seat_name(), generation: None }));
        newest.ok().filter(|seat| seat.key.as_ref() == Some(&key) && seat.state != State::Failed).ok_or(error)
    });
    let generation = launched?.generation;
    Ok(Happening::Started { generation, commits: Pair { base, branch } })
}

pub fn harvest(session: &mut Session, task: &Task, rules: &TaskSettings) -> Result<Happening> {
    let run = task.runs.last().ok_or_else(|| Error::new(Code::WrongState, "it has had no run"))?;
    let repository = Repository::around(task.repository.as_path())?;
    let (checkout, key) = (repository.private_checkout(&task.branch), task.key(run.number));
    let mut kept = None;
    if checkout.path.exists() {
        if let Some(seat) = worktree::ask_holders(session, vec![(&checkout.path).into()], false)?.seats.first() {
            return Err(Error::new(Code::BranchTaken, format!("the seat {} is using its checkout", seat.handle)));
        }
        if !repository.is_settled(&checkout, &task.branch)? {
            let script = [include_str!("harvest.sh"), "harvest", &task.branch, &key];
            worktree::commit_inside(session, &repository, &checkout, &script)?;
        }
        kept = repository.gather(&checkout, &task.branch, run.commits.branch.as_deref(), &run.commits.base, &key)?;
        if rules.push_branches && repository.tip(&task.branch)?.is_some_and(|tip| tip != run.commits.base) {
            repository.push(&task.branch)?;
        }
    }
    Ok(Happening::Harvested(Harvest {
        question: mail(task, run, QUESTION),
        come_back: mail(task, run, COME_BACK).and_then(|time| time.parse().ok()),
        set_aside: kept,
    }))
}
