//! Keeps the end of an output of any length.

/// How much of the end of standard error, or of a wrapper's complaint, is kept.
const MAX_ASIDE_BYTES: usize = 2048;

/// The last `MAX` bytes of a stream.
#[derive(Default)]
pub(crate) struct Tail<const MAX: usize = MAX_ASIDE_BYTES>(Vec<u8>);

impl<const MAX: usize> Tail<MAX> {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 2 * MAX {
            self.0.drain(..self.0.len() - MAX);
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0[self.0.len().saturating_sub(MAX)..]
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into()
    }
}
