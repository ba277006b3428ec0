#!/bin/bash
# The life of the installed service, from a client's own service to `uninstall`. `run` starts this in a scratch home.
set -Eeuo pipefail
[[ $HOME == /tmp/lookout-systemd.*/home ]] || { echo "start this with tests/systemd/run" >&2; exit 1; }

failed() {
    echo "FAILED at line $1 of scenario.sh" >&2
    journalctl --user --no-pager --lines 30 >&2
    exit 1
}
trap 'failed $LINENO' ERR

state=$HOME/.local/state/lookout
config=$HOME/.config/lookout/config.toml
unit=$HOME/.config/systemd/user/lookout.service
program=$(command -v lookout)

step() { echo "--- $*"; }
soon() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}
# Whether the command prints this text, whatever its exit code.
says() { [[ $("${@:2}" 2>&1 || true) == *"$1"* ]]; }
property() { systemctl --user show lookout --value --property "$1"; }
is() { [ "$(property "$1")" = "$2" ]; }
service_pid() { lookout status --json 2>/dev/null | python3 -c 'import json, sys; print(json.load(sys.stdin)["pid"])' 2>/dev/null; }
unit_serves() { is ActiveState active && [ "$(service_pid)" = "$(property MainPID)" ]; }
has_gone() { [ ! -e "/proc/$1/exe" ]; }
journal() { journalctl --user --no-pager --unit lookout; }
goal_is_kept() { says "outlast it all" lookout show g1; }

# The helper that an open pi keeps running. Once it is ready, it brings back a service that has gone.
open_client() {
    exec {client}> >(exec lookout pi session >/dev/null)
    client_pid=$!
    echo '{"type": "ready"}' >&"$client"
}
close_client() {
    exec {client}>&-
    wait "$client_pid"
}

mkdir -p project "$(dirname "$config")"
printf '[hosts.team]\nkind = "jsonl"\nevents = "events.jsonl"\ninbox = "inbox.jsonl"\n' >"$config"
echo "{\"event\": \"agent_created\", \"agent\": \"a\", \"cwd\": \"$HOME/project\"}" >"$(dirname "$config")/events.jsonl"
cd project

step "with nothing installed, a client starts a service"
open_client
soon service_pid >/dev/null
clients=$(service_pid)
lookout set team:a "outlast it all" --check false >/dev/null

step "install takes over, and the service is ready when it returns"
# shellcheck disable=SC2016 # It must reach the service as it is.
proxy='http://ann:p%40$HOME"\x@127.0.0.1:9'
TZ=Asia/Tokyo https_proxy=$proxy lookout service install
unit_serves
has_gone "$clients"
goal_is_kept
is UnitFileState enabled
[ "$(stat -c %a "$unit")" = 600 ]
grep -qzxF TZ=Asia/Tokyo "/proc/$(service_pid)/environ"
grep -qzxF "https_proxy=$proxy" "/proc/$(service_pid)/environ"
lookout doctor >/dev/null

step "reload takes a good config, and outlasts a bad one"
before=$(service_pid)
cp "$config" good.toml
systemctl --user reload lookout
soon says "reloaded the config" journal
echo "nonsense = 1" >>"$config"
systemctl --user reload lookout
soon says "old config stays" journal
cp good.toml "$config"
[ "$(service_pid)" = "$before" ]

step "restart, a second install and kill -9 each bring a new service"
systemctl --user restart lookout
unit_serves
has_gone "$before"
before=$(service_pid)
lookout service install >/dev/null
unit_serves
has_gone "$before"
kill -9 "$(service_pid)"
soon is NRestarts 1
soon unit_serves
goal_is_kept

step "after a stop, an open client starts the unit, and so does a run"
systemctl --user stop lookout
soon unit_serves
close_client
systemctl --user stop lookout
lookout run "it is there" --check "test -f there" --exec "touch there" >/dev/null 2>&1
unit_serves

step "the unit takes over from a client that could not reach systemd"
systemctl --user stop lookout
XDG_RUNTIME_DIR=$HOME/nowhere open_client
soon service_pid >/dev/null
is ActiveState inactive
systemctl --user start lookout
unit_serves
close_client

step "a bad config or a damaged store stops the unit for good, and is named"
systemctl --user stop lookout
echo "nonsense = 1" >>"$config"
says failed systemctl --user start lookout
is ActiveState failed
says "given up on it: $config" lookout doctor
cp good.toml "$config"
mv "$state/store.sqlite" good.sqlite
head -c 8192 /dev/urandom >"$state/store.sqlite"
says failed systemctl --user start lookout
is ActiveState failed
says "given up on it: the store $state/store.sqlite is damaged" lookout doctor
says "$state/store.sqlite is damaged" lookout run x --check false --exec true
says "$state/store.sqlite is damaged" lookout service install
soon says "$state/store.sqlite is damaged" journal
mv good.sqlite "$state/store.sqlite"

step "the doctor sees a restart loop"
mv "$program" "$program.moved"
says failed systemctl --user start lookout
soon says "restart loop: its program cannot be started" "$program.moved" doctor
mv "$program.moved" "$program"
soon unit_serves

step "uninstall stops it and keeps the goals"
before=$(service_pid)
lookout service uninstall
has_gone "$before"
[ ! -e "$unit" ]
is LoadState not-found
open_client
soon goal_is_kept

echo "PASSED under $(systemctl --version | sed -n 1p)"
