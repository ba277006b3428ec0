//! Reads an error as the JavaScript test runners print it: a message, an excerpt of the source, and a stack.

use crate::{message::Message, pattern::Pattern};

static FRAME: Pattern = Pattern::new(r"^\s+(?:at|❯) (?:.*[ (])?(?:file://)?([^\s()]+:\d+):\d+\)?(?: \{)?$");
static FRAME_WITHOUT_PLACE: Pattern = Pattern::new(r"^\s+at .*\((<anonymous>|native|index \d+)\)(?: \{)?$");
static SOURCE: Pattern = Pattern::new(r"^\s+(> *)?\d+ ?\||^\s+\| *\^");

/// Adds a line of an error. Of the stack, only the first place in the project's own code is kept.
pub(super) fn push_error_line(message: &mut Message, line: &str) {
    if let Some([place]) = FRAME.groups(line) {
        message.close();
        if !place.starts_with("node:") && !place.contains("node_modules/") {
            message.set_place(place);
        }
    } else if FRAME_WITHOUT_PLACE.matches(line) {
        message.close();
    } else if !SOURCE.matches(line) {
        message.push(line);
    }
}
