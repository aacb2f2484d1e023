//! The header's constant macros. bindgen skips those that hold a cast or name an enum's value.

use anyhow::{Context, Result};

use super::model::{Constant, Enum};

/// Macros that spell calling conventions, not values.
const NOT_VALUES: &[&str] = &["CUDAAPI", "CUDA_CB"];

pub fn constants(header: &str, enums: &[Enum]) -> Result<Vec<Constant>> {
    let mut constants = Vec::new();
    for line in header.lines() {
        let code = line
            .split("/*")
            .flat_map(|code| code.split("//"))
            .next()
            .unwrap_or_default();
        let mut words = code.split_whitespace();
        let (Some("#define"), Some(name)) = (words.next(), words.next()) else {
            continue;
        };
        let body: String = words.collect();
        if !name.starts_with("CU") || body.is_empty() || NOT_VALUES.contains(&name) {
            continue;
        }
        let (ty, value) = translate(&body, enums)
            .with_context(|| format!("cannot translate `#define {name} {body}`"))?;
        constants.push(Constant {
            name: name.into(),
            ty: ty.into(),
            value,
        });
    }
    Ok(constants)
}

/// The Rust type and value of a macro's body.
fn translate<'a>(body: &'a str, enums: &'a [Enum]) -> Option<(&'a str, String)> {
    if let Some(cast) = body.strip_prefix("((") {
        let (ty, value) = cast.strip_suffix(')')?.split_once(')')?;
        let cast = if value.starts_with("CU") {
            " as usize"
        } else {
            ""
        };
        let pointer = format!("without_provenance_mut({value}{cast})");
        return match ty {
            "void*" => Some(("*mut c_void", pointer)),
            "CUstream" => Some((ty, format!("{ty}({pointer})"))),
            "CUdevice" => Some((ty, value.into())),
            _ => None,
        };
    }
    if body == "(~0u)" {
        return Some(("u32", "u32::MAX".into()));
    }
    if let Ok(literal) = syn::parse_str::<syn::LitInt>(body) {
        let ty = if body.starts_with('-') { "i32" } else { "u32" };
        return literal.suffix().is_empty().then(|| (ty, body.into()));
    }
    let has_value = |e: &&Enum| e.values.iter().any(|(name, _)| name == body);
    let owner = &enums.iter().find(has_value)?.name;
    Some((owner, format!("{owner}::{body}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_casts_are_translated_without_their_comments() {
        let header =
            "#define CU_A 0x10 /**< words */\r\n#define CU_B ((CUdevice)-1)\r\n#define CU_GUARD";
        let constants = constants(header, &[]).unwrap();
        let found: Vec<_> = constants
            .iter()
            .map(|c| [&c.name, &c.ty, &c.value])
            .collect();
        assert_eq!(found, [["CU_A", "u32", "0x10"], ["CU_B", "CUdevice", "-1"]]);
    }

    #[test]
    fn a_macro_of_an_unknown_shape_is_refused_by_name() {
        let error = constants("#define CU_NEW (1 << 3)", &[]).unwrap_err();
        assert!(error.to_string().contains("CU_NEW"), "{error}");
    }
}
