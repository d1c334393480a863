//! The attachments of a `prompt` command.

use anyhow::{Context, Result};
use base64::Engine as _;

use crate::context::attachments::Composer;
use crate::protocol::Attachment;
use crate::tools::{Intent, Workspace, image};

pub(super) fn attach(
    message: &mut Composer,
    attachment: Attachment,
    workspace: &Workspace,
) -> Result<()> {
    match attachment {
        Attachment::Image { data } => {
            message.add_image(image::from_base64(&data).context("the image cannot be used")?);
        }
        Attachment::Link { path } => {
            let real = workspace
                .resolve(&path, Intent::Read)
                .ok()
                .filter(|real| real.is_file() || real.is_dir());
            if let Some(real) = real {
                // A link promises no content, so one to a file that is too large or binary is left
                // out.
                let _ = message.add_file(&workspace.name(&real), &real);
            }
        }
        Attachment::Text { name, text } => {
            message.add_content(&name, &text).with_context(|| format!("cannot attach {name}"))?;
        }
        Attachment::Blob { name, data } => {
            attach_blob(message, &name, &data).with_context(|| format!("cannot attach {name}"))?;
        }
    }
    Ok(())
}

fn attach_blob(message: &mut Composer, name: &str, data: &str) -> Result<()> {
    let bytes = base64::engine::general_purpose::STANDARD.decode(data.trim())?;
    if image::is_image(&bytes) {
        message.add_image(image::from_base64(data)?);
        return Ok(());
    }
    let content = message
        .decode(name, &bytes)
        .context("it is neither text nor a PNG, JPEG, GIF or WebP image")?;
    message.add_content(name, &content)
}
