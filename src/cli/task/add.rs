//! `seat task add`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{IsTerminal, Read, stdin};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{is_listed, show};
use crate::cli::session::Session;
use crate::cli::{launch, output};
use crate::model::{Bytes, Code, Context, Error, Name, OsText, Result, Span};
use crate::task::{Store, Task, Work};
use crate::worktree::{Checkout, Repository, some_of};

const LARGEST_INPUT: u64 = 64 << 20;
/// With its notes it must fit in one argument, which the kernel holds to 128K.
const LONGEST_PROMPT: usize = 64 << 10;
const MOST_PATHS: usize = 256;

/// A line of JSON has the same fields as the command line has options.
#[derive(Clone, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct Args {
    /// The task's name; its branch is seat/task-NAME [default: a number]
    #[arg(short, long)]
    name: Option<Name>,
    /// Start only once this task is done, and with its work
    #[arg(long, value_name = "TASK")]
    after: Vec<Name>,
    /// A file or folder that it will change; tasks whose scopes overlap do not run together
    #[arg(long, value_name = "PATH")]
    scope: Vec<PathBuf>,
    /// Given to the command, with any notes, in place of an argument `{}` or else as its last
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The branch to start from and land on, or a commit to start from [default: the current branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Add it even though its scope has uncommitted changes, which it will not see
    #[arg(long)]
    allow_dirty: bool,
    /// Stop a run after this long [default: tasks.timeout]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// Stop a run that has used this much CPU time
    #[arg(long, value_name = "DURATION")]
    cpu_budget: Option<Span>,
    /// An option for each run's `seat launch`, such as --with=--memory=4G or --with=--ssh-agent
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    with: Vec<String>,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, value_parser = clap::builder::TypedValueParser::map(clap::builder::OsStringValueParser::new(), OsText::from))]
    command: Vec<OsText>,
}

impl Args {
    /// What the command line has stands for whatever a line lacks.
    fn or(self, usual: &Self) -> Self {
        let or = |own: Vec<_>, usual: &Vec<_>| if own.is_empty() { usual.clone() } else { own };
        Self {
            after: [&usual.after[..], &self.after].concat(),
            scope: or(self.scope, &usual.scope),
            prompt: self.prompt.or(usual.prompt.clone()),
            base: self.base.or(usual.base.clone()),
            allow_dirty: self.allow_dirty || usual.allow_dirty,
            timeout: self.timeout.or(usual.timeout),
            cpu_budget: self.cpu_budget.or(usual.cpu_budget),
            with: [&usual.with[..], &self.with].concat(),
            ..self
        }
    }
}

fn usage(message: impl Into<String>) -> Error {
    Error::new(Code::Usage, message)
}

/// Each task, with the line that it starts on.
fn read_lines(text: &str) -> Result<Vec<(usize, Args)>> {
    let text = text.trim_start_matches('\u{feff}');
    // serde would take an array's items for one task's fields.
    if text.trim_start().starts_with('[') {
        return Err(
            usage("standard input is an array, and not an object for each task").hint("pipe it through jq '.[]'")
        );
    }
    let (mut stream, mut tasks, mut line, mut counted) =
        (serde_json::Deserializer::from_str(text).into_iter(), Vec::new(), 1, 0);
    while let Some(read) = stream.next() {
        let task = read.map_err(|cause| usage(format!("standard input: {cause:.300}")).hint("nothing was added"))?;
        line += text[counted..stream.byte_offset()].matches('\n').count();
        counted = stream.byte_offset();
        tasks.push((line, task));
    }
    Ok(tasks)
}

/// Where tasks are being added, and what git has said of it so far.
struct Site {
    repository: Repository,
    source: Checkout,
    here: PathBuf,
    changes: Vec<PathBuf>,
    bases: HashMap<Option<String>, (String, Option<String>)>,
}

