//! Which commands are found in a script.

use lookout_check::script::commands;

/// Words are joined by commas. `!` marks a negated command, `?` one whose output is examined, and `~` a silenced one.
fn found(script: &str) -> String {
    let shown = commands(script).into_iter().map(|command| {
        let negated = if command.is_negated { "!" } else { "" };
        let examined = if command.output_is_examined { "?" } else { "" };
        let silenced = if command.is_silenced { "~" } else { "" };
        format!("{negated}{examined}{silenced}{}", command.words.join(","))
    });
    shown.collect::<Vec<_>>().join(" ")
}

#[test]
fn words_lose_their_quotes_redirections_and_assignments() {
    for (script, expected) in [
        ("", ""),
        ("A=1 B+='x y' c[1]=2 D=(1 2) pytest -k 'a|b' X=1 2>&1 <in # no", "pytest,-k,a|b,X=1"),
        (r#"a "b\"c" d\;e $'f\'g' '' h#i é"#, r#"a,b"c,d;e,f'g,,h#i,é"#),
        ("a \\\n b $C ${D:-)} $((1 | 2))", "a,b,$C,${D:-)},$((1 | 2))"),
        ("echo if done }", "echo,if,done,}"),
        ("a <<-EOF; b\n\tc | d\n\tEOF\ne", "a b e"),
    ] {
        assert_eq!(found(script), expected, "{script}");
    }
}

#[test]
fn commands_are_found_in_order_at_any_depth() {
    for (script, expected) in [
        ("a && b || c; d & e\nf", "a b c d e f"),
        ("(cd x; { time -p a; }); ((b); c)", "cd,x a b c"),
        ("if a; then b; elif c; then d; else e; fi", "!a b !c d e"),
        ("while a; do b; done; for x in $(c) y; do d; done; for ((;;)) do e; done", "!a b ?~c d e"),
        ("case $x in (a|b) c;; *) d;& e) ;; esac; f", "c d f"),
        ("f() { a; }; function g { b; }; f", "a b f"),
        (r#"a "$(b `c`)" <(d)"#, "a,$(b `c`),<(d) ?~b,`c` ?~c ?~d"),
        ("[[ $(a) > b && c =~ (d|e) ]] && f", "?~a f"),
        ("$(PYTHON) -m pytest $$x", "$(PYTHON),-m,pytest,$$x ?~PYTHON"),
        ("a ) fi b; c 'd", "a b c,d"),
    ] {
        assert_eq!(found(script), expected, "{script}");
    }
}

#[test]
fn pipes_and_redirections_negate_and_silence() {
    for (script, expected) in [
        ("! a; ! (b; c); d", "!a !b !c d"),
        ("a | tee log | cat", "a tee,log cat"),
        ("a | tee log > /dev/null", "~a ~tee,log"),
        ("a | tail", "~a tail"),
        ("a | tee log | grep -q b | cat", "?~a ?~tee,log grep,-q,b cat"),
        ("a > f; b &> f; c 1>> f; d 2> f; e >&2; g 2> f >&2; h > /dev/stderr", "~a ~b ~c d e ~g h"),
        ("{ a; b; } > f; c", "~a ~b c"),
    ] {
        assert_eq!(found(script), expected, "{script}");
    }
}

#[test]
fn any_text_is_read_to_an_end() {
    let pieces: Vec<&str> =
        "( ) (( )) $( $(( ${ } { ` ' \" \\ $' | || & ; ;; < > << <( =( ! # \n a é 2 if then fi for in do done case esac \
         [[ ]] function time coproc tail"
            .split(' ')
            .chain([" "; 12])
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..30_000 {
        let script: String = (0..random.usize(..24)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert!(commands(&script).iter().all(|command| !command.words.is_empty()), "{script}");
    }
    for piece in pieces.iter().chain(&["\"$(", "f() ", "a|"]) {
        commands(&piece.repeat(20_000));
        commands(&format!("{piece} ").repeat(20_000));
    }
    assert_eq!(commands(&"é".repeat(1 << 20)).len(), 1);
}
