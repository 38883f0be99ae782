//! Private checkouts and the reaper, on real git.

mod launch;
mod reap;
mod restore;

use std::sync::atomic::{AtomicU32, Ordering};

use crate::support::*;

/// A new user, whose commands start in a repository with one commit.
pub fn owner() -> User {
    static OWNERS: AtomicU32 = AtomicU32::new(0);
    install();
    let mut user = User::create(&format!("owner{}", OWNERS.fetch_add(1, Ordering::Relaxed)));
    user.shell(
        "git config --global user.name Owner; git config --global user.email owner@example.org
         git config --global protocol.file.allow always; git init -qb main repo; cd repo
         mkdir src; echo a > src/a; echo b > b; printf '.env\nnode_modules\nbuild/\n' > .gitignore; git add .; git commit -qm first",
    );
    user.folder.push("repo");
    user
}

/// Runs a script in a seat on the branch `seat/NAME`. Returns the checkout's path.
#[track_caller]
fn work(user: &User, name: &str, script: &str) -> String {
    user.launch(&["--worktree", "--name", name], script).succeeds();
    user.status(name)["workspace"].as_str().unwrap().to_owned()
}

/// Makes the linked checkout `../NAME`, and runs a script in it.
#[track_caller]
fn linked(user: &User, name: &str, script: &str) {
    user.shell(&format!("git worktree add -q ../{name}; cd ../{name}; {script}"));
}

/// Reaps one checkout whatever its age, and returns what was said of it.
#[track_caller]
fn reap(user: &User, path: &str) -> String {
    user.seat(&["worktree", "reap", "--older-than", "0", path]).succeeds()
}

const COLLECT: &str = "git reflog expire --expire=now --all; git gc -q --prune=now; git worktree prune";

/// Every file's bytes, mode and link, the index, the branch and the refs that are the checkout's own.
fn state(user: &User, path: &str) -> String {
    user.shell(&format!(
        "cd '{path}'; export GIT_OPTIONAL_LOCKS=0; files() {{ find . -name .git -prune -o \"$@\"; }}
         files -printf '%p %y %m %l\\n' | sort; files -type f -print0 | sort -z | xargs -0 sha1sum
         git ls-files -sv; git diff --cached; git status -sb; git log --format=%H; git stash list; git fsck --no-dangling 2>&1"
    ))
}
