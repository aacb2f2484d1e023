//! What nvcc cannot be given, because it pastes its arguments into shell commands.

use std::path::Path;

use crate::error::{Result, bail};

/// Whether a shell would do more with this text, between double quotes, than pass it on.
pub(super) fn is_shell_syntax(text: &str) -> bool {
    let special = if cfg!(windows) { "\"%" } else { "\"$`\\" };
    text.contains(|c: char| c.is_control() || special.contains(c))
}

pub(super) fn check_path(path: &Path) -> Result<()> {
    if is_shell_syntax(&path.to_string_lossy()) {
        bail!(
            "cannot use `{}`: nvcc would hand that path to a shell; move it to one with no `$`, quote or backtick",
            path.display()
        );
    }
    Ok(())
}
