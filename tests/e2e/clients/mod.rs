//! The thin clients, against the real pi, Gemini CLI and ACP agent. Claude Code is not run: its tests play its
//! documented messages.

mod acp;
mod hooks;
mod pi;
