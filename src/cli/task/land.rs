//! `seat land`.

use super::watch::{self, Watch};
use super::{is_listed, show};
use crate::cli::output;
use crate::cli::session::Session;
use crate::model::{Code, Context, Error, Generation, Name, Result};
use crate::task::{Board, Happening, Phase, Store, Task};
use crate::worktree::{Checkout, Repository};

#[derive(clap::Args)]
pub struct Args {
    /// Tasks, or branches of this repository [default: its tasks that are done, and what is queued]
    #[arg(value_name = "BRANCH|TASK")]
    what: Vec<String>,
    /// The shell command that must pass [default: land.check in the base's .seat.toml]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// The branch to land on [default: a task's base, or the current branch]
    #[arg(long, value_name = "BRANCH")]
    onto: Option<String>,
    /// Run the check again where it has been red
    #[arg(long)]
    again: bool,
    /// Only queue the tickets, for a watch to take
    #[arg(long)]
    no_wait: bool,
}

pub fn current_branch(repository: &Repository, checkout: &Checkout) -> Result<String> {
    let none =
        || Error::new(Code::Usage, "this checkout is not on a branch that has a commit").hint("name the base branch");
    let branch = checkout.branch()?.ok_or_else(none)?;
    repository.tip(&branch)?.map(|_| branch).ok_or_else(none)
}

/// A task that has only to be landed.
fn ticket(repository: &Repository, branch: &str, args: &Args, id: i64) -> Result<Task> {
    let here = std::env::current_dir().context("cannot find the current folder")?;
    let own = repository.checkout_around(&here)?.filter(|checkout| !checkout.is_private());
    let own = own.ok_or_else(|| Error::new(Code::BadPath, "branches are landed from a checkout of your own"))?;
    let base = args.onto.clone().map_or_else(|| current_branch(repository, &own), Ok)?;
    for named in [branch, &base] {
        if repository.check_branch_name(named).is_err() || repository.tip(named)?.is_none() {
            return Err(Error::new(Code::Usage, format!("there is no task or branch \"{named:.200}\"")));
        }
    }
    if base == branch {
        return Err(Error::new(Code::Usage, format!("{branch} cannot land on itself")).hint("give --onto"));
    }
    let checkouts = repository.checkouts_on(branch)?;
    for checkout in &checkouts {
        repository.import(checkout, false)?.into_iter().for_each(output::say);
    }
    let unique: Generation = format!("{id:04}").parse().expect("digits are a generation");
    let name = format!("{}{}", Name::derived(&branch.into(), &unique), &unique.as_str()[4..])
        .parse()
        .expect("it is short and plain");
    let task = Task::new(id, name, own.path.into(), (&repository.common).into(), branch.to_owned(), base);
    Ok(Task {
        phase: Phase::Done,
        checkouts: checkouts.into_iter().map(|checkout| checkout.path.into()).collect(),
        ..task
    })
}

/// Returns the IDs of the tickets.
fn queue(session: &Session, store: &Store, args: &Args) -> Result<Vec<i64>> {
    let (tasks, rules) = (store.all()?, session.settings()?.tasks);
    let repository = Repository::around(".".as_ref());
    let here = || repository.as_ref().map_err(Clone::clone);
    let is_here = |task: &&Task| is_listed(task) && here().is_ok_and(|here| task.repository.as_path() == here.common);
    let is_ready = |task: &&Task| match &task.phase {
        Phase::NeedsYou(need) => args.again && need.judged.is_some(),
        phase => matches!(phase, Phase::Done | Phase::Landing { .. }),
    };
    let mut wanted: Vec<Task> = Vec::new();
    if args.what.is_empty() {
        here()?;
        wanted.extend(tasks.iter().filter(is_here).filter(is_ready).cloned());
    }
    for (what, id) in args.what.iter().zip(store.next_id()?..) {
        let by_name = tasks
            .iter()
            .find(|task| (is_here(task) || (is_listed(task) && here().is_err())) && task.name.as_str() == what);
        let known = by_name.or_else(|| tasks.iter().filter(is_here).find(|task| task.branch == *what));
        let task = match known {
            Some(known) if known.work.is_some() || by_name.is_some() => known.clone(),
            Some(known) => {
                Task { name: known.name.clone(), check: known.check.clone(), ..ticket(here()?, what, args, known.id)? }
            }
            None => ticket(here()?, what, args, id)?,
        };
        wanted.iter().all(|other| other.branch != task.branch).then(|| wanted.push(task));
    }
    for task in &mut wanted {
        let check = args.check.clone().or(task.check.clone());
        if let Some(onto) = &args.onto {
            let repository = Repository::around(task.repository.as_path())?;
            repository.check_branch_name(onto)?;
            task.base = repository
                .tip(onto)?
                .map(|_| onto.clone())
                .ok_or_else(|| Error::new(Code::Usage, format!("there is no branch {onto}")))?;
        }
        if !task.apply(Happening::Ticketed { check }, &rules, jiff::Timestamp::now()) {
            return Err(Error::new(
                Code::WrongState,
                format!("{} is {}, and has not finished", task.name, task.state()),
            )
            .hint("to land what it has anyway, drop it and land its branch"));
        }
        args.again.then(|| store.forget_red_checks(task)).transpose()?;
        store.put(task)?;
    }
    Ok(wanted.iter().map(|task| task.id).collect())
}

/// Exits with 1 if a branch was sent back, and else with 75 if one is held.
pub fn run(session: Session, args: &Args) -> Result<u8> {
    crate::cli::worktree::refuse_for_another(&session)?;
    let (json, store) = (session.json, Store::open()?);
    let mut waiting = store.change(|| queue(&session, &store, args))?;
    waiting.is_empty().then(|| output::say("nothing is ready to land"));
    let (mut watch, mut reports, mut status) = (Watch::new(session, &watch::Args::default(), true)?, Vec::new(), 0);
    while !waiting.is_empty() || watch.is_busy() {
        let tasks = if args.no_wait { store.all()? } else { watch.turn()? };
        let board = Board::new(&tasks);
        let is_over = |id: &mut i64| args.no_wait || board.get(*id).is_none_or(|task| task.state() != "landing");
        for task in waiting.extract_if(.., is_over).filter_map(|id| board.get(id)) {
            status = match task.state() {
                "landed" | "landing" => status,
                "held" if status != 1 => 75,
                _ => 1,
            };
            reports.push(show::describe(&board, task));
            let output =
                show::reason(&board, task).split_once('\n').map(|(_, rest)| show::block(rest)).unwrap_or_default();
            (!json).then(|| output::text(&format!("{}\n{output}", show::line(&board, task)))).transpose()?;
        }
        (!waiting.is_empty() || watch.is_busy()).then(|| watch.rest()).transpose()?;
    }
    json.then(|| output::json(&reports)).transpose().map(|_| status)
}
