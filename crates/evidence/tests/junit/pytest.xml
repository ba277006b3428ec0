<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="2" skipped="2" tests="7" time="0.086" timestamp="2026-12-26T19:53:10.692327+00:00" hostname="dev"><testcase classname="test_shop.TestServer" name="test_reaches[a - b.c]" time="0.001"><failure message="ConnectionError: cannot reach 127.0.0.1:36844">self = &lt;test_shop.TestServer object at 0x7ff73bab81d0&gt;, host = 'a - b.c'

    @pytest.mark.parametrize("host", ["a - b.c"])
    def test_reaches(self, host):
&gt;       raise ConnectionError(f"cannot reach 127.0.0.1:{30000 + os.getpid() % 9999}")
E       ConnectionError: cannot reach 127.0.0.1:36844

test_shop.py:10: ConnectionError</failure></testcase><testcase classname="test_shop" name="test_refund" time="0.001"><failure message="assert 1207 == 1206">def test_refund():
        print("=== 7 passed in 0.01s ===")
        print("Ran 3 tests in 0.001s\n\nOK")
&gt;       assert 1207 == 1206
E       assert 1207 == 1206

test_shop.py:6: AssertionError</failure></testcase><testcase classname="test_shop" name="test_adds" time="0.000" /><testcase classname="test_shop" name="test_later" time="0.000"><skipped type="pytest.skip" message="unconditional skip">/home/dev/shop/test_shop.py:14: unconditional skip</skipped></testcase><testcase classname="test_shop" name="test_mended" time="0.000" /><testcase classname="test_shop" name="test_known" time="0.001"><skipped type="pytest.xfail" message="" /></testcase><testcase classname="test_shop" name="test_saves" time="0.000"><error message="failed on setup with &quot;RuntimeError: no database&quot;">@pytest.fixture
&gt;   def database(): raise RuntimeError("no database")
                    ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
E   RuntimeError: no database

test_shop.py:12: RuntimeError</error></testcase></testsuite></testsuites>