//! From the syntax tree of a script to its simple commands.

use tree_sitter::Node;

use super::{Part, Redirect, Script, Word};
use crate::base::text;

const DEPTH_LIMIT: usize = 400;

/// The simple commands of a tree. What else the tree tells is noted in `script`.
pub fn read(root: Node<'_>, source: &str, feeds_another: bool, script: &mut Script) -> Vec<Part> {
    let mut reader = Reader { source, script, parts: Vec::new(), last_command: None };
    reader.visit(root, feeds_another, 0);
    reader.parts
}

struct Reader<'a> {
    source: &'a str,
    script: &'a mut Script,
    parts: Vec<Part>,
    /// The latest command that was read to its end: where it ends, and its index in `parts`.
    last_command: Option<(usize, usize)>,
}

impl Reader<'_> {
    fn text(&self, node: Node<'_>) -> &str {
        &self.source[node.byte_range()]
    }

    fn visit(&mut self, node: Node<'_>, feeds_another: bool, depth: usize) {
        if depth > DEPTH_LIMIT {
            self.script.has_hidden_commands = true;
            return;
        }
        match node.kind() {
            "command" | "declaration_command" | "unset_command" => {
                return self.command(node, feeds_another, depth);
            }
            "file_redirect" | "heredoc_redirect" | "herestring_redirect" => {
                return self.trailing_redirect(node, depth);
            }
            "variable_assignment" | "for_statement" => {
                let name =
                    node.child_by_field_name("name").or(node.child_by_field_name("variable"));
                let variables = Vec::from_iter(name.map(|name| self.text(name).to_owned()));
                let mut cursor = node.walk();
                let values = node.children_by_field_name("value", &mut cursor);
                let values = values.map(|value| Word::of(value, self.source)).collect();
                self.parts.push(Part { variables, values, ..Part::default() });
            }
            "pipeline" | "list" => {
                self.script.compounds.push(text::head(self.text(node), 10_000).into())
            }
            _ => self.note_doubts(node),
        }
        self.visit_children(node, feeds_another, depth);
    }

    fn visit_children(&mut self, node: Node<'_>, feeds_another: bool, depth: usize) {
        let is_substitution = node.kind().ends_with("_substitution");
        for child in node.named_children(&mut node.walk()) {
            let is_piped = node.kind() == "pipeline" && child.end_byte() < node.end_byte();
            self.visit(child, feeds_another || is_substitution || is_piped, depth + 1);
        }
    }

    /// Looks for the places where bash runs more than the syntax tree shows.
    fn note_doubts(&mut self, node: Node<'_>) {
        let source = &self.source[node.byte_range()];
        let has_letter = |text: &str| text.contains(|c: char| c.is_alphabetic() || c == '_');
        match node.kind() {
            "raw_string" | "ansi_c_string" | "comment" => {}
            // A backslash between backticks can open another substitution.
            "command_substitution" => {
                self.script.has_hidden_commands |= source.starts_with('`') && source.contains('\\');
            }
            "arithmetic_expansion" | "c_style_for_statement" => {
                self.script.evaluates_variables |= has_letter(source);
            }
            "compound_statement" => self.script.evaluates_variables |= source.starts_with("(("),
            "test_command" => {
                let numeric = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
                let is_numeric = numeric.iter().any(|test| source.contains(test));
                self.script.evaluates_variables |=
                    (source.starts_with("[[") && is_numeric) || source.contains("-v ");
            }
            "subscript" => {
                self.script.evaluates_variables |= source.split('[').skip(1).any(has_letter);
            }
            "expansion" => {
                let has_offset = source
                    .split(':')
                    .skip(1)
                    .any(|rest| !rest.starts_with(['-', '=', '+', '?']) && has_letter(rest));
                self.script.evaluates_variables |=
                    source.starts_with("${!") || source.contains("@P") || has_offset;
                // Within double quotes, single quotes here do not hold a substitution back.
                self.script.has_hidden_commands |=
                    source.contains('\'') && has_substitution(source);
            }
            _ if node.child_count() == 0 => {
                self.script.has_hidden_commands |= has_substitution(source)
            }
            _ => {}
        }
    }

    fn command(&mut self, node: Node<'_>, feeds_another: bool, depth: usize) {
        let mut part = Part { feeds_another, ..Part::default() };
        let index = self.parts.len();
        self.parts.push(Part::default());
        let mut word_end = None;
        for child in node.children(&mut node.walk()) {
            match child.kind() {
                "variable_assignment" if part.words.is_empty() => {
                    let name = child.child_by_field_name("name");
                    part.variables.extend(name.map(|name| self.text(name).to_owned()));
                    self.visit_children(child, false, depth + 1);
                }
                "file_redirect" | "herestring_redirect" => self.redirect(child, &mut part, depth),
                "comment" => {}
                _ => {
                    let word = Word::of(child, self.source);
                    // The parser splits a word at an escaped line break, where bash joins it.
                    let gap = word_end.and_then(|end| self.source.get(end..child.start_byte()));
                    let is_joined = gap.is_some_and(|gap| gap.replace("\\\n", "").is_empty());
                    match part.words.last_mut().filter(|_| is_joined) {
                        Some(last) => {
                            last.source += &word.source;
                            last.push_node(child, self.source);
                        }
                        None => part.words.push(word),
                    }
                    word_end = Some(child.end_byte());
                    if child.is_named() {
                        self.visit(child, false, depth + 1);
                    }
                }
            }
        }
        self.parts[index] = part;
        self.last_command = Some((node.end_byte(), index));
    }

    /// The tree hangs a redirection beside its command, together with any arguments after it.
    fn trailing_redirect(&mut self, node: Node<'_>, depth: usize) {
        let is_adjacent = |(end, _): &(usize, usize)| {
            let gap = self.source.get(*end..node.start_byte());
            gap.is_some_and(|gap| gap.replace("\\\n", "").trim_matches([' ', '\t']).is_empty())
        };
        let index = match self.last_command.filter(is_adjacent) {
            Some((_, index)) => index,
            None => {
                self.parts.push(Part::default());
                self.parts.len() - 1
            }
        };
        let mut part = std::mem::take(&mut self.parts[index]);
        self.redirect(node, &mut part, depth);
        self.parts[index] = part;
        self.last_command = Some((node.end_byte(), index));
    }

    fn redirect(&mut self, node: Node<'_>, part: &mut Part, depth: usize) {
        let mut operator = "";
        let mut has_target = false;
        let mut is_quoted = false;
        for child in node.children(&mut node.walk()) {
            match child.kind() {
                "file_descriptor" | "heredoc_end" | "comment" => {}
                "heredoc_start" => {
                    is_quoted = self.text(child).contains(['\'', '"', '\\']);
                    has_target = true;
                }
                "heredoc_body" => self.here_document(child, is_quoted, part, depth),
                "file_redirect" | "herestring_redirect" => self.redirect(child, part, depth + 1),
                kind if !child.is_named() => {
                    operator = kind;
                    has_target |= kind.ends_with("&-");
                }
                _ if node.kind() == "heredoc_redirect"
                    && (child.kind() == "pipeline" || ["&&", "||"].contains(&operator)) =>
                {
                    self.visit(child, false, depth + 1);
                }
                kind => {
                    let word = Word::of(child, self.source);
                    let is_descriptor =
                        operator.ends_with('&') && (kind == "number" || word.text == "-");
                    match operator {
                        _ if has_target => part.words.push(word),
                        "<<<" => part.input = Some(word),
                        _ if is_descriptor || kind == "process_substitution" => {}
                        _ => part
                            .redirects
                            .push(Redirect { target: word, writes: operator.contains('>') }),
                    }
                    has_target = true;
                    self.visit(child, false, depth + 1);
                }
            }
        }
    }

    fn here_document(&mut self, body: Node<'_>, is_quoted: bool, part: &mut Part, depth: usize) {
        let mut input = Word::plain(self.text(body));
        if !is_quoted {
            if input.text.contains(['$', '`', '\\']) {
                input.expansions = Some(0..input.text.len());
            }
            let mut at = body.start_byte();
            for child in body.named_children(&mut body.walk()) {
                if child.kind() != "heredoc_content" {
                    let between = self.source.get(at..child.start_byte()).unwrap_or_default();
                    self.script.has_hidden_commands |= has_substitution(between);
                    self.visit(child, false, depth + 1);
                    at = child.end_byte();
                }
            }
            let rest = self.source.get(at..body.end_byte()).unwrap_or_default();
            self.script.has_hidden_commands |= has_substitution(rest);
        }
        part.input = Some(input);
    }
}

/// Whether text that the parser took as plain holds the start of a command substitution.
fn has_substitution(text: &str) -> bool {
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => _ = letters.next(),
            '`' => return true,
            '$' if letters.peek() == Some(&'(') => return true,
            _ => {}
        }
    }
    false
}
