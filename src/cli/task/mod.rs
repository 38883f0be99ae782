//! `seat task` and `seat land`.

mod add;
mod attempt;
mod inside;
mod judge;
pub mod land;
mod observe;
mod show;
mod tips;
mod watch;

use jiff::Timestamp;

use super::output;
use super::session::{Global, Session};
use crate::model::{Code, Error, Name, Result};
use crate::protocol::api::Exact;
use crate::task::{Happening, Phase, Store, Task};

const LONGEST_NOTE: usize = 8000;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a task in this repository; with no command, add many from JSON lines on standard input
    Add(Box<add::Args>),
    /// Show your tasks, with those that need you first
    #[command(visible_alias = "ls")]
    List,
    /// Show one task, with its runs and notes
    Show {
        /// Its name or number, as in `seat task list`
        task: Name,
    },
    /// Answer a task's question, or steer its next run
    Note {
        /// Its name or number, as in `seat task list`
        task: Name,
        /// What every later run is told
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Give tasks a fresh start, with all their retries
    Retry {
        /// Their names or numbers
        #[arg(required_unless_present = "held")]
        tasks: Vec<Name>,
        /// Check every hold again now
        #[arg(long)]
        held: bool,
    },
    /// Stop and forget tasks; their branches stay
    Drop {
        /// Their names or numbers
        #[arg(required_unless_present = "landed")]
        tasks: Vec<Name>,
        /// Every task that has landed
        #[arg(long)]
        landed: bool,
    },
    /// Run tasks, and recover them
    Watch(watch::Args),
    /// Inside a run: ask the owner a question, which parks the task
    Ask {
        /// What the owner sees under NEEDS YOU
        #[arg(allow_hyphen_values = true)]
        question: String,
    },
    /// Inside a run: say when to come back, and exit with 75, as the run should then do
    Later {
        /// A duration such as 2h, or a time such as "2027-01-31 09:00"
        when: String,
    },
}

fn is_listed(task: &Task) -> bool {
    !matches!(task.phase, Phase::Dropped { .. })
}

fn named<'a>(tasks: &'a [Task], name: &Name) -> Result<&'a Task> {
    let found = tasks.iter().find(|task| task.name == *name && is_listed(task));
    found.ok_or_else(|| {
        Error::new(Code::NoSuchTask, format!("there is no task \"{name}\"")).hint("see `seat task list`")
    })
}

/// Applies a person's word to the tasks that are named or `also` wanted, all or none. Returns them as they were.
fn tell(session: &Session, names: &[Name], also: impl Fn(&Task) -> bool, happening: Happening) -> Result<Vec<Task>> {
    let (store, rules) = (Store::open()?, session.settings()?.tasks);
    let (before, after): (Vec<_>, Vec<_>) = store.change(|| {
        let tasks = store.all()?;
        names.iter().try_for_each(|name| named(&tasks, name).map(drop))?;
        let wanted = tasks.into_iter().filter(|task| is_listed(task) && (names.contains(&task.name) || also(task)));
        let apply = |before: Task| {
            let mut task = before.clone();
            if !task.apply(happening.clone(), &rules, Timestamp::now()) {
                return Err(Error::new(
                    Code::WrongState,
                    format!("{} is {}, so there is nothing to retry", task.name, task.state()),
                ));
            }
            store.put(&task).map(|()| (before, task))
        };
        wanted.map(apply).collect()
    })?;
    show::report(session, &store, &after).map(|()| before)
}

fn drop_tasks(session: &mut Session, names: &[Name], landed: bool) -> Result<()> {
    for task in tell(session, names, |task| landed && matches!(task.phase, Phase::Landed(_)), Happening::Dropped)? {
        if let Some(run) = task.runs.last().filter(|_| matches!(task.phase, Phase::Running { .. })) {
            let stopped =
                super::stop::stop(session, Exact { name: task.seat_name(), generation: run.generation.clone() }, None);
            stopped.err().into_iter().for_each(output::say);
        }
    }
    // A watch stops the seat of a task that was dropped as it started, so the record stays for a while.
    let store = Store::open()?;
    store.change(|| store.forget_dropped(Timestamp::now() - std::time::Duration::from_secs(86_400)))
}

pub fn run(global: Global, command: Command) -> Result<u8> {
    let session = || {
        Session::new(global.clone()).and_then(|session| super::worktree::refuse_for_another(&session).map(|()| session))
    };
    match command {
        Command::Ask { question } => inside::ask(&question),
        Command::Later { when } => return inside::later(&when),
        Command::Add(args) => add::run(&session()?, *args),
        Command::List => show::list(&session()?),
        Command::Show { task } => show::one(&session()?, &task),
        Command::Note { text, .. } if text.len() > LONGEST_NOTE => {
            Err(Error::new(Code::Usage, format!("a note has at most {LONGEST_NOTE} bytes")))
        }
        Command::Note { task, text } => tell(&session()?, &[task], |_| false, Happening::Noted(text)).map(|tasks| {
            if tasks.iter().flat_map(|task| &task.work).any(|work| work.prompt.is_none()) {
                output::say("it has no --prompt to add this to, so its next run gets it only in $SEAT_NOTES");
            }
        }),
        Command::Retry { tasks, held: true } if tasks.is_empty() => {
            tell(&session()?, &[], |task| task.hold.is_some(), Happening::Lifted).map(drop)
        }
        Command::Retry { tasks, held } => {
            tell(&session()?, &tasks, |task| held && task.hold.is_some(), Happening::Retried).map(drop)
        }
        Command::Drop { tasks, landed } => drop_tasks(&mut session()?, &tasks, landed),
        Command::Watch(args) => return watch::run(session()?, &args),
    }
    .map(|()| 0)
}