impl Site {
    fn here() -> Result<Self> {
        let (here, repository) = (
            Path::new(".").canonicalize().context("cannot find the current folder")?,
            Repository::around(".".as_ref())?,
        );
        let source = repository.checkout_around(&here)?.filter(|source| !source.is_private());
        let source = source.ok_or_else(|| Error::new(Code::BadPath, "tasks are added in a checkout of your own"))?;
        repository.borrowed()?;
        Ok(Self { changes: repository.changes(&source)?, repository, source, here, bases: HashMap::new() })
    }

    /// The branch to land on, and the commit to start from if that is another's.
    fn base(&mut self, asked: &Option<String>) -> Result<(String, Option<String>)> {
        if let Some(known) = self.bases.get(asked) {
            return Ok(known.clone());
        }
        let found = match asked {
            Some(branch)
                if self.repository.check_branch_name(branch).is_ok() && self.repository.tip(branch)?.is_some() =>
            {
                (branch.clone(), None)
            }
            _ => {
                let start = asked.as_ref().map(|asked| {
                    self.repository.commit(asked)?.ok_or_else(|| usage(format!("{asked} is not a commit")))
                });
                (super::land::current_branch(&self.repository, &self.source)?, start.transpose()?)
            }
        };
        Ok(self.bases.entry(asked.clone()).or_insert(found).clone())
    }

    fn scope(&self, path: &Path) -> Result<OsText> {
        let whole = crate::confine::view::tidy(&self.here.join(path));
        if path.as_os_str().as_encoded_bytes().contains(&b'*') {
            return Err(usage(format!(
                "the scope {} must be a file or a folder, and not a pattern",
                OsText::from(path)
            )));
        }
        let outside = |_| usage(format!("the scope {} is outside this checkout", OsText::from(path)));
        whole.strip_prefix(&self.source.path).map(OsText::from).map_err(outside)
    }

    fn task(&mut self, args: Args, id: i64, known: &HashMap<Name, i64>) -> Result<Task> {
        let by_number =
            || (id..).filter_map(|number| number.to_string().parse().ok()).find(|name| !known.contains_key(name));
        let name = args.name.or_else(by_number).expect("some number is free");
        let longest = Name::MAX_LENGTH - Task::SEAT_PREFIX.len();
        let text = name.as_str();
        if text.len() > longest || text.contains("..") || text.ends_with('.') || text.ends_with(".lock") {
            return Err(usage(format!("a task's name has at most {longest} characters, and must suit a git branch")));
        }
        if known.contains_key(&name) {
            return Err(Error::new(Code::NameTaken, format!("there is a task \"{name}\" already"))
                .hint("drop it, or choose another name"));
        }
        let is_unfit = |prompt: &String| prompt.len() > LONGEST_PROMPT || prompt.contains('\0');
        if args.command.is_empty() || args.prompt.as_ref().is_some_and(is_unfit) || args.scope.len() > MOST_PATHS {
            let most = Bytes(LONGEST_PROMPT as u64);
            return Err(usage(format!(
                "a task has a command, at most {MOST_PATHS} scopes, and a prompt of at most {most} with no NUL"
            )));
        }
        // A watch that systemd starts has no PATH of the owner's.
        let path = OsString::from_iter([
            "--env=PATH=".into(),
            std::env::var_os("PATH").unwrap_or_else(|| crate::tool::TRUSTED_PATH.into()),
        ]);
        launch::check_task_options(&args.with)?;
        let options = [OsText::from(path)].into_iter().chain(args.with.iter().map(OsText::from)).collect();
        let ((base, start), branch) = (self.base(&args.base)?, format!("seat/{}{name}", Task::SEAT_PREFIX));
        let earlier = |name: &Name| {
            known.get(name).copied().ok_or_else(|| usage(format!("there is no task \"{name}\" to come after")))
        };
        let task = Task {
            checkouts: vec![self.repository.private_checkout(&branch).path.into()],
            after: args.after.iter().map(earlier).collect::<Result<_>>()?,
            scope: args.scope.iter().map(|path| self.scope(path)).collect::<Result<_>>()?,
            work: Some(Work {
                command: args.command,
                prompt: args.prompt,
                options,
                start,
                timeout: args.timeout,
                cpu_budget: args.cpu_budget,
            }),
            ..Task::new(id, name, (&self.here).into(), (&self.repository.common).into(), branch, base)
        };
        let unseen: Vec<_> =
            self.changes.iter().filter(|file| task.scope.is_empty() || task.touches(file)).cloned().collect();
        if !unseen.is_empty() && !args.allow_dirty && args.base.is_none() {
            return Err(Error::new(
                Code::Dirty,
                format!("the task would not see the uncommitted changes in {}", some_of(&unseen)),
            )
            .hint("commit them, give a --scope without them, or pass --allow-dirty"));
        }
        Ok(task)
    }
}

