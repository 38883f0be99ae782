//! `seat worktree list`.

use crate::cli::output;
use crate::cli::session::Session;
use crate::model::{Bytes, Result, printable, word};
use crate::worktree::Repository;
use crate::worktree::survey::{Ages, Survey};

fn row(survey: &Survey) -> Vec<String> {
    vec![
        survey.path.to_string(),
        word(survey.kind),
        printable(survey.branch.as_deref().unwrap_or("(detached)")),
        Bytes(survey.bytes).to_string(),
        survey.changed_at.map(|at| output::elapsed(at, None).to_string()).unwrap_or_default(),
        survey.state.unwrap_or("unknown").to_owned(),
        printable(survey.kept.as_deref().unwrap_or("it would be reaped")),
    ]
}

pub fn run(session: &mut Session) -> Result<u8> {
    let repository = Repository::around(".".as_ref())?;
    super::catch_up(&repository)?;
    let surveys = repository.survey(&repository.checkouts()?, Ages::or_usual(None), true, &mut |paths| {
        super::ask_holders(session, paths, true)
    })?;
    let salvages = repository.salvages()?;
    if !salvages.is_empty() {
        let bytes = Bytes(salvages.iter().map(|salvage| repository.salvage_bytes(salvage)).sum());
        output::say(format_args!(
            "{} removed checkouts take {bytes} in the trash; see `seat worktree restore` and `purge`",
            salvages.len()
        ));
    }
    if session.json {
        return output::json(&surveys).map(|()| 0);
    }
    output::table(&["PATH", "KIND", "BRANCH", "SIZE", "IDLE", "STATE", "KEPT BECAUSE"], surveys.iter().map(row))
        .map(|()| 0)
}
