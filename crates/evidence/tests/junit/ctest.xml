<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="5"
	failures="2"
	disabled="1"
	skipped="1"
	hostname=""
	time="0"
	timestamp="2026-12-26T19:53:13"
	>
	<testcase name="adds" classname="adds" time="0.00203267" status="run">
		<properties/>
		<system-out>test result: ok. 9 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s
</system-out>
	</testcase>
	<testcase name="refund" classname="refund" time="0.0039964" status="fail">
		<failure message="Failed"/>
		<properties/>
		<system-out>cart.c:9: got 1207, want 1206
=== 1 failed, 7 passed in 0.01s ===
</system-out>
	</testcase>
	<testcase name="reaches the server" classname="reaches the server" time="0.00154507" status="fail">
		<failure message="SEGFAULT"/>
		<properties/>
		<system-out>cannot reach 127.0.0.1:37059
</system-out>
	</testcase>
	<testcase name="later" classname="later" time="0.00361453" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<properties/>
		<system-out></system-out>
	</testcase>
	<testcase name="off" classname="off" time="0" status="disabled">
		<properties/>
		<system-out>Disabled</system-out>
	</testcase>
</testsuite>
