//! The test runners, linters and build tools that lookout knows by name, and the files that steer each of them.
//!
//! To add one, add a row to [`TOOLS`]. Lists are words with spaces between them, and a name that ends in `*` is a prefix.

/// What a tool is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A test runner whose summary lookout reads.
    Runner,
    /// A test runner whose output lookout does not read.
    OtherRunner,
    /// A linter, a type checker or a coverage tool.
    Linter,
    Make,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Tool {
    /// For a [`Kind::Runner`], the name that its reader gives it.
    pub name: &'static str,
    pub kind: Kind,
    /// Each is a program, and an argument that it must have, if there is a colon.
    commands: &'static str,
    /// The endings of the files that it runs on.
    extensions: &'static str,
    /// The names of its own settings files, which may be in any folder.
    settings: &'static str,
    /// Its parts of manifests, each as `FILE:KEY`.
    sections: &'static str,
    /// It does nothing until it has been given settings.
    pub needs_settings: bool,
    /// What silences it in a line of source. Commas stand between these.
    suppressions: &'static str,
}

const PYTHON: &str = "py pyi";
const SCRIPT: &str = "js jsx mjs cjs ts tsx mts cts vue svelte";
const C: &str = "c h cc cpp cxx hpp";
const CARGO_SETTINGS: &str = ".cargo/config* nextest.toml";
const CARGO_SECTIONS: &str = "Cargo.toml:test Cargo.toml:profile.test Cargo.toml:lib.test Cargo.toml:lib.doctest \
    Cargo.toml:lib.harness Cargo.toml:package.autotests Cargo.toml:workspace.default-members";

const fn tool(name: &'static str, kind: Kind, commands: &'static str, extensions: &'static str) -> Tool {
    Tool { name, kind, commands, extensions, settings: "", sections: "", needs_settings: false, suppressions: "" }
}

