use super::Parts;

const FILES: [(&str, &str); 9] = [
    (
        "Makefile",
        "PY ?= python3\n.PHONY: all\nall: build\ntest: build unit\n\t@sh scripts/compare.sh\nunit:\n\t$(PY) -m pytest \\\n\t  -q\nbuild:\n\tpython3 gen.py\ndeploy: test\n\t./ship\n",
    ),
    ("scripts/compare.sh", "python3 app.py <in >out; sh scripts/more.sh"),
    ("scripts/more.sh", "cmp out expected"),
    ("app.py", ""),
    ("gen.py", ""),
    ("verify.sh", "#!/bin/sh\nif [ -n \"$CI\" ]; then cargo test; fi"),
    (
        "web/package.json",
        r#"{"scripts": {"test": "npm run lint && vitest run", "lint": "eslint .", "start": "node ."}}"#,
    ),
    ("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1", "loop": "npm run loop"}}"#),
    ("justfile", "check:\n    cargo clippy\n"),
];

fn parts(command: &str) -> Parts {
    Parts::of(command, &|path| FILES.iter().find(|(name, _)| *name == path).map(|(_, text)| (*text).into()))
}

#[test]
fn tools_are_found_behind_launchers_scripts_and_build_files() {
    for (command, expected) in [
        ("CI=1 timeout 60 .venv/bin/python -m pytest -q", "pytest"),
        ("uv run --with pytest pytest --cov=shop", "pytest, coverage"),
        ("coverage run -m unittest && coverage report", "coverage, unittest"),
        ("bash -lc 'cargo +nightly clippy && cargo nextest run'", "clippy, nextest"),
        ("bundle exec rspec", "RSpec"),
        ("cd web && npm test", "eslint, vitest"),
        ("npm --prefix web run lint", "eslint"),
        ("yarn jest", "jest"),
        ("./node_modules/.bin/tsc --noEmit", "tsc"),
        ("make -j4 test", "make, pytest"),
        ("make", "make"),
        ("just check", "clippy"),
        ("./verify.sh", "cargo test"),
        ("npm test; npm run loop; echo pytest; cargo build; grep -q jest package.json", ""),
    ] {
        let names: Vec<&str> = parts(command).tools.iter().map(|tool| tool.name).collect();
        assert_eq!(names.join(", "), expected, "{command}");
    }
}

#[test]
fn the_scripts_that_check_are_told_from_the_program_under_test() {
    for (command, expected) in [
        ("make test", &["scripts/compare.sh", "scripts/more.sh"][..]),
        ("sh ./verify.sh | tail", &["verify.sh"]),
        ("python3 app.py", &["app.py"]),
        ("python3 app.py | diff - expected", &[]),
        ("cat verify.sh", &[]),
    ] {
        assert_eq!(Vec::from_iter(parts(command).scripts), expected, "{command}");
    }
    assert!(parts("make test").stand_ins.contains("test") && parts("python -m pytest").stand_ins.contains("pytest.py"));
}

#[test]
fn a_commands_text_tells_how_to_read_its_results() {
    let holds = |test: fn(&lookout_core::CommandTraits) -> bool, yes: &[&str], no: &[&str]| {
        yes.iter().for_each(|command| assert!(test(&parts(command).traits()), "{command}"));
        no.iter().for_each(|command| assert!(!test(&parts(command).traits()), "{command}"));
    };
    holds(
        |it| it.is_about_failing,
        &["! pytest", "! pytest | tail", "! make test", "pytest; test $? = 1", "if pytest; then exit 1; fi"],
        &["pytest || true", "pytest | grep -E 'passed|failed'", "pytest; ! grep -q TODO a.py"],
    );
    holds(|it| it.selects_tests, &["pytest --lf", "jest --changedSince=main", "pytest || pytest"], &["pytest -k tax"]);
    holds(|it| it.cuts_output, &["cargo test | tail", "make test >log"], &["pytest 2>&1 | tee log"]);
    holds(
        |it| it.is_repeatable,
        &["make test", "pytest tests/deploy"],
        &["./ship", "make deploy", "pytest && git push"],
    );
    holds(|it| it.runner.is_some(), &["make test"], &["./verify.sh", "cargo test --no-run", "mvn test", "ruff check"]);
}

#[test]
fn no_command_or_file_causes_a_panic_or_goes_on_for_ever() {
    let samples = FILES.map(|(_, text)| text);
    lookout_fuzz::text(&samples, |text| {
        let commands = [text, "make test", "npm test", "sh a.sh"];
        commands.iter().any(|command| !Parts::of(command, &|_| Some(text.into())).tools.is_empty())
    });
}
