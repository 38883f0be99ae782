# shellcheck shell=sh
# Runs in a seat, in a checkout whose run has ended: sh harvest.sh BRANCH KEY.
# It leaves the checkout clean and on BRANCH. What cannot go on that goes to refs/seat-harvest/KEY.
set -eu
branch=$1 kept=refs/seat-harvest/$2
git() { command git -c core.hooksPath=/dev/null -c commit.gpgSign=false "$@"; }
git var GIT_COMMITTER_IDENT > /dev/null 2>&1 ||
    export GIT_AUTHOR_NAME=seat GIT_AUTHOR_EMAIL=seat@localhost GIT_COMMITTER_NAME=seat GIT_COMMITTER_EMAIL=seat@localhost

# Whoever held these is dead.
find .git -name '*.lock' -type f -delete

# Of a repository that the run made inside this one, git would record a commit's name and no file.
# shellcheck disable=SC2016 # the inner shell expands it
{ git ls-files --others --exclude-standard -z && git ls-files -z; } | xargs -0 -r sh -ec 'for folder; do
    if [ -e "$folder/.git" ] && ! git submodule --quiet status -- "$folder" 2> /dev/null; then
        mv -- "$folder/.git" "$(mktemp -d .git/seat-nested-XXXXXX)"
        git rm --quiet --cached --ignore-unmatch -f -- "$folder"
    fi
done' nested
git add --all

is_fit() {
    for file in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD BISECT_LOG rebase-merge rebase-apply sequencer; do
        [ ! -e ".git/$file" ] || return 1
    done
    git merge-base --is-ancestor "refs/heads/$branch" HEAD || return 1
    before=$(git ls-tree -r HEAD | wc -l) after=$(git ls-files | wc -l)
    [ $((after * 2)) -gt "$before" ] || [ $((before - after)) -lt 3 ]
}

if is_fit; then
    git diff --cached --quiet || git commit --quiet --message 'wip: what the run left uncommitted'
    git checkout --quiet -B "$branch"
else
    # A harvest that was cut short may have kept more than is left now.
    earlier=$(git rev-parse --quiet --verify "$kept") || earlier=HEAD
    git update-ref "$kept" "$(git commit-tree -p HEAD -p "$earlier" -m 'wip: what the run left' "$(git write-tree)" 2> /dev/null)"
    (cd .git && rm -rf MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD BISECT_* rebase-merge rebase-apply sequencer)
    git checkout --quiet --force "$branch" --
fi
