//! Reads lists, pipelines and commands.

use std::ops::Range;

use super::{Outline, Pipeline, Reader, Role, Simple, Stage, redirections::Streams, words::ends_word};

/// Reserved words that end a list.
const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
const CASE_ENDINGS: [&str; 3] = [";;&", ";;", ";&"];

/// What a pipeline must know of one of its commands.
struct Command {
    role: Role,
    is_redirected: bool,
    /// Itself and all that it holds.
    commands: Range<usize>,
}

impl Reader<'_> {
    pub(super) fn read_script(mut self) -> Outline {
        self.read_list();
        while self.peek().is_some() {
            // Something closes here that was never opened.
            self.found.is_odd = true;
            if self.read_word().is_none() {
                self.advance(1);
            }
            self.read_list();
        }
        self.found
    }

    /// Stops at the end of the text, or before whatever closes the list.
    pub(super) fn read_list(&mut self) {
        loop {
            self.skip_lines();
            if self.sees_end_of_list() {
                return;
            }
            let start = self.at;
            self.read_pipeline();
            self.skip_blanks();
            if self.sees_end_of_list() {
                return;
            }
            let is_separated = self.sees("\n") || ["&&", "||", ";", "&"].iter().any(|separator| self.take(separator));
            if !is_separated {
                self.found.is_odd = true;
            }
            if self.at == start {
                self.advance(1);
            }
        }
    }

    fn sees_end_of_list(&self) -> bool {
        matches!(self.peek(), None | Some(b')'))
            || CASE_ENDINGS.iter().any(|ending| self.sees(ending))
            || CLOSERS.iter().any(|closer| self.sees_keyword(closer))
    }

    fn sees_keyword(&self, keyword: &str) -> bool {
        self.sees(keyword) && self.rest().get(keyword.len()).is_none_or(|&next| ends_word(next))
    }

    fn take_keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        self.sees_keyword(keyword) && self.take(keyword)
    }

    fn expect_keyword(&mut self, keyword: &str) {
        if !self.take_keyword(keyword) {
            self.found.is_odd = true;
        }
    }

    fn read_pipeline(&mut self) {
        let first = self.found.commands.len();
        let mut is_negated = false;
        loop {
            if self.take_keyword("!") {
                is_negated = true;
            } else if self.take_keyword("time") {
                self.take_keyword("-p");
            } else {
                break;
            }
        }
        let (mut stages, mut commands) = (Vec::new(), Vec::new());
        loop {
            let start = self.at;
            let command = self.read_command();
            stages.push(Stage { span: start..self.token_end.max(start), role: command.role });
            commands.push(command);
            self.skip_blanks();
            if self.sees("||") || !(self.take("|&") || self.take("|")) {
                break;
            }
            self.skip_lines();
        }
        let pipeline = Pipeline { stages };
        self.mark_piped(&commands, pipeline.decider());
        if is_negated {
            self.negate(self.commands_since(first));
        }
        if commands.len() > 1 {
            self.found.pipelines.push(pipeline);
        }
    }

    fn mark_piped(&mut self, stages: &[Command], decider: usize) {
        let mut is_lost_later = false;
        for (index, stage) in stages.iter().enumerate().rev() {
            if stage.is_redirected || is_lost_later {
                self.silence(stage.commands.clone());
            }
            if index < decider {
                self.examine(stage.commands.clone());
            }
            is_lost_later |= stage.is_redirected || stage.role != Role::Copies;
        }
    }

    fn read_command(&mut self) -> Command {
        let (start, first) = (self.at, self.found.commands.len());
        let mut streams = Streams::default();
        let mut role = Role::Unknown;
        self.nested(|reader| {
            if reader.read_compound() {
                while reader.read_redirection(&mut streams) {}
            } else {
                role = reader.read_simple(&mut streams);
            }
        });
        if self.at == start {
            self.found.is_odd = true;
        }
        Command { role, is_redirected: streams.is_stdout_lost, commands: self.commands_since(first) }
    }

    fn read_simple(&mut self, streams: &mut Streams) -> Role {
        // Its place is taken now, so that it comes before the commands inside its words.
        let place = self.found.commands.len();
        self.found.commands.push(Simple::default());
        let mut words = Vec::new();
        loop {
            if self.read_redirection(streams) {
                continue;
            }
            let is_assignment = words.is_empty() && self.sees_assignment();
            let Some(word) = self.read_word() else { break };
            if !is_assignment {
                words.push(word);
            }
        }
        if words.len() == 1 && self.take_empty_parentheses() {
            self.read_function_body();
            return Role::Unknown;
        }
        let role = Role::of(&words);
        self.found.commands[place].words = words;
        role
    }

    fn sees_assignment(&self) -> bool {
        let rest = self.rest();
        let name = rest.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
        let mut after = &rest[name..];
        if after.starts_with(b"[") {
            let index = after.iter().take_while(|&&byte| byte != b']' && !ends_word(byte)).count();
            after = after.get(index + 1..).unwrap_or_default();
        }
        name > 0 && !rest[0].is_ascii_digit() && (after.starts_with(b"=") || after.starts_with(b"+="))
    }

    fn take_empty_parentheses(&mut self) -> bool {
        self.skip_blanks();
        let start = self.at;
        if self.take("(") {
            self.skip_blanks();
            if self.take(")") {
                return true;
            }
        }
        self.at = start;
        false
    }

    fn read_function_body(&mut self) {
        self.skip_lines();
        let body = self.read_command();
        if body.is_redirected {
            self.silence(body.commands);
        }
    }

    /// False if no compound command begins here.
    fn read_compound(&mut self) -> bool {
        if self.read_arithmetic() {
            return true;
        }
        if self.take("(") {
            self.read_list();
            self.expect(")");
        } else if self.take_keyword("{") {
            self.read_list();
            self.expect_keyword("}");
        } else if self.take_keyword("if") {
            self.read_if();
        } else if self.take_keyword("while") || self.take_keyword("until") {
            self.read_condition();
            self.read_loop_body();
        } else if self.take_keyword("for") || self.take_keyword("select") {
            self.read_for();
        } else if self.take_keyword("case") {
            self.read_case();
        } else if self.take_keyword("[[") {
            self.read_test();
        } else if self.take_keyword("function") {
            self.skip_blanks();
            self.read_word();
            self.take_empty_parentheses();
            self.read_function_body();
        } else if self.take_keyword("coproc") {
            // A name may follow, which cannot be told from a program.
            self.found.is_odd = true;
            self.read_function_body();
        } else {
            return false;
        }
        true
    }

    fn read_condition(&mut self) {
        let first = self.found.commands.len();
        self.read_list();
        self.negate(self.commands_since(first));
    }

    fn read_if(&mut self) {
        loop {
            self.read_condition();
            self.expect_keyword("then");
            self.read_list();
            if !self.take_keyword("elif") {
                break;
            }
        }
        if self.take_keyword("else") {
            self.read_list();
        }
        self.expect_keyword("fi");
    }

    fn read_for(&mut self) {
        self.skip_blanks();
        if !self.read_arithmetic() {
            self.read_word();
            self.skip_lines();
            if self.take_keyword("in") {
                self.skip_blanks();
                while self.read_word().is_some() {
                    self.skip_blanks();
                }
            }
        }
        self.skip_blanks();
        self.take(";");
        self.skip_lines();
        self.read_loop_body();
    }

    fn read_loop_body(&mut self) {
        self.expect_keyword("do");
        self.read_list();
        self.expect_keyword("done");
    }

    fn read_case(&mut self) {
        self.skip_blanks();
        self.read_word();
        self.skip_lines();
        self.expect_keyword("in");
        loop {
            self.skip_lines();
            if self.sees_keyword("esac") {
                break;
            }
            self.take("(");
            self.skip_blanks();
            while self.read_word().is_some() || self.take("|") {
                self.skip_blanks();
            }
            self.expect(")");
            self.read_list();
            if !CASE_ENDINGS.iter().any(|ending| self.take(ending)) {
                break;
            }
        }
        self.expect_keyword("esac");
    }

    /// Between `[[` and `]]`, signs such as `|`, `(` and `>` are no operators of the shell's.
    fn read_test(&mut self) {
        while self.peek().is_some() {
            if self.sees_keyword("]]") {
                break;
            }
            if self.read_word().is_none() {
                self.advance(1);
            }
        }
        self.expect("]]");
    }
}
