# Put before a script whose pipelines were rewritten by pipes.rs. It must suit bash 3.2, `set -e` and `set -u`.
# Comments are left out and the lines are joined into one, so that the script's own line numbers stay right.

# Follows a pipeline, and gives its verdict. The arguments are the index of the stage that decides, the index of the
# last stage as written, 1 if the stages before the decider are watched, and then every stage's exit code.
__lookout_verdict() {
    local whole=$? decider=$1 last=$2 watched=$3 index=0 verdict=0 is_cut=0 has_failed=0 code;
    shift 3;
    for code in "$@"; do
        if ((index > decider && code == @CUT_OFF@)); then
            is_cut=1;
        elif ((index == last && code != 0)); then
            return "$code";
        elif ((index == decider)); then
            verdict=$code;
        # 141 is death by SIGPIPE, which only means that the reader had seen enough.
        elif ((index < decider && watched && code != 0 && code != 141)); then
            has_failed=1;
        fi;
        index=$((index + 1));
    done;
    # Only `pipefail`, set by a sourced file, makes this differ from the last stage's code.
    if ((whole != 0 && !is_cut)); then return "$whole"; fi;
    if ((verdict != 0 && !is_cut)); then return "$verdict"; fi;
    if ((verdict != 0 || has_failed)); then @PRINT_MARKER@ >&@MARKER_FD@; fi;
    return 0;
};

# Follows `head` in its stage, and reads what `head` left, so that the producer can finish.
__lookout_drain() {
    local started=$SECONDS;
    # Nothing is ever written to `read`. It returns when the reader exits, or when the time is up.
    { read -r -t @SECONDS@ < <(exec head -c @BYTES@ <&8 9>&1 >/dev/null 2>&1); } 8<&0 || :;
    if ((SECONDS - started >= @SECONDS@)); then kill "$!" 2>/dev/null || :; fi;
    # The producer is done if its output has ended. Only the clock tells that from a time-out in bash 3.2.
    started=$SECONDS;
    if read -r -d '' -n 1 -t 2 || ((SECONDS - started >= 2)); then return @CUT_OFF@; fi;
};
