//! `seat launch --worktree`.

use crate::cli::output;
use crate::cli::session::Session;
use crate::model::{Code, Error, MountRequest, Name, OsText, Result, Spec, Target};
use crate::worktree::{Wanted, foresee, prepare};

/// git, for a commit that no hook or missing name can stop.
const GIT: &str =
    "git -c core.hooksPath=/dev/null -c commit.gpgSign=false -c user.name=seat -c user.email=seat@localhost";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Give the seat a checkout of its own, on this branch [default: seat/NAME]
    #[arg(short, long, value_name = "BRANCH", require_equals = true)]
    worktree: Option<Option<String>>,
    /// Where a new branch starts [default: HEAD]
    #[arg(long, value_name = "REF", requires = "worktree")]
    base: Option<String>,
    /// Do not look for the branch on the remote
    #[arg(long, requires = "worktree")]
    local: bool,
    /// Merge this commit first, unless that would conflict
    #[arg(long, value_name = "COMMIT", requires = "worktree", hide = true)]
    catch_up: Option<String>,
    /// Merge this commit first, or fail
    #[arg(long, value_name = "COMMIT", requires = "worktree", hide = true)]
    build_on: Vec<String>,
}

impl Options {
    pub fn is_wanted(&self) -> bool {
        self.worktree.is_some()
    }

    /// Moves the launch into a private checkout. No reaper touches that until the result is dropped.
    pub fn apply(
        &self,
        session: &mut Session,
        name: &Name,
        may_be_running: bool,
        is_dry: bool,
        spec: &mut Spec,
    ) -> Result<impl Sized + use<>> {
        super::refuse_for_another(session)?;
        let branch = self.worktree.clone().flatten().unwrap_or_else(|| format!("seat/{name}"));
        let wanted = Wanted {
            source: spec.directory.as_path(),
            branch: &branch,
            base: self.base.as_deref(),
            local_only: self.local,
        };
        let prepared = if is_dry { foresee(&wanted) } else { prepare(&wanted) }?;
        prepared.notes.iter().for_each(output::say);
        let holders = super::ask_holders(session, vec![(&prepared.top).into()], false)?;
        let is_other = |handle: &str| !may_be_running || !handle.parse().is_ok_and(|held: Target| held.name == *name);
        if let Some(seat) = holders.seats.iter().find(|seat| is_other(&seat.handle)) {
            return Err(Error::new(Code::BranchTaken, format!("the seat {} holds {branch}", seat.handle))
                .hint("stop it, or choose another branch"));
        }
        spec.furnishing.stands_for = prepared.source.as_ref().map(OsText::from);
        spec.branch = Some(branch.clone());
        spec.directory = (&prepared.directory).into();
        spec.exclusive = Some((&prepared.top).into());
        spec.mounts
            .extend(prepared.borrowed.iter().map(|folder| MountRequest { path: folder.into(), writable: false }));
        let merge = |commit: &String, otherwise: &str| {
            let commit: String = commit.chars().filter(char::is_ascii_hexdigit).collect();
            format!(
                "{GIT} merge --quiet --no-edit {commit} > /dev/null 2>&1 || {{ git merge --abort 2> /dev/null || :; {otherwise} }}\n"
            )
        };
        let needed =
            self.build_on.iter().map(|commit| merge(commit, "echo 'the work that it comes after conflicts'; exit 1;"));
        let merges = self.catch_up.iter().map(|commit| merge(commit, "")).chain(needed);
        spec.setup =
            Some(prepared.setup.iter().cloned().chain(merges).collect::<String>()).filter(|script| !script.is_empty());
        let mut data = std::ffi::OsString::from("XDG_DATA_HOME=");
        data.extend(std::env::var_os("XDG_DATA_HOME"));
        spec.after_end = ["env".into(), data.into()]
            .into_iter()
            .chain(["seat", "worktree", "sync", "--at-end"].map(OsText::from))
            .collect();
        spec.after_end.push((&prepared.top).into());
        Ok(prepared)
    }
}
