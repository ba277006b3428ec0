<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="7" skipped="0" failures="4" errors="0" uuid="b09f7c8e-a5ec-4ecc-9899-e197e8329e72" timestamp="2026-12-26T19:52:48.188+00:00" time="0.143">
    <testsuite name="shop" tests="3" skipped="0" errors="0" failures="2">
        <testcase name="tests::adds" classname="shop" timestamp="2026-12-26T19:52:48.189+00:00" time="0.018"/>
        <testcase name="tests::refund" classname="shop" timestamp="2026-12-26T19:52:48.189+00:00" time="0.022">
            <failure message="thread &apos;tests::refund&apos; (14384) panicked at src/lib.rs:8:53" type="test failure with exit code 101">thread &apos;tests::refund&apos; (14384) panicked at src/lib.rs:8:53:
assertion `left == right` failed
  left: 1207
 right: 1206
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace</failure>
            <rerunFailure timestamp="2026-12-26T19:52:48.211+00:00" time="0.027" message="thread &apos;tests::refund&apos; (14389) panicked at src/lib.rs:8:53" type="test failure with exit code 101">thread &apos;tests::refund&apos; (14389) panicked at src/lib.rs:8:53:
assertion `left == right` failed
  left: 1207
 right: 1206
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
logged noise
test tests::refund ... FAILED

failures:

failures:
    tests::refund

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.01s

</system-out>
                <system-err>
thread &apos;tests::refund&apos; (14389) panicked at src/lib.rs:8:53:
assertion `left == right` failed
  left: 1207
 right: 1206
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </rerunFailure>
            <system-out>
running 1 test
logged noise
test tests::refund ... FAILED

failures:

failures:
    tests::refund

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.01s

</system-out>
            <system-err>
thread &apos;tests::refund&apos; (14384) panicked at src/lib.rs:8:53:
assertion `left == right` failed
  left: 1207
 right: 1206
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
        </testcase>
        <testcase name="tests::server" classname="shop" timestamp="2026-12-26T19:52:48.207+00:00" time="0.020">
            <failure message="Error: &quot;cannot reach 127.0.0.1:34386&quot;" type="test failure with exit code 101">Error: &quot;cannot reach 127.0.0.1:34386&quot;</failure>
            <rerunFailure timestamp="2026-12-26T19:52:48.228+00:00" time="0.015" message="Error: &quot;cannot reach 127.0.0.1:34391&quot;" type="test failure with exit code 101">Error: &quot;cannot reach 127.0.0.1:34391&quot;
                <system-out>
running 1 test
test tests::server ... FAILED

failures:

failures:
    tests::server

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.00s

</system-out>
                <system-err>Error: &quot;cannot reach 127.0.0.1:34391&quot;
</system-err>
            </rerunFailure>
            <system-out>
running 1 test
test tests::server ... FAILED

failures:

failures:
    tests::server

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.00s

</system-out>
            <system-err>Error: &quot;cannot reach 127.0.0.1:34386&quot;
</system-err>
        </testcase>
    </testsuite>
    <testsuite name="shop::api" tests="4" skipped="0" errors="0" failures="2">
        <testcase name="flaky" classname="shop::api" timestamp="2026-12-26T19:52:48.259+00:00" time="0.023">
            <flakyFailure timestamp="2026-12-26T19:52:48.243+00:00" time="0.016" message="thread &apos;flaky&apos; (14394) panicked at tests/api.rs:3:22" type="test failure with exit code 101">thread &apos;flaky&apos; (14394) panicked at tests/api.rs:3:22:
assertion `left == right` failed
  left: &quot;1&quot;
 right: &quot;2&quot;
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test flaky ... FAILED

failures:

failures:
    flaky

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.00s

</system-out>
                <system-err>
thread &apos;flaky&apos; (14394) panicked at tests/api.rs:3:22:
assertion `left == right` failed
  left: &quot;1&quot;
 right: &quot;2&quot;
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </flakyFailure>
        </testcase>
        <testcase name="dies" classname="shop::api" timestamp="2026-12-26T19:52:48.239+00:00" time="0.036">
            <failure message="process aborted with signal 6 (SIGABRT)" type="test abort">process aborted with signal 6 (SIGABRT)</failure>
            <rerunFailure timestamp="2026-12-26T19:52:48.276+00:00" time="0.015" message="process aborted with signal 6 (SIGABRT)" type="test abort">process aborted with signal 6 (SIGABRT)
                <system-out>
running 1 test
</system-out>
                <system-err></system-err>
            </rerunFailure>
            <system-out>
running 1 test
</system-out>
            <system-err></system-err>
        </testcase>
        <testcase name="lists" classname="shop::api" timestamp="2026-12-26T19:52:48.283+00:00" time="0.020"/>
        <testcase name="rejects" classname="shop::api" timestamp="2026-12-26T19:52:48.291+00:00" time="0.020">
            <failure message="note: test did not panic as expected at tests/api.rs:2:28" type="test failure with exit code 101">note: test did not panic as expected at tests/api.rs:2:28</failure>
            <rerunFailure timestamp="2026-12-26T19:52:48.312+00:00" time="0.019" message="note: test did not panic as expected at tests/api.rs:2:28" type="test failure with exit code 101">note: test did not panic as expected at tests/api.rs:2:28
                <system-out>
running 1 test
test rejects - should panic ... FAILED

failures:

---- rejects stdout ----
note: test did not panic as expected at tests/api.rs:2:28

failures:
    rejects

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.01s

</system-out>
                <system-err></system-err>
            </rerunFailure>
            <system-out>
running 1 test
test rejects - should panic ... FAILED

failures:

---- rejects stdout ----
note: test did not panic as expected at tests/api.rs:2:28

failures:
    rejects

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.01s

</system-out>
            <system-err></system-err>
        </testcase>
    </testsuite>
</testsuites>
