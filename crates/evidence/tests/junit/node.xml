<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testsuite name="cart" time="0.008584" disabled="0" errors="0" tests="4" failures="2" skipped="2" hostname="dev">
		<testcase name="adds" time="0.003576" classname="test"/>
		<testcase name="refund rounds down" time="0.002908" classname="test" failure="Expected values to be strictly equal:1207 !== 1206">
			<failure type="testCodeFailure" message="Expected values to be strictly equal:1207 !== 1206">
Error [ERR_TEST_FAILURE]: Expected values to be strictly equal:

1207 !== 1206

    at async Promise.all (index 0) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:
  
  1207 !== 1206
  
      at TestContext.&lt;anonymous> (/home/dev/shop/cart.test.js:4:43)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Suite.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Promise.all (index 0)
      at async Suite.run (node:internal/test_runner/test:1135:7)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7) {
    generatedMessage: true,
    code: 'ERR_ASSERTION',
    actual: 1207,
    expected: 1206,
    operator: 'strictEqual'
  }
}
			</failure>
		</testcase>
		<testcase name="later" time="0.000279" classname="test">
			<skipped type="skipped" message="true"/>
		</testcase>
		<testcase name="some day" time="0.000169" classname="test" failure="not yet">
			<skipped type="todo" message="true"/>
			<failure type="testCodeFailure" message="not yet">
[Error [ERR_TEST_FAILURE]: not yet] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: not yet
      at TestContext.&lt;anonymous> (/home/dev/shop/cart.test.js:6:37)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Suite.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Suite.processPendingSubtests (node:internal/test_runner/test:526:7)
}
			</failure>
		</testcase>
	</testsuite>
	<testcase name="lists" time="0.009453" classname="test"/>
	<testcase name="reaches the server" time="0.000314" classname="test" failure="cannot reach 127.0.0.1:34888">
		<failure type="testCodeFailure" message="cannot reach 127.0.0.1:34888">
[Error [ERR_TEST_FAILURE]: cannot reach 127.0.0.1:34888] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: cannot reach 127.0.0.1:34888
      at TestContext.&lt;anonymous> (/home/dev/shop/server.test.js:3:40)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7)
}
		</failure>
	</testcase>
	<!-- tests 6 -->
	<!-- suites 1 -->
	<!-- pass 2 -->
	<!-- fail 2 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 1 -->
	<!-- duration_ms 743.512358 -->
</testsuites>