pub fn run(session: &Session, args: Args) -> Result<()> {
    let is_one = !args.command.is_empty();
    let wanted = if is_one {
        vec![(0, args)]
    } else if stdin().is_terminal() || args.name.is_some() {
        return Err(usage("there is no command").hint("give one after `--`, or pipe in a line of JSON for each task"));
    } else {
        let mut text = String::new();
        stdin().take(LARGEST_INPUT + 1).read_to_string(&mut text).context("cannot read standard input as UTF-8")?;
        if text.len() as u64 > LARGEST_INPUT {
            return Err(usage(format!("standard input has more than {}", Bytes(LARGEST_INPUT))));
        }
        read_lines(&text)?.into_iter().map(|(line, task)| (line, task.or(&args))).collect()
    };
    let (mut site, store) = (Site::here()?, Store::open()?);
    let added: Vec<_> = store.change(|| {
        let mut known: HashMap<_, _> =
            store.all()?.into_iter().filter(is_listed).map(|task| (task.name, task.id)).collect();
        if known.len() + wanted.len() > Store::MOST_TASKS {
            return Err(Error::new(Code::TooMany, format!("an owner has at most {} tasks", Store::MOST_TASKS))
                .hint("`seat task drop --landed` makes room"));
        }
        let add = |((line, args), id)| {
            let placed = |error: Error| Error { message: format!("line {line}: {error}; nothing was added"), ..error };
            let task = site.task(args, id, &known).map_err(|error| if is_one { error } else { placed(error) })?;
            known.insert(task.name.clone(), id);
            store.put(&task).map(|()| task)
        };
        wanted.into_iter().zip(store.next_id()?..).map(add).collect()
    })?;
    let old: std::collections::HashSet<_> = site.repository.branches_under("seat")?.into_iter().collect();
    for task in added.iter().filter(|task| old.contains(&task.branch)) {
        output::say(format_args!(
            "{} goes on from what {} has already; another --name starts afresh",
            task.name, task.branch
        ));
    }
    super::watch::say_if_absent(&store);
    match session.json {
        true if is_one => output::json(&show::describe(&crate::task::Board::new(&store.all()?), &added[0])),
        true => show::report(session, &store, &added),
        false => output::text(&added.iter().map(|task| format!("{}\n", task.name)).collect::<String>()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_read_as_people_save_them_and_a_mistake_is_named_with_its_line() {
        assert!(read_lines(" [{\"name\": \"a\"}]").is_err_and(|error| error.message.contains("is an array")));
        let saved = "\u{feff}{\"command\": [\"a\"], \"prompt\": null}\r\n\r\n  {\n \"name\": \"b\", \"timeout\": 90}";
        assert_eq!(read_lines(saved).unwrap().iter().map(|(line, _)| *line).collect::<Vec<_>>(), [1, 4]);
        let refusal = read_lines("{}\n{\"promt\": \"\"}").err().unwrap().message;
        assert!(refusal.contains("unknown field `promt`") && refusal.contains("line 2"), "{refusal}");
    }
}
