//! Reads scores from what benchmarks and training scripts print.

use lookout_evidence::ScoreReader;

fn score(text: &str) -> Option<f64> {
    let mut reader = ScoreReader::default();
    text.lines().for_each(|line| reader.push(line));
    reader.finish()
}

#[test]
fn the_score_is_the_last_metric_or_else_the_last_number() {
    for (text, expected) in [
        ("METRIC loss=0.5\nMETRIC loss=0.25\ndone in 12 s", 0.25),
        ("METRIC loss=nan\n METRIC p95_ms = -3e2 (of 7 runs)", -300.0),
        ("METRIC loss=2\nMETRIC host=x86_64 3", 2.0),
        ("1 2\n3\n\ndone", 3.0),
        ("loss nan\nloss: -0.5.", -0.5),
        ("delta −.5", -0.5),
        ("lr=+1.5E-3", 0.0015),
        ("TOTAL 120 8 93%", 93.0),
        ("took 12.5ms", 12.5),
        ("took 7µs", 7.0),
        ("(1,234.5MB/s)", 1234.5),
        ("cost $1,000,000, or so", 1e6),
        ("3,0.95", 0.95),
        ("{\"f1\":0.93}", 0.93),
        ("f1:0.93", 0.93),
        ("speed.....42", 42.0),
        ("solved 7/10", 7.0),
        ("4 with v1.2.3 and 1.2.3 on x86_64, a-5, utf8", 4.0),
        ("4\n2026-12-26 12/26/2026 10:20:30 2026-12-26T10:20:30Z INF 0x1f 127.0.0.1:80 out/3", 4.0),
    ] {
        assert_eq!(score(text), Some(expected), "{text}");
    }
}

#[test]
fn a_last_value_that_is_not_finite_is_no_score() {
    for text in [
        "",
        "no digits",
        "3\nloss: NaN",
        "3 -inf",
        "3 1e999",
        "METRIC a=1\nMETRIC a=Infinity\n5",
        "METRIC a=1\nMETRIC a=\n3 runs",
        "METRIC a=error\n3 runs",
    ] {
        assert_eq!(score(text), None, "{text}");
    }
}

#[test]
fn no_output_causes_a_panic_or_a_score_that_is_not_finite() {
    lookout_fuzz::text(&["METRIC loss=-1.5e3\n", "took 1,234.5µs, f1:0.9 −3%"], |text| {
        let found = score(text);
        assert!(found.is_none_or(f64::is_finite));
        found.is_some()
    });
}
