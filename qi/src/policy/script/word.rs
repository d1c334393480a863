//! One word of a command: its text once the quotes are gone, and how much of that is certain.

use tree_sitter::Node;

#[derive(Clone, Debug, Default)]
pub struct Word {
    /// The word without its quotes. Expansions stay as they are written.
    pub text: String,
    pub source: String,
    /// Where in `text` the first and the last expansion lie.
    pub expansions: Option<std::ops::Range<usize>>,
}

impl Word {
    pub fn plain(text: &str) -> Self {
        Self { text: text.into(), source: text.into(), expansions: None }
    }

    pub fn is_literal(&self) -> bool {
        self.expansions.is_none()
    }

    /// The start of the word, up to its first expansion.
    pub fn known(&self) -> &str {
        &self.text[..self.expansions.as_ref().map_or(self.text.len(), |range| range.start)]
    }

    /// The name after the last slash, unless an expansion decides it.
    pub fn file_name(&self) -> Option<&str> {
        let start = self.text.rfind('/').map_or(0, |slash| slash + 1);
        self.expansions.as_ref().is_none_or(|range| range.end < start).then(|| &self.text[start..])
    }

    fn push_expansion(&mut self, source: &str) {
        let start = self.known().len();
        self.text += source;
        self.expansions = Some(start..self.text.len());
    }

    fn push_unquoted(&mut self, source: &str) {
        let mut letters = source.chars();
        while let Some(letter) = letters.next() {
            match letter {
                '\\' => self.text.extend(letters.next().filter(|next| *next != '\n')),
                '*' | '?' | '[' | '{' => self.push_expansion(letter.encode_utf8(&mut [0; 4])),
                _ => self.text.push(letter),
            }
        }
    }

    fn push_quoted(&mut self, source: &str) {
        let mut letters = source.chars().peekable();
        while let Some(letter) = letters.next() {
            let escaped = letters.next_if(|next| letter == '\\' && "$`\"\\\n".contains(*next));
            if escaped != Some('\n') {
                self.text.push(escaped.unwrap_or(letter));
            }
        }
    }

    pub(super) fn push_node(&mut self, node: Node<'_>, script: &str) {
        let source = &script[node.byte_range()];
        let is_leaf = node.child_count() == 0;
        match node.kind() {
            "raw_string" => self.text += source.trim_matches('\''),
            "ansi_c_string" if !source.contains('\\') => {
                self.text += source[1..].trim_matches('\'')
            }
            "string" => {
                let mut at = node.start_byte() + source.find('"').map_or(0, |quote| quote + 1);
                for child in node.named_children(&mut node.walk()) {
                    if child.kind() != "string_content" {
                        self.push_quoted(script.get(at..child.start_byte()).unwrap_or_default());
                        self.push_expansion(&script[child.byte_range()]);
                        at = child.end_byte();
                    }
                }
                self.push_quoted(script.get(at..node.end_byte() - 1).unwrap_or_default());
            }
            "command_name" | "concatenation" | "variable_assignment" => {
                for child in node.children(&mut node.walk()) {
                    self.push_node(child, script);
                }
            }
            "ansi_c_string" | "$" => self.push_expansion(source),
            _ if is_leaf => self.push_unquoted(source),
            _ => self.push_expansion(source),
        }
    }

    pub(super) fn of(node: Node<'_>, script: &str) -> Self {
        let source = &script[node.byte_range()];
        if matches!(source, "[" | "{}") {
            return Self::plain(source);
        }
        let mut word = Self { source: source.into(), ..Self::default() };
        word.push_node(node, script);
        word
    }
}