pub(crate) static TOOLS: &[Tool] = &[
    Tool {
        settings: "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml sitecustomize.py",
        sections: "pyproject.toml:tool.pytest setup.cfg:tool:pytest tox.ini:pytest",
        ..tool("pytest", Kind::Runner, "pytest py.test", PYTHON)
    },
    Tool { settings: "sitecustomize.py", ..tool("unittest", Kind::Runner, "unittest", PYTHON) },
    Tool {
        settings: "tox.ini tox.toml noxfile.py",
        sections: "pyproject.toml:tool.tox",
        ..tool("tox", Kind::OtherRunner, "tox nox", PYTHON)
    },
    Tool { settings: CARGO_SETTINGS, sections: CARGO_SECTIONS, ..tool("nextest", Kind::Runner, "cargo:nextest", "rs") },
    Tool { settings: CARGO_SETTINGS, sections: CARGO_SECTIONS, ..tool("cargo test", Kind::Runner, "cargo:test", "rs") },
    tool("go test", Kind::Runner, "go:test", "go"),
    Tool {
        settings: "jest.config.* jest.setup.* setupTests.*",
        sections: "package.json:jest",
        ..tool("jest", Kind::Runner, "jest react-scripts:test", SCRIPT)
    },
    Tool {
        settings: "vitest.config.* vitest.workspace.* vitest.setup.* vite.config.*",
        sections: "package.json:vitest",
        ..tool("vitest", Kind::Runner, "vitest", SCRIPT)
    },
    Tool { settings: ".mocharc.*", sections: "package.json:mocha", ..tool("mocha", Kind::Runner, "mocha", SCRIPT) },
    tool("node --test", Kind::Runner, "node:--test tsx:--test", SCRIPT),
    Tool {
        settings: "playwright.config.* ava.config.* bunfig.toml karma.conf.*",
        sections: "package.json:ava",
        ..tool(
            "another JavaScript runner",
            Kind::OtherRunner,
            "playwright:test ava tap tape uvu jasmine karma deno:test bun:test",
            SCRIPT,
        )
    },
    Tool { settings: ".rspec", ..tool("RSpec", Kind::Runner, "rspec rake:spec", "rb") },
    Tool { settings: "Rakefile", ..tool("Minitest", Kind::Runner, "rake:test rails:test", "rb") },
    Tool {
        settings: "CMakeLists.txt CTestCustom.cmake CTestConfig.cmake",
        needs_settings: true,
        ..tool("ctest", Kind::Runner, "ctest", "")
    },
    Tool { settings: "phpunit.xml*", ..tool("PHPUnit", Kind::OtherRunner, "phpunit pest", "php") },
    tool("a JVM runner", Kind::OtherRunner, "mvn:test mvnw:test gradle:test gradlew:test sbt:test", "java kt scala"),
    tool("dotnet test", Kind::OtherRunner, "dotnet:test", "cs fs"),
    tool("mix test", Kind::OtherRunner, "mix:test", "exs"),
    tool("swift test", Kind::OtherRunner, "swift:test", "swift"),
    tool("bats", Kind::OtherRunner, "bats", "bats"),
    Tool { needs_settings: true, ..tool("make", Kind::Make, "make gmake", "") },
    Tool {
        settings: "ruff.toml .ruff.toml",
        sections: "pyproject.toml:tool.ruff",
        suppressions: "# noqa,#noqa,ruff: noqa,ruff: disable,flake8: noqa,fmt: off,fmt: skip",
        ..tool("ruff", Kind::Linter, "ruff", PYTHON)
    },
    Tool {
        settings: ".flake8",
        sections: "setup.cfg:flake8 tox.ini:flake8 pyproject.toml:tool.flake8",
        suppressions: "# noqa,#noqa,flake8: noqa",
        ..tool("flake8", Kind::Linter, "flake8", PYTHON)
    },
    Tool {
        settings: "pylintrc .pylintrc",
        sections: "pyproject.toml:tool.pylint setup.cfg:pylint",
        suppressions: "pylint: disable,pylint:disable,pylint: skip-file",
        ..tool("pylint", Kind::Linter, "pylint", PYTHON)
    },
    Tool {
        sections: "pyproject.toml:tool.black",
        suppressions: "fmt: off,fmt: skip",
        ..tool("black", Kind::Linter, "black:--check", PYTHON)
    },
    Tool {
        settings: "mypy.ini .mypy.ini",
        sections: "pyproject.toml:tool.mypy setup.cfg:mypy",
        suppressions: "type: ignore,type:ignore,# mypy:,@no_type_check",
        ..tool("mypy", Kind::Linter, "mypy", PYTHON)
    },
    Tool {
        settings: "pyrightconfig.json ty.toml",
        sections: "pyproject.toml:tool.pyright pyproject.toml:tool.basedpyright pyproject.toml:tool.ty",
        suppressions: "type: ignore,type:ignore,# pyright:,ty: ignore",
        ..tool("pyright", Kind::Linter, "pyright basedpyright ty:check", PYTHON)
    },
    Tool {
        settings: ".coveragerc",
        sections: "pyproject.toml:tool.coverage setup.cfg:coverage tox.ini:coverage",
        suppressions: "pragma: no cover,pragma: nocover,pragma: no branch",
        ..tool("coverage", Kind::Linter, "coverage pytest:--cov*", PYTHON)
    },
    Tool {
        settings: "clippy.toml .clippy.toml .cargo/config*",
        sections: "Cargo.toml:lints Cargo.toml:workspace.lints",
        suppressions: "#[allow(,#![allow(,#[expect(,#![expect(, allow(clippy::",
        ..tool("clippy", Kind::Linter, "cargo:clippy cargo:check", "rs")
    },
    Tool {
        settings: "rustfmt.toml .rustfmt.toml",
        suppressions: "rustfmt::skip",
        ..tool("rustfmt", Kind::Linter, "cargo:fmt rustfmt", "rs")
    },
    Tool {
        settings: "tarpaulin.toml .tarpaulin.toml",
        suppressions: "coverage(off),not(tarpaulin",
        ..tool("cargo coverage", Kind::Linter, "cargo:llvm-cov cargo:tarpaulin", "rs")
    },
    Tool {
        settings: ".golangci.* staticcheck.conf",
        suppressions: "//nolint,// nolint,//lint:ignore,//lint:file-ignore",
        ..tool("a Go linter", Kind::Linter, "golangci-lint staticcheck go:vet", "go")
    },
    Tool {
        settings: ".eslintrc* eslint.config.* .eslintignore eslint-suppressions.json",
        sections: "package.json:eslintConfig package.json:eslintIgnore",
        needs_settings: true,
        suppressions: "eslint-disable,/* eslint ,/* global ",
        ..tool("eslint", Kind::Linter, "eslint", SCRIPT)
    },
    Tool {
        settings: "biome.json* .oxlintrc.json",
        suppressions: "biome-ignore,oxlint-disable,eslint-disable",
        ..tool("biome", Kind::Linter, "biome oxlint", SCRIPT)
    },
    Tool {
        settings: ".prettierrc* prettier.config.* .prettierignore",
        sections: "package.json:prettier",
        suppressions: "prettier-ignore",
        ..tool("prettier", Kind::Linter, "prettier", SCRIPT)
    },
    Tool {
        settings: "tsconfig.* jsconfig.json",
        needs_settings: true,
        suppressions: "@ts-nocheck,@ts-ignore,@ts-expect-error",
        ..tool("tsc", Kind::Linter, "tsc vue-tsc tsgo", SCRIPT)
    },
    Tool {
        settings: ".nycrc* nyc.config.* .c8rc*",
        sections: "package.json:nyc package.json:c8",
        suppressions: "istanbul ignore,c8 ignore,v8 ignore,node:coverage ignore,node:coverage disable",
        ..tool(
            "JavaScript coverage",
            Kind::Linter,
            "nyc c8 jest:--coverage* vitest:--coverage* node:--experimental-test-coverage",
            SCRIPT,
        )
    },
    Tool {
        settings: ".rubocop* .standard.yml",
        suppressions: "rubocop:disable,rubocop:todo,standard:disable",
        ..tool("rubocop", Kind::Linter, "rubocop standardrb", "rb")
    },
    Tool {
        settings: ".shellcheckrc",
        suppressions: "shellcheck disable",
        ..tool("shellcheck", Kind::Linter, "shellcheck", "sh bash")
    },
    Tool { settings: ".clang-tidy", suppressions: "NOLINT", ..tool("clang-tidy", Kind::Linter, "clang-tidy", C) },
    Tool {
        settings: "phpstan.neon* phpstan-baseline.neon",
        suppressions: "@phpstan-ignore",
        ..tool("phpstan", Kind::Linter, "phpstan", "php")
    },
];

