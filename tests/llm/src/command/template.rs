//! A model's chat template, which is written for Python's Jinja as `transformers` sets that up.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use cuda_llm::files::{read_optional_json, read_text};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Kwargs;
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;

/// Where newer models keep the template. Older ones have it in the tokenizer's configuration.
pub const TEMPLATE: &str = "chat_template.jinja";

/// Where older models name their special tokens, beside the tokenizer's configuration.
pub const SPECIAL_TOKENS: &str = "special_tokens_map.json";

pub struct Template {
    source: String,
    /// Such as `bos_token`.
    special_tokens: BTreeMap<String, String>,
}

impl Template {
    /// `None` for a model that cannot chat. `config` is the tokenizer's.
    pub fn read(folder: &Path, config: &Value) -> Result<Option<Self>> {
        let source = match (folder.join(TEMPLATE), &config["chat_template"]) {
            (path, _) if path.exists() => Some(read_text(&path)?.replace("\r\n", "\n")),
            (_, Value::Array(named)) => (named.iter().find(|it| it["name"] == "default"))
                .and_then(|it| it["template"].as_str().map(String::from)),
            (_, only) => only.as_str().map(String::from),
        };
        let Some(mut source) = source else {
            return Ok(None);
        };
        // This block only marks the answers for training.
        for start in ["{% ", "{%- "] {
            for (from, to) in [("generation", "if true"), ("endgeneration", "endif")] {
                source = source.replace(&[start, from].concat(), &[start, to].concat());
            }
        }
        let older: Value = read_optional_json(&folder.join(SPECIAL_TOKENS))?.unwrap_or_default();
        let entries = [&older, config].into_iter().filter_map(Value::as_object);
        let tokens = entries.flatten().filter_map(|(name, token)| {
            let text = token.as_str().or(token["content"].as_str())?;
            name.ends_with("_token")
                .then(|| (name.clone(), text.into()))
        });
        Ok(Some(Self {
            source,
            special_tokens: tokens.collect(),
        }))
    }

    /// A chat in which the user has said `prompt`, and it is the model's turn.
    pub fn render(&self, prompt: &str) -> Result<String> {
        let values = context! {
            messages => vec![context! { role => "user", content => prompt }],
            add_generation_prompt => true,
            tools => (),
            documents => (),
            ..minijinja::Value::from(self.special_tokens.clone())
        };
        Ok(environment()?.render_str(&self.source, values)?)
    }
}

fn environment() -> Result<Environment<'static>> {
    fn fail(why: impl ToString) -> minijinja::Error {
        minijinja::Error::new(ErrorKind::InvalidOperation, why.to_string())
    }
    let (mut environment, mut syntax) = (Environment::new(), SyntaxConfig::builder());
    environment.set_syntax(syntax.trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |why: String| Err::<(), _>(fail(why)));
    environment.add_function("strftime_now", |format: String| {
        jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(fail)
    });
    // Jinja's own would escape HTML.
    environment.add_filter("tojson", |value: minijinja::Value, _: Kwargs| {
        serde_json::to_string(&value).map_err(fail)
    });
    Ok(environment)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render(template: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let older = r#"{"bos_token": {"content": "<s>"}, "unk_token": "old"}"#;
        std::fs::write(folder.path().join(SPECIAL_TOKENS), older).unwrap();
        let config = json!({"chat_template": template, "unk_token": "?"});
        let template = Template::read(folder.path(), &config).unwrap().unwrap();
        template.render("é<a>").unwrap()
    }

    #[test]
    fn a_template_has_what_transformers_gives_it() {
        for (template, expected) in [
            ("{{ bos_token }}{{ unk_token }}{{ pad_token }}", "<s>?"),
            ("{{ 'no' if tools is none and documents is none }}", "no"),
            ("{% generation %}a {%- endgeneration %}", "a"),
            ("{{ messages[0].content | tojson }}", "\"é<a>\""),
            ("{{ strftime_now('%Y') | int > 2000 and 'late' }}", "late"),
        ] {
            assert_eq!(render(template), expected);
        }
    }
}
