# shellcheck shell=sh
# The user's actions in a random sequence. Each may fail, which the sequence ignores.

edit() {
    if [ "$2" = 0 ]; then
        rm -f "$1"
    else
        echo "$2" >"$1"
        git ls-files --error-unmatch "$1" || git add "$1"
    fi
}

edit_plan() {
    if [ "$1" = 0 ]; then rm -f "$PLAN"; else echo "Edited $1. READY: yes" | tr . '\n' >"$PLAN"; fi
}

commit() {
    git add -A && git commit -qm WIP
}

push() {
    git push -q origin HEAD:main
}

# Another clone pushes, and the user fetches.
fetch() {
    (cd ../upstream && git pull -q && echo "$2" >"$1" && git add -A && git commit -qm Upstream && git push -q)
    git fetch -q
}

# Another clone pushes, and the user pulls with a rebase. A conflict keeps the local content.
pull() {
    fetch "$@"
    local_content=$(cat "$1")
    git pull -q --rebase --autostash -X theirs origin main || git rebase --abort
    if grep -qs '<<<' "$1"; then echo "$local_content" >"$1"; fi
}

switch() {
    git switch -q "$1" || git switch -qc "$1"
}

stash() {
    git stash -qu
}

unstash() {
    # A conflict would leave markers, which do not parse as a number.
    git diff --quiet HEAD && { git stash pop -q || git reset -q --hard; }
}

hotfix() {
    stash
    { git switch -q side || git switch -qc side --no-track origin/main; } && edit c 9 && commit
}

toggle_excludes() {
    if [ -e .git/info/exclude ]; then rm .git/info/exclude; else echo '*.log' >.git/info/exclude; fi
}

damage_journal() {
    for journal in .git/twogate/*/x/journal.jsonl; do
        [ -e "$journal" ] && echo damaged >>"$journal" && twogate recover x
    done
}