/// Whether `name` is `pattern`, or begins with it where it ends in `*`.
pub(crate) fn fits(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == pattern,
    }
}

/// Whether a list of patterns has one that fits `name`.
pub(crate) fn listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|pattern| fits(pattern, name))
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn extension(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

impl Tool {
    pub(crate) fn is_run_by(&self, program: &str, arguments: &[String]) -> bool {
        self.commands.split_whitespace().any(|command| match command.split_once(':') {
            Some((name, wanted)) => name == program && arguments.iter().any(|argument| fits(wanted, argument)),
            None => command == program,
        })
    }

    pub(crate) fn runs_tests(&self) -> bool {
        matches!(self.kind, Kind::Runner | Kind::OtherRunner)
    }

    pub(crate) fn runs_on(&self, path: &str) -> bool {
        listed(self.extensions, extension(path))
    }

    pub(crate) fn is_set_up_by(&self, path: &str) -> bool {
        self.settings.split_whitespace().any(|pattern| {
            // A pattern may name the file's folder too.
            let start = path.rmatch_indices('/').nth(pattern.matches('/').count()).map_or(0, |(slash, _)| slash + 1);
            fits(pattern, &path[start..])
        })
    }

    /// The keys of its parts in the manifest at `path`.
    pub(crate) fn sections_in(&self, path: &str) -> impl Iterator<Item = &'static str> {
        let sections = self.sections.split_whitespace().filter_map(|section| section.split_once(':'));
        sections.filter(move |(manifest, _)| *manifest == file_name(path)).map(|(_, key)| key)
    }

    pub(crate) fn is_silenced_by(&self, line: &str) -> bool {
        self.suppressions.split(',').any(|mark| !mark.is_empty() && line.contains(mark))
    }
}
