//! `seat task list` and `seat task show`.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{is_listed, named};
use crate::cli::output;
use crate::cli::session::Session;
use crate::model::{Name, Result, printable, word};
use crate::task::{Board, Cause, Phase, Store, Task};

const STATES: [&str; 8] = ["needs-you", "running", "held", "failed", "waiting", "landing", "done", "landed"];

/// Why it is where it is.
pub fn reason<'a>(board: &Board<'a>, task: &'a Task) -> String {
    if let Some(hold) = &task.hold {
        let left = hold.is_stated.then(|| format!("; back in {}", output::elapsed(Timestamp::now(), Some(hold.until))));
        return hold.why.clone() + &left.unwrap_or_default();
    }
    match (&task.phase, task.runs.last()) {
        (Phase::NeedsYou(need), _) => format!("{}: {}", word(need.cause), need.why),
        (Phase::Waiting, _) => board.obstacle(task).unwrap_or_else(|| "for its turn".to_owned()),
        (Phase::Running { .. }, Some(run)) => format!("run {}, in {}@{}", run.number, task.seat_name(), run.generation),
        (Phase::Starting | Phase::Running { .. }, _) => format!("starting run {}", task.next_run()),
        (Phase::Harvesting(_), _) => "gathering what its run left".to_owned(),
        (Phase::Failed { why, .. }, _) => format!("to be retried once {} moves; {why}", task.base),
        (Phase::Done, _) => format!("on {}", task.branch),
        (Phase::Landing { .. }, _) => format!("{} onto {}", task.branch, task.base),
        (Phase::Landed(commit), _) => format!("{} is at {commit:.12}", task.base),
        (Phase::Dropped { .. }, None) if task.work.is_some() => "it never ran".to_owned(),
        (Phase::Dropped { .. }, _) => format!("{} stays", task.branch),
    }
}

/// The command that moves it on, where a person's is wanted.
pub fn mend(task: &Task) -> Option<String> {
    let (name, base, branch) = (&task.name, &task.base, &task.branch);
    Some(match &task.phase {
        Phase::Done => format!("seat land {name}"),
        Phase::NeedsYou(need) => match need.cause {
            Cause::Asked => format!("seat task note {name} 'ANSWER'"),
            Cause::BaseRed => format!("mend {base}, and it lands by itself; or seat land --again {name}"),
            Cause::Conflict | Cause::RedTogether => {
                format!("git switch {branch} && git merge {base}; mend and commit; seat land {name}")
            }
            Cause::BranchRed => format!("git switch {branch}; mend and commit; seat land {name}"),
            Cause::Dependency | Cause::CannotStart | Cause::Stuck => format!("seat task retry {name}"),
            _ => format!("seat logs {}; seat task note {name} 'ADVICE'; seat task retry {name}", task.seat_name()),
        },
        _ => return None,
    })
}

pub fn describe<'a>(board: &Board<'a>, task: &'a Task) -> Value {
    let cause = if let Phase::NeedsYou(need) = &task.phase { Some(need.cause) } else { None };
    let run = |run: &crate::task::Run| json!({ "number": run.number, "handle": format!("{}@{}", task.seat_name(), run.generation), "outcome": run.outcome });
    json!({
        "name": task.name, "state": task.state(), "cause": cause, "reason": reason(board, task), "mend": mend(task),
        "held_until": task.hold.as_ref().map(|hold| hold.until), "source": task.source, "branch": task.branch, "base": task.base,
        "command": task.work.as_ref().map(|work| &work.command), "prompt": task.work.as_ref().map(|work| &work.prompt),
        "scope": task.scope, "after": board.predecessors(task).map(|earlier| &earlier.name).collect::<Vec<_>>(),
        "retries": task.counts.retries, "runs": task.runs.iter().map(run).collect::<Vec<_>>(), "notes": task.notes, "added_at": task.added_at,
    })
}

fn first_line(text: &str) -> String {
    format!("{:.200}", printable(text.lines().next().unwrap_or_default()))
}

pub fn line<'a>(board: &Board<'a>, task: &'a Task) -> String {
    format!("{} {}: {}", task.name, task.state(), first_line(&reason(board, task)))
}

/// Says where these tasks stand now.
pub fn report(session: &Session, store: &Store, tasks: &[Task]) -> Result<()> {
    let all = store.all()?;
    let board = Board::new(&all);
    if session.json {
        return output::json(&tasks.iter().map(|task| describe(&board, task)).collect::<Vec<_>>());
    }
    output::text(&tasks.iter().map(|task| line(&board, task) + "\n").collect::<String>())
}

pub fn list(session: &Session) -> Result<()> {
    let store = Store::open()?;
    let tasks = store.all()?;
    let (board, listed) = (Board::new(&tasks), || tasks.iter().filter(|task| is_listed(task)));
    if session.json {
        return output::json(&listed().map(|task| describe(&board, task)).collect::<Vec<_>>());
    }
    let width = listed().map(|task| task.name.as_str().len()).max().unwrap_or(0);
    let row = |task| {
        let mend =
            mend(task).filter(|_| task.is_open()).map(|mend| format!("  {:width$}  -> {}\n", "", printable(&mend)));
        format!("  {:width$}  {}\n{}", task.name, first_line(&reason(&board, task)), mend.unwrap_or_default())
    };
    let group = |state: &&str| {
        let rows: String = listed().filter(|task| task.state() == *state).map(row).collect();
        (!rows.is_empty()).then(|| format!("{}\n{rows}", state.replace('-', " ").to_uppercase()))
    };
    if width == 0 {
        output::say("there are no tasks; see `seat task add --help`");
    } else if listed().any(|task| task.is_open() && task.state() != "needs-you") {
        super::watch::say_if_absent(&store);
    }
    output::text(&STATES.iter().filter_map(group).collect::<Vec<_>>().join("\n"))
}

/// Text of many lines, under a field.
pub fn block(text: &str) -> String {
    text.lines().map(|line| format!("{:13}{}\n", "", printable(line))).collect()
}

pub fn one(session: &Session, name: &Name) -> Result<()> {
    let tasks = Store::open()?.all()?;
    let (board, task) = (Board::new(&tasks), named(&tasks, name)?);
    if session.json {
        return output::json(&describe(&board, task));
    }
    let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
    let mut fields = vec![
        ("state", Some(task.state().to_owned())),
        ("reason", Some(reason(&board, task))),
        ("to mend", mend(task)),
        ("command", task.work.as_ref().map(|work| output::command(&work.command))),
        ("prompt", task.work.as_ref().and_then(|work| work.prompt.clone())),
        ("source", Some(task.source.to_string())),
        ("branch", Some(format!("{}, onto {}", task.branch, task.base))),
        ("scope", list(task.scope.iter().map(ToString::to_string).collect())),
        ("after", list(board.predecessors(task).map(|earlier| earlier.name.to_string()).collect())),
    ];
    let outcome = |run: &crate::task::Run| {
        format!(
            "{}, {}@{}: {}",
            run.number,
            task.seat_name(),
            run.generation,
            run.outcome.as_deref().unwrap_or("running")
        )
    };
    fields.extend(task.runs.iter().map(|run| ("run", Some(outcome(run)))));
    fields.extend(task.notes.iter().map(|note| ("note", Some(format!("from the {}: {}", note.from, note.text)))));
    output::line(&task.name)?;
    fields.into_iter().filter_map(|(name, text)| Some((name, text?))).try_for_each(|(name, text)| {
        let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
        output::fields([(name, Some(first.to_owned()))]).and_then(|()| output::text(&block(rest)))
    })
}
